#include "pipeline/vectors/pages.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

uint64_t pt_choose_page_entries(struct pt_vector_job *job, uint64_t usual)
{
    uint64_t page_entries = job->request.page_entries.given ? job->request.page_entries.value : usual;
    pt_put_count(job, "page_entries", page_entries);
    return page_entries;
}

void pt_declare_pages(struct pt_vector_job *job, struct pt_pages *pages, uint64_t count)
{
    pages->bytes = pt_declare_exact(
        job, "pages", PT_U8,
        PT_SHAPE(pt_divide_up(count, pages->page_entries), pt_mla_page_stride(pages->page_entries)),
        "[pages, stride]: the entries, rounded to float32, as fp8_ds_mla. With B = page_entries, entry s "
        "of a page has 448 E4M3 codes and 64 BF16 values at byte 576 * s, and 7 UE8M0 scales and a zero at "
        "576 * B + 8 * s. Padding and unused slots are zeros. An engine's bytes must be exactly the "
        "encoding of the engine's own entries; without those, of some entries within the tolerance.");
    pages->bytes->shows = 1;
    pages->decoded = pt_declare_exact(job, "decoded", PT_F32, PT_SHAPE(count, PT_MLA_VALUES),
                                      "[entries, 512]: the pages, decoded. An engine's must be "
                                      "those of its own pages if it gives any, and else of these.");
}

/* Engines view the same bytes in many shapes, so only their number counts. */
static void measure_checked_pages(struct pt_pages *pages)
{
    struct pt_vector *bytes = pages->bytes;
    const struct pt_tensor *tensor = &bytes->stored->tensor;
    uint64_t used = pages->page_entries * sizeof(struct pt_mla_entry);
    pages->checked_stride = tensor->elements == bytes->dims[0] * used ? used : bytes->dims[1];
    if (pt_type_info(tensor->type)->block_bytes == 1 &&
        tensor->elements == bytes->dims[0] * pages->checked_stride)
        return;
    pt_note_difference(bytes, 0,
                       "is %s %s, not the bytes of %" PRIu64 " page%s of %" PRIu64 " entries: %" PRIu64
                       " each, or %" PRIu64 " without padding. --page-entries sets another size",
                       pt_tensor_type_name(tensor), pt_shape_text(tensor->shape).text, bytes->dims[0],
                       pt_plural(bytes->dims[0]), pages->page_entries, bytes->dims[1], used);
    bytes->stored = NULL;
    bytes->misshapen = true;
}

/* A checked file that was made by replacing some of our outputs still has the others, which say nothing about
 * the engine. */
static bool is_ours(const double *found, const double *ours)
{
    size_t i = 0;
    while (i < PT_MLA_VALUES && found[i] == ours[i])
        i++;
    return i == PT_MLA_VALUES;
}

/* An entry within the tolerance may round to other codes than ours, so the engine's own is the one to encode.
 */
static bool find_bounds(const struct pt_vector_job *job, const struct pt_pages *pages, uint64_t slot,
                        const struct pt_answer *entry, float *low, float *high)
{
    double ours[PT_MLA_VALUES];
    double own[PT_MLA_VALUES];
    for (size_t i = 0; i < PT_MLA_VALUES; i++)
        ours[i] = own[i] = entry[i].value;
    const struct pt_header_entry *stored = pages->entries ? pages->entries->stored : NULL;
    if (stored && !pt_vector_file_read(&job->check, stored, slot * PT_MLA_VALUES, PT_MLA_VALUES, own))
        return false;
    bool exact = !pages->entries || !is_ours(own, ours);
    for (size_t i = 0; i < PT_MLA_VALUES; i++) {
        double value = isfinite(own[i]) ? own[i] : ours[i];
        double allowed = job->vectors->tolerance * pt_stored_scale(job, entry[i].scale);
        low[i] = (float)(exact ? value : value - allowed);
        high[i] = (float)(exact ? value : value + allowed);
    }
    return true;
}

/* `found` has our bytes, which always pass, and is left with the engine's. */
static bool compare_entry(const struct pt_vector_job *job, struct pt_pages *pages, uint64_t slot,
                          const struct pt_answer *entry, struct pt_mla_entry *found)
{
    uint64_t page = slot / pages->page_entries;
    struct pt_mla_place place = pt_mla_place(pages->page_entries, slot % pages->page_entries);
    uint64_t start = pages->bytes->stored->offset + page * pages->checked_stride;
    const struct pt_mla_entry ours = *found;
    float low[PT_MLA_VALUES];
    float high[PT_MLA_VALUES];
    if (!pt_file_read(&job->check.file, start + place.data, found->data, sizeof found->data, job->findings) ||
        !pt_file_read(&job->check.file, start + place.scales, found->scales, sizeof found->scales,
                      job->findings) ||
        !find_bounds(job, pages, slot, entry, low, high))
        return false;
    struct pt_mla_departure at;
    if (memcmp(found, &ours, sizeof ours) == 0 || !pt_mla_departs(found, low, high, &at))
        return true;
    char range[16] = "";
    if (at.least != at.most)
        snprintf(range, sizeof range, " to 0x%02X", at.most);
    pt_note_difference(pages->bytes, slot,
                       "is 0x%02X at [%" PRIu64 ", %" PRIu64 "], not 0x%02X%s: the %s %u of entry %" PRIu64,
                       at.found, page, (at.in_scales ? place.scales : place.data) + at.byte, at.least, range,
                       at.in_scales              ? "scale of the 64 from value"
                       : at.value < PT_MLA_CODES ? "E4M3 code of value"
                                                 : "BF16 code of value",
                       at.value, slot);
    return true;
}

static void decode(const struct pt_mla_entry *entry, double *values)
{
    float narrow[PT_MLA_VALUES];
    pt_mla_decode(entry, narrow);
    for (size_t i = 0; i < PT_MLA_VALUES; i++)
        values[i] = narrow[i];
}

bool pt_emit_page_entry(struct pt_vector_job *job, struct pt_pages *pages, uint64_t slot,
                        const struct pt_answer entry[PT_MLA_VALUES])
{
    float narrow[PT_MLA_VALUES];
    for (size_t i = 0; i < PT_MLA_VALUES; i++)
        narrow[i] = (float)entry[i].value;
    struct pt_mla_entry encoded;
    if (!pt_mla_encode(narrow, &encoded))
        return pt_fail(
            job->findings, pages->entries ? PT_NOT_APPLICABLE : PT_BAD_VECTORS, NULL, NULL,
            "entry %" PRIu64 " has a value that is infinite in BF16, and platforms differ on its code", slot);
    struct pt_mla_place place = pt_mla_place(pages->page_entries, slot);
    double decoded[PT_MLA_VALUES];
    decode(&encoded, decoded);
    if (!pt_write_bytes(job, pages->bytes->offset + place.data, encoded.data, sizeof encoded.data) ||
        !pt_write_bytes(job, pages->bytes->offset + place.scales, encoded.scales, sizeof encoded.scales) ||
        !pt_write_values(job, pages->decoded, slot * PT_MLA_VALUES, PT_MLA_VALUES, decoded))
        return false;

    if (pages->bytes->stored && slot == 0)
        measure_checked_pages(pages);
    if (pages->bytes->stored && !compare_entry(job, pages, slot, entry, &encoded))
        return false;
    if (!pages->decoded->stored)
        return true;
    double found[PT_MLA_VALUES];
    if (!pt_vector_file_read(&job->check, pages->decoded->stored, slot * PT_MLA_VALUES, PT_MLA_VALUES, found))
        return false;
    if (is_ours(found, decoded))
        return true;
    decode(&encoded, decoded);
    return pt_compare(job, pages->decoded, slot * PT_MLA_VALUES, PT_MLA_VALUES, decoded, NULL);
}
