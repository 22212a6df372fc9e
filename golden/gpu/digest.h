/* The digest by which decoded values are compared without crossing the bus. For a chunk of values it is
 *
 *     the sum of (bits[i] + 1) * key(i), modulo 2^64
 *
 * where bits[i] is the float32's, with any NaN as 0x7FC00000. The keys are distinct, odd and under 2^32, so
 * no product wraps: one changed value, or two exchanged, always changes the sum. The 1 keeps a chunk of zeros
 * from matching a kernel that never ran. */
#ifndef PT_GOLDEN_GPU_DIGEST_H
#define PT_GOLDEN_GPU_DIGEST_H

#include "golden/scalars.h"

PT_REF_FUNCTION uint32_t ref_digest_key(uint32_t position)
{
    uint32_t mixed = (position + 1) * 0x9E3779B1U;
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6BU;
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35U;
    return (mixed ^ mixed >> 16) | 1;
}

/* For a value of the reference, whose NaN is canonical already. */
PT_REF_FUNCTION uint64_t ref_digest_term(float value, uint32_t position)
{
    return (uint64_t)(ref_bits_of_float(value) + 1) * ref_digest_key(position);
}

#endif
