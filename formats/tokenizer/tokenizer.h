/* A tokenizer between Hugging Face's files and GGUF's keys. Each function reports to the pack's findings. */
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
typedef PT_LIST(struct pt_made_file) pt_made_files;

/* Adds the tokenizer.* keys, chat templates included, from the pack's side files. Put general.name first:
 * llama.cpp reads a rule of the tokenizer from it, so it may be changed. A refusal that leaves the keys
 * whole is reported, and is no failure. */
bool pt_tokenizer_to_gguf(const struct pt_pack *pack, struct pt_tokenizer_request request,
                          struct pt_gguf_keys *keys);

/* The chat templates alone, which need no vocabulary that llama.cpp knows. */
bool pt_templates_to_gguf(const struct pt_pack *pack, struct pt_gguf_keys *keys);

/* Adds the files that transformers loads a tokenizer from. Keys with no tokenizer add no file. Nor does one
 * that cannot be rebuilt: that refusal is reported, and is no failure. The caller frees the files. */
bool pt_tokenizer_from_gguf(const struct pt_pack *pack, const struct pt_gguf_keys *keys,
                            pt_made_files *files);

#endif
