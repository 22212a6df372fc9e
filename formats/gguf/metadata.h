/* From a Hugging Face config to GGUF's keys. */
#ifndef PT_FORMATS_GGUF_METADATA_H
#define PT_FORMATS_GGUF_METADATA_H

#include "formats/gguf/keys.h"
#include "formats/model/config.h"
#include "formats/model/plan.h"

struct pt_metadata {
    struct pt_plan *plan;
    struct pt_findings *findings;
    const struct pt_model *model;
    const char *architecture;
    struct pt_gguf_keys *keys;
};

/* Adds the keys under the architecture, and any rope tensors. Refuses each setting that llama.cpp would
 * ignore or not load. */
void pt_write_model_keys(const struct pt_metadata *metadata);
/* The publisher's defaults, from generation_config.json. */
void pt_write_sampling_keys(struct pt_plan *plan, struct pt_gguf_keys *keys);

/* What metadata.c and rope_to_keys.c share. Each `key` is under the architecture. */

void pt_metadata_count(const struct pt_metadata *metadata, const char *key, double count);
void pt_metadata_real(const struct pt_metadata *metadata, const char *key, double real);
void pt_write_rope_keys(const struct pt_metadata *metadata, double context);

#endif
