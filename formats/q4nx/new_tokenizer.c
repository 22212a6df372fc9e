/* The tokenizer of a q4nx export. Both runtimes need tokenizer.json, and FastFlowLM needs ids in
 * tokenizer_config.json that transformers does not write there. */
#include "formats/gguf/gguf.h"
#include "formats/model/account.h"
#include "formats/model/config.h"
#include "formats/model/edits.h"
#include "formats/q4nx/writing.h"
#include "formats/safetensors/safetensors.h"
#include "formats/tokenizer/listing.h"
#include "formats/tokenizer/llama_cpp.h"

#define GENERATION_FILE "generation_config.json"

static bool is_copied(const struct pt_plan *plan, const char *name)
{
    (void)plan;
    return pt_is_side_name(name) &&
           !pt_is_one_of(name, PT_PATTERNS(PT_TOKENIZER_JSON, PT_TOKENIZER_CONFIG)) &&
           (pt_is_of_tokenizer(pt_companion_kind(name)) ||
            pt_matches_any(name, PT_PATTERNS("licen[sc]e*", "notice*", "readme*", GENERATION_FILE)));
}

static bool is_carried(const struct pt_plan *plan, const char *name)
{
    return is_copied(plan, name) ||
           pt_is_one_of(name, PT_PATTERNS(PT_TOKENIZER_JSON, PT_TOKENIZER_CONFIG, "config.json"));
}

/* By way of GGUF's keys, which is the one way from the other forms. */
static bool add_converted_vocabulary(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    struct pt_gguf_keys keys = {.bytes.findings = pack->findings};
    struct pt_tokenizer_request request = {
        pack->family, pt_token_count(&plan->weights), NULL, {PT_NO_TOKEN, PT_NO_TOKEN, PT_NO_TOKEN}};
    pt_made_files files = {0};
    pt_gguf_put_string(&keys, "general.name", "");
    bool ok = pt_tokenizer_to_gguf(pack, request, &keys) && pt_tokenizer_from_gguf(pack, &keys, &files);
    for (size_t i = 0; i < files.count; i++) {
        if (ok && pt_equal(files.items[i].name, PT_TOKENIZER_JSON))
            ok = pt_plan_add_file(plan, PT_TOKENIZER_JSON, &files.items[i].bytes) != NULL;
        pt_text_free(&files.items[i].bytes);
    }
    free(files.items);
    pt_gguf_keys_free(&keys);
    return ok;
}

static bool is_tokenizer_json(const struct pt_plan *plan, const char *name)
{
    (void)plan;
    return pt_equal(name, PT_TOKENIZER_JSON);
}

/* transformers adds the tokens that only the tokenizer's other files list. The runtimes read no such file. */
static bool has_whole_tokenizer_json(const struct pt_tokenizer_reading *reading)
{
    const cJSON *listed = pt_json_member(reading->root, "added_tokens");
    int64_t unlisted = 0;
    for (uint32_t id = 0; id < reading->vocabulary.count; id++)
        unlisted += reading->vocabulary.tokens[id].text && pt_is_added(&reading->vocabulary.tokens[id]);
    for (const cJSON *entry = listed ? listed->child : NULL; entry; entry = entry->next)
        unlisted -= pt_find_token(&reading->vocabulary, pt_json_string(entry, "content")) != PT_NO_TOKEN;
    return reading->root && unlisted <= 0;
}

bool pt_add_q4nx_sides(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    const struct pt_format *source = pack->source_reader;
    if (!pt_plan_side_files(plan, is_copied) ||
        (source->add_tokenizer_files && !source->add_tokenizer_files(plan)))
        return false;
    plan->has_tokenizer =
        pt_has_side(pack, PT_TOKENIZER_JSON) || pt_side_of_kind(pack, PT_COMPANION_VOCABULARY);
    if (!plan->has_tokenizer)
        pt_report_advised(pack->findings, PT_UNLOADABLE, "Give the model's with --tokenizer FOLDER.", NULL,
                          NULL, "the pack has no tokenizer, and a q4nx runtime needs tokenizer.json");
    pt_account_for_files(plan, is_carried);
    return true;
}

static void add_stop(cJSON *stops, uint64_t id, struct pt_findings *findings)
{
    if (!pt_setting_lists(stops, id))
        pt_config_set(findings, stops, NULL, pt_config_count(id));
}

static void add_stated_stops(cJSON *stops, const cJSON *holder, uint64_t rows, struct pt_findings *findings)
{
    const cJSON *stated = pt_config_value(holder, "eos_token_id");
    for (const cJSON *item = pt_setting_first(stated); item; item = item == stated ? NULL : item->next) {
        if (pt_setting_count(item, rows) < rows)
            add_stop(stops, pt_setting_count(item, 0), findings);
    }
}

/* As the plan has it, which an edit may have changed. */
static cJSON *parse_generation(const struct pt_plan *plan)
{
    for (const struct pt_planned_file *file = plan->files.items; file < plan->files.items + plan->files.count;
         file++) {
        if (pt_equal(file->name, GENERATION_FILE) && !file->copy_of)
            return cJSON_Parse(pt_text_string(&file->head));
    }
    return pt_peek_at_side(plan->pack, GENERATION_FILE);
}

/* A fine-tune's configs often keep the base model's end of text, though its template ends a turn with another
 * token. A list that the user sets is taken as it is. */
static cJSON *list_stops(const struct pt_plan *plan, const struct pt_token_listing *tokens,
                         const cJSON *config, const char *template)
{
    struct pt_findings *findings = plan->pack->findings;
    const struct pt_vocabulary *vocabulary = &tokens->reading.vocabulary;
    cJSON *generation = parse_generation(plan);
    cJSON *stops = cJSON_CreateArray();
    bool is_edited = pt_is_edited(plan, "eos_token_id");
    if (vocabulary->roles[PT_EOS] != PT_NO_TOKEN && !is_edited)
        add_stop(stops, (uint64_t)vocabulary->roles[PT_EOS], findings);
    add_stated_stops(stops, is_edited ? NULL : tokens->reading.config, vocabulary->count, findings);
    add_stated_stops(stops, generation, vocabulary->count, findings);
    add_stated_stops(stops, is_edited && stops && stops->child ? NULL : config, vocabulary->count, findings);
    cJSON_Delete(generation);
    for (uint64_t id = 0; template && !is_edited && id < tokens->count; id++) {
        const struct pt_token *token = &vocabulary->tokens[id];
        if (token->text && token->type == PT_TOKEN_CONTROL &&
            pt_stop_by_text(vocabulary, token->text) != PT_STOPS_NEVER && strstr(template, token->text))
            add_stop(stops, id, findings);
    }
    return stops;
}

/* The default one of a config's templates; NULL if it has none. */
static const char *default_template(const cJSON *tokenizer)
{
    const cJSON *member = pt_config_value(tokenizer, "chat_template");
    for (const cJSON *entry = cJSON_IsArray(member) ? member->child : NULL; entry; entry = entry->next) {
        if (pt_json_says(entry, "name", "default"))
            return pt_json_string(entry, "template");
    }
    return cJSON_IsObject(member) ? pt_json_string(member, "default") : cJSON_GetStringValue(member);
}

/* FastFlowLM takes only one text, from the file or else from the config. It would download a missing file
 * from the stock model's repository. Returns the text, in the plan's arena. */
static const char *settle_template(struct pt_plan *plan, const cJSON *tokenizer)
{
    const struct pt_pack *pack = plan->pack;
    bool has_file = pt_has_side(pack, PT_TEMPLATE_FILE);
    char *loaded = has_file ? pt_load_side(pack, PT_TEMPLATE_FILE, &(size_t){0}) : NULL;
    const char *found = has_file ? loaded : default_template(tokenizer);
    const char *template = found ? pt_arena_string(&plan->arena, found) : NULL;
    free(loaded);
    if (template && !has_file && (plan->options.stock || !pt_json_string(tokenizer, "chat_template"))) {
        struct pt_text text = {.findings = pack->findings};
        pt_text_add(&text, template);
        pt_plan_add_file(plan, PT_TEMPLATE_FILE, &text);
    }
    if (!found && !has_file && plan->options.stock)
        pt_report_advised(pack->findings, PT_UNLOADABLE,
                          "Give the one that the model was tuned with as --chat-template FILE.", NULL, NULL,
                          "the pack has no chat template, and FastFlowLM needs one");
    return template;
}

static void set_stops(struct pt_plan *plan, const struct pt_token_listing *tokens, cJSON *tokenizer,
                      cJSON *config)
{
    struct pt_findings *findings = plan->pack->findings;
    const struct pt_vocabulary *vocabulary = &tokens->reading.vocabulary;
    cJSON *stops = list_stops(plan, tokens, config, settle_template(plan, tokenizer));
    const char *end = pt_role_text(vocabulary, PT_EOS);
    if (!end && stops && stops->child)
        end = vocabulary->tokens[pt_setting_count_at(stops, 0)].text;
    if (end && stops && stops->child) {
        pt_config_set(findings, tokenizer, "eos_token", cJSON_CreateString(end));
        pt_config_set(findings, tokenizer, "eos_token_id", cJSON_Duplicate(stops, true));
        pt_config_set(findings, config, "eos_token_id",
                      cJSON_Duplicate(stops->child->next ? stops : stops->child, true));
    } else {
        pt_report_advised(findings, PT_UNLOADABLE, "Name the token with --set eos_token_id=ID.", NULL, NULL,
                          "nothing says which token ends a turn, so a q4nx runtime would never stop");
    }
    cJSON_Delete(stops);
}

static void set_start(const struct pt_plan *plan, const struct pt_vocabulary *vocabulary, cJSON *tokenizer,
                      cJSON *config)
{
    struct pt_findings *findings = plan->pack->findings;
    const cJSON *stated = pt_config_value(config, "bos_token_id");
    uint64_t id = pt_is_edited(plan, "bos_token_id") ? pt_setting_count(stated, UINT64_MAX)
                                                     : (uint64_t)vocabulary->roles[PT_BOS];
    const char *start = id < vocabulary->count ? vocabulary->tokens[id].text : NULL;
    pt_config_remove(tokenizer, "bos_token_id");
    pt_config_set(findings, tokenizer, "bos_token", start ? cJSON_CreateString(start) : cJSON_CreateNull());
    if (start)
        pt_config_set(findings, tokenizer, "bos_token_id", pt_config_count(id));
    if (start && !stated)
        pt_config_set(findings, config, "bos_token_id", pt_config_count(id));
    pt_config_set(findings, config, "add_bos_token", cJSON_CreateBool(start && vocabulary->adds_bos));
}

bool pt_add_q4nx_tokenizer(struct pt_plan *plan, cJSON *config)
{
    const struct pt_pack *pack = plan->pack;
    if (!plan->has_tokenizer)
        return true;
    struct pt_token_listing tokens;
    cJSON *tokenizer = NULL;
    if (pt_list_tokens(&tokens, pack, pt_token_count(&plan->weights))) {
        tokens.reading.findings = pack->findings;
        tokenizer = !pt_settle_rowless(&tokens.reading) ? NULL
                    : tokens.reading.config             ? cJSON_Duplicate(tokens.reading.config, true)
                                                        : cJSON_CreateObject();
    } else if (pack->findings->status != PT_STATUS_ERROR) {
        pt_report_advised(
            pack->findings,
            tokens.quiet.status == PT_STATUS_DAMAGED ? PT_BAD_TOKENIZER : PT_UNSUPPORTED_TOKENIZER,
            "Download the tokenizer's files again, or give the model's with --tokenizer FOLDER.", NULL, NULL,
            "the tokenizer cannot be read: %s", tokens.fault ? tokens.fault : "it has no tokens");
    }
    if (!tokenizer && pt_findings_ok(pack->findings))
        pt_report_no_memory(pack->findings);
    if (tokenizer) {
        struct pt_text text = {.findings = pack->findings};
        if (has_whole_tokenizer_json(&tokens.reading))
            pt_plan_side_files(plan, is_tokenizer_json);
        else
            add_converted_vocabulary(plan);
        set_stops(plan, &tokens, tokenizer, config);
        set_start(plan, &tokens.reading.vocabulary, tokenizer, config);
        pt_config_print(tokenizer, &text);
        pt_plan_add_file(plan, PT_TOKENIZER_CONFIG, &text);
    }
    cJSON_Delete(tokenizer);
    pt_token_listing_free(&tokens);
    return pt_findings_ok(pack->findings);
}
