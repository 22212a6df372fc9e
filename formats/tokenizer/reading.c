/* Which of a pack's files its vocabulary is read from. */
#include "formats/tokenizer/reading.h"

bool pt_begin_reading(struct pt_tokenizer_reading *reading, const struct pt_pack *pack,
                      struct pt_tokenizer_request request)
{
    *reading = (struct pt_tokenizer_reading){
        .pack = pack, .findings = pack->findings, .request = request, .displaced_eos = PT_NO_TOKEN};
    return pt_vocabulary_init(&reading->vocabulary, (uint32_t)request.rows, pack->findings) &&
           pt_read_small_json(reading, PT_TOKENIZER_CONFIG, &reading->config);
}

void pt_end_reading(struct pt_tokenizer_reading *reading)
{
    cJSON_Delete(reading->root);
    cJSON_Delete(reading->config);
    free(reading->vocabulary_text);
    free(reading->merges_text);
    free(reading->rowless.items);
    pt_vocabulary_free(&reading->vocabulary);
}

static bool has_file(struct pt_tokenizer_reading *reading, const char *name)
{
    reading->file = name;
    return pt_has_side(reading->pack, name);
}

static bool has_file_of_class(struct pt_tokenizer_reading *reading, const char *pattern)
{
    const char *name = reading->class->file;
    return name && pt_matches_any(name, PT_PATTERNS(pattern)) && has_file(reading, name);
}

bool pt_read_vocabulary(struct pt_tokenizer_reading *reading)
{
    reading->class =
        pt_tokenizer_class(pt_json_string(reading->config, "tokenizer_class"), reading->request.model_type);
    if (has_file(reading, PT_TOKENIZER_JSON))
        return pt_read_tokenizer_json(reading) && pt_read_pipeline(reading);
    if (has_file_of_class(reading, PT_VOCAB_TXT))
        return pt_read_vocab_txt(reading);
    if (has_file_of_class(reading, "*.model"))
        return pt_read_sentencepiece(reading);
    if (has_file(reading, "merges.txt") && has_file(reading, "vocab.json"))
        return pt_read_vocab_and_merges(reading) && pt_assume_byte_level(reading);
    if (has_file(reading, PT_TOKENIZER_MODEL))
        return pt_read_sentencepiece(reading);
    if (has_file(reading, PT_TEKKEN_JSON))
        return pt_read_tekken(reading);
    if (has_file(reading, "tiktoken.model"))
        return pt_read_tiktoken(reading);
    /* Classes number and normalise these files in ways of their own. */
    if (has_file(reading, PT_VOCAB_TXT) || has_file(reading, "sentencepiece.bpe.model") ||
        has_file(reading, "spiece.model"))
        return pt_fail_advised(reading->findings, PT_UNSUPPORTED_TOKENIZER,
                               "Let transformers save a tokenizer.json, or export with --no-tokenizer.",
                               reading->file, NULL, "packtool does not know how %.60s reads this file",
                               pt_class_name(reading));
    return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, NULL, NULL,
                   "the pack has no tokenizer.json, and no other file of a vocabulary that packtool reads");
}
