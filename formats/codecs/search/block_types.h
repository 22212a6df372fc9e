/* What the search needs to know of each block type: the range of its fields, what to try, and its packing.
 *
 * A group is 16 or 32 values that share a step and an offset: value = step * level + offset. A block of 32
 * values is one group, and stores both as f16. In a block of 256, step = d * scale and offset = -dmin *
 * minimum, where d and dmin are f16 and each group has an integer scale and minimum. */
#ifndef PT_FORMATS_CODECS_SEARCH_BLOCK_TYPES_H
#define PT_FORMATS_CODECS_SEARCH_BLOCK_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PT_MOST_TRIALS = 9, PT_MOST_DIVISORS = 7 };

/* The fields of one block, a byte or more each. */
struct pt_block_fields {
    const uint8_t *codes; /* from 0 up */
    uint16_t d, dmin;     /* f16 or bf16 bits; for 32 values, the step and the offset */
    int32_t scales[16], minimums[16];
};

struct pt_block_type {
    size_t bytes;
    size_t group_length;
    bool has_offset;
    bool has_bf16_steps; /* and offsets, in place of f16; only for 32 values */
    bool has_iq4_levels; /* otherwise the levels are consecutive integers */
    float least_level, greatest_level;
    float least_scale, greatest_scale; /* both 0 for a block of 32 values */
    /* Where each trial puts a group's values among the levels; the list ends where `to` is 0. With an offset,
     * the least value goes to `from` and the greatest to `to`. Without, the value of largest magnitude goes
     * to `to`. No value may overshoot the levels by MISS_LIMIT ticks (trials.h). */
    float from[PT_MOST_TRIALS], to[PT_MOST_TRIALS + 1];
    /* The scales to try for a block's longest step, which set d. The list ends at a 0. */
    float divisors[PT_MOST_DIVISORS + 1];
    bool retries_best; /* one more trial, at the best fit */
    bool refits_d;     /* and dmin, to the codes that the chosen scales give */
    void (*pack)(const struct pt_block_fields *fields, uint8_t *restrict block);
};

extern const struct pt_block_type pt_q4_0_blocks, pt_q4_1_blocks, pt_q5_0_blocks, pt_q5_1_blocks,
    pt_iq4_nl_blocks, pt_signed_groups, pt_affine_groups, pt_float32_groups;
extern const struct pt_block_type pt_q2_k_blocks, pt_q3_k_blocks, pt_q4_k_blocks, pt_q5_k_blocks,
    pt_q6_k_blocks, pt_iq4_xs_blocks;

#endif
