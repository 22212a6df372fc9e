/* Questions about the tokenizer that a GGUF file's keys hold. */
#ifndef PT_FORMATS_GGUF_TOKENIZER_KEYS_H
#define PT_FORMATS_GGUF_TOKENIZER_KEYS_H

#include "formats/gguf/keys.h"

/* Whether it is a byte-level BPE whose merges make every token, so that ignore_merges changes nothing. */
bool pt_merges_make_every_token(const struct pt_gguf_keys *keys, struct pt_findings *findings);

#endif
