/* Small DeepSeek-V4 and Qwen4Exp packs, as safetensors and as GGUF. */
#ifndef PT_TESTS_PIPELINE_VECTORS_MODELS_H
#define PT_TESTS_PIPELINE_VECTORS_MODELS_H

#include "tests/pipeline/vectors/arrays.h"
#include "tests/support/gguf.h"

struct forms {
    struct model model;
    struct gguf gguf; /* shares its tensors' data */
};

/* Layers 0, 1 and 2 have the ratios 0, 128 and 4, and Flash's window, top-k and ropes. The indexer's entries
 * are as wide as the rope, or 2. */
struct forms *build_deepseek(uint64_t hidden, uint64_t head_dim, uint64_t rope_width);

struct ngram_design {
    uint64_t vocabulary, eos, seed, order, heads_per_order, prime_base, divisor, shards;
    const uint64_t *multipliers, *sizes, *offsets; /* to store */
    bool hollow;
};
/* The published small case, in twelve shards, so that their order as strings is another. */
extern const struct ngram_design tiny_ngrams;
enum { QWEN_CHANNELS = 2 * 5, QWEN_TAPS = 4, QWEN_ROW_WIDTH = 6 };
#define QWEN_PLE "model.layers.1.ple."

/* Two layers, of which the second has a table. Unless that is hollow, value c of its row g is 8g + c. */
struct forms *build_qwen(const struct ngram_design *design);

/* The folder "p", "m.gguf", and a container of each. */
void write_all_forms(const struct forms *forms);
extern const char *const all_forms[4];

#endif
