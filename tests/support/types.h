/* Element types as the safetensors and GGUF documents give them, typed in apart from packtool's own table. */
#ifndef PT_TESTS_SUPPORT_TYPES_H
#define PT_TESTS_SUPPORT_TYPES_H

#include "tests/support/scratch.h"

struct type {
    const char *name;
    int gguf_id; /* -1 if GGUF lacks it */
    bool in_safetensors;
    unsigned block_elements, block_bytes;
    unsigned scales_at, scale_count; /* a block's adjacent f16 scales */
};

/* Ends with a NULL name. */
extern const struct type all_types[];

const struct type *find_type(const char *name);
/* Random whole blocks whose values are finite. Wide floats get the size of real weights. */
void random_blocks(const struct type *type, uint8_t *data, size_t size, uint64_t seed);
/* Reverses each element of a plain type, and each scale and word of high bits of a block type. */
void swap_blocks(const struct type *type, uint8_t *data, size_t size);

#endif
