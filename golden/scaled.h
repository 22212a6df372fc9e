/* Codes that stand for numbers of their own, times a scale for each block: FP8, FP4 and bitsandbytes. */
#ifndef PT_GOLDEN_SCALED_H
#define PT_GOLDEN_SCALED_H

#include "golden/affine.h"

/* Element `index` of an array of any type that codes or scales have. */
PT_REF_FUNCTION float ref_factor(const uint8_t *bytes, enum pt_type type, uint64_t index)
{
    struct ref_block byte = {bytes + (type == PT_F4 ? index / 2 : index), false};
    switch (type) {
    case PT_F4:
        return ref_f4(byte, index % 2);
    case PT_I8:
        return (float)ref_i8(byte, 0);
    case PT_F8_E4M3:
        return ref_f8_e4m3(byte);
    case PT_F8_E5M2:
        return ref_f8_e5m2(byte);
    case PT_F8_E8M0:
        return ref_f8_e8m0(byte);
    default:
        return ref_scale(bytes, type, index);
    }
}

/* The blocks at the right and bottom edges may be partial. A global scale is applied to the block's scale,
 * and rounded, before the code is. */
PT_REF_FUNCTION float ref_scaled_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    uint64_t block = row / job->block_rows * ref_groups_in_row(job) + column / job->group;
    float scale = ref_factor(job->scales, job->type, block);
    if (job->global_scale) {
        float global = ref_scale(job->global_scale, PT_F32, 0);
        scale = job->divides ? scale / global : scale * global;
    }
    float code = ref_factor(job->source, job->code_type, row * job->columns + column);
    if (job->scale_use == PT_SCALE_DIVIDES)
        return code / scale;
    float product = code * scale;
    return job->scale_use == PT_SCALE_IS_ABSMAX ? product * PT_ONE_127TH : product;
}

PT_REF_FUNCTION float ref_absmax(const struct pt_reference_job *job, uint64_t block)
{
    if (!job->nested_table)
        return ref_scale(job->scales, PT_F32, block);
    float product = ref_scale(job->nested_table, PT_F32, PT_REF_READ(job->scales, block)) *
                    ref_scale(job->nested_scales, PT_F32, block / job->nested_group);
    return product + job->nested_offset;
}

/* bitsandbytes: blocks run over the flattened matrix, and the even element is a byte's high nibble. */
PT_REF_FUNCTION float ref_table_weight(const struct pt_reference_job *job, uint64_t index)
{
    int code = ref_nibble(job->source, index ^ 1);
    float value = ref_scale(job->table, PT_F32, code) * ref_absmax(job, index / job->group);
    if (job->type == PT_F32)
        return value;
    return job->type == PT_F16 ? ref_round_to_f16(value) : ref_round_to_bf16(value);
}

#endif
