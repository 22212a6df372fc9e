/* The cache's encoding alone, on values that the engine has too, so that every byte is decided. */
#include <inttypes.h>
#include <math.h>

#include "pipeline/vectors/pages.h"

enum { USUAL_LENGTH = 67, USUAL_PAGE_ENTRIES = 64 };

/* Encoders go wrong at the edges, and random values seldom meet one. So a group's first value is its largest,
 * at or beside 448 times a power of two that reaches below the floor of 1e-4; the others have a 10-bit
 * significand, which gives ties in BF16, ties in E4M3 and ties that only the first rounding makes, and reach
 * down through the subnormals to zeros of either sign. One group in 16 is all zeros. */
static double hard_value(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index)
{
    static const double largest[] = {448, 448.5, 449, 449.5, 450, 446, 256, 511.5};
    uint64_t bits = pt_random_bits(job, vector, index);
    uint64_t of_group = pt_random_bits(job, vector, index - index % PT_MLA_GROUP);
    double magnitude = largest[(of_group >> 8) % PT_COUNT(largest)];
    if (index % PT_MLA_GROUP != 0)
        magnitude = fmin(magnitude, ldexp((double)(512 + (bits >> 8) % 512), -1 - (int)((bits >> 24) % 21)));
    magnitude = (of_group >> 40) % 16 == 0 ? 0 : ldexp(magnitude, (int)((of_group >> 48) % 40) - 32);
    return bits & 1 ? -magnitude : magnitude;
}

static bool encode(struct pt_vector_job *job)
{
    uint64_t length = 0;
    if (!pt_choose_length(job, "entries", PT_MLA_VALUES, USUAL_LENGTH, &length))
        return false;
    struct pt_pages pages = {.page_entries = pt_choose_page_entries(job, USUAL_PAGE_ENTRIES)};
    struct pt_vector *entries = pt_declare_input(job, "entries", PT_F32, PT_SHAPE(length, PT_MLA_VALUES),
                                                 "[length, 512]: 448 plain values, then 64 rotated ones");
    entries->generate = hard_value;
    pt_declare_pages(job, &pages, length);
    pages.decoded->shows = 1; /* an engine may have only the decoder */
    bool ok = pt_begin(job);
    for (uint64_t slot = 0; ok && slot < length; slot++) {
        double values[PT_MLA_VALUES];
        struct pt_answer entry[PT_MLA_VALUES];
        ok = pt_fetch(job, entries, slot * PT_MLA_VALUES, PT_MLA_VALUES, values);
        for (size_t i = 0; ok && i < PT_MLA_VALUES; i++)
            entry[i] = (struct pt_answer){values[i], 0};
        ok = ok && pt_emit_page_entry(job, &pages, slot, entry);
    }
    return ok;
}

static bool fetch_bytes(const struct pt_vector_job *job, const struct pt_vector *pages, uint64_t first,
                        size_t count, uint8_t *bytes)
{
    return pt_file_read(&job->inputs->file, pages->stored->offset + first, bytes, count, job->findings);
}

static bool decode_slot(const struct pt_vector_job *job, const struct pt_vector *pages, uint64_t page_entries,
                        uint64_t slot, float *values)
{
    if (pages->dims[1] == PT_MLA_V32_BYTES) {
        uint8_t entry[PT_MLA_V32_BYTES];
        if (!fetch_bytes(job, pages, slot * sizeof entry, sizeof entry, entry))
            return false;
        pt_mla_v32_decode(entry, values);
        return true;
    }
    struct pt_mla_entry entry;
    struct pt_mla_place place = pt_mla_place(page_entries, slot % page_entries);
    uint64_t start = slot / page_entries * pages->dims[1];
    if (!fetch_bytes(job, pages, start + place.data, sizeof entry.data, entry.data) ||
        !fetch_bytes(job, pages, start + place.scales, sizeof entry.scales, entry.scales))
        return false;
    pt_mla_decode(&entry, values);
    return true;
}

/* A row's length says what it is: a PT_MLA_V32 entry, or a page of so many entries, with or without padding.
 */
static bool decode(struct pt_vector_job *job, const struct pt_tensor *given)
{
    uint64_t stride = given->shape.rank ? given->shape.dims[given->shape.rank - 1] : 0;
    bool v32 = stride == PT_MLA_V32_BYTES;
    uint64_t fitting = stride / sizeof(struct pt_mla_entry);
    if (given->type != PT_U8 || fitting == 0 ||
        (!v32 && stride != pt_mla_page_stride(fitting) && stride % sizeof(struct pt_mla_entry) != 0))
        return pt_fail(
            job->findings, PT_BAD_VECTORS, job->inputs->file.name, given->name,
            "is %s %s, and must be U8 [pages, stride], where the stride is 584 bytes an entry, perhaps "
            "rounded up to a multiple of 576; or U8 " PT_MLA_V32_SHAPE,
            pt_tensor_type_name(given), pt_shape_text(given->shape).text);
    uint64_t page_entries = pt_choose_page_entries(job, fitting);
    if (page_entries != fitting)
        return pt_fail(job->findings, PT_BAD_VECTORS, job->inputs->file.name, given->name,
                       "has pages of %" PRIu64 " entries by their size, not %" PRIu64, fitting, page_entries);
    uint64_t count = 0;
    if (!pt_choose_length(job, "pages", stride, 0, &count))
        return false;
    uint64_t width = v32 ? PT_MLA_V32_VALUES : PT_MLA_VALUES;
    struct pt_vector *pages = pt_declare_input(
        job, "pages", PT_U8, PT_SHAPE(count, stride),
        v32 ? PT_MLA_V32_LAYOUT : "[pages, stride]: the data of each page's entries, then their scales");
    struct pt_vector *decoded =
        pt_declare_exact(job, "decoded", PT_F32, PT_SHAPE(count * page_entries, width),
                         "[slots, values]: every slot, decoded");
    decoded->shows = 1;
    bool ok = pt_begin(job);
    for (uint64_t slot = 0; ok && slot < decoded->dims[0]; slot++) {
        float narrow[PT_MLA_V32_VALUES];
        double values[PT_MLA_V32_VALUES];
        ok = decode_slot(job, pages, page_entries, slot, narrow);
        for (size_t i = 0; ok && i < width; i++)
            values[i] = isnan(narrow[i]) ? NAN : narrow[i];
        ok = ok && pt_emit_exact(job, decoded, slot * width, width, values);
    }
    return ok;
}

static bool run(struct pt_vector_job *job)
{
    const struct pt_header_entry *pages = job->inputs ? pt_vector_file_tensor(job->inputs, "pages") : NULL;
    return pages && !pt_vector_file_tensor(job->inputs, "entries") ? decode(job, &pages->tensor)
                                                                   : encode(job);
}

const struct pt_operation pt_fp8_ds_mla_operation = {
    .name = "fp8-ds-mla",
    .formula =
        "Every value is first rounded to BF16, and the last 64 are stored so. For each 64 of the first 448: "
        "amax = max(largest magnitude, 1e-4); e = ceil(log2(amax / 448)); the scale byte is e + 127; a code "
        "is the value * 2^-e, rounded to E4M3 (fn). Both roundings are to nearest, ties to even, and keep "
        "the sign of zero. Decoding is E4M3 * 2^(scale byte - 127).",
    .input = "entries",
    .takes = PT_TAKES_PAGE_ENTRIES | PT_TAKES_SEED,
    .run = run,
};
