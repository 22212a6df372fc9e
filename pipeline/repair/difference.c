#include "pipeline/repair/difference.h"

#include "base/bytes.h"
#include "base/text_file.h"
#include "formats/files/companions.h"
#include "formats/files/format.h"
#include "formats/tokenizer/template_syntax.h"
#include "pipeline/open/needs.h"
#include "pipeline/open/open_pack.h"

enum { SAMPLES = 16, SAMPLE_BYTES = 1024, CHUNK_BYTES = 32 << 10 };
enum { FEW_BITS = 16, FEW_SHORT_HOLES = 64, PAGE_BYTES = 4096 };

/* The first and the last byte of a run that should not be zero. The zeros around them may be the file's own.
 */
struct hole {
    struct pt_range run;
    uint64_t first, last;
};

struct difference {
    const struct pt_suspect *suspect;
    struct pt_findings *findings;
    bool is_text;
    size_t next_run;
    PT_LIST(struct hole) holes;
    uint64_t flipped_bits; /* outside the holes; counting stops after a few */
    uint64_t flips[FEW_BITS];
    size_t flip_count;
};

static bool names_text(const char *name)
{
    name = pt_last_name(name);
    return pt_ends_with(name, ".json") ||
           (pt_is_side_name(name) && !strstr(name, ".model") && !pt_ends_with(name, ".spm"));
}

/* Scripts and settings have any name. */
static bool is_text(const struct pt_suspect *suspect, struct pt_findings *findings)
{
    struct pt_file_ends ends;
    return names_text(suspect->hub_name) ||
           (pt_companion_kind(pt_last_name(suspect->hub_name)) != PT_COMPANION_VOCABULARY &&
            !pt_names_weights(suspect->hub_name) && pt_read_file_ends(suspect->file, &ends, findings) &&
            pt_looks_like_text((const char *)ends.head, PT_MIN(ends.size, sizeof ends.head - 1)));
}

bool pt_is_stand_in(const struct pt_file *file, const char *hub_name, struct pt_findings *findings)
{
    struct pt_file_ends ends;
    if (file->size > 16 * PT_MIB || !pt_read_file_ends(file, &ends, findings))
        return false;
    const char *head = (const char *)ends.head;
    size_t size = PT_MIN(file->size, sizeof ends.head - 1);
    if (pt_after_prefix(head, PT_LFS_POINTER_START))
        return true;
    if (pt_names_weights(hub_name))
        return pt_stand_in(&ends) || (file->size < PAGE_BYTES && size > sizeof(uint64_t) &&
                                      pt_looks_like_text(head, size) && pt_is_utf8(head, size));
    /* A README may well start as a web page does. */
    return pt_stand_in(&ends) && (pt_ends_with(hub_name, ".json") ||
                                  pt_companion_kind(pt_last_name(hub_name)) >= PT_COMPANION_CODE);
}

static bool note_byte(struct difference *difference, uint64_t offset, uint8_t own, uint8_t true_byte)
{
    const pt_range_list *runs = difference->suspect->runs;
    while (difference->next_run < runs->count &&
           runs->items[difference->next_run].offset + runs->items[difference->next_run].size <= offset)
        difference->next_run++;
    const struct pt_range *run =
        difference->next_run < runs->count ? &runs->items[difference->next_run] : NULL;
    if (run && run->offset <= offset) {
        size_t count = difference->holes.count;
        if ((count == 0 || difference->holes.items[count - 1].run.offset != run->offset) &&
            !PT_PUSH(&difference->holes, difference->findings, (struct hole){*run, offset, offset}))
            return false;
        difference->holes.items[difference->holes.count - 1].last = offset;
    } else if (own || !difference->is_text) {
        difference->flipped_bits += (unsigned)__builtin_popcount(own ^ true_byte);
        if (difference->flip_count < FEW_BITS)
            difference->flips[difference->flip_count++] = offset;
    }
    return true;
}

static bool compare_range(struct difference *difference, const struct pt_file *truth, struct pt_range range,
                          const struct pt_run *run)
{
    uint8_t own[CHUNK_BYTES];
    uint8_t right[CHUNK_BYTES];
    bool ok = true;
    for (uint64_t done = 0; ok && done < range.size && difference->flipped_bits <= FEW_BITS;
         done += sizeof own) {
        size_t size = PT_MIN(range.size - done, sizeof own);
        uint64_t at = range.offset + done;
        ok = pt_run_progress(run, done, range.size, difference->findings) &&
             pt_file_read(difference->suspect->file, at, own, size, difference->findings) &&
             pt_file_read(truth, at, right, size, difference->findings);
        for (size_t i = ok && memcmp(own, right, size) != 0 ? 0 : size; ok && i < size; i++)
            ok = own[i] == right[i] || note_byte(difference, at + i, own[i], right[i]);
    }
    return ok;
}

static bool compare(struct difference *difference, const struct pt_file *truth, bool samples,
                    const struct pt_run *run)
{
    uint64_t common = PT_MIN(difference->suspect->file->size, truth->size);
    size_t count = samples ? SAMPLES : 1;
    uint64_t size = samples ? SAMPLE_BYTES : common;
    for (size_t i = 0; i < count; i++)
        pt_file_expect(truth, common / count * i, size);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = compare_range(difference, truth, (struct pt_range){0, common / count * i, size}, run);
    pt_file_expect_nothing(truth);
    return ok;
}

/* Whether someone could have saved it so. A list of lines is cut in the middle of one, or at a sector. */
static bool is_well_formed(const struct pt_suspect *suspect)
{
    const struct pt_file *file = suspect->file;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_text text = {.findings = &quiet};
    bool is = true;
    if (pt_ends_with(suspect->hub_name, ".json"))
        is = pt_json_check_file(file, PT_BAD_CONFIG, &quiet);
    else if (file->size > 64 * PT_MIB || !pt_text_load(&text, file, PT_BAD_SIDE_FILE) || text.size == 0)
        is = true;
    else if (strlen(text.data) < text.size)
        is = false;
    else if (pt_ends_with(suspect->hub_name, ".jinja"))
        is = pt_template_is_closed(text.data);
    else
        is = text.data[text.size - 1] == '\n' && file->size % PT_SECTOR_BYTES != 0;
    is |= quiet.status == PT_STATUS_ERROR;
    pt_text_free(&text);
    pt_findings_free(&quiet);
    return is;
}

static const char *doubt_text(const struct difference *difference, const struct pt_file *truth)
{
    const struct pt_suspect *suspect = difference->suspect;
    bool is_json = pt_ends_with(suspect->hub_name, ".json");
    uint64_t size = suspect->file->size;
    const struct pt_range *last =
        suspect->runs->count ? &suspect->runs->items[suspect->runs->count - 1] : NULL;
    bool has_more = (last && last->offset + last->size == size ? last->offset : size) > truth->size;
    /* Only JSON shows that a few other bits, or more bytes, broke it. */
    bool is_damage = difference->flipped_bits
                         ? is_json && difference->flipped_bits <= FEW_BITS && size == truth->size
                         : is_json || !has_more;
    return is_damage && !is_well_formed(suspect) ? NULL : "may have been edited";
}

/* Whether some offset from `low` to `high` lies a whole number of steps from `origin`. */
static bool has_step(uint64_t origin, uint64_t step, uint64_t low, uint64_t high)
{
    return high >= origin && origin + pt_round_up(PT_MAX(low, origin) - origin, step) <= high;
}

/* A range of the file that holds a tensor, with the bytes of one row. */
struct row_range {
    uint64_t offset, size, row;
};
typedef PT_LIST(struct row_range) row_ranges;

/* None, if the file's header does not read. */
static bool find_rows(const struct pt_suspect *suspect, row_ranges *rows, struct pt_findings *findings)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack pack;
    pt_open_pack(&pack, suspect->path, (struct pt_open_options){.no_family_rules = true, .no_origin = true},
                 &quiet);
    bool ok = pt_pass_on_machine_faults(&quiet, findings);
    for (size_t i = 0; ok && i < pack.map.segments.count; i++) {
        const struct pt_segment *segment = &pack.map.segments.items[i];
        const struct pt_tensor *tensor =
            segment->first_tensor < pack.tensors.count ? &pack.tensors.items[segment->first_tensor] : NULL;
        uint64_t width = tensor && tensor->shape.rank ? tensor->shape.dims[tensor->shape.rank - 1] : 0;
        uint64_t count = width ? PT_MAX(tensor->elements / width, 1) : 1;
        for (unsigned part = 0; ok && part < segment->part_count; part++) {
            struct pt_range range = segment->parts[part];
            const struct pt_file *file = &pack.map.files.items[range.file];
            if (range.size && file->inode == suspect->file->inode && file->device == suspect->file->device)
                ok = PT_PUSH(rows, findings,
                             (struct row_range){range.offset, range.size,
                                                range.size % count ? range.size : range.size / count});
        }
    }
    pt_pack_free(&pack);
    pt_findings_free(&quiet);
    return ok;
}

static bool meets_row(const row_ranges *rows, uint64_t low, uint64_t high)
{
    for (size_t i = 0; i < rows->count; i++) {
        const struct row_range *range = &rows->items[i];
        if (has_step(range->offset, range->row, low, PT_MIN(high, range->offset + range->size)))
            return true;
    }
    return false;
}

/* Pruning zeroes whole rows, or the same short stretch of many. A downloader knows nothing of rows, and loses
 * more than a few values; a disk loses sectors or pages. */
static bool looks_pruned(const struct difference *difference, const row_ranges *rows)
{
    size_t short_holes = 0;
    for (size_t i = 0; i < difference->holes.count; i++) {
        const struct hole *hole = &difference->holes.items[i];
        uint64_t end = hole->run.offset + hole->run.size;
        bool is_of_pages =
            has_step(0, PAGE_BYTES, hole->run.offset, hole->first) &&
            (end == difference->suspect->file->size || has_step(0, PAGE_BYTES, hole->last + 1, end));
        short_holes += !is_of_pages && hole->run.size < PT_LONG_RUN_BYTES;
        bool is_tiny = hole->run.size < PAGE_BYTES && end < difference->suspect->file->size &&
                       !(has_step(0, PT_SECTOR_BYTES, hole->run.offset, hole->first) &&
                         has_step(0, PT_SECTOR_BYTES, hole->last + 1, end));
        if (is_tiny || short_holes > FEW_SHORT_HOLES ||
            (!is_of_pages && meets_row(rows, hole->run.offset, hole->first) &&
             meets_row(rows, hole->last + 1, end)))
            return true;
    }
    return false;
}

/* A setting is changed in place by as little as one bit, as the id of a special token is. */
static bool flips_a_setting(const struct difference *difference, const row_ranges *rows)
{
    for (size_t i = 0; rows->count && i < difference->flip_count; i++) {
        size_t at = 0;
        while (at < rows->count && difference->flips[i] - rows->items[at].offset >= rows->items[at].size)
            at++;
        if (at == rows->count)
            return true;
    }
    return false;
}

/* Damage flips bits far apart, so two changed bytes within a float's width are likelier an edit. */
static bool rewrites_a_value(const struct difference *difference)
{
    for (size_t i = 1; i < difference->flip_count; i++) {
        if (difference->flips[i] - difference->flips[i - 1] < sizeof(float))
            return true;
    }
    return false;
}

static bool doubt_binary(const struct difference *difference, bool has_flips, bool samples,
                         const char **doubt)
{
    const struct pt_suspect *suspect = difference->suspect;
    if (difference->flipped_bits > FEW_BITS)
        *doubt = "differs by more than a download's damage, so it may have been trained or edited";
    else if (has_flips && suspect->age == PT_WRITTEN_SINCE)
        *doubt = "was written after its download, so it may have been edited";
    else if (suspect->age == PT_OF_UNKNOWN_AGE && rewrites_a_value(difference))
        *doubt = "has a value with several other bytes, so it may have been edited";
    if (*doubt || samples || !pt_names_weights(suspect->hub_name) ||
        (difference->flip_count == 0 && difference->holes.count == 0))
        return true;
    row_ranges rows = {0};
    bool ok = find_rows(suspect, &rows, difference->findings);
    if (ok && flips_a_setting(difference, &rows))
        *doubt = "differs in a header that still reads, so it may have been edited";
    else if (ok && looks_pruned(difference, &rows))
        *doubt = "has zeros where no download would leave them, so it may have been pruned";
    free(rows.items);
    return ok;
}

bool pt_weigh_difference(const struct pt_suspect *suspect, const struct pt_file *truth, bool samples,
                         const struct pt_run *run, const char **doubt, struct pt_findings *findings)
{
    struct difference difference = {suspect, findings, .is_text = is_text(suspect, findings)};
    samples &= PT_MIN(suspect->file->size, truth->size) > 4 * SAMPLES * SAMPLE_BYTES;
    *doubt = NULL;
    bool ok = compare(&difference, truth, samples, run);
    /* A file of the right size with no zeros has other bits somewhere, seen or not. */
    bool has_flips =
        difference.flipped_bits || (suspect->file->size == truth->size && suspect->runs->count == 0);
    if (ok && difference.is_text)
        *doubt = doubt_text(&difference, truth);
    else if (ok && suspect->file->size > truth->size && !pt_names_weights(suspect->hub_name))
        *doubt = "is longer than the Hub's, so it may have been added to";
    else if (ok)
        ok = doubt_binary(&difference, has_flips, samples, doubt);
    free(difference.holes.items);
    return ok;
}
