/* What the tests of quantising share. */
#ifndef PT_TESTS_PIPELINE_EXPORT_QUANTISING_H
#define PT_TESTS_PIPELINE_EXPORT_QUANTISING_H

#include "formats/codecs/encoders.h"
#include "tests/pipeline/export/exports.h"

#define UP "model.layers.1.mlp.up_proj.weight"
#define GGUF_UP "blk.1.ffn_up.weight"

/* A Llama of two layers. Its rows have 256 values, but 512 in ffn_down and 96 in attn_output. */
struct design wide_design(void);
/* Writes it as "pack". */
struct model write_wide_model(void);
float *f32_values(const struct model *model, const char *name);

/* A member of an output tensor in the report, as text; NULL if it has none. */
const char *reported(const struct command *command, const char *tensor, const char *key);
double reported_number(const struct command *command, const char *tensor, const char *key);

/* What the encoder alone makes of the values, decoded. `columns` has one importance for each, or is NULL. */
struct bytes quantised(struct bytes values, enum pt_type type, const float *columns, size_t column_count,
                       bool favours_large);
/* sqrt(sum h (a - b)^2 / sum h a^2), where h is 1 if `columns` is NULL. */
double error_between(struct bytes a, struct bytes b, const float *columns, size_t column_count);

#endif
