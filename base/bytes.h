/* Numbers in byte buffers, and arithmetic on sizes. */
#ifndef PT_BASE_BYTES_H
#define PT_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || SIZE_MAX < UINT64_MAX
#error "packtool needs a 64-bit little-endian machine"
#endif

#define PT_KIB ((uint64_t)1 << 10)
#define PT_MIB ((uint64_t)1 << 20)

static inline uint64_t pt_load_le(const uint8_t *bytes, unsigned width)
{
    uint64_t value = 0;
    memcpy(&value, bytes, width);
    return value;
}

static inline void pt_store_le(uint8_t *bytes, unsigned width, uint64_t value)
{
    memcpy(bytes, &value, width);
}

static inline bool pt_all_zero(const uint8_t *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline uint64_t pt_divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

/* Wraps for a value within `unit` of 2^64, so bound a number from a file first. */
static inline uint64_t pt_round_up(uint64_t value, uint64_t unit)
{
    return pt_divide_up(value, unit) * unit;
}

/* These two return false on overflow. */
static inline bool pt_add(uint64_t a, uint64_t b, uint64_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool pt_multiply(uint64_t a, uint64_t b, uint64_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

#endif
