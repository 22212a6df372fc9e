/* EXL3 layers. Any bytes are a valid trellis. Their weights come from the reference decode, which
 * test_reference.c holds to upstream's known answers. */
#ifndef PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_TRELLIS_H
#define PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_TRELLIS_H

#include "golden/reference.h"
#include "tests/formats/safetensors/quantised/builder/numbers.h"

#define EXL3_CONFIG "{\"quant_method\": \"exl3\", \"version\": \"1.4.1\"}"

struct trellis {
    uint64_t rows, columns; /* as stored: multiples of 128 */
    unsigned rate;          /* 16 times the bits per weight */
    enum pt_codebook codebook;
    bool input_signs, output_signs;
};

/* Random tensors that depend on the module's name. */
void add_trellis(struct model *model, const char *module, struct trellis layer);
/* An F16 bias of `rows` values, then zeros up to a multiple of 128. */
struct tensor *add_padded_bias(struct model *model, const char *module, uint64_t rows);
/* A job for the layer that the model holds under that name. */
struct pt_reference_job trellis_job(const struct model *model, const char *module);
/* Its weights at the stored size. */
struct weights trellis_weights(const struct model *model, const char *module);
/* Replaces a layer by MODULE.rank0 and on, cut evenly on the outputs (axis 0) or the inputs (axis 1). */
void cut_into_ranks(struct model *model, const char *module, unsigned axis, unsigned ranks);

#endif
