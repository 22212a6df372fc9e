/* The fp8_ds_mla entry of a KV cache. DeepSeek-V4's holds 512 values in two parts:
 *
 *   data, 576 bytes   448 E4M3 codes, then the 64 rotated values as little-endian BF16
 *   scales, 8 bytes   a UE8M0 exponent for each 64 codes, then a zero
 *
 * A page has the data of all its entries, then their scales, then padding up to a multiple of 576. */
#ifndef PT_GOLDEN_OPS_FP8_DS_MLA_H
#define PT_GOLDEN_OPS_FP8_DS_MLA_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PT_MLA_VALUES = 512,
    PT_MLA_CODES = 448,
    PT_MLA_ROTATED = PT_MLA_VALUES - PT_MLA_CODES,
    PT_MLA_GROUP = 64,
    PT_MLA_GROUPS = PT_MLA_CODES / PT_MLA_GROUP,
    PT_MLA_DATA_BYTES = PT_MLA_CODES + 2 * PT_MLA_ROTATED,
    PT_MLA_SCALE_BYTES = 8,
    PT_MLA_V32_VALUES = 576,
    PT_MLA_V32_BYTES = 656,
};

struct pt_mla_entry {
    uint8_t data[PT_MLA_DATA_BYTES], scales[PT_MLA_SCALE_BYTES];
};

/* False if a value is not finite once it is rounded to BF16: platforms differ in what they make of that. */
bool pt_mla_encode(const float values[PT_MLA_VALUES], struct pt_mla_entry *entry);
void pt_mla_decode(const struct pt_mla_entry *entry, float values[PT_MLA_VALUES]);

/* Where an entry departs from the encodings of all vectors between two bounds. */
struct pt_mla_departure {
    bool in_scales;
    unsigned byte;               /* within that part */
    unsigned value;              /* that it encodes; for a scale, the first of its group */
    unsigned found, least, most; /* the code, and those of the two bounds */
};
/* False if it does not. With equal bounds every byte must be the one that pt_mla_encode() gives, but for the
 * last scale byte, which some writers leave unset. */
bool pt_mla_departs(const struct pt_mla_entry *entry, const float low[PT_MLA_VALUES],
                    const float high[PT_MLA_VALUES], struct pt_mla_departure *departure);

uint64_t pt_mla_page_stride(uint64_t page_entries);
/* In bytes from the start of the first page. */
struct pt_mla_place {
    uint64_t data, scales;
};
struct pt_mla_place pt_mla_place(uint64_t page_entries, uint64_t slot);

/* DeepSeek-V3.2 gives the name to another entry: 512 E4M3 codes, a float32 scale for each 128, and 64 BF16
 * values. Its writers disagree on the scales, so only decoding has one answer. */
void pt_mla_v32_decode(const uint8_t entry[PT_MLA_V32_BYTES], float values[PT_MLA_V32_VALUES]);
/* The same, in the words of messages and of a file of vectors. */
#define PT_MLA_V32_SHAPE "[entries, 656] for DeepSeek-V3.2"
#define PT_MLA_V32_LAYOUT \
    "[entries, 656]: DeepSeek-V3.2's 512 E4M3 codes, 4 float32 scales and 64 BF16 values"

#endif
