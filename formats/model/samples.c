#include "formats/model/samples.h"

enum { MOST_ROWS = 32, MOST_VALUES = 1 << 17 };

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
    struct pt_importance_row importance;
    float values[MOST_VALUES];
};

bool pt_sample_errors(const struct pt_plan *plan, const struct pt_target *target, const enum pt_type *types,
                      size_t count, struct pt_encoding_error *errors)
{
    uint64_t columns = pt_target_columns(target);
    uint64_t width = sampled_columns(target);
    uint64_t rows = pt_sample_size(target) / width;
    uint64_t all_rows = target->elements / columns;
    /* The rows are evenly spaced, or adjacent where each read costs a band. */
    bool is_one_run = pt_is_read_in_bands(plan, target);
    uint64_t step = is_one_run ? 1 : all_rows / rows;
    uint64_t top = (all_rows - (rows - 1) * step - 1) / 2;
    struct sample *sample = pt_alloc(plan->pack->findings, 1, sizeof *sample);
    bool ok =
        sample && (!is_one_run || pt_read_target(plan, target, top * columns, rows * width, sample->values));
    for (uint64_t row = 0; ok && row < rows; row++) {
        uint64_t first = (top + row * step) * columns;
        float *values = sample->values + row * width;
        ok = is_one_run || pt_read_target(plan, target, first, width, values);
        for (uint64_t at = 0; ok && at < width; at += PT_ENCODING_CHUNK) {
            struct pt_encoding how = {&plan->encoders, .decoders = plan->run->decoders};
            uint8_t encoded[PT_ENCODING_CHUNK * sizeof(float)];
            ok = pt_emphasis_at(&sample->importance, plan, target, first + at, &how.emphasis);
            for (size_t i = 0; ok && i < count; i++) {
                how.type = types[i];
                pt_encode_and_compare(how, values + at, PT_MIN(width - at, (uint64_t)PT_ENCODING_CHUNK),
                                      encoded, &errors[i]);
            }
        }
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
        target->is_quantised =
            pt_type_info(target->type)->type_class == PT_CLASS_GGML_BLOCK && target->fidelity == PT_MAY_ROUND;
        for (size_t part = 0; target->is_quantised && part < target->placement_count; part++)
            target->is_requantised |=
                !pt_is_unquantised(plan->placements.items[target->first_placement + part].source);
    }
    return pt_work_on_targets((struct pt_target_work){plan, plan, cost_if_requantised, sample_own_type});
}
