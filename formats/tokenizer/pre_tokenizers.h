/* The pre-tokenizers of byte-level BPE that llama.cpp knows by name, as tokenizer.json describes them. The
 * tables are generated from pre_tokenizers.json. */
#ifndef PT_FORMATS_TOKENIZER_PRE_TOKENIZERS_H
#define PT_FORMATS_TOKENIZER_PRE_TOKENIZERS_H

#include <stddef.h>

#include "base/findings.h"

struct pt_split_step {
    const char *type;
    const char *regex, *behavior; /* NULL where the type has none */
    bool flag;                    /* individual_digits of Digits, or use_regex of ByteLevel */
};

struct pt_splitting {
    size_t count;
    const struct pt_split_step *steps;
};

struct pt_pre_tokenizer {
    const char *name;
    const char *const *aliases; /* other names that llama.cpp treats alike; ends with NULL */
    struct pt_splitting splitting;
    bool ignores_merges; /* a word that is a token is taken whole */
    bool adds_bos;       /* unless a key says otherwise */
    bool is_recent;      /* llama.cpp b9222 lacks the name */
    const char *differs; /* what llama.cpp does otherwise, to follow its name in a sentence; or NULL */
};

/* What files also write for a piece of the table's regexes. */
struct pt_regex_spelling {
    const char *other, *ours;
};

/* Each ends with a row of zeros. */
extern const struct pt_pre_tokenizer pt_pre_tokenizers[];
extern const struct pt_regex_spelling pt_regex_spellings[];

/* These give NULL if there is none. Of two that split alike, `ignores_merges` chooses. */
const struct pt_pre_tokenizer *pt_pre_tokenizer_named(const char *name);
const struct pt_pre_tokenizer *pt_pre_tokenizer_for(struct pt_splitting splitting, bool ignores_merges);
/* For tiktoken's files, which have one regex. */
const struct pt_pre_tokenizer *pt_pre_tokenizer_for_regex(const char *regex);

bool pt_same_splitting(struct pt_splitting known, struct pt_splitting found);

/* Says what is doubtful about the name that --pre gives. `found` is the source's own, or NULL. */
void pt_check_given_pre(const char *given, const struct pt_pre_tokenizer *found, const char *file,
                        struct pt_findings *findings);

#endif
