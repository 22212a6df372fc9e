/* Chat templates, between Hugging Face's places for them and GGUF's keys. */
#include "formats/gguf/gguf.h"

#include <ctype.h>

#define FOLDER PT_TEMPLATE_FOLDER "/"
#define EXTENSION ".jinja"

/* Names are compared in pairs, and keys are looked up in a list. */
enum { MAX_TEMPLATES = 256 };

struct chat_template {
    const char *name, *text;
};

struct templates {
    struct pt_arena *arena;
    struct chat_template items[MAX_TEMPLATES];
    size_t count;
};

static bool add_template(struct templates *templates, const char *file, struct pt_gguf_string name,
                         struct pt_gguf_string text)
{
    struct pt_findings *findings = templates->arena->findings;
    if (!name.size || !pt_gguf_string_is_text(text))
        return pt_fail(findings, PT_BAD_TOKENIZER, file, NULL, "has a chat template %s",
                       name.size ? "that is not UTF-8 text" : "with no name");
    if (templates->count == MAX_TEMPLATES)
        return pt_fail(findings, PT_LIMIT_EXCEEDED, file, NULL, "has more than %d chat templates",
                       MAX_TEMPLATES);
    char *key_name = pt_copy_gguf_string(templates->arena, name);
    const char *copy = pt_copy_gguf_string(templates->arena, text);
    if (!key_name || !copy)
        return false;
    for (size_t i = 0; i < name.size; i++) {
        if (!isascii(key_name[i]) || !isalnum((unsigned char)key_name[i]))
            key_name[i] = '_';
    }
    for (size_t i = 0; i < templates->count; i++) {
        if (pt_equal(templates->items[i].name, key_name)) {
            pt_report(findings, PT_IGNORED_SETTING, file, NULL,
                      "two chat templates are called %.60s in GGUF, so only the first is kept", key_name);
            return true;
        }
    }
    templates->items[templates->count++] = (struct chat_template){key_name, copy};
    return true;
}

static struct pt_gguf_string view(const char *text)
{
    return (struct pt_gguf_string){text, strlen(text)};
}

static bool add_file(struct templates *templates, const struct pt_pack *pack, const char *file,
                     struct pt_gguf_string name)
{
    size_t size = 0;
    char *text = pt_load_side_as(pack, file, PT_BAD_TOKENIZER, &size);
    /* Python reads CRLF as LF. */
    size_t kept = 0;
    for (size_t i = 0; text && i < size; i++) {
        if (text[i] != '\r' || text[i + 1] != '\n')
            text[kept++] = text[i];
    }
    bool ok = text && add_template(templates, file, name, (struct pt_gguf_string){text, kept});
    free(text);
    return ok;
}

static bool add_files(struct templates *templates, const struct pt_pack *pack)
{
    const struct pt_file *const *sides = pt_list_sides(pack, templates->arena);
    bool ok = sides && (!pt_has_side(pack, PT_TEMPLATE_FILE) ||
                        add_file(templates, pack, PT_TEMPLATE_FILE, view("default")));
    for (; ok && *sides; sides++) {
        const char *file = (*sides)->name;
        const char *name = pt_after_prefix(file, FOLDER);
        if (name && pt_ends_with(name, EXTENSION))
            ok = add_file(templates, pack, file,
                          (struct pt_gguf_string){name, strlen(name) - strlen(EXTENSION)});
    }
    return ok;
}

/* A string, a list of {"name", "template"}, or an object of strings. */
static bool add_member(struct templates *templates, const char *file, const cJSON *root)
{
    const cJSON *member = pt_config_value(root, "chat_template");
    if (!member)
        return true;
    if (cJSON_IsString(member))
        return add_template(templates, file, view("default"), view(member->valuestring));
    bool is_valid = cJSON_IsArray(member) || cJSON_IsObject(member);
    for (const cJSON *item = member->child; item && is_valid; item = item->next) {
        const char *name = item->string ? item->string : pt_json_string(item, "name");
        const char *text = item->string ? cJSON_GetStringValue(item) : pt_json_string(item, "template");
        is_valid = name && text;
        if (is_valid && !add_template(templates, file, view(name), view(text)))
            return false;
    }
    return is_valid || pt_fail(templates->arena->findings, PT_BAD_TOKENIZER, file, NULL,
                               "its chat_template is neither a text nor a list of named texts");
}

static bool put_keys(const struct templates *templates, struct pt_gguf_keys *keys)
{
    size_t named = 0;
    for (size_t i = 0; i < templates->count; i++) {
        const struct chat_template *item = &templates->items[i];
        bool is_named = !pt_equal(item->name, "default");
        const char *key =
            is_named ? pt_arena_format(templates->arena, PT_TEMPLATE_KEY ".%s", item->name) : PT_TEMPLATE_KEY;
        if (!key)
            return false;
        pt_gguf_put_string(keys, key, item->text);
        named += is_named;
    }
    if (named)
        pt_gguf_put_array(keys, PT_TEMPLATE_KEY "s", PT_GGUF_STRING, named);
    for (size_t i = 0; i < templates->count; i++) {
        const char *name = templates->items[i].name;
        if (!pt_equal(name, "default"))
            pt_gguf_append_text(&keys->bytes, name);
    }
    return true;
}

/* The first place that has any decides, in the order that transformers' tokenizers go by. */
bool pt_put_template_keys(struct pt_tokenizer_reading *reading, struct pt_gguf_keys *keys)
{
    static const char processor_file[] = "chat_template.json";
    struct templates templates = {.arena = &reading->vocabulary.arena};
    bool ok = add_files(&templates, reading->pack) &&
              (templates.count || add_member(&templates, PT_TOKENIZER_CONFIG, reading->config));
    if (ok && !templates.count) {
        cJSON *root = NULL;
        ok = pt_read_small_json(reading, processor_file, &root) &&
             add_member(&templates, processor_file, root);
        cJSON_Delete(root);
    }
    return ok && put_keys(&templates, keys);
}

/* False if the key is no template's. */
static bool name_in_key(struct pt_gguf_string key, struct pt_gguf_string *name)
{
    size_t prefix = strlen(PT_TEMPLATE_KEY ".");
    *name = view("default");
    if (key.size == prefix || !pt_gguf_string_starts(key, PT_TEMPLATE_KEY "."))
        return pt_gguf_string_is(key, PT_TEMPLATE_KEY);
    *name = (struct pt_gguf_string){key.data + prefix, key.size - prefix};
    return true;
}

bool pt_put_template_member(const struct pt_gguf_keys *keys, struct pt_json_writer *json,
                            struct pt_arena *arena)
{
    struct templates templates = {.arena = arena};
    for (size_t i = 0; i < keys->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(keys, i);
        struct pt_gguf_string name;
        struct pt_gguf_string text;
        if (!name_in_key(value.name, &name))
            continue;
        if (value.is_array || !pt_gguf_next_string(&value, &text) || !pt_gguf_string_is_text(text))
            pt_report(arena->findings, PT_DROPPED_FILE, NULL, NULL,
                      "the chat template %.*s is left out: it is not UTF-8 text", (int)PT_MIN(name.size, 60),
                      name.data);
        else if (!add_template(&templates, NULL, name, text))
            return false;
    }
    if (templates.count == 1 && pt_equal(templates.items[0].name, "default")) {
        pt_json_put_string(json, "chat_template", templates.items[0].text);
    } else if (templates.count) {
        pt_json_open_array(json, "chat_template");
        for (size_t i = 0; i < templates.count; i++) {
            pt_json_open_object(json, NULL);
            pt_json_put_string(json, "name", templates.items[i].name);
            pt_json_put_string(json, "template", templates.items[i].text);
            pt_json_close_object(json);
        }
        pt_json_close_array(json);
    }
    return true;
}
