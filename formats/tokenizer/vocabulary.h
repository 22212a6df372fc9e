/* Tokens by id and by text, and merges: the form that both directions of a conversion share. */
#ifndef PT_FORMATS_TOKENIZER_VOCABULARY_H
#define PT_FORMATS_TOKENIZER_VOCABULARY_H

#include "formats/tokenizer/charsmap.h"
#include "formats/tokenizer/tokenizer.h"

/* What SentencePiece writes for a space: U+2581. */
#define PT_SPACE_MARK "\xE2\x96\x81"
/* The regex by which tokenizer.json trims a text as SentencePiece does. */
#define PT_OUTER_SPACES "\\A +| +\\z"
enum { PT_MAX_TOKENS = 1 << 24 };

enum pt_tokenizer_kind {
    PT_PIECE_BPE,  /* SentencePiece's BPE, which merges by the tokens' scores */
    PT_BYTE_BPE,   /* over GPT-2's alphabet for bytes, after a pre-tokenizer */
    PT_GEMMA4_BPE, /* SentencePiece's tokens, with a list of merges */
    PT_WORDPIECE,
    PT_UNIGRAM,
    PT_KIND_COUNT,
};
/* Their values of tokenizer.ggml.model. */
extern const char *const pt_kind_names[PT_KIND_COUNT];

static inline bool pt_kind_has_merges(enum pt_tokenizer_kind kind)
{
    return kind == PT_BYTE_BPE || kind == PT_GEMMA4_BPE;
}

static inline bool pt_kind_has_scores(enum pt_tokenizer_kind kind)
{
    return kind == PT_PIECE_BPE || kind == PT_UNIGRAM;
}

/* Numbered as in GGUF and in tokenizer.model. */
enum pt_token_type {
    PT_TOKEN_NORMAL = 1,
    PT_TOKEN_UNKNOWN,
    PT_TOKEN_CONTROL,
    PT_TOKEN_USER_DEFINED,
    PT_TOKEN_UNUSED,
    PT_TOKEN_BYTE,
};

struct pt_token {
    const char *text; /* NULL where an id has no token */
    float score;
    uint8_t type;
    bool strips_right;   /* it swallows the whitespace after it */
    bool has_other_rule; /* it swallows that before it, or matches only as a whole word */
};

struct pt_merge {
    const char *left, *right;
    uint32_t result; /* set by pt_resolve_merges() */
};

/* What a token may be named for. The first three are those of struct pt_token_ids. */
enum pt_role { PT_BOS, PT_EOS, PT_PAD, PT_UNK, PT_SEP, PT_MASK, PT_EOT, PT_EOM, PT_ROLE_COUNT };

struct pt_role_names {
    const char *gguf_key, *config_key;
};
extern const struct pt_role_names pt_role_names[PT_ROLE_COUNT];

/* Its strings belong to the arena, or to something else that outlives it. */
struct pt_vocabulary {
    struct pt_arena arena;
    struct pt_token *tokens;
    uint32_t count;
    PT_LIST(struct pt_merge) merges; /* best first */
    struct pt_token_slot *slots;
    size_t slot_count, slots_used;

    enum pt_tokenizer_kind kind;
    bool adds_bos, adds_eos, adds_space;
    bool adds_sep;                   /* between the two texts of a pair, after any EOS */
    bool composes;                   /* a text is brought into NFC */
    bool lowercases, strips_accents; /* WordPiece's */
    bool trims_spaces;               /* Unigram's: those at the ends go, and a run becomes one */
    struct pt_charsmap charsmap;     /* Unigram's */
    int64_t roles[PT_ROLE_COUNT];
    PT_LIST(uint32_t) suppressed; /* ids that are never sampled */
};

/* Makes `count` ids with no token. Free it in either case. */
bool pt_vocabulary_init(struct pt_vocabulary *vocabulary, uint32_t count, struct pt_findings *findings);
void pt_vocabulary_free(struct pt_vocabulary *vocabulary);

/* The id, or PT_NO_TOKEN. */
int64_t pt_find_bytes(const struct pt_vocabulary *vocabulary, const char *text, size_t size);
int64_t pt_find_token(const struct pt_vocabulary *vocabulary, const char *text);
/* Starts to fetch from memory what a look-up will need, some PT_LOOK_AHEAD look-ups from now. */
void pt_expect_token(const struct pt_vocabulary *vocabulary, const char *text);
enum { PT_LOOK_AHEAD = 16 };
/* Another id that has this text loses its token. */
bool pt_name_token(struct pt_vocabulary *vocabulary, uint32_t id, const char *text);
/* Gives each id that has no token an unused one, called [PAD<id>]. */
bool pt_fill_vocabulary(struct pt_vocabulary *vocabulary);

/* Whether it is cut out of a text before the rest is split. */
static inline bool pt_is_added(const struct pt_token *token)
{
    return token->type >= PT_TOKEN_UNKNOWN && token->type <= PT_TOKEN_USER_DEFINED;
}

/* NULL if no token has the role. */
static inline const char *pt_role_text(const struct pt_vocabulary *vocabulary, enum pt_role role)
{
    return vocabulary->roles[role] == PT_NO_TOKEN ? NULL : vocabulary->tokens[vocabulary->roles[role]].text;
}

bool pt_add_merge(struct pt_vocabulary *vocabulary, const char *left, const char *right);
/* Finds what each merge makes, and keeps one of any that repeat: the first, as llama.cpp does, or the last,
 * as `tokenizers` does. `stray` is the first merge that has a part or a result outside the vocabulary, or
 * NULL. */
bool pt_resolve_merges(struct pt_vocabulary *vocabulary, bool keep_last, const struct pt_merge **stray);

/* merging.c */

/* Gives each token the merge that makes it under tiktoken, where the pair that makes the lowest id is first.
 */
bool pt_merges_from_ranks(struct pt_vocabulary *vocabulary);
/* `unmade` is the first ordinary token that the resolved merges do not make from its own text, or NULL. */
bool pt_find_unmade_token(const struct pt_vocabulary *vocabulary, const char **unmade);

/* unigram.c */

bool pt_has_token_across_words(const struct pt_vocabulary *vocabulary);

/* wordpiece.c */

/* From GGUF's spelling of the tokens to that of the files. */
bool pt_unmark_word_starts(struct pt_vocabulary *vocabulary);

/* scores.c */

/* Scores each token as minus the rank of the first merge that makes it, and types the byte pieces. */
void pt_scores_from_merges(struct pt_vocabulary *vocabulary);
/* `problem` says why no list of merges gives the same ids, or is NULL. */
bool pt_merges_from_scores(struct pt_vocabulary *vocabulary, const char **problem);

/* How many of the 256 bytes have a token: <0xNN>, or the character itself if it is ASCII. */
unsigned pt_count_byte_pieces(const struct pt_vocabulary *vocabulary);

#endif
