/* Llama 3's rope scaling, which GGUF holds only as a table of divisors. */
#ifndef PT_FORMATS_MODEL_LLAMA3_ROPE_H
#define PT_FORMATS_MODEL_LLAMA3_ROPE_H

#include "formats/model/config_tree.h"
#include "geometry/model.h"

struct pt_llama3_rope {
    double factor, low, high, original;
};

/* As Llama 3.1 to 3.3 have it. */
static inline struct pt_llama3_rope pt_usual_llama3_rope(double factor)
{
    return (struct pt_llama3_rope){factor, 1, 4, 8192};
}

/* As a config.json states it; a setting that it lacks is 0. */
struct pt_llama3_rope pt_stated_llama3_rope(const struct pt_model *model);

/* Radians a position, of pair `pair` of `pairs`, before any scaling. */
double pt_rope_frequency(double base, size_t pair, size_t pairs);
double pt_llama3_divisor(struct pt_llama3_rope rope, double frequency);
/* The table rope_freqs.weight. */
void pt_llama3_divisors(struct pt_llama3_rope rope, double base, size_t pairs, float *divisors);
/* Whether each is within a relative `tolerance` of what the settings give. */
bool pt_llama3_gives(struct pt_llama3_rope rope, double base, const float *divisors, size_t pairs,
                     double tolerance);
/* The settings that give these divisors. False if there are none. */
bool pt_llama3_fit(double base, const float *divisors, size_t pairs, struct pt_llama3_rope *rope);
/* Sets the config's `rope_scaling`. */
void pt_llama3_describe(struct pt_llama3_rope rope, cJSON *config, struct pt_findings *findings);

#endif
