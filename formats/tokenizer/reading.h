/* The steps that turn Hugging Face's tokenizer files into a vocabulary. */
#ifndef PT_FORMATS_TOKENIZER_READING_H
#define PT_FORMATS_TOKENIZER_READING_H

#include "base/json.h"
#include "formats/tokenizer/classes.h"
#include "formats/tokenizer/pre_tokenizers.h"
#include "formats/tokenizer/vocabulary.h"

#define PT_TOKENIZER_JSON "tokenizer.json"
#define PT_TOKENIZER_CONFIG "tokenizer_config.json"
#define PT_TOKENIZER_MODEL "tokenizer.model"
#define PT_TEKKEN_JSON "tekken.json"
#define PT_VOCAB_TXT "vocab.txt"
#define PT_TEMPLATE_FILE "chat_template.jinja"

#define PT_ADVICE_RESIZE \
    "Use the tokenizer that the model was trained with. If tokens were added, save the model after " \
    "resize_token_embeddings()."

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
    const struct pt_tokenizer_class *class;

    const struct pt_pre_tokenizer *splitting; /* a row that splits as the files do, or NULL */
    bool ignores_merges;                      /* by the files, which that row may not */
    const char *pre;                          /* the name to write */

    PT_LIST(struct pt_rowless_token) rowless;
    const char *normalised;      /* the first added token that is matched after the normaliser; or NULL */
    const char *normalised_word; /* the first of those that starts as a word does */
    uint64_t repeats;            /* ids that lost their text to another */
    int64_t displaced_eos;       /* the EOS by the files, where the post-processor ends a text with another */
};

/* For messages: the config's tokenizer_class, or else the model's type. */
static inline const char *pt_class_name(const struct pt_tokenizer_reading *reading)
{
    const char *name = pt_json_string(reading->config, "tokenizer_class");
    return name ? name : reading->request.model_type ? reading->request.model_type : "no class";
}

enum { PT_MAX_STEPS = 16 };
struct pt_steps {
    const cJSON *items[PT_MAX_STEPS];
    size_t count;
};

/* reading.c */
/* The request's rows must be within the limit. End the reading in either case. */
bool pt_begin_reading(struct pt_tokenizer_reading *reading, const struct pt_pack *pack,
                      struct pt_tokenizer_request request);
void pt_end_reading(struct pt_tokenizer_reading *reading);
/* From the file that transformers would load. */
bool pt_read_vocabulary(struct pt_tokenizer_reading *reading);

/* json_files.c */
/* `root` is NULL if the pack has no such file. */
bool pt_read_small_json(const struct pt_tokenizer_reading *reading, const char *name, cJSON **root);
/* The scanner runs over `text`, which the caller frees. */
bool pt_start_scan(const struct pt_tokenizer_reading *reading, const char *name, char **text,
                   struct pt_json_scanner *json);
void pt_refuse_json(struct pt_json_scanner *json, const char *problem);
/* A file of UTF-8 text, for the caller to free. */
char *pt_load_lines(const struct pt_tokenizer_reading *reading, const char *name);
/* Cuts off a line without the whitespace at its end. After the last, `rest` is NULL. */
char *pt_take_line(char **rest);
bool pt_read_tokenizer_json(struct pt_tokenizer_reading *reading);
bool pt_read_vocab_and_merges(struct pt_tokenizer_reading *reading);

/* pipeline.c: what happens to a text before it is cut into tokens, and whether llama.cpp does the same. */
bool pt_read_pipeline(struct pt_tokenizer_reading *reading);
/* A stage of tokenizer.json as a flat list, whether it is null, one step or nested sequences. If it is too
 * long, the last is a step of no type. */
struct pt_steps pt_steps_of(const cJSON *root, const char *stage);
const char *pt_step_type(const cJSON *step);
bool pt_has_step(const struct pt_steps *steps, const char *type);
bool pt_is_space_prefix(const cJSON *step);
bool pt_is_space_replacement(const cJSON *step);
bool pt_replaces_spaces(const struct pt_steps *steps);
void pt_read_metaspace(struct pt_tokenizer_reading *reading, const cJSON *step);
/* These report a step that llama.cpp does not apply. */
void pt_report_normalizer(const struct pt_tokenizer_reading *reading, const cJSON *step);
void pt_report_splitter(const struct pt_tokenizer_reading *reading, const cJSON *step);

/* byte_level.c */
bool pt_read_byte_level(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                        const struct pt_steps *splitters);
bool pt_assume_byte_level(struct pt_tokenizer_reading *reading);
/* Sets `pre`, once the merges are resolved and the special tokens known. */
bool pt_choose_pre(struct pt_tokenizer_reading *reading);

/* ranks.c */
bool pt_read_tiktoken(struct pt_tokenizer_reading *reading);
bool pt_read_tekken(struct pt_tokenizer_reading *reading);
/* `row` is NULL if the pack has no tekken.json, or its pattern is unknown. */
bool pt_read_tekken_splitting(struct pt_tokenizer_reading *reading, const struct pt_pre_tokenizer **row);

/* wordpiece.c */
bool pt_read_wordpiece(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                       const struct pt_steps *splitters);
bool pt_read_vocab_txt(struct pt_tokenizer_reading *reading);
/* Respells the tokens for GGUF, after which the files' names no longer find them. */
bool pt_mark_word_starts(struct pt_tokenizer_reading *reading);

/* unigram.c */
bool pt_read_unigram(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                     const struct pt_steps *splitters);
/* Reports the settings that llama.cpp's Unigram lacks, from either kind of file. */
void pt_check_unigram(const struct pt_tokenizer_reading *reading, bool falls_back_to_bytes);

/* sentencepiece.c */
bool pt_read_sentencepiece(struct pt_tokenizer_reading *reading);
/* Takes the scores and types of tokenizer.model, if it describes the vocabulary that tokenizer.json gave. */
bool pt_borrow_scores(struct pt_tokenizer_reading *reading);

/* added_tokens.c */
/* Puts a token of the base vocabulary. */
bool pt_put_token(struct pt_tokenizer_reading *reading, uint64_t id, struct pt_token token);
/* The same for a control token. False if `text` is NULL, as after a failed allocation. */
bool pt_put_control(struct pt_tokenizer_reading *reading, uint64_t id, const char *text);
/* Reports that the vocabulary is larger than the embedding. */
bool pt_refuse_rowless(const struct pt_tokenizer_reading *reading);
bool pt_read_added_tokens(struct pt_tokenizer_reading *reading);
/* Refuses ordinary tokens that have no row, and notes added ones. */
bool pt_settle_rowless(struct pt_tokenizer_reading *reading);
/* Leaves only tokens that llama.cpp can hold and find. */
bool pt_settle_tokens(struct pt_tokenizer_reading *reading);

/* Refuses the first token without a row that `user` needs. `use` starts the sentence. */
void pt_check_has_row(const struct pt_tokenizer_reading *reading, const char *file, const char *use,
                      bool (*is_used)(const struct pt_rowless_token *token, const void *user),
                      const void *user);

/* roles.c: the special ids, and which of them go round a text. */
bool pt_read_roles(struct pt_tokenizer_reading *reading);
/* Refuses a BOS or an EOS that `config` names and that has no row. */
void pt_check_borders_have_rows(const struct pt_tokenizer_reading *reading, const cJSON *config,
                                const char *file);

/* stops.c: the ids at which generation stops, and those that it never gives. */
bool pt_read_stops(struct pt_tokenizer_reading *reading);

#define pt_step_is(step, type) pt_json_says(step, "type", type)

/* A flag that may be absent or null. */
static inline bool pt_json_flag(const cJSON *object, const char *key, bool otherwise)
{
    const cJSON *flag = pt_json_member(object, key);
    return cJSON_IsBool(flag) ? cJSON_IsTrue(flag) : otherwise;
}

#endif
