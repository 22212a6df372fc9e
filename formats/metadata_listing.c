#include "formats/metadata_listing.h"

#include "formats/files/card.h"
#include "formats/gguf/gguf.h"
#include "formats/gguf/key_values.h"
#include "formats/model/folding.h"
#include "formats/safetensors/header.h"
#include "formats/safetensors/safetensors.h"
#include "formats/tokenizer/listing.h"

enum { HEADER, HEADER_TYPES, FILES, TOKENIZER, CARD, TEMPLATES, SECTION_COUNT };

struct lister {
    struct pt_pack pack; /* with findings of its own */
    struct pt_arena arena;
    cJSON *root, *sections[SECTION_COUNT], *tokens;
    PT_LIST(uint64_t) named_ids; /* by some key */
};

/* For a key that is new. A NULL key is one for which memory ran out. */
static cJSON *put(struct lister *lister, cJSON *parent, const char *key, cJSON *value)
{
    return pt_config_add(lister->pack.findings, key ? parent : NULL, key, value);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void gather_named_ids(struct lister *lister, const cJSON *object)
{
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member; member = member->next) {
        gather_named_ids(lister, member);
        for (const cJSON *item = pt_names_tokens(member->string) ? pt_setting_first(member) : NULL; item;
             item = item == member ? NULL : item->next) {
            if (pt_setting_is_count(item))
                (void)PT_PUSH(&lister->named_ids, lister->pack.findings, pt_setting_count(item, 0));
        }
    }
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void find_named_ids(struct lister *lister)
{
    gather_named_ids(lister, lister->root);
    pt_sort(lister->named_ids.items, lister->named_ids.count, sizeof(uint64_t), compare_ids);
}

static void offer_token(struct lister *lister, uint64_t id, struct pt_gguf_string text, double type)
{
    struct pt_findings *findings = lister->pack.findings;
    if ((type < PT_TOKEN_UNKNOWN || type > PT_TOKEN_USER_DEFINED) &&
        !pt_search(&id, lister->named_ids.items, lister->named_ids.count, sizeof id, compare_ids))
        return;
    cJSON *token = pt_config_set(findings, lister->tokens, NULL, cJSON_CreateObject());
    put(lister, token, "id", pt_config_count(id));
    put(lister, token, "text", pt_gguf_string_as_json(text, findings));
}

static void list_templates(struct lister *lister, const struct pt_gguf_keys *keys)
{
    for (size_t i = 0; !keys->bytes.failed && i < keys->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(keys, i);
        const char *name = pt_after_prefix(pt_copy_gguf_string(&lister->arena, value.name), PT_TEMPLATE_KEY);
        struct pt_gguf_string text;
        if (name && (!*name || *name == '.') && !value.is_array && pt_gguf_next_string(&value, &text))
            put(lister, lister->sections[TEMPLATES], *name ? name + 1 : "default",
                pt_gguf_string_as_json(text, lister->pack.findings));
    }
}

static void list_keys(struct lister *lister, const struct pt_gguf_keys *keys)
{
    for (size_t i = 0; i < keys->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(keys, i);
        const char *name = pt_copy_gguf_string(&lister->arena, value.name);
        const char *type = pt_arena_format(&lister->arena, "%s%s", pt_gguf_type_names[value.kind],
                                           value.is_array ? "[]" : "");
        put(lister, lister->sections[HEADER], name, pt_gguf_value_as_json(value, lister->pack.findings));
        put(lister, lister->sections[HEADER_TYPES], name, cJSON_CreateString(type));
    }
    find_named_ids(lister);
    struct pt_gguf_value tokens;
    struct pt_gguf_value types;
    bool has_tokens = pt_gguf_find(keys, PT_TOKENS_KEY, &tokens);
    bool has_types = pt_gguf_find(keys, "tokenizer.ggml.token_type", &types);
    struct pt_gguf_string text;
    for (uint64_t id = 0; has_tokens && pt_gguf_next_string(&tokens, &text); id++) {
        double type = PT_TOKEN_NORMAL;
        if (has_types)
            pt_gguf_next_number(&types, &type);
        offer_token(lister, id, text, type);
    }
}

/* Of two shards the first wins, as in an export. */
static void list_shard_headers(struct lister *lister)
{
    const struct pt_pack *pack = &lister->pack;
    const struct pt_file_map *map = pt_source_map(pack);
    for (size_t i = 0; i < map->files.count; i++) {
        const char *name = map->files.items[i].name;
        if (pt_ends_with(name, ".json") || (i > 0 && !pt_ends_with(name, ".safetensors")) ||
            strchr(name, '/'))
            continue;
        struct pt_file file;
        if (pt_open_side(pack, name, &file))
            pt_safetensors_gather_metadata(&file, lister->sections[HEADER], pack->findings);
        pt_file_close(&file);
    }
}

/* Some of these files are lists. */
static void list_file(struct lister *lister, const char *name)
{
    size_t size = 0;
    char *text = pt_load_side(&lister->pack, name, &size);
    struct pt_json_origin origin = {lister->pack.findings, PT_BAD_SIDE_FILE, name, "the file"};
    cJSON *value = text ? pt_json_parse_value(text, size, PT_JSON_CONFIG, origin) : NULL;
    if (value)
        put(lister, lister->sections[FILES], name, value);
    free(text);
}

/* True if one of the files is a vocabulary. */
static bool list_files(struct lister *lister)
{
    bool has_vocabulary = false;
    for (const struct pt_file *const *side = pt_list_sides(&lister->pack, &lister->arena); side && *side;
         side++) {
        enum pt_companion kind = pt_companion_kind((*side)->name);
        has_vocabulary |= kind == PT_COMPANION_VOCABULARY && !strchr((*side)->name, '/');
        if (kind >= PT_COMPANION_TOKENIZER && kind <= PT_COMPANION_ADAPTER &&
            pt_ends_with((*side)->name, ".json"))
            list_file(lister, (*side)->name);
    }
    return has_vocabulary;
}

static void list_tokenizer(struct lister *lister)
{
    static const char *const stages[] = {"normalizer", "pre_tokenizer", "post_processor", "decoder", NULL};
    cJSON *section = lister->sections[TOKENIZER];
    struct pt_token_listing listing;
    if (pt_list_tokens(&listing, &lister->pack, 0)) {
        const struct pt_tokenizer_reading *reading = &listing.reading;
        const struct pt_vocabulary *vocabulary = &reading->vocabulary;
        const char *type = pt_json_string(pt_json_member(reading->root, "model"), "type");
        put(lister, section, "file", cJSON_CreateString(reading->file));
        if (type)
            put(lister, section, "type", cJSON_CreateString(type));
        uint64_t count = listing.count;
        for (size_t i = 0; i < reading->rowless.count; i++)
            count = PT_MAX(count, reading->rowless.items[i].id + 1);
        put(lister, section, "tokens", pt_config_count(count));
        put(lister, section, "merges", pt_config_count(vocabulary->merges.count));
        for (const char *const *stage = stages; *stage; stage++) {
            if (pt_config_value(reading->root, *stage))
                put(lister, section, *stage, cJSON_Duplicate(pt_json_member(reading->root, *stage), true));
        }
        find_named_ids(lister);
        for (uint32_t id = 0; id < listing.count; id++) {
            const struct pt_token *token = &vocabulary->tokens[id];
            if (token->text)
                offer_token(lister, id, (struct pt_gguf_string){token->text, strlen(token->text)},
                            token->type);
        }
    } else if (listing.fault) {
        pt_report(lister->pack.findings, PT_BAD_TOKENIZER, NULL, NULL, "%s", listing.fault);
    }
    pt_token_listing_free(&listing);
}

static void list_card(struct lister *lister)
{
    const char *fault = NULL;
    const char *text = pt_front_matter(&lister->pack, &fault, &lister->arena);
    if (fault)
        pt_report(lister->pack.findings, PT_BAD_SIDE_FILE, PT_CARD_FILE, NULL, "its front matter %s", fault);
    cJSON *card = text ? pt_parse_front_matter(text, lister->pack.findings) : NULL;
    for (const cJSON *member = card ? card->child : NULL; member; member = member->next) {
        if (!cJSON_IsFalse(member) && !pt_equal(member->string, "model-index"))
            put(lister, lister->sections[CARD], member->string, cJSON_Duplicate(member, true));
    }
    cJSON_Delete(card);
    put(lister, lister->root, "front_matter", text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static void list_all(struct lister *lister)
{
    const struct pt_pack *pack = &lister->pack;
    struct pt_gguf_keys keys = {.bytes.findings = pack->findings};
    bool has_vocabulary = list_files(lister);
    bool has_keys = false;
    if (pt_has_config_in_header(pack)) {
        has_keys = pt_load_gguf_keys(pack, &keys);
        if (has_keys)
            list_keys(lister, &keys);
    } else {
        if (pack->source_reader == &pt_safetensors_format)
            list_shard_headers(lister);
        if (has_vocabulary)
            list_tokenizer(lister);
        has_keys = pt_templates_to_gguf(pack, &keys);
    }
    if (has_keys)
        list_templates(lister, &keys);
    pt_gguf_keys_free(&keys);
    list_card(lister);
}

cJSON *pt_list_metadata(const struct pt_pack *pack, struct pt_findings *findings)
{
    static const char *const names[SECTION_COUNT] = {"header",    "header_types", "files",
                                                     "tokenizer", "card",         "chat_templates"};
    struct pt_findings own = PT_FINDINGS_INIT;
    struct lister lister = {*pack, .arena.findings = &own, .root = cJSON_CreateObject()};
    lister.pack.findings = &own;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        lister.sections[i] = put(&lister, lister.root, names[i], cJSON_CreateObject());
    lister.tokens = put(&lister, lister.root, "special_tokens", cJSON_CreateArray());
    if (pack->source_reader && pt_source_map(pack)->files.count > 0)
        list_all(&lister);
    cJSON *unread = put(&lister, lister.root, "unread", cJSON_CreateArray());
    for (const struct pt_finding *finding = own.first; unread && finding; finding = finding->next) {
        const cJSON *last = unread->child ? unread->child->prev : NULL;
        if (finding->severity != PT_SEVERITY_NOTE && !(last && pt_equal(last->valuestring, finding->message)))
            pt_config_set(findings, unread, NULL, cJSON_CreateString(finding->message));
    }
    bool ok = pt_pass_on_machine_faults(&own, findings);
    free(lister.named_ids.items);
    pt_arena_free(&lister.arena);
    pt_findings_free(&own);
    if (ok)
        return lister.root;
    cJSON_Delete(lister.root);
    return NULL;
}
