/* From a description's text, and those that it uses, to one tree. */
#include "geometry/description/compiler.h"

enum { MAX_FILES = 32, MAX_MEMBERS = 1024 };

struct reader {
    struct pt_compiler *compiler;
    struct pt_json_scanner json;
    const struct pt_description *file;
    size_t counted; /* the bytes whose line ends are in `line` */
    unsigned line;
};

const cJSON *pt_next_member(const cJSON *member, const cJSON *object)
{
    member = member ? member->next : object ? object->child : NULL;
    while (member && member->string && pt_equal(member->string, "note"))
        member = member->next;
    return member;
}

static void read_scalar(struct reader *reader, cJSON *node)
{
    const char *start = reader->json.at;
    if (*start == '"') {
        *node = (cJSON){.type = cJSON_String, .valuestring = pt_json_take_string(&reader->json)};
        return;
    }
    node->type = *start == 't'   ? cJSON_True
                 : *start == 'f' ? cJSON_False
                 : *start == 'n' ? cJSON_NULL
                                 : cJSON_Number;
    pt_json_skip(&reader->json);
    if (reader->json.failed)
        return;
    node->valuestring =
        (char *)pt_compiler_format(reader->compiler, "%.*s", (int)(reader->json.at - start), start);
    node->valuedouble = cJSON_IsNumber(node) ? strtod(node->valuestring, NULL) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner bounds the depth */
static cJSON *read_node(struct reader *reader)
{
    struct pt_json_scanner *json = &reader->json;
    struct pt_node *node = pt_compiler_alloc(reader->compiler, 1, sizeof *node);
    if (!node) {
        pt_json_stop(json);
        return NULL;
    }
    char bracket = pt_json_peek(json);
    for (; !json->failed && reader->counted < (size_t)(json->at - json->start); reader->counted++)
        reader->line += reader->file->text[reader->counted] == '\n';
    *node = (struct pt_node){
        {.type = bracket == '{' ? cJSON_Object : cJSON_Array}, reader->file->name, reader->line};
    if (bracket != '{' && bracket != '[') {
        read_scalar(reader, &node->json);
        return &node->json;
    }
    pt_json_enter(json, bracket);
    char *key = NULL;
    for (size_t count = 1; bracket == '{' ? (key = pt_json_next_key(json)) != NULL : pt_json_next_item(json);
         count++) {
        cJSON *child = read_node(reader);
        if (!child || json->failed)
            break;
        if (count > MAX_MEMBERS)
            pt_refuse_node(reader->compiler, child, "is past the limit of %d members or items", MAX_MEMBERS);
        else if (key && pt_json_member(&node->json, key))
            pt_refuse_node(reader->compiler, child, "has %.100s a second time", key);
        if (reader->compiler->failed)
            pt_json_stop(json);
        child->string = key;
        cJSON_AddItemToArray(&node->json, child);
    }
    return &node->json;
}

static cJSON *parse(struct pt_compiler *compiler, const struct pt_description *file)
{
    char *text = pt_arena_string(compiler->arena, file->text);
    struct pt_json_origin origin = {compiler->arena->findings, PT_BAD_DESCRIPTION, file->name,
                                    "the description"};
    struct reader reader = {compiler, .file = file, .line = 1};
    if (text)
        reader.json = pt_json_scan(text, strlen(text), PT_JSON_CONFIG, origin);
    cJSON *root = text ? read_node(&reader) : NULL;
    if (root && !reader.json.failed && pt_json_peek(&reader.json)) {
        reader.json.problem = "more text follows the object";
        reader.json.problem_offset = (size_t)(reader.json.at - text);
    }
    if (root && reader.json.problem && !compiler->failed) {
        struct pt_node place = {.file = file->name, .line = 1};
        for (size_t i = 0; i < reader.json.problem_offset && file->text[i]; i++)
            place.line += file->text[i] == '\n';
        const char *rest = file->text + strnlen(file->text, reader.json.problem_offset);
        pt_refuse_node(compiler, &place.json, "is not valid JSON: %s, at %s%.*s", reader.json.problem,
                       *rest ? "" : "its end", (int)PT_MIN(strcspn(rest, "\r\n"), (size_t)30), rest);
    }
    compiler->failed |= !root || reader.json.failed;
    return compiler->failed ? NULL : root;
}

/* A bare value in place of a setting is its default. */
static cJSON *as_setting(struct pt_compiler *compiler, cJSON *value)
{
    struct pt_node *object = pt_compiler_alloc(compiler, 1, sizeof *object);
    if (!object)
        return value;
    *object = *(struct pt_node *)value;
    object->json = (cJSON){.type = cJSON_Object, .string = value->string};
    value->string = "default";
    cJSON_AddItemToArray(&object->json, value);
    return &object->json;
}

enum level { FILE_LEVEL, OF_SETTINGS, OF_MAP, OF_ONE_SETTING };

/* Moves the members of `from` into `into`. A member that replaces another takes its place in the order. */
/* NOLINTNEXTLINE(misc-no-recursion): there are three levels */
static void merge(struct pt_compiler *compiler, cJSON *into, cJSON *from, enum level level)
{
    while (from->child && !compiler->failed) {
        cJSON *member = cJSON_DetachItemViaPointer(from, from->child);
        cJSON *old = (cJSON *)pt_json_member(into, member->string);
        if (cJSON_IsNull(member) && level != OF_ONE_SETTING) {
            if (!old && level != FILE_LEVEL &&
                pt_equal(((struct pt_node *)member)->file, compiler->given->name))
                pt_refuse_node(compiler, member, "removes %.100s, and only these are there: %s",
                               member->string, pt_member_names(compiler, into));
            cJSON_DetachItemViaPointer(into, old);
            continue;
        }
        if (level == OF_SETTINGS && !cJSON_IsObject(member) && !pt_equal(member->string, "note"))
            member = as_setting(compiler, member);
        if (cJSON_IsObject(member) && level <= OF_SETTINGS) {
            cJSON members = *member;
            member->child = NULL;
            merge(compiler, cJSON_IsObject(old) ? old : member, &members,
                  level == OF_SETTINGS                   ? OF_ONE_SETTING
                  : pt_equal(member->string, "settings") ? OF_SETTINGS
                                                         : OF_MAP);
            if (cJSON_IsObject(old))
                continue;
        }
        if (!old) {
            cJSON_AddItemToArray(into, member);
            continue;
        }
        member->next = old->next;
        member->prev = old->prev;
        *(struct pt_node *)old = *(struct pt_node *)member;
    }
}

static const char *find_text(const struct pt_compiler *compiler, const char *name)
{
    for (const struct pt_description *file = compiler->given->next; file; file = file->next) {
        if (pt_equal(file->name, name))
            return file->text;
    }
    const struct pt_built_in *each = pt_built_ins;
    while (each->name && !pt_equal(each->name, name))
        each++;
    return each->text;
}

/* A file that two others use is merged only once, so the second does not undo what the first changed. */
/* NOLINTNEXTLINE(misc-no-recursion): no file is merged twice, and MAX_FILES bounds their number */
static void add_file(struct pt_compiler *compiler, struct pt_description file, const cJSON *user)
{
    static const char *const uninherited[] = {"about",  "model_type", "wrappers",    "gguf",
                                              "writes", "read_when",  "serves_when", "recipes"};
    const struct pt_description **end = &compiler->family->sources;
    size_t count = 0;
    for (; *end; end = (const struct pt_description **)&(*end)->next) {
        if (count++ > 0 && pt_equal((*end)->name, file.name))
            return;
    }
    if (count == MAX_FILES)
        pt_refuse_node(compiler, user, "uses more than %d files", MAX_FILES);
    else if (!file.text)
        pt_refuse_node(compiler, user,
                       "uses %.100s, which is the name of no file in geometry/families/ or its blocks/",
                       file.name);
    *end = compiler->failed ? NULL : pt_arena_copy(compiler->arena, &file, 1, sizeof file);
    cJSON *own = *end ? parse(compiler, &file) : NULL;
    compiler->failed |= !own;
    if (!own ||
        !pt_check_members(
            compiler, own,
            "about model_type wrappers serves_when class class_type nested gguf writes read_when use "
            "prefixes settings "
            "derived keys require inert model outer layer shared draft towers rope layer_kind "
            "head ignored_window published_code overflows_f16 rowless_token input_major in_memory mlx hooks "
            "matrix_roles inputs recipes joins tokens token_rows "))
        return;
    if (!user)
        *(struct pt_node *)compiler->root = (struct pt_node){{.type = cJSON_Object}, file.name, 1};
    const cJSON *used = pt_member_words(compiler, own, "use");
    PT_EACH_MEMBER (name, used)
        add_file(compiler,
                 (struct pt_description){name->valuestring, find_text(compiler, name->valuestring), NULL},
                 name);
    for (size_t i = 0; user && i < PT_COUNT(uninherited); i++)
        cJSON_DetachItemViaPointer(own, (cJSON *)pt_json_member(own, uninherited[i]));
    merge(compiler, compiler->root, own, FILE_LEVEL);
}

void pt_merge_descriptions(struct pt_compiler *compiler)
{
    compiler->root = pt_compiler_alloc(compiler, 1, sizeof(struct pt_node));
    if (compiler->root)
        add_file(compiler, (struct pt_description){compiler->given->name, compiler->given->text, NULL}, NULL);
}
