/* The keys of a pack that was saved as GGUF, from its first part or from a container's copy of that. */
#include <inttypes.h>

#include "base/hash.h"
#include "formats/files/sides.h"
#include "formats/gguf/gguf.h"
#include "formats/gguf/header.h"

/* The header is parsed again as that of a pack of one file, whose arena goes to `config`. What it would only
 * warn of was reported when the pack was opened. */
static bool reread_header(const struct pt_pack *pack, struct pt_config *config, struct pt_gguf_keys *keys)
{
    struct pt_file file;
    if (!pt_open_side(pack, pt_source_map(pack)->files.items[0].name, &file))
        return false;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack part = {.findings = &quiet, .arena.findings = &quiet, .map.files = {&file, 1, 1}};
    struct pt_gguf_header header;
    pt_gguf_entry_list entries = {0};
    bool ok = pt_gguf_read_header(&part, 0, &header, &entries);
    *config = header.metadata;
    config->arena.blocks = part.arena.blocks;
    for (const struct pt_finding *finding = quiet.first; finding && !ok; finding = finding->next)
        pt_report_advised(pack->findings, finding->code, finding->advice, NULL, NULL, "%s", finding->message);
    if (ok && keys)
        ok = pt_gguf_read_keys(keys, &file, &header);
    free(entries.items);
    pt_findings_free(&quiet);
    pt_file_close(&file);
    return ok;
}

bool pt_load_gguf_keys(const struct pt_pack *pack, struct pt_gguf_keys *keys)
{
    *keys = (struct pt_gguf_keys){.bytes.findings = pack->findings};
    struct pt_config config = {0};
    bool ok = reread_header(pack, &config, keys);
    pt_config_free(&config);
    return ok;
}

bool pt_gguf_load_config(const struct pt_pack *pack, struct pt_config *config)
{
    return reread_header(pack, config, NULL);
}

/* An array may be a whole vocabulary, so its digest stands for it. */
static cJSON *describe_key(const struct pt_gguf_keys *keys, size_t index, struct pt_arena *arena)
{
    struct pt_gguf_value value = pt_gguf_key_at(keys, index);
    double number = 0;
    struct pt_gguf_string string;
    const char *text = NULL;
    if (value.is_array) {
        size_t end = index + 1 < keys->starts.count ? keys->starts.items[index + 1] : keys->bytes.size;
        struct pt_digest digest =
            pt_hash(value.next, (size_t)((const uint8_t *)keys->bytes.data + end - value.next));
        text = pt_arena_format(arena, "%" PRIu64 " items, digest %016" PRIx64, value.left, digest.low);
    } else if (pt_gguf_next_string(&value, &string)) {
        text = pt_arena_format(arena, "%.*s", (int)PT_MIN(string.size, INT32_MAX / 2), string.data);
    } else if (pt_gguf_next_number(&value, &number)) {
        return value.kind == PT_GGUF_BOOL ? cJSON_CreateBool(number != 0) : cJSON_CreateNumber(number);
    }
    return text ? cJSON_CreateString(text) : NULL;
}

bool pt_gguf_describe_keys(const struct pt_pack *pack, cJSON *object, struct pt_arena *arena)
{
    static const char *const of_the_split[] = {"split.no", "split.count", "split.tensors.count", NULL};
    struct pt_gguf_keys keys;
    bool ok = pt_load_gguf_keys(pack, &keys);
    for (size_t i = 0; ok && i < keys.starts.count; i++) {
        struct pt_gguf_string name = pt_gguf_key_at(&keys, i).name;
        const char *key =
            pt_arena_format(arena, "%.*s", (int)PT_MIN(name.size, PT_MAX_NAME_BYTES), name.data);
        ok = key && (pt_is_one_of(key, of_the_split) ||
                     cJSON_AddItemToObjectCS(object, key, describe_key(&keys, i, arena)));
        if (!ok)
            pt_report_no_memory(pack->findings);
    }
    pt_gguf_keys_free(&keys);
    return ok;
}

static cJSON *item_as_json(struct pt_gguf_value *value, struct pt_text *text)
{
    double number = 0;
    struct pt_gguf_string string;
    if (pt_gguf_next_number(value, &number))
        return value->kind == PT_GGUF_BOOL ? cJSON_CreateBool(number != 0) : cJSON_CreateNumber(number);
    pt_text_clear(text);
    if (pt_gguf_next_string(value, &string))
        pt_text_append(text, string.data, string.size);
    return cJSON_CreateString(pt_text_string(text));
}

bool pt_list_gguf_keys(const struct pt_gguf_keys *keys, cJSON *object)
{
    struct pt_findings *findings = keys->bytes.findings;
    struct pt_text name = {.findings = findings};
    struct pt_text text = {.findings = findings};
    bool ok = true;
    for (size_t i = 0; ok && i < keys->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(keys, i);
        if (pt_gguf_string_starts(value.name, "tokenizer.") || value.left > PT_MAX_SETTING_ITEMS ||
            value.kind == PT_GGUF_ARRAY)
            continue;
        pt_text_clear(&name);
        pt_text_append(&name, value.name.data, value.name.size);
        cJSON *own = value.is_array ? cJSON_CreateArray() : item_as_json(&value, &text);
        ok = cJSON_AddItemToObject(object, pt_text_string(&name), own);
        if (!ok)
            cJSON_Delete(own);
        while (ok && value.left > 0)
            ok = cJSON_AddItemToArray(own, item_as_json(&value, &text));
    }
    if (!ok)
        pt_report_no_memory(findings);
    ok &= !name.failed && !text.failed;
    pt_text_free(&name);
    pt_text_free(&text);
    return ok;
}

/* A publisher's text, outside the architecture's own keys. */
bool pt_gguf_is_label(const cJSON *object, const char *key, const cJSON *value)
{
    const char *architecture = pt_json_string(object, "general.architecture");
    return !pt_equal(key, "general.architecture") &&
           (pt_after_prefix(key, "general.") ||
            (cJSON_IsString(value) && !(architecture && pt_after_prefix(key, architecture))));
}
