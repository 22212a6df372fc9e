/* From the index of a canonical element to its value. A host loop or a GPU thread calls ref_element alone.
 * EXL3 is the exception: it is decoded a block at a time, by golden/trellis.h. */
#ifndef PT_GOLDEN_ELEMENT_H
#define PT_GOLDEN_ELEMENT_H

#include "golden/affine.h"
#include "golden/ggml_blocks.h"
#include "golden/iq_blocks.h"
#include "golden/plain_dtypes.h"
#include "golden/q4nx.h"
#include "golden/reference.h"
#include "golden/scaled.h"

/* The source alternates between the two halves of each head: rows 0, half, 1, half + 1 and so on. */
PT_REF_FUNCTION uint64_t ref_rope_source_row(uint64_t row, uint64_t head_rows)
{
    uint64_t in_head = row % head_rows, half = head_rows / 2;
    return row - in_head + (in_head < half ? 2 * in_head : 2 * (in_head - half) + 1);
}

PT_REF_FUNCTION uint64_t ref_source_index(const struct pt_reference_job *job, uint64_t index)
{
    if (job->order == PT_REFERENCE_IN_ORDER)
        return index;
    uint64_t row = index / job->columns, column = index % job->columns;
    if (job->order == PT_REFERENCE_TRANSPOSED)
        return column * job->rows + row;
    return ref_rope_source_row(row, job->head_rows) * job->columns + column;
}

PT_REF_FUNCTION struct ref_block ref_block_at(const struct pt_reference_job *job, uint64_t block_index,
                                              unsigned block_bytes)
{
    struct ref_block block = {job->source + block_index * block_bytes, job->big_endian};
    return block;
}

/* Block sizes are stated here, not taken from the type table: a GPU cannot reach the table, a slip in it
 * would go unseen if both decoders shared it, and constant divisors compile to shifts.
 * A cast of an integer to float rounds once, to nearest even. */
PT_REF_FUNCTION float ref_source_value(const struct pt_reference_job *job, uint64_t index)
{
    switch (job->type) {
    case PT_BOOL:
        return ref_bool(ref_block_at(job, index, 1));
    case PT_U8:
        return (float)ref_u8(ref_block_at(job, index, 1), 0);
    case PT_I8:
        return (float)ref_i8(ref_block_at(job, index, 1), 0);
    case PT_F8_E5M2:
        return ref_f8_e5m2(ref_block_at(job, index, 1));
    case PT_F8_E4M3:
        return ref_f8_e4m3(ref_block_at(job, index, 1));
    case PT_F8_E8M0:
        return ref_f8_e8m0(ref_block_at(job, index, 1));
    case PT_F8_E4M3FNUZ:
        return ref_f8_e4m3fnuz(ref_block_at(job, index, 1));
    case PT_F8_E5M2FNUZ:
        return ref_f8_e5m2fnuz(ref_block_at(job, index, 1));
    case PT_I16:
        return (float)(int16_t)ref_u16(ref_block_at(job, index, 2), 0);
    case PT_U16:
        return (float)ref_u16(ref_block_at(job, index, 2), 0);
    case PT_F16:
        return ref_f16(ref_block_at(job, index, 2), 0);
    case PT_BF16:
        return ref_bf16(ref_block_at(job, index, 2));
    case PT_I32:
        return (float)(int32_t)ref_u32(ref_block_at(job, index, 4), 0);
    case PT_U32:
        return (float)ref_u32(ref_block_at(job, index, 4), 0);
    case PT_F32:
        return ref_f32(ref_block_at(job, index, 4), 0);
    case PT_F64:
        return ref_f64(ref_block_at(job, index, 8));
    case PT_I64:
        return (float)(int64_t)ref_u64(ref_block_at(job, index, 8), 0);
    case PT_U64:
        return (float)ref_u64(ref_block_at(job, index, 8), 0);
    case PT_F4:
        return ref_f4(ref_block_at(job, index / 2, 1), index % 2);
    case PT_Q4_0:
        return ref_q4_0(ref_block_at(job, index / 32, 18), index % 32);
    case PT_Q4_1:
        return ref_q4_1(ref_block_at(job, index / 32, 20), index % 32);
    case PT_Q5_0:
        return ref_q5_0(ref_block_at(job, index / 32, 22), index % 32);
    case PT_Q5_1:
        return ref_q5_1(ref_block_at(job, index / 32, 24), index % 32);
    case PT_Q8_0:
        return ref_q8_0(ref_block_at(job, index / 32, 34), index % 32);
    case PT_Q8_1:
        return ref_q8_1(ref_block_at(job, index / 32, 36), index % 32);
    case PT_Q2_K:
        return ref_q2_k(ref_block_at(job, index / 256, 84), index % 256);
    case PT_Q3_K:
        return ref_q3_k(ref_block_at(job, index / 256, 110), index % 256);
    case PT_Q4_K:
        return ref_q4_k(ref_block_at(job, index / 256, 144), index % 256);
    case PT_Q5_K:
        return ref_q5_k(ref_block_at(job, index / 256, 176), index % 256);
    case PT_Q6_K:
        return ref_q6_k(ref_block_at(job, index / 256, 210), index % 256);
    case PT_Q8_K:
        return ref_q8_k(ref_block_at(job, index / 256, 292), index % 256);
    case PT_IQ2_XXS:
        return ref_iq2_xxs(ref_block_at(job, index / 256, 66), index % 256);
    case PT_IQ2_XS:
        return ref_iq2_xs(ref_block_at(job, index / 256, 74), index % 256);
    case PT_IQ3_XXS:
        return ref_iq3_xxs(ref_block_at(job, index / 256, 98), index % 256);
    case PT_IQ1_S:
        return ref_iq1_s(ref_block_at(job, index / 256, 50), index % 256);
    case PT_IQ4_NL:
        return ref_iq4_nl(ref_block_at(job, index / 32, 18), index % 32);
    case PT_IQ3_S:
        return ref_iq3_s(ref_block_at(job, index / 256, 110), index % 256);
    case PT_IQ2_S:
        return ref_iq2_s(ref_block_at(job, index / 256, 82), index % 256);
    case PT_IQ4_XS:
        return ref_iq4_xs(ref_block_at(job, index / 256, 136), index % 256);
    case PT_IQ1_M:
        return ref_iq1_m(ref_block_at(job, index / 256, 56), index % 256);
    case PT_TQ1_0:
        return ref_tq1_0(ref_block_at(job, index / 256, 54), index % 256);
    case PT_TQ2_0:
        return ref_tq2_0(ref_block_at(job, index / 256, 66), index % 256);
    case PT_MXFP4:
        return ref_mxfp4(ref_block_at(job, index / 32, 17), index % 32);
    case PT_NVFP4:
        return ref_nvfp4(ref_block_at(job, index / 64, 36), index % 64);
    case PT_Q1_0:
        return ref_q1_0(ref_block_at(job, index / 128, 18), index % 128);
    case PT_Q2_0:
        return ref_q2_0(ref_block_at(job, index / 64, 18), index % 64);
    case PT_F6_E2M3:
    case PT_F6_E3M2:
    case PT_C64:
    case PT_SIGNED_GROUP:
    case PT_AFFINE_GROUP:
    case PT_FLOAT32_GROUP:
    case PT_TYPE_COUNT:
        break;
    }
    return ref_nan();
}

PT_REF_FUNCTION float ref_value(const struct pt_reference_job *job, uint64_t index)
{
    switch (job->order) {
    case PT_REFERENCE_TILE_WEIGHTS:
        return ref_tile_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_TILE_BIAS:
        return ref_tile_bias(job, index);
    case PT_REFERENCE_NBITS:
        return ref_nbits_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_AFFINE_PLANES:
        return ref_planes_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_GPTQ:
        return ref_gptq_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_AWQ:
        return ref_awq_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_COMPRESSED:
        return ref_compressed_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_SCALED:
        return ref_scaled_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_TABLE:
        return ref_table_weight(job, index);
    case PT_REFERENCE_CHUNKS:
        return ref_chunk_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_NESTED:
        return ref_nested_weight(job, index / job->columns, index % job->columns);
    case PT_REFERENCE_TRELLIS:
    case PT_REFERENCE_TRELLIS_PLANES:
        return ref_nan();
    case PT_REFERENCE_IN_ORDER:
    case PT_REFERENCE_ROPE_ROWS:
    case PT_REFERENCE_TRANSPOSED:
        break;
    }
    return ref_source_value(job, ref_source_index(job, index));
}

PT_REF_FUNCTION float ref_element(const struct pt_reference_job *job, uint64_t index)
{
    return ref_canonical_nan(ref_value(job, index));
}

#endif
