/* Jobs on seeded random bytes that reach every branch of the reference: each type, order and variant. Random
 * scales are often subnormal, infinite or NaN, which is where a GPU's arithmetic would differ. */
#include "base/bytes.h"
#include "base/memory.h"
#include "golden/gpu/self_test.h"
#include "golden/known_inputs.h"

enum { GROUP = 32, INDEX_BYTES = 4 * PT_PROBE_COLUMNS, SLACK = 4096, SEED = 5 };

/* Pointers that change a job's meaning by being set. */
enum { ZEROS = 1, OFFSETS = 2, SHUFFLED = 4, GLOBAL = 8, NESTED = 16, BLOCKS = 32 };

/* clang-format off */
static const struct variant {
    const char *name;
    unsigned has;
    struct pt_reference_job job;
} variants[] = {
    {"big-endian F64", 0, {.type = PT_F64, .big_endian = true}},
    {"big-endian Q5_1", 0, {.type = PT_Q5_1, .big_endian = true}},
    {"rope rows", 0, {.order = PT_REFERENCE_ROPE_ROWS, .type = PT_Q8_0, .head_rows = 8}},
    {"transposed", 0, {.order = PT_REFERENCE_TRANSPOSED, .type = PT_F16}},
    {"NPU tiles", 0, {.order = PT_REFERENCE_TILE_WEIGHTS}},
    {"fused NPU tiles", 0, {.order = PT_REFERENCE_TILE_WEIGHTS, .group = 128, .fused = true, .up = true}},
    {"NPU biases", 0, {.order = PT_REFERENCE_TILE_BIAS, .group = 128}},
    {"MatMulNBits", ZEROS, {.order = PT_REFERENCE_NBITS, .type = PT_F16}},
    {"symmetric MatMulNBits", 0, {.order = PT_REFERENCE_NBITS, .type = PT_F32}},
    {"3-bit planes", ZEROS | SHUFFLED, {.order = PT_REFERENCE_AFFINE_PLANES, .type = PT_BF16, .bits = 3}},
    {"8-bit planes", ZEROS, {.order = PT_REFERENCE_AFFINE_PLANES, .type = PT_F16, .bits = 8}},
    /* The product is inexact, so a fused multiply-add shows. */
    {"MLX", OFFSETS, {.order = PT_REFERENCE_AFFINE_PLANES, .type = PT_F32, .bits = 6, .group = 4}},
    {"float zero points", ZEROS, {.order = PT_REFERENCE_AFFINE_PLANES, .type = PT_BF16, .float_zeros = true}},
    {"GPTQ", ZEROS, {.order = PT_REFERENCE_GPTQ, .type = PT_F16, .zero_bias = 1}},
    {"3-bit GPTQ", ZEROS | SHUFFLED, {.order = PT_REFERENCE_GPTQ, .type = PT_F16, .bits = 3}},
    {"AWQ", ZEROS, {.order = PT_REFERENCE_AWQ, .type = PT_F16}},
    {"GPTQModel", ZEROS, {.order = PT_REFERENCE_GPTQ, .type = PT_F16, .adds_by_word = true}},
    {"Quark", ZEROS, {.order = PT_REFERENCE_AWQ, .type = PT_F16, .is_signed = true, .in_order = true}},
    {"compressed-tensors", ZEROS, {.order = PT_REFERENCE_COMPRESSED, .type = PT_BF16, .bits = 5}},
    {"padded compressed-tensors", 0, {.order = PT_REFERENCE_COMPRESSED, .type = PT_F32, .bits = 3, .fields_per_word = 10}},
    {"affine chunks", 0, {.order = PT_REFERENCE_CHUNKS, .chunk_bytes = 5120, .chunks_across = 2}},
    {"signed chunks", 0, {.order = PT_REFERENCE_CHUNKS, .chunk_bytes = 5120, .chunks_across = 1, .is_signed = true, .column_order = true}},
    {"zero-point chunks", 0, {.order = PT_REFERENCE_CHUNKS, .chunk_bytes = 5120, .chunks_across = 1, .float_zeros = true}},
    {"float32 chunks", 0, {.order = PT_REFERENCE_CHUNKS, .chunk_bytes = 6144, .chunks_across = 1}},
    {"short signed chunks", 0, {.order = PT_REFERENCE_CHUNKS, .chunk_bytes = 4608, .chunks_across = 1, .column_order = true}},
    {"K chunks", 0, {.order = PT_REFERENCE_CHUNKS, .chunk_bytes = 4736, .chunks_across = 1, .column_order = true}},
    {"8-bit chunks", 0, {.order = PT_REFERENCE_CHUNKS, .chunk_bytes = 8704, .chunks_across = 1}},
    {"nested planes", OFFSETS | BLOCKS, {.order = PT_REFERENCE_NESTED}},
    {"scaled E4M3", 0, {.order = PT_REFERENCE_SCALED, .type = PT_F32, .code_type = PT_F8_E4M3, .block_rows = 2}},
    {"scaled E5M2", GLOBAL, {.order = PT_REFERENCE_SCALED, .type = PT_F16, .code_type = PT_F8_E5M2, .block_rows = 1}},
    {"scaled I8", GLOBAL, {.order = PT_REFERENCE_SCALED, .type = PT_F32, .code_type = PT_I8, .block_rows = 1, .divides = true}},
    {"inverse E4M3", 0, {.order = PT_REFERENCE_SCALED, .type = PT_F32, .code_type = PT_F8_E4M3, .block_rows = 1, .scale_use = PT_SCALE_DIVIDES}},
    {"bitsandbytes I8", 0, {.order = PT_REFERENCE_SCALED, .type = PT_F32, .code_type = PT_I8, .block_rows = 1, .scale_use = PT_SCALE_IS_ABSMAX}},
    {"scaled MXFP4", 0, {.order = PT_REFERENCE_SCALED, .type = PT_F8_E8M0, .code_type = PT_F4, .block_rows = 1}},
    {"scaled NVFP4", GLOBAL, {.order = PT_REFERENCE_SCALED, .type = PT_F8_E4M3, .code_type = PT_F4, .block_rows = 1, .divides = true}},
    {"bitsandbytes, F16", 0, {.order = PT_REFERENCE_TABLE, .type = PT_F16, .group = 4}},
    {"bitsandbytes, BF16", 0, {.order = PT_REFERENCE_TABLE, .type = PT_BF16}},
    {"nested bitsandbytes", NESTED, {.order = PT_REFERENCE_TABLE, .type = PT_F32, .nested_group = 3, .nested_offset = 0.04F}},
    {"EXL3, 3inst", OFFSETS, {.order = PT_REFERENCE_TRELLIS, .rate = 48, .input_signs = true}},
    {"EXL3, mcg", OFFSETS, {.order = PT_REFERENCE_TRELLIS, .rate = 128, .codebook = PT_CODEBOOK_MCG, .output_signs = true}},
    {"EXL3 planes, mul1", OFFSETS, {.order = PT_REFERENCE_TRELLIS_PLANES, .rate = 40, .codebook = PT_CODEBOOK_MUL1}},
};
/* clang-format on */

/* A group index, which must be valid; then random bytes, enough for 8 to an element from any of the starts.
 */
bool pt_probe_input_init(struct pt_probe_input *input, uint64_t rows)
{
    const struct pt_known_answer random = {.block_bytes = 1,
                                           .blocks = (uint32_t)(8 * rows * PT_PROBE_COLUMNS + SLACK),
                                           .input = PT_RANDOM,
                                           .seed = SEED};
    *input = (struct pt_probe_input){rows, known_answer_input(&random), random.blocks};
    for (size_t at = 0; input->bytes && at < INDEX_BYTES; at += 4)
        pt_store_le(input->bytes + at, 4, input->bytes[at] % (PT_PROBE_COLUMNS / GROUP));
    return input->bytes != NULL;
}

/* Every start is odd, as a block's may be in a file. */
static void aim(struct pt_reference_job *job, unsigned has, const struct pt_probe_input *input)
{
    const uint8_t *random = input->bytes + INDEX_BYTES;
    job->rows = input->rows;
    job->columns = PT_PROBE_COLUMNS;
    job->group = job->group ? job->group : GROUP;
    job->source = random + 1;
    job->scales = random + 303;
    job->table = random + 605;
    job->zeros = has & ZEROS ? random + 907 : NULL;
    job->offsets = has & OFFSETS ? random + 1209 : NULL;
    job->global_scale = has & GLOBAL ? random + 1511 : NULL;
    job->nested_scales = has & NESTED ? random + 1813 : NULL;
    job->nested_table = has & NESTED ? random + 2115 : NULL;
    job->block_scales = has & BLOCKS ? random + 2417 : NULL;
    job->block_offsets = has & BLOCKS ? random + 2719 : NULL;
    job->group_index = has & SHUFFLED ? input->bytes : NULL;
}

bool pt_probe_at(const struct pt_probe_input *input, unsigned index, struct pt_probe *probe)
{
    if (index >= PT_KNOWN_ANSWER_COUNT + PT_COUNT(variants))
        return false;
    struct variant variant = {0};
    if (index < PT_KNOWN_ANSWER_COUNT) {
        variant.job.type = pt_known_answers[index].type;
        variant.name = pt_type_info(variant.job.type)->name;
    } else {
        variant = variants[index - PT_KNOWN_ANSWER_COUNT];
    }
    aim(&variant.job, variant.has, input);
    uint64_t count =
        variant.job.order == PT_REFERENCE_TILE_BIAS ? input->rows : input->rows * PT_PROBE_COLUMNS;
    *probe = (struct pt_probe){variant.name, {1, 1, {{variant.job, count}}, {{input->bytes, input->size}}}};
    return true;
}
