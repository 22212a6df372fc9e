/* GGUF's rows in the tables of formats, and what its files share. Faults go to the pack's findings. */
#ifndef PT_FORMATS_GGUF_GGUF_H
#define PT_FORMATS_GGUF_GGUF_H

#include "base/json_writer.h"
#include "formats/gguf/keys.h"
#include "formats/model/config.h"
#include "formats/model/plan.h"
#include "formats/tokenizer/pre_tokenizers.h"
#include "formats/tokenizer/reading.h"
#include "formats/tokenizer/vocabulary.h"

extern const struct pt_format pt_gguf_format;
extern const struct pt_writer pt_gguf_writer;

/* source_keys.c */

bool pt_gguf_load_config(const struct pt_pack *pack, struct pt_config *config);
bool pt_gguf_describe_keys(const struct pt_pack *pack, cJSON *object, struct pt_arena *arena);
bool pt_gguf_is_label(const cJSON *object, const char *key, const cJSON *value);
/* For a GGUF source: the keys of its first part. Free them in either case. */
bool pt_load_gguf_keys(const struct pt_pack *pack, struct pt_gguf_keys *keys);
/* Adds each key but the tokenizer's to an object. */
bool pt_list_gguf_keys(const struct pt_gguf_keys *keys, cJSON *object);

/* config.c and rope_from_keys.c */

/* The full name of a key under the architecture. */
struct pt_rule_name pt_architecture_key(const char *architecture, const char *key);
void pt_rebuild_from_gguf(const struct pt_rebuild *rebuild);
/* A finite number above 0 under the architecture; else 0. */
double pt_architecture_number(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys,
                              const char *key);
void pt_rebuild_rope_from_gguf(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys);

/* account_keys.c */

/* Ollama's Gemma 3 files rename some settings, or leave them out. Adds llama.cpp's keys for those. */
void pt_translate_ollama_keys(const struct pt_weights *weights, struct pt_gguf_keys *keys);
/* Refuses the keys that a config cannot state. */
void pt_account_for_keys(struct pt_plan *plan, const struct pt_gguf_keys *keys);
/* Refuses a file with these keys and the plan's targets if llama.cpp would not load it. */
void pt_check_gguf_loads(const struct pt_plan *plan, const struct pt_gguf_keys *keys);

/* tokenizer_to_keys.c and tokenizer_from_keys.c */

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

/* files.c */

void pt_put_imatrix_keys(const struct pt_plan *plan, struct pt_gguf_keys *keys);
/* Sets the plan's `header_bytes`. */
void pt_begin_gguf_files(struct pt_plan *plan, struct pt_gguf_keys *keys);
/* For targets that have their types. Adds the files with their headers, and lists the keys in the plan. */
bool pt_finish_gguf_files(struct pt_plan *plan, struct pt_gguf_keys *keys);

/* projector.c */

/* Gives a plan that has accounted for its checkpoint a whole projector, if it is to write one. */
bool pt_plan_gguf_projector(struct pt_plan *plan, const struct pt_gguf_keys *of_model);
void pt_read_projector_keys(const struct pt_plan *plan, cJSON *config);

/* new_tokenizer.c */

/* True for every tokenizer.* key but token_type_count, which counts the rows of a tensor. */
bool pt_is_tokenizer_key(struct pt_gguf_string key);

/* adapter.c */

/* For a pack that is an adapter, once the plan's weights are the model of its base. */
bool pt_plan_gguf_adapter(struct pt_plan *plan, const char *architecture, struct pt_gguf_keys *keys);

/* targets.c */

/* From the plan's weights, which are listed for GGUF. */
bool pt_add_gguf_targets(struct pt_plan *plan);
/* For a GGUF source, as it had them. */
bool pt_mirror_gguf_targets(struct pt_plan *plan);

/* wanted_types.c */

/* Gives the targets their roles, their wanted types and their sources of importance. */
bool pt_want_types(struct pt_plan *plan, const struct pt_gguf_keys *keys);

/* tokenizer_files.c */

/* Only byte-level BPE has a `pre`. The keys give the architecture and the chat templates. */
bool pt_write_tokenizer_files(struct pt_vocabulary *vocabulary, const struct pt_pre_tokenizer *pre,
                              const struct pt_gguf_keys *keys, pt_made_files *files);

/* chat_templates.c */

bool pt_put_template_keys(struct pt_tokenizer_reading *reading, struct pt_gguf_keys *keys);
/* Writes the chat_template member of tokenizer_config.json, if the keys have any. */
bool pt_put_template_member(const struct pt_gguf_keys *keys, struct pt_json_writer *json,
                            struct pt_arena *arena);

#endif
