/* A config laid flat, under one spelling of the keys that have several, and with its family's defaults. */
#ifndef PT_PIPELINE_DIFF_FLAT_CONFIG_H
#define PT_PIPELINE_DIFF_FLAT_CONFIG_H

#include "pipeline/diff/diff.h"

struct pt_flat_setting {
    const char *key;
    const cJSON *value;
    size_t position; /* of two with one key, the later counts */
};

struct pt_flat_config {
    struct pt_arena *arena;
    PT_LIST(struct pt_flat_setting) settings;
};

/* Of one side's config, or of the GGUF keys that then replace it. Free the settings in either case. */
bool pt_lay_flat(struct pt_flat_config *flat, struct pt_diff *diff, size_t side, bool as_gguf_keys);

#endif
