#include "formats/gguf/imatrix_file.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "formats/files/format.h"
#include "formats/gguf/header.h"
#include "formats/gguf/keys.h"

enum { F32_ID = 0, MAX_KEY_BYTES = 1 << 20, MAX_DATASET_BYTES = 4096 };

#define refuse(imatrix, ...) pt_fail((imatrix)->findings, PT_BAD_IMATRIX, (imatrix)->name, __VA_ARGS__)

/* The name is only a label, so one that a GGUF key could not hold is left out. */
static bool keep_dataset(struct pt_imatrix *imatrix, struct pt_gguf_string name)
{
    if (name.size == 0 || name.size > MAX_DATASET_BYTES || !pt_gguf_string_is_text(name))
        return true;
    imatrix->dataset = pt_copy_gguf_string(&imatrix->arena, name);
    return imatrix->dataset != NULL;
}

static bool refuse_trailing_bytes(const struct pt_imatrix *imatrix, uint64_t end)
{
    uint64_t extra = imatrix->file.size - end;
    return refuse(imatrix, NULL, "has %" PRIu64 " byte%s after its end", extra, pt_plural(extra));
}

/* A .dat file is little-endian int32s and float32s: the number of entries; for each, the name's length, the
 * name, the calls, the number of sums, and the sums; then perhaps the chunks, a length and the dataset's
 * name. */

static bool check_not_cut(const struct pt_imatrix *imatrix, const struct pt_cursor *cursor, const char *where)
{
    if (cursor->overrun)
        return refuse(imatrix, NULL, "is cut short: it ends after %" PRIu64 " bytes, inside %s",
                      imatrix->file.size, where);
    return !cursor->stopped;
}

static bool read_legacy_entry(struct pt_imatrix *imatrix, struct pt_cursor *cursor,
                              struct pt_imatrix_entry *entry)
{
    uint64_t at = cursor->position;
    uint64_t length = pt_cursor_number(cursor, 4);
    if (length > PT_MAX_NAME_BYTES)
        return refuse(imatrix, NULL,
                      "has a name of %" PRIu64 " bytes at byte %" PRIu64 ", and the limit is %d", length, at,
                      PT_MAX_NAME_BYTES);
    char *name = pt_arena_alloc(&imatrix->arena, length + 1, 1);
    if (!name)
        return false;
    pt_cursor_read(cursor, name, length);
    *entry = (struct pt_imatrix_entry){.name = name, .counts_at = cursor->position, .count_count = 1};
    pt_cursor_skip(cursor, 1, 4);
    entry->sum_count = pt_cursor_number(cursor, 4);
    entry->sums_at = cursor->position;
    if (!check_not_cut(imatrix, cursor, "an entry"))
        return false;
    if (length == 0 || !pt_gguf_string_is_text((struct pt_gguf_string){name, length}))
        return refuse(imatrix, NULL,
                      "has a name at byte %" PRIu64 " that is empty, holds a NUL or is not UTF-8", at);
    if (entry->sum_count == 0)
        return refuse(imatrix, name, "has no sums");
    pt_cursor_skip(cursor, entry->sum_count, sizeof(float));
    return check_not_cut(imatrix, cursor, name);
}

static bool read_legacy_ending(struct pt_imatrix *imatrix, struct pt_cursor *cursor)
{
    char name[MAX_DATASET_BYTES];
    if (pt_cursor_left(cursor) == 0)
        return true;
    imatrix->chunk_count = (uint32_t)pt_cursor_number(cursor, 4);
    uint64_t length = pt_cursor_number(cursor, 4);
    if (length > sizeof name)
        pt_cursor_skip(cursor, length, 1);
    else
        pt_cursor_read(cursor, name, length);
    if (!check_not_cut(imatrix, cursor, "the dataset's name that follows its entries"))
        return false;
    if (pt_cursor_left(cursor) > 0)
        return refuse_trailing_bytes(imatrix, cursor->position);
    return keep_dataset(imatrix, (struct pt_gguf_string){name, length});
}

static bool read_legacy(struct pt_imatrix *imatrix)
{
    struct pt_cursor cursor;
    pt_cursor_init(&cursor, &imatrix->file, imatrix->findings);
    imatrix->is_legacy = true;
    PT_LIST(struct pt_imatrix_entry) entries = {0};
    uint64_t count = pt_cursor_number(&cursor, 4);
    bool ok = !cursor.stopped;
    while (ok && entries.count < count) {
        struct pt_imatrix_entry *entry = PT_APPEND(&entries, imatrix->findings);
        ok = entry && read_legacy_entry(imatrix, &cursor, entry);
    }
    imatrix->entries = entries.items;
    imatrix->entry_count = entries.count;
    return ok && read_legacy_ending(imatrix, &cursor);
}

/* The format has no magic, so this goes by its first two numbers and the start of the first name. */
static bool starts_as_legacy(const struct pt_file_ends *ends)
{
    uint64_t count = pt_load_le(ends->head, 4);
    uint64_t length = pt_load_le(ends->head + 4, 4);
    return count > 0 && count <= PT_MAX_TENSORS && length > 0 && length <= PT_MAX_NAME_BYTES &&
           ends->head[8] > ' ' && ends->head[8] <= '~';
}

/* A GGUF file has the float32 tensors NAME.in_sum2 and NAME.counts for each entry. Others, such as
 * NAME.in_sum and NAME.stats, are not read. */

static bool check_extents(const struct pt_imatrix *imatrix, const struct pt_gguf_header *header,
                          const pt_gguf_entry_list *tensors)
{
    for (size_t i = 0; i < tensors->count; i++) {
        const struct pt_gguf_entry *tensor = &tensors->items[i];
        if (tensor->type_id != F32_ID)
            return refuse(imatrix, tensor->name, "has type %" PRIu32 ", and not F32", tensor->type_id);
        uint64_t size = tensor->elements * sizeof(float);
        uint64_t end = header->data_start + tensor->offset + size;
        if (end > imatrix->file.size)
            return refuse(imatrix, NULL,
                          "is cut short: it ends after %" PRIu64 " bytes, and %s needs %" PRIu64,
                          imatrix->file.size, tensor->name, end);
        if (size > tensor->room)
            return refuse(imatrix, tensor->name, "overlaps the next tensor");
        if (tensor->last && imatrix->file.size > pt_round_up(end, header->alignment))
            return refuse_trailing_bytes(imatrix, pt_round_up(end, header->alignment));
    }
    return true;
}

static const struct pt_gguf_entry *find_partner(struct pt_arena *scratch, const pt_gguf_entry_list *tensors,
                                                const char *stem, const char *suffix,
                                                const struct pt_imatrix *imatrix)
{
    const char *name = pt_arena_format(scratch, "%s%s", stem, suffix);
    const struct pt_gguf_entry *partner =
        name ? pt_search(&name, tensors->items, tensors->count, sizeof *partner, pt_compare_names) : NULL;
    if (name && !partner)
        pt_report(imatrix->findings, PT_BAD_IMATRIX, imatrix->name, name, "is missing");
    return partner;
}

static bool pair_tensors(struct pt_imatrix *imatrix, struct pt_arena *scratch, uint64_t data_start,
                         const pt_gguf_entry_list *tensors)
{
    pt_sort(tensors->items, tensors->count, sizeof *tensors->items, pt_compare_names);
    imatrix->entries = pt_alloc(imatrix->findings, tensors->count, sizeof *imatrix->entries);
    for (size_t i = 0; imatrix->entries && i < tensors->count; i++) {
        const struct pt_gguf_entry *tensor = &tensors->items[i];
        if (i > 0 && pt_equal(tensor->name, tensors->items[i - 1].name))
            return refuse(imatrix, tensor->name, "is there twice");
        bool is_sums = pt_ends_with(tensor->name, ".in_sum2");
        if (!is_sums && !pt_ends_with(tensor->name, ".counts"))
            continue;
        int length = (int)(strrchr(tensor->name, '.') - tensor->name);
        const char *stem = pt_arena_format(&imatrix->arena, "%.*s", length, tensor->name);
        const struct pt_gguf_entry *partner =
            stem ? find_partner(scratch, tensors, stem, is_sums ? ".counts" : ".in_sum2", imatrix) : NULL;
        if (!partner)
            return false;
        if (!is_sums)
            continue;
        if (tensor->elements == 0 || partner->elements == 0 || tensor->elements % partner->elements != 0)
            return refuse(imatrix, stem, "has %" PRIu64 " sums, which do not go with its %" PRIu64 " counts",
                          tensor->elements, partner->elements);
        imatrix->entries[imatrix->entry_count++] =
            (struct pt_imatrix_entry){stem, data_start + tensor->offset, tensor->elements,
                                      data_start + partner->offset, partner->elements};
    }
    return imatrix->entries != NULL;
}

static bool read_labels(struct pt_imatrix *imatrix, const struct pt_gguf_header *header)
{
    uint64_t chunks = pt_setting_count(pt_config_find(&header->metadata, "imatrix.chunk_count"), 0);
    imatrix->chunk_count = (uint32_t)PT_MIN(chunks, UINT32_MAX);
    if (header->keys_end - header->keys_start > MAX_KEY_BYTES)
        return true;
    struct pt_gguf_keys keys = {.bytes.findings = imatrix->findings};
    struct pt_gguf_value datasets;
    struct pt_gguf_string first;
    bool ok = pt_gguf_read_keys(&keys, &imatrix->file, header);
    if (ok && pt_gguf_find(&keys, "imatrix.datasets", &datasets) && pt_gguf_next_string(&datasets, &first))
        ok = keep_dataset(imatrix, first);
    pt_gguf_keys_free(&keys);
    return ok;
}

static bool check_is_imatrix(const struct pt_imatrix *imatrix, const pt_gguf_entry_list *tensors)
{
    for (size_t i = 0; i < tensors->count; i++) {
        if (pt_ends_with(tensors->items[i].name, ".in_sum2") ||
            pt_ends_with(tensors->items[i].name, ".counts"))
            return true;
    }
    if (tensors->count == 0)
        return refuse(imatrix, NULL, "is a GGUF file without tensors, not an importance matrix");
    return refuse(imatrix, NULL, "is a GGUF file of weights, such as %s, not an importance matrix",
                  tensors->items[0].name);
}

/* The header's faults get this file's code, so that they are not taken for the model's. */
static bool pass_on(const struct pt_imatrix *imatrix, const struct pt_findings *quiet)
{
    if (!pt_pass_on_machine_faults(quiet, imatrix->findings))
        return false;
    for (const struct pt_finding *finding = quiet->first; finding; finding = finding->next) {
        if (finding->severity == PT_SEVERITY_ERROR)
            return refuse(imatrix, finding->tensor, "%s", pt_finding_text(finding));
    }
    return true;
}

static bool read_gguf(struct pt_imatrix *imatrix)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack lender; /* lends the header's reader the file and an arena */
    pt_pack_init(&lender, &quiet);
    lender.map.files.items = &imatrix->file;
    struct pt_gguf_header header;
    pt_gguf_entry_list tensors = {0};
    bool has_header = pt_gguf_read_header(&lender, 0, &header, &tensors);
    imatrix->is_big_endian = header.big_endian;
    lender.arena.findings = imatrix->findings;
    bool ok = pass_on(imatrix, &quiet) && has_header && check_is_imatrix(imatrix, &tensors) &&
              check_extents(imatrix, &header, &tensors) &&
              pair_tensors(imatrix, &lender.arena, header.data_start, &tensors) &&
              read_labels(imatrix, &header);
    free(tensors.items);
    pt_config_free(&header.metadata);
    pt_arena_free(&lender.arena);
    pt_findings_free(&quiet);
    return ok;
}

static const char *describe_other_file(const struct pt_file_ends *ends)
{
    size_t size = PT_MIN(ends->size, sizeof ends->head - 1);
    size_t printable = 0;
    while (printable < size &&
           (ends->head[printable] >= ' ' || (ends->head[printable] >= '\t' && ends->head[printable] <= '\r')))
        printable++;
    if (size == 0)
        return "is empty";
    if (pt_all_zero(ends->head, size))
        return "starts with zeros, as an unfinished download does";
    if (printable == size)
        return "is text, not an importance matrix; llama-imatrix makes one from a text and a model";
    if (ends->head[8] == '{' && pt_load_le(ends->head, 8) < ends->size)
        return "is a safetensors file, not an importance matrix";
    return "is not an importance matrix: it starts as neither a GGUF file nor a .dat file does";
}

static bool read_entries(struct pt_imatrix *imatrix)
{
    struct pt_file_ends ends;
    if (!pt_read_file_ends(&imatrix->file, &ends, imatrix->findings))
        return false;
    if (memcmp(ends.head, "GGUF", 4) == 0)
        return read_gguf(imatrix);
    if (starts_as_legacy(&ends))
        return read_legacy(imatrix);
    return pt_check_not_stand_in(&imatrix->file, PT_BAD_IMATRIX, imatrix->findings) &&
           refuse(imatrix, NULL, "%s", describe_other_file(&ends));
}

bool pt_open_imatrix(struct pt_imatrix *imatrix, const char *path, struct pt_findings *findings)
{
    *imatrix = (struct pt_imatrix){.findings = findings, .arena = {.findings = findings}};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return pt_fail(findings, PT_BAD_IMATRIX, path, NULL, "is %s, and --imatrix takes a file",
                       S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    imatrix->name = pt_arena_string(&imatrix->arena, pt_last_name(path));
    if (!imatrix->name || !pt_open_named_file(&imatrix->file, path, findings))
        return false;
    imatrix->file.name = imatrix->name;
    return read_entries(imatrix) && pt_index_imatrix(imatrix);
}
