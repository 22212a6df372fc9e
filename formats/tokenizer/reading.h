/* The steps that turn Hugging Face's tokenizer files into a vocabulary. */
#ifndef PT_FORMATS_TOKENIZER_READING_H
#define PT_FORMATS_TOKENIZER_READING_H

#include "base/json.h"
#include "formats/tokenizer/vocabulary.h"

#define PT_TOKENIZER_JSON "tokenizer.json"
#define PT_TOKENIZER_CONFIG "tokenizer_config.json"
#define PT_TOKENIZER_MODEL "tokenizer.model"

/* The score that upstream's converter gives an added token. */
#define PT_ADDED_SCORE (-1000.0F)

/* A token whose id has no row in the embedding. */
struct pt_rowless_token {
    const char *text;
    uint64_t id;
    bool is_added;
};

struct pt_tokenizer_reading {
    const struct pt_pack *pack;
    struct pt_findings *findings;
    struct pt_tokenizer_request request;

    const char *file;                    /* that the vocabulary is from */
    cJSON *root;                         /* tokenizer.json, with its vocab and merges emptied; or NULL */
    cJSON *config;                       /* tokenizer_config.json, or NULL */
    char *vocabulary_text, *merges_text; /* what the tokens and merges point into */
    struct pt_vocabulary vocabulary;
    const char *pre;

    PT_LIST(struct pt_rowless_token) rowless;
    const char *normalised; /* the first added token that is matched after the normaliser; or NULL */
    uint64_t repeats;       /* ids that lost their text to another */
};

/* json_files.c */
/* `root` is NULL if the pack has no such file. */
bool pt_read_small_json(const struct pt_tokenizer_reading *reading, const char *name, cJSON **root);
bool pt_read_tokenizer_json(struct pt_tokenizer_reading *reading);
bool pt_read_vocab_and_merges(struct pt_tokenizer_reading *reading);

/* pipeline.c: what happens to a text before the merges, and whether llama.cpp does the same. */
bool pt_read_pipeline(struct pt_tokenizer_reading *reading);
bool pt_assume_pipeline(struct pt_tokenizer_reading *reading);

/* sentencepiece.c */
bool pt_read_sentencepiece(struct pt_tokenizer_reading *reading);
/* Takes the scores and types of tokenizer.model, if it describes the vocabulary that tokenizer.json gave. */
bool pt_borrow_scores(struct pt_tokenizer_reading *reading);

/* added_tokens.c */
/* Puts a token of the base vocabulary. */
bool pt_put_token(struct pt_tokenizer_reading *reading, uint64_t id, struct pt_token token);
/* Reports that the vocabulary is larger than the embedding. */
bool pt_refuse_rowless(const struct pt_tokenizer_reading *reading);
bool pt_read_added_tokens(struct pt_tokenizer_reading *reading);
/* Leaves one token for each row, each with a text of its own that llama.cpp can hold and find. */
bool pt_settle_tokens(struct pt_tokenizer_reading *reading);

/* Refuses the first token without a row that `user` needs. `use` starts the sentence. */
void pt_check_has_row(const struct pt_tokenizer_reading *reading, const char *file, const char *use,
                      bool (*is_used)(const struct pt_rowless_token *token, const void *user),
                      const void *user);

/* roles.c: the special ids, and which of them go round a text. */
bool pt_read_roles(struct pt_tokenizer_reading *reading);

static inline bool pt_json_says(const cJSON *object, const char *key, const char *value)
{
    const char *found = pt_json_string(object, key);
    return found && pt_equal(found, value);
}

#define pt_step_is(step, type) pt_json_says(step, "type", type)

/* A flag that may be absent or null. */
static inline bool pt_json_flag(const cJSON *object, const char *key, bool otherwise)
{
    const cJSON *flag = pt_json_member(object, key);
    return cJSON_IsBool(flag) ? cJSON_IsTrue(flag) : otherwise;
}

enum { PT_MAX_STEPS = 16 };
struct pt_steps {
    const cJSON *items[PT_MAX_STEPS];
    size_t count;
};
/* A stage of tokenizer.json as a flat list, whether it is null, one step or nested sequences. If it is too
 * long, the last is a step of no type. */
struct pt_steps pt_steps_of(const cJSON *root, const char *stage);
bool pt_has_step(const struct pt_steps *steps, const char *type);

#endif
