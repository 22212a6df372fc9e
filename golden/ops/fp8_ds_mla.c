#include "golden/ops/fp8_ds_mla.h"

#include <math.h>

#include "golden/scaled.h"

enum { SCALE_BIAS = 127, E4M3_SIGN = 0x80, BF16_SIGN = 0x8000 };

static unsigned bf16_code(float value)
{
    return ref_bits_of_float(ref_round_to_bf16(value)) >> 16;
}

/* ceil(log2(largest / 448)), from the bits: 448 is 0.875 * 2^9. */
static unsigned scale_code(float largest)
{
    int exponent = 0;
    float fraction = frexpf(fminf(fmaxf(ref_round_to_bf16(largest), 1e-4F), 0x1.FEp127F), &exponent);
    return (unsigned)(exponent - 9 + (fraction > 0.875F) + SCALE_BIAS);
}

/* Rounds twice, to BF16 and then to E4M3, each to nearest with ties to even. E4M3 has 8 codes from each power
 * of two to the next, and the spacing stays 2^-9 below 2^-6. */
static unsigned e4m3_code(float value, unsigned scale)
{
    double magnitude = fmin(ldexp(fabsf(ref_round_to_bf16(value)), SCALE_BIAS - (int)scale), 448);
    int exponent = magnitude < 0x1p-6 ? -6 : ilogb(magnitude);
    int code = 8 * (exponent + 6) + (int)rint(ldexp(magnitude, 3 - exponent));
    return (unsigned)code | (signbit(value) ? E4M3_SIGN : 0);
}

bool pt_mla_encode(const float values[PT_MLA_VALUES], struct pt_mla_entry *entry)
{
    *entry = (struct pt_mla_entry){0};
    float largest[PT_MLA_VALUES / PT_MLA_GROUP] = {0};
    for (unsigned i = 0; i < PT_MLA_VALUES; i++) {
        if (!isfinite(ref_round_to_bf16(values[i])))
            return false;
        largest[i / PT_MLA_GROUP] = fmaxf(largest[i / PT_MLA_GROUP], fabsf(values[i]));
    }
    for (unsigned group = 0; group < PT_MLA_GROUPS; group++)
        entry->scales[group] = (uint8_t)scale_code(largest[group]);
    for (unsigned i = 0; i < PT_MLA_CODES; i++)
        entry->data[i] = (uint8_t)e4m3_code(values[i], entry->scales[i / PT_MLA_GROUP]);
    for (unsigned i = 0; i < PT_MLA_ROTATED; i++) {
        unsigned code = bf16_code(values[PT_MLA_CODES + i]);
        entry->data[PT_MLA_CODES + 2 * i] = (uint8_t)code;
        entry->data[PT_MLA_CODES + 2 * i + 1] = (uint8_t)(code >> 8);
    }
    return true;
}

void pt_mla_decode(const struct pt_mla_entry *entry, float values[PT_MLA_VALUES])
{
    for (unsigned i = 0; i < PT_MLA_CODES; i++)
        values[i] =
            ldexpf(ref_factor(entry->data, PT_F8_E4M3, i), entry->scales[i / PT_MLA_GROUP] - SCALE_BIAS);
    for (unsigned i = 0; i < PT_MLA_ROTATED; i++)
        values[PT_MLA_CODES + i] = ref_scale(entry->data + PT_MLA_CODES, PT_BF16, i);
}

/* Orders sign-and-magnitude codes as their values, with -0 just below +0. */
static int rank_of(unsigned code, unsigned sign)
{
    return code & sign ? -1 - (int)(code & ~sign) : (int)code;
}

static bool is_outside(const struct pt_mla_departure *codes, unsigned sign)
{
    int found = rank_of(codes->found, sign);
    return found < rank_of(codes->least, sign) || found > rank_of(codes->most, sign);
}

/* Every step of the encoding keeps the order of its inputs, so the bounds' codes bound the code. */
bool pt_mla_departs(const struct pt_mla_entry *entry, const float low[PT_MLA_VALUES],
                    const float high[PT_MLA_VALUES], struct pt_mla_departure *departure)
{
    for (unsigned group = 0; group < PT_MLA_GROUPS; group++) {
        unsigned first = group * PT_MLA_GROUP;
        float least = 0;
        float most = 0;
        for (unsigned i = first; i < first + PT_MLA_GROUP; i++) {
            least = fmaxf(least, fmaxf(low[i], -high[i]));
            most = fmaxf(most, fmaxf(high[i], -low[i]));
        }
        unsigned scale = entry->scales[group];
        *departure =
            (struct pt_mla_departure){true, group, first, scale, scale_code(least), scale_code(most)};
        if (is_outside(departure, 0))
            return true;
        for (unsigned i = first; i < first + PT_MLA_GROUP; i++) {
            *departure = (struct pt_mla_departure){
                false, i, i, entry->data[i], e4m3_code(low[i], scale), e4m3_code(high[i], scale)};
            if (is_outside(departure, E4M3_SIGN))
                return true;
        }
    }
    for (unsigned i = PT_MLA_CODES; i < PT_MLA_VALUES; i++) {
        unsigned byte = PT_MLA_CODES + 2 * (i - PT_MLA_CODES);
        unsigned found = ref_u16((struct ref_block){entry->data, false}, byte);
        *departure = (struct pt_mla_departure){false, byte, i, found, bf16_code(low[i]), bf16_code(high[i])};
        if (is_outside(departure, BF16_SIGN))
            return true;
    }
    return false;
}

uint64_t pt_mla_page_stride(uint64_t page_entries)
{
    uint64_t used = page_entries * (PT_MLA_DATA_BYTES + PT_MLA_SCALE_BYTES);
    return (used + PT_MLA_DATA_BYTES - 1) / PT_MLA_DATA_BYTES * PT_MLA_DATA_BYTES;
}

struct pt_mla_place pt_mla_place(uint64_t page_entries, uint64_t slot)
{
    uint64_t page = slot / page_entries * pt_mla_page_stride(page_entries);
    uint64_t entry = slot % page_entries;
    return (struct pt_mla_place){page + entry * PT_MLA_DATA_BYTES,
                                 page + page_entries * PT_MLA_DATA_BYTES + entry * PT_MLA_SCALE_BYTES};
}

void pt_mla_v32_decode(const uint8_t entry[PT_MLA_V32_BYTES], float values[PT_MLA_V32_VALUES])
{
    enum { CODES = 512, GROUP = 128, ROTATED_AT = CODES + CODES / GROUP * 4 };
    for (unsigned i = 0; i < CODES; i++)
        values[i] = ref_factor(entry, PT_F8_E4M3, i) * ref_scale(entry + CODES, PT_F32, i / GROUP);
    for (unsigned i = 0; i < PT_MLA_ROTATED; i++)
        values[CODES + i] = ref_scale(entry + ROTATED_AT, PT_BF16, i);
}
