/* The optional witnesses beside a Token file: its operator list and its .state. */
#include <inttypes.h>

#include "base/json.h"
#include "base/protobuf.h"
#include "formats/npu/npu.h"

#define LIST_SUFFIX "_meta.json"
enum { STATE_CONST_FILE = 35, CONST_FILE_NAME = 1, CONST_FILE_SIZE = 2 };

enum pt_npu_role pt_npu_role_of(const char *name)
{
    static const char *const words[] = {"q_proj", "k_proj", "v_proj", "o_proj", "down_proj", "lm_head"};
    for (enum pt_npu_role role = 0; role < PT_ROLE_OTHER; role++) {
        const char *found = strstr(name, words[role]);
        if (found && (found == name || found[-1] == '.' || found[-1] == '/')) /* not qk_proj or qkv_proj */
            return role;
    }
    return PT_ROLE_OTHER;
}

/* Numbers are usually strings. */
static uint64_t attribute(const cJSON *op, const char *name)
{
    const cJSON *values = pt_json_member(pt_json_member(pt_json_member(op, "attrs"), name), "value");
    const cJSON *first = cJSON_IsArray(values) ? values->child : values;
    uint64_t value = 0;
    bool is_count = first && cJSON_IsString(first) ? pt_parse_count(first->valuestring, 0, UINT64_MAX, &value)
                                                   : pt_json_count(first, &value);
    return is_count ? value : 0;
}

static bool add_operator(struct pt_npu *npu, const char *file, const cJSON *op)
{
    const char *type = pt_json_string(op, "type");
    const char *name = pt_json_string(op, "name");
    if (!type || !pt_equal(type, "MladfMatMul"))
        return true;
    /* Some operators have opaque names, but their constants do not. */
    const cJSON *constants = pt_json_member(op, "const_args");
    if ((!name || pt_npu_role_of(name) == PT_ROLE_OTHER) && cJSON_IsArray(constants) &&
        cJSON_IsString(constants->child))
        name = constants->child->valuestring;
    name = pt_arena_string(&npu->pack->arena, name ? name : "");
    if (!name)
        return false;
    struct pt_npu_operator added = {file,
                                    name,
                                    pt_npu_role_of(name),
                                    0,
                                    attribute(op, "N"),
                                    attribute(op, "K"),
                                    attribute(op, "bits"),
                                    attribute(op, "block_size")};
    const char *layers = strstr(name, "layers.");
    if (layers)
        pt_parse_digits(layers + strlen("layers."), &added.layer);
    return PT_PUSH(&npu->operators, npu->pack->findings, added);
}

static bool read_operator_list(struct pt_npu *npu, const char *name)
{
    struct pt_pack *pack = npu->pack;
    uint32_t file = 0;
    if (!name || !pt_pack_open_file(pack, npu->source->folder, name, &file))
        return false;
    cJSON *root = pt_json_parse_file(&pack->map.files.items[file], PT_UNREADABLE_WITNESS, pack->findings);
    const cJSON *list = pt_json_member(root, "op_list");
    bool ok = pt_pack_add_overhead(pack, "metadata", pack->map.files.items[file].size);
    for (const cJSON *op = cJSON_IsArray(list) ? list->child : NULL; ok && op; op = op->next)
        ok = add_operator(npu, name, op);
    cJSON_Delete(root);
    return ok;
}

/* The Token program's list is the one whose name, less its suffix, ends the Token file's stem. */
static bool is_token_list(const struct pt_npu *npu, const char *name)
{
    size_t length = strlen(name) - strlen(LIST_SUFFIX);
    size_t stem = strlen(npu->token_name) - strlen(".fconst");
    return length > 0 && length <= stem && strncmp(npu->token_name + stem - length, name, length) == 0;
}

/* Takes the Token program's own list, the longest match if there are several; or else the first of any. */
static bool choose_list(struct pt_npu *npu, const char *folder_name, const char **chosen)
{
    struct pt_arena *arena = &npu->pack->arena;
    if (pt_folder_look(npu->source->folder, folder_name).kind != PT_ENTRY_FOLDER)
        return true;
    struct pt_folder folder;
    bool ok = pt_folder_open_inner(&folder, npu->source->folder, folder_name, arena);
    size_t longest = 0;
    for (size_t i = 0; ok && i < folder.entries.count; i++) {
        const struct pt_entry *entry = &folder.entries.items[i];
        if (entry->kind != PT_ENTRY_FILE || entry->name[0] == '.' || !pt_ends_with(entry->name, LIST_SUFFIX))
            continue;
        bool own = is_token_list(npu, entry->name) && strlen(entry->name) > longest;
        if (!own && *chosen)
            continue;
        longest = own ? strlen(entry->name) : longest;
        npu->operators_in_file_order = own;
        *chosen = pt_arena_format(arena, "%s/%s", folder_name, entry->name);
        ok = *chosen != NULL;
    }
    pt_folder_close(&folder);
    return ok;
}

static uint64_t size_in_state(struct pt_npu *npu, const struct pt_file *file)
{
    struct pt_cursor cursor;
    pt_cursor_init(&cursor, file, npu->pack->findings);
    struct pt_message state = pt_whole_message(&cursor);
    uint64_t size = 0;
    bool names_token = false;
    for (struct pt_field field; pt_next_field(&state, &field);) {
        struct pt_message described = pt_submessage(&state, &field);
        for (struct pt_field inner; field.number == STATE_CONST_FILE && pt_next_field(&described, &inner);) {
            const char *name =
                inner.number == CONST_FILE_NAME ? pt_field_text(&described, &inner, &npu->pack->arena) : NULL;
            names_token |= name && pt_ends_with(name, pt_last_name(npu->token_name));
            if (inner.number == CONST_FILE_SIZE && !inner.delimited)
                size = inner.value;
        }
    }
    /* Later releases may have another schema, so a file that does not parse only abstains. */
    return names_token && !cursor.stopped ? size : 0;
}

static bool read_state(struct pt_npu *npu)
{
    struct pt_pack *pack = npu->pack;
    int stem = (int)(strlen(npu->token_name) - strlen(".fconst"));
    const char *name = pt_arena_format(&pack->arena, "%.*s.state", stem, npu->token_name);
    uint32_t file = 0;
    if (!name || pt_folder_look(npu->source->folder, name).kind != PT_ENTRY_FILE)
        return name != NULL;
    if (!pt_pack_open_file(pack, npu->source->folder, name, &file))
        return false;
    npu->state_size = size_in_state(npu, &pack->map.files.items[file]);
    return pt_pack_add_overhead(pack, "metadata", pack->map.files.items[file].size);
}

bool pt_npu_read_metadata(struct pt_npu *npu)
{
    static const char *const folders[] = {"cache", ".cache"};
    int beside = (int)(pt_last_name(npu->token_name) - npu->token_name);
    const char *list = NULL;
    for (size_t i = 0; i < PT_COUNT(folders) && !npu->operators_in_file_order; i++) {
        const char *folder =
            pt_arena_format(&npu->pack->arena, "%.*s%s", beside, npu->token_name, folders[i]);
        if (!folder || !choose_list(npu, folder, &list))
            return false;
    }
    return (!list || read_operator_list(npu, list)) && read_state(npu);
}

const struct pt_npu_operator *pt_npu_find_operator(const struct pt_npu *npu, enum pt_npu_role role)
{
    for (size_t i = 0; i < npu->operators.count; i++) {
        if (npu->operators.items[i].role == role)
            return &npu->operators.items[i];
    }
    return NULL;
}

bool pt_npu_check_operator_support(const struct pt_npu *npu)
{
    for (size_t i = 0; i < npu->operators.count; i++) {
        const struct pt_npu_operator *op = &npu->operators.items[i];
        if ((op->bits && op->bits != 4) || (op->group && op->group != 128 && op->group != 32))
            return pt_fail(npu->pack->findings, PT_UNSUPPORTED_LINE, op->file, NULL,
                           "%s has %" PRIu64 "-bit codes in groups of %" PRIu64
                           "; tiles are known only for 4 bits in groups of 128 or 32",
                           op->name, op->bits ? op->bits : 4, op->group);
    }
    return true;
}

void pt_npu_check_operators(const struct pt_npu *npu, struct pt_fact *group_fact, uint64_t group)
{
    const struct pt_npu_dims *dims = &npu->dims;
    uint64_t q_rows = dims->heads * dims->head_dim;
    uint64_t kv_rows = dims->kv_heads * dims->head_dim;
    const uint64_t shapes[PT_ROLE_OTHER][2] = {
        [PT_ROLE_Q] = {q_rows, dims->hidden},
        [PT_ROLE_K] = {kv_rows, dims->hidden},
        [PT_ROLE_V] = {kv_rows, dims->hidden},
        [PT_ROLE_O] = {dims->hidden, q_rows},
        [PT_ROLE_DOWN] = {dims->hidden, dims->intermediate},
        [PT_ROLE_HEAD] = {dims->vocabulary, dims->hidden},
    };
    uint64_t stated_group = 0; /* one that differs from `group`, if any does */
    for (size_t i = 0; i < npu->operators.count; i++) {
        const struct pt_npu_operator *op = &npu->operators.items[i];
        if (op->role == PT_ROLE_OTHER)
            continue;
        const uint64_t *shape = shapes[op->role];
        bool rows_fit =
            op->role == PT_ROLE_HEAD ? op->rows >= shape[0] : op->rows == shape[0]; /* it may be padded */
        if ((op->rows && !rows_fit) || (op->columns && op->columns != shape[1]))
            pt_report(npu->pack->findings, PT_SHAPE_MISMATCH, op->file, op->name,
                      "has N = %" PRIu64 " and K = %" PRIu64 ", but the dimensions give %" PRIu64
                      " and %" PRIu64,
                      op->rows, op->columns, shape[0], shape[1]);
        if (op->role != PT_ROLE_HEAD && op->group && (stated_group == 0 || op->group != group))
            stated_group = op->group;
    }
    if (stated_group)
        pt_witness_count(group_fact, "metadata", stated_group);
}
