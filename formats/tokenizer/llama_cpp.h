/* What llama.cpp and its converter conclude from a token's text or a model's name, which no key records. */
#ifndef PT_FORMATS_TOKENIZER_LLAMA_CPP_H
#define PT_FORMATS_TOKENIZER_LLAMA_CPP_H

#include "formats/tokenizer/vocabulary.h"

/* An added token that is a control token, whatever its flag says. */
bool pt_looks_special(const char *text);

/* Whether a token ends generation though no key names it: in b9222 too, or only in later builds. */
enum pt_stop_by_text { PT_STOPS_NEVER, PT_STOPS_LATELY, PT_STOPS_ALWAYS };
enum pt_stop_by_text pt_stop_by_text(const struct pt_vocabulary *vocabulary, const char *text);

bool pt_has_gemma4_tokens(const struct pt_vocabulary *vocabulary);
/* Its marks for thoughts, tool calls and quotes are special in its files. llama.cpp hides a control token
 * from the parsers of a reply, so GGUF has them as user-defined. */
void pt_type_gemma4_markers(struct pt_vocabulary *vocabulary, enum pt_token_type type);
/* Whether the kind `gemma4` gives the ids of these resolved merges. It needs a BOS, adds no space, and merges
 * line breaks only with each other. */
bool pt_fits_gemma4(const struct pt_vocabulary *vocabulary);

/* Where general.name says "phi3" or "phi-3", added tokens swallow the whitespace after them. This gives the
 * offset of that 3, or 0. */
size_t pt_find_phi3(const char *name, size_t size);
bool pt_phi3_strips_right(const struct pt_token *token);
/* Under such a name, llama.cpp fails to load a vocabulary that lacks any of four of Phi-3's tokens. */
bool pt_has_phi3_tokens(const struct pt_vocabulary *vocabulary);

#endif
