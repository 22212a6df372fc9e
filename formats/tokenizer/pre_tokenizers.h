/* The pre-tokenizers of byte-level BPE that llama.cpp knows by name, as tokenizer.json describes them. */
#ifndef PT_FORMATS_TOKENIZER_PRE_TOKENIZERS_H
#define PT_FORMATS_TOKENIZER_PRE_TOKENIZERS_H

#include "base/findings.h"

enum { PT_MAX_SPLITS = 3 };

/* The steps, in this order. The last is always ByteLevel. */
struct pt_splitting {
    bool single_digits;
    const char *regexes[PT_MAX_SPLITS]; /* those not used are NULL */
    bool gpt2_regex;                    /* ByteLevel's own */
};

struct pt_pre_tokenizer {
    const char *name;
    const char *const *aliases; /* other names that llama.cpp treats alike; ends with NULL */
    struct pt_splitting splitting;
    bool ignores_merges;  /* a word that is a token is taken whole */
    bool adds_bos;        /* unless a key says otherwise */
    bool is_approximated; /* llama.cpp has no classes for letter case beyond ASCII */
};

/* These give NULL if there is none. Of two that split alike, `ignores_merges` chooses. */
const struct pt_pre_tokenizer *pt_pre_tokenizer_named(const char *name);
const struct pt_pre_tokenizer *pt_pre_tokenizer_for(const struct pt_splitting *splitting,
                                                    bool ignores_merges);

/* Says what is doubtful about the name that --pre gives. `found` is the source's own, or NULL. */
void pt_check_given_pre(const char *given, const struct pt_pre_tokenizer *found, const char *file,
                        struct pt_findings *findings);

#endif
