/* From a Hugging Face config to GGUF's keys. */
#ifndef PT_FORMATS_GGUF_METADATA_H
#define PT_FORMATS_GGUF_METADATA_H

#include "formats/gguf/keys.h"
#include "formats/model/config.h"
#include "formats/model/plan.h"

/* The family must have a runtime. */
struct pt_metadata {
    struct pt_plan *plan;
    struct pt_findings *findings;
    const struct pt_family *family;
    const cJSON *config; /* the language model's */
    struct pt_gguf_keys *keys;
};

/* Adds the keys under the architecture, and any rope tensors. Refuses each setting that llama.cpp would
 * ignore or not load. */
void pt_write_model_keys(const struct pt_metadata *metadata);
/* The publisher's defaults, from generation_config.json. */
void pt_write_sampling_keys(struct pt_plan *plan, struct pt_gguf_keys *keys);

/* What its two files share. */

void pt_metadata_count(const struct pt_metadata *metadata, const char *key, double count);
void pt_metadata_real(const struct pt_metadata *metadata, const char *key, double real);
/* A member that must be a number above 0; `absent` if it is absent or null. */
double pt_metadata_number(const struct pt_metadata *metadata, const cJSON *object, const char *key,
                          double absent);
void pt_write_rope_keys(const struct pt_metadata *metadata, double context);

#endif
