/* The changes that a user asks for in a GGUF output's keys. */
#ifndef PT_FORMATS_GGUF_EDITS_H
#define PT_FORMATS_GGUF_EDITS_H

#include "formats/gguf/gguf.h"
#include "formats/model/edits.h"

/* new_tokenizer.c */

/* For a plan that has its targets. The request's rows are taken from those. */
bool pt_put_new_tokenizer(struct pt_plan *plan, struct pt_tokenizer_request request,
                          struct pt_gguf_keys *keys);
/* Does nothing without --chat-template. */
bool pt_put_new_template(const struct pt_plan *plan, struct pt_gguf_keys *keys);

/* Holds a pre-tokenizer that the user names against the one that `source` states. */
void pt_check_new_pre(const struct pt_gguf_keys *source, const char *pre);
/* The same for --pre, whose key it adds. */
void pt_replace_pre(const struct pt_plan *plan, const struct pt_gguf_keys *source, struct pt_gguf_keys *keys);

/* tokenizer_to_keys.c */

/* general.name is llama.cpp's only switch for tokens that swallow whitespace, as Phi-3's do. */
bool pt_is_named_as_phi3(const struct pt_gguf_keys *keys);
/* True if the name had to change. */
bool pt_name_for_tokenizer(struct pt_gguf_keys *keys, bool as_phi3);

/* edits.c */

/* Applies --set and --unset, for a plan that has its targets. */
bool pt_edit_gguf_keys(struct pt_plan *plan, struct pt_gguf_keys *keys);

/* card_keys.c */

/* Adds the general.* keys that the pack's model card gives. */
void pt_put_card_keys(struct pt_plan *plan, struct pt_gguf_keys *keys);

#endif
