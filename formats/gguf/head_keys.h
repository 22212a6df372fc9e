/* The keys of an embedder or a reranker. llama.cpp reads the pooling type, the labels and the prompt of a
 * reranker. Those under "sentence_transformers." are packtool's, and serve the way back. */
#ifndef PT_FORMATS_GGUF_HEAD_KEYS_H
#define PT_FORMATS_GGUF_HEAD_KEYS_H

#include "formats/gguf/metadata.h"

/* For an export from a config. The first settles the plan's modules and lists their dense layers, before any
 * key or target. The second needs the tokenizer's keys. */
bool pt_choose_modules(struct pt_plan *plan);
bool pt_write_head_keys(const struct pt_metadata *metadata);

void pt_gguf_read_modules(const struct pt_pack *pack, struct pt_modules *modules, struct pt_arena *arena);
/* Whether the modules that were read hold what the key states. `own` is its name under the architecture, or
 * NULL. */
bool pt_is_head_key(const struct pt_modules *modules, const char *name, const char *own);

/* rerank_prompt.c */

#define PT_RERANK_KEY PT_TEMPLATE_KEY ".rerank"

/* Adds the template named "rerank", which llama.cpp fills with the query and the document, if the pack's own
 * chat template is known to give that prompt, or if the user `asked` for a reranker. Returns whether it did.
 */
bool pt_put_rerank_prompt(const struct pt_modules *modules, bool asked, struct pt_gguf_keys *keys);

#endif
