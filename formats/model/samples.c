#include "formats/model/samples.h"

#include "base/hash.h"

enum { MOST_ROWS = 32, MOST_BANDS = 8, MOST_VALUES = 1 << 17 };

/* Of a longer row, the start stands for the whole. */
static uint64_t sampled_columns(const struct pt_target *target)
{
    return PT_MIN(pt_target_columns(target), (uint64_t)MOST_VALUES);
}

uint64_t pt_sample_size(const struct pt_target *target)
{
    if (target->elements == 0)
        return 0;
    uint64_t rows = PT_MIN(target->elements / pt_target_columns(target), (uint64_t)MOST_ROWS);
    return PT_MIN(rows, MOST_VALUES / sampled_columns(target)) * sampled_columns(target);
}

struct sample {
    const enum pt_type *types;
    size_t type_count;
    struct pt_encoding_error *errors;
    struct pt_importance_row importance;
    float values[MOST_VALUES];
};

static bool add_row(const struct pt_plan *plan, const struct pt_target *target, struct sample *sample,
                    uint64_t first, const float *values)
{
    uint64_t width = sampled_columns(target);
    for (uint64_t at = 0; at < width; at += PT_ENCODING_CHUNK) {
        struct pt_encoding how = {&plan->encoders, .decoders = plan->run->decoders};
        uint8_t encoded[PT_ENCODING_CHUNK * sizeof(float)];
        if (!pt_emphasis_at(&sample->importance, plan, target, first + at, &how.emphasis))
            return false;
        for (size_t i = 0; i < sample->type_count; i++) {
            how.type = sample->types[i];
            pt_encode_and_compare(how, values + at, PT_MIN(width - at, (uint64_t)PT_ENCODING_CHUNK), encoded,
                                  &sample->errors[i]);
        }
    }
    return true;
}

/* The rows are cut into equal parts, and each gives one run. Where a read costs a band, there are few runs,
 * of several rows. A run's place in its part varies, so that no period of the matrix hides from the sample.
 */
bool pt_sample_errors(const struct pt_plan *plan, const struct pt_target *target, const enum pt_type *types,
                      size_t count, struct pt_encoding_error *errors)
{
    uint64_t columns = pt_target_columns(target);
    uint64_t width = sampled_columns(target);
    uint64_t rows = pt_sample_size(target) / width;
    uint64_t matrices = target->elements / pt_matrix_elements(target);
    uint64_t runs =
        pt_is_read_in_bands(plan, target) ? PT_MIN(PT_MIN(rows, matrices), (uint64_t)MOST_BANDS) : rows;
    if (runs == 0)
        return true;
    uint64_t length = rows / runs;
    uint64_t part = target->elements / columns / runs;
    struct sample *sample = pt_alloc(plan->pack->findings, 1, sizeof *sample);
    if (!sample)
        return false;
    sample->types = types;
    sample->type_count = count;
    sample->errors = errors;
    bool ok = true;
    for (uint64_t run = 0; ok && run < runs; run++) {
        uint64_t top = run * part + pt_hash(&run, sizeof run).low % (part - length + 1);
        ok = pt_read_target(plan, target, top * columns, length * width, sample->values);
        for (uint64_t row = 0; ok && row < length; row++)
            ok = add_row(plan, target, sample, (top + row) * columns, sample->values + row * width);
    }
    free(sample);
    return ok;
}

static uint64_t cost_if_requantised(void *plan, const struct pt_target *target)
{
    (void)plan;
    return target->is_requantised ? pt_sample_size(target) : 0;
}

static bool sample_own_type(void *plan, struct pt_target *target)
{
    struct pt_encoding_error error = {0};
    bool ok = pt_sample_errors(plan, target, &target->type, 1, &error);
    target->expected_error = error.plain;
    return ok;
}

bool pt_mark_quantised(struct pt_plan *plan)
{
    for (size_t i = 0; i < plan->targets.count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        target->is_quantised = pt_is_block_type(target->type) && target->fidelity == PT_MAY_ROUND;
        for (size_t part = 0; target->is_quantised && part < target->placement_count; part++)
            target->is_requantised |=
                !pt_is_unquantised(plan->placements.items[target->first_placement + part].source);
    }
    return plan->options.sizes_only || pt_work_on_targets((struct pt_target_work){
                                           plan, plan, cost_if_requantised, sample_own_type, true});
}
