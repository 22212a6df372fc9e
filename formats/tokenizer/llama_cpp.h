/* What llama.cpp and its converter conclude from a token's text or a model's name, which no key records. */
#ifndef PT_FORMATS_TOKENIZER_LLAMA_CPP_H
#define PT_FORMATS_TOKENIZER_LLAMA_CPP_H

#include "formats/tokenizer/vocabulary.h"

/* An added token that is a control token, whatever its flag says. */
bool pt_looks_special(const char *text);
/* A token that ends generation, though no key names it. */
bool pt_is_known_stop(const char *text);

/* Where general.name says "phi3" or "phi-3", added tokens swallow the whitespace after them. This gives the
 * offset of that 3, or 0. */
size_t pt_find_phi3(const char *name, size_t size);
bool pt_phi3_strips_right(const struct pt_token *token);
/* Under such a name, llama.cpp fails to load a vocabulary that lacks any of four of Phi-3's tokens. */
bool pt_has_phi3_tokens(const struct pt_vocabulary *vocabulary);

#endif
