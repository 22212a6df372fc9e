#include "formats/tokenizer/llama_cpp.h"
#include "formats/tokenizer/reading.h"

#define GENERATION_CONFIG "generation_config.json"

static bool has_id(const struct pt_rowless_token *token, const void *id)
{
    return token->id == *(const uint64_t *)id;
}

/* llama.cpp stops at three ids, and at some texts. */
static void add_stop(struct pt_tokenizer_reading *reading, const char *file, uint64_t id)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    pt_check_has_row(reading, file, "stops at", has_id, &id);
    if (id >= vocabulary->count || !vocabulary->tokens[id].text)
        return;
    static const enum pt_role stops[] = {PT_EOS, PT_EOT, PT_EOM};
    int64_t *vacant = NULL;
    for (size_t i = PT_COUNT(stops); i-- > 0;) {
        if (vocabulary->roles[stops[i]] == (int64_t)id)
            return;
        vacant = vocabulary->roles[stops[i]] == PT_NO_TOKEN ? &vocabulary->roles[stops[i]] : vacant;
    }
    enum pt_stop_by_text known = pt_stop_by_text(vocabulary, vocabulary->tokens[id].text);
    if (vacant ? vacant != &vocabulary->roles[PT_EOS] && known == PT_STOPS_ALWAYS : known != PT_STOPS_NEVER)
        return;
    if (vacant)
        *vacant = (int64_t)id;
    else
        pt_report_advised(reading->findings, PT_IGNORED_SETTING,
                          "Give --allow ignored-setting, and give llama.cpp that text with --reverse-prompt.",
                          file, NULL,
                          "GGUF has room for three stop tokens, so llama.cpp may not stop at \"%.60s\"",
                          vocabulary->tokens[id].text);
}

/* One id or a list, in a config or else in its text model's. False if it states none. */
static bool add_stops(struct pt_tokenizer_reading *reading, const char *file, const cJSON *config)
{
    const cJSON *stops = pt_json_member(config, "eos_token_id");
    if (!stops || cJSON_IsNull(stops))
        stops = pt_json_member(pt_json_member(config, "text_config"), "eos_token_id");
    uint64_t id = 0;
    if (pt_json_count(stops, &id))
        add_stop(reading, file, id);
    for (const cJSON *item = cJSON_IsArray(stops) ? stops->child : NULL; item; item = item->next) {
        if (pt_json_count(item, &id))
            add_stop(reading, file, id);
    }
    return stops && !cJSON_IsNull(stops);
}

static bool read_suppressed(struct pt_vocabulary *vocabulary, const cJSON *generation)
{
    const cJSON *list = pt_json_member(generation, "suppress_tokens");
    for (const cJSON *item = cJSON_IsArray(list) ? list->child : NULL; item; item = item->next) {
        uint64_t id = 0;
        if (pt_json_count(item, &id) && id < vocabulary->count &&
            !PT_PUSH(&vocabulary->suppressed, vocabulary->arena.findings, (uint32_t)id))
            return false;
    }
    return true;
}

/* Muse ends a turn with this token, which its config.json leaves out. Older builds of llama.cpp need a key.
 */
static void add_end_of_turn(struct pt_tokenizer_reading *reading)
{
    int64_t id = pt_find_token(&reading->vocabulary, "<|eot|>");
    if (id != PT_NO_TOKEN && pt_is_added(&reading->vocabulary.tokens[id]))
        add_stop(reading, reading->file, (uint64_t)id);
}

/* generate() goes by generation_config.json, or else by config.json. */
bool pt_read_stops(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    if (reading->displaced_eos != PT_NO_TOKEN)
        add_stop(reading, reading->file, (uint64_t)reading->displaced_eos);
    cJSON *generation = NULL;
    cJSON *config = NULL;
    bool ok = pt_read_small_json(reading, GENERATION_CONFIG, &generation) &&
              read_suppressed(vocabulary, generation);
    if (ok && vocabulary->kind != PT_WORDPIECE && !add_stops(reading, GENERATION_CONFIG, generation)) {
        ok = pt_read_small_json(reading, "config.json", &config);
        add_stops(reading, "config.json", config);
    }
    /* FastFlowLM's packs list them here. */
    if (cJSON_IsArray(pt_json_member(reading->config, "eos_token_id")))
        add_stops(reading, PT_TOKENIZER_CONFIG, reading->config);
    cJSON_Delete(generation);
    cJSON_Delete(config);
    add_end_of_turn(reading);
    static const int defaults[PT_KIND_COUNT] = {[PT_PIECE_BPE] = 2, [PT_BYTE_BPE] = 11, [PT_UNIGRAM] = 1};
    if (ok && vocabulary->roles[PT_EOS] == PT_NO_TOKEN && vocabulary->kind != PT_WORDPIECE)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "no file names an end-of-text token, so llama.cpp will stop at id %d",
                  defaults[vocabulary->kind]);
    return ok;
}
