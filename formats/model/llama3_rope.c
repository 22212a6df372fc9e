#include "formats/model/llama3_rope.h"

#include <math.h>

#include "geometry/rope.h"

static double stated(const struct pt_model *model, const char *key, double otherwise)
{
    return pt_setting_real(pt_rope_setting(model, &model->family->rope.main, key), otherwise);
}

struct pt_llama3_rope pt_stated_llama3_rope(const struct pt_model *model)
{
    double context = pt_setting_real(pt_model_stated(model, "max_position_embeddings"), 0);
    return (struct pt_llama3_rope){stated(model, "factor", 0), stated(model, "low_freq_factor", 0),
                                   stated(model, "high_freq_factor", 0),
                                   stated(model, "original_max_position_embeddings", context)};
}

double pt_rope_frequency(double base, size_t pair, size_t pairs)
{
    return pow(base, -(double)pair / (double)pairs);
}

/* A pair that turns `low` times or fewer in the original context is slowed by the whole factor, and one that
 * turns `high` times or more is left alone. */
double pt_llama3_divisor(struct pt_llama3_rope rope, double frequency)
{
    double turns = rope.original * frequency / (2 * M_PI);
    double share = turns <= rope.low    ? 0
                   : turns >= rope.high ? 1
                                        : (turns - rope.low) / (rope.high - rope.low);
    return 1 / ((1 - share) / rope.factor + share);
}

bool pt_llama3_gives(struct pt_llama3_rope rope, double base, const float *divisors, size_t pairs,
                     double tolerance)
{
    for (size_t pair = 0; pair < pairs; pair++) {
        if (!(fabs(pt_llama3_divisor(rope, pt_rope_frequency(base, pair, pairs)) / divisors[pair] - 1) <
              tolerance))
            return false;
    }
    return true;
}

/* Only the ratios of low, high and original matter, so low is taken as 1. */
bool pt_llama3_fit(double base, const float *divisors, size_t pairs, struct pt_llama3_rope *rope)
{
    enum { MOST_ORIGINAL = 1 << 20 };
    const double tolerance = 1e-5; /* upstream's converter works in float32 */
    *rope = pt_usual_llama3_rope(divisors[pairs - 1]);
    if (pt_llama3_gives(*rope, base, divisors, pairs, tolerance))
        return true;
    static const unsigned highs[] = {2, 4, 8, 16, 32, 64, 1};
    for (size_t i = 0; i < PT_COUNT(highs); i++) {
        for (unsigned original = MOST_ORIGINAL; original > 1; original /= 2) {
            *rope = (struct pt_llama3_rope){rope->factor, 1, highs[i], original};
            if (pt_llama3_gives(*rope, base, divisors, pairs, tolerance))
                return true;
        }
    }
    return false;
}

void pt_llama3_divisors(struct pt_llama3_rope rope, double base, size_t pairs, float *divisors)
{
    for (size_t pair = 0; pair < pairs; pair++)
        divisors[pair] = (float)pt_llama3_divisor(rope, pt_rope_frequency(base, pair, pairs));
}

void pt_llama3_describe(struct pt_llama3_rope rope, cJSON *config, struct pt_findings *findings)
{
    cJSON *scaling = pt_config_set(findings, config, "rope_scaling", cJSON_CreateObject());
    pt_config_set(findings, scaling, "rope_type", cJSON_CreateString("llama3"));
    pt_config_set(findings, scaling, "factor", pt_config_real((float)rope.factor));
    pt_config_set(findings, scaling, "low_freq_factor", pt_config_real((float)rope.low));
    pt_config_set(findings, scaling, "high_freq_factor", pt_config_real((float)rope.high));
    pt_config_set(findings, scaling, "original_max_position_embeddings",
                  pt_config_count((uint64_t)rope.original));
}
