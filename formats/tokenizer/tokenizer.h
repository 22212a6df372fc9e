/* What is asked of a tokenizer's conversion, and what it gives. */
#ifndef PT_FORMATS_TOKENIZER_TOKENIZER_H
#define PT_FORMATS_TOKENIZER_TOKENIZER_H

#include "formats/files/sides.h"

enum { PT_NO_TOKEN = -1 };

struct pt_token_ids {
    int64_t bos, eos, pad;
};

struct pt_tokenizer_request {
    const char *model_type;
    uint64_t rows;           /* of the embedding */
    const char *pre;         /* the user's name for the pre-tokenizer, or NULL */
    struct pt_token_ids ids; /* by the model's config, for those that the tokenizer's files do not name */
};

/* A file made in memory. */
struct pt_made_file {
    const char *name;
    struct pt_text bytes;
};
typedef struct pt_made_files {
    struct pt_made_file *items;
    size_t count, capacity;
} pt_made_files;

#endif
