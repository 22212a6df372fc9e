/* Models of the known families, from the published shape rules. It shares no table with geometry/. */
#ifndef PT_TESTS_SUPPORT_FAMILIES_H
#define PT_TESTS_SUPPORT_FAMILIES_H

#include "tests/support/gguf.h"

struct design {
    const char *family; /* llama, mistral, qwen2, qwen3 or gpt2 */
    uint64_t vocabulary, width, mlp_width, layers, heads, kv_heads, head_size;
    uint64_t positions; /* GPT-2 */
    bool attention_bias, mlp_bias;
    bool tied;          /* and so no head is stored */
    bool hollow;        /* no data: a sparse pack of any size */
    const char *prefix; /* "model." or, for GPT-2, "" */
    const char *matrix_type, *vector_type;
};

/* A tiny F32 model in which all dimensions differ, and so do their products. */
struct design tiny_design(const char *family);

/* Hugging Face names, shapes and config. */
struct model build_model(const struct design *design);
/* That model as upstream's converter writes it: renamed, Llama's q and k rows interleaved, GPT-2's matrices
 * transposed (so they must be of a plain type). A name that GGUF has no word for is kept. */
struct gguf convert_to_gguf(const struct design *design, const struct model *model);
/* In each head, GGUF row 2t is row t, and GGUF row 2t + 1 is row t + D/2. */
void interleave_rows(struct tensor *tensor, uint64_t head_size);

#endif
