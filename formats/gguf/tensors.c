#include "formats/gguf/header.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "formats/gguf/type_ids.h"

struct typed_entry {
    const struct pt_gguf_type *type; /* NULL if unknown */
    const char *foreign_name;        /* NULL if we decode it */
};

struct totals {
    uint64_t by_shapes, by_gaps; /* padded, of every tensor that has a next one and a known size */
    uint64_t described, on_disk;
};

static int compare_type_ids(const void *left, const void *right)
{
    const struct pt_gguf_entry *a = *(const struct pt_gguf_entry *const *)left;
    const struct pt_gguf_entry *b = *(const struct pt_gguf_entry *const *)right;
    return a->type_id != b->type_id ? (a->type_id < b->type_id ? -1 : 1) : (a > b) - (a < b);
}

/* Refuses, once for all of its tensors, a type that we do not decode. Returns its name. */
static const char *report_foreign(struct pt_pack *pack, const struct pt_gguf_entry *const *entries,
                                  size_t count, const struct pt_gguf_type *type)
{
    double bits = 0;
    double elements = 0;
    for (size_t i = 0; i < count; i++) {
        bits += 8 * (double)entries[i]->room;
        elements += (double)entries[i]->elements;
    }
    struct pt_text text = {.findings = pack->findings};
    if (count > 1)
        pt_text_format(&text, "and %zu more have ", count - 1);
    pt_text_format(&text, "%stype id %" PRIu32 " at %.4g bits a weight: ", count > 1 ? "" : "has ",
                   entries[0]->type_id, elements > 0 ? bits / elements : 0);
    if (!type)
        pt_text_add(&text, "no known type has that id and size");
    else if (!type->name)
        pt_text_format(&text, "%s, whose big-endian form nobody has specified",
                       pt_type_info(type->type)->name);
    else
        pt_text_format(&text, "%s%s, a type %s", type->block_elements ? "" : "by the id alone, ", type->name,
                       type->origin);
    pt_report(pack->findings, PT_UNSUPPORTED_TYPE, pack->map.files.items[entries[0]->file].name,
              entries[0]->name, "%s; packtool does not guess at its values", pt_text_string(&text));
    pt_text_free(&text);
    if (!type)
        return pt_arena_format(&pack->arena, "type-%" PRIu32, entries[0]->type_id);
    return type->name ? type->name : pt_type_info(type->type)->name;
}

static bool choose_types(struct pt_pack *pack, const pt_gguf_entry_list *entries, bool big_endian,
                         struct typed_entry *typed)
{
    const struct pt_gguf_entry **by_id = pt_alloc(pack->findings, entries->count, sizeof(void *));
    if (!by_id)
        return false;
    for (size_t i = 0; i < entries->count; i++)
        by_id[i] = &entries->items[i];
    pt_sort(by_id, entries->count, sizeof(void *), compare_type_ids);
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < entries->count; first = end) {
        while (end < entries->count && by_id[end]->type_id == by_id[first]->type_id)
            end++;
        struct typed_entry meaning = {pt_gguf_choose_type(by_id + first, end - first), NULL};
        if (!meaning.type || meaning.type->name ||
            (big_endian && !pt_type_info(meaning.type->type)->big_endian.known)) {
            meaning.foreign_name = report_foreign(pack, by_id + first, end - first, meaning.type);
            ok = meaning.foreign_name != NULL;
        }
        for (size_t i = first; i < end; i++)
            typed[by_id[i] - entries->items] = meaning;
    }
    free(by_id);
    return ok;
}

static const char *type_name(const struct typed_entry *typed)
{
    return typed->foreign_name ? typed->foreign_name : pt_type_info(typed->type->type)->name;
}

/* The tensor's size by its type and shape, checked against its room; or the room, if that is all there is. */
static uint64_t check_size(struct pt_pack *pack, const struct pt_gguf_entry *entry, struct typed_entry *typed,
                           struct totals *totals)
{
    const char *file = pack->map.files.items[entry->file].name;
    uint64_t bytes = entry->room;
    if (entry->offset % entry->alignment != 0)
        pt_report(pack->findings, PT_BAD_OFFSET, file, entry->name,
                  "has the offset %" PRIu64 ", which is no multiple of the alignment, %" PRIu64,
                  entry->offset, entry->alignment);
    if (!typed->type || (typed->type->name && !typed->type->block_elements))
        return bytes;
    if (!pt_gguf_entry_bytes(entry, typed->type, &bytes)) {
        pt_report(pack->findings, PT_SIZE_MISMATCH, file, entry->name,
                  "has shape %s, but its rows must be whole blocks of %s", pt_shape_text(entry->shape).text,
                  type_name(typed));
        typed->foreign_name = type_name(typed);
        return bytes;
    }
    if (entry->last)
        return bytes;
    uint64_t padded = pt_round_up(bytes, entry->alignment);
    totals->by_shapes += padded;
    totals->by_gaps += entry->room;
    if (entry->room != padded)
        pt_report(pack->findings, PT_SIZE_MISMATCH, file, entry->name,
                  "has %" PRIu64 " bytes up to the next tensor, %s, but %s %s needs %" PRIu64
                  " with its padding",
                  entry->room, entry[1].name, type_name(typed), pt_shape_text(entry->shape).text, padded);
    return bytes;
}

static bool add_tensor(struct pt_pack *pack, const struct pt_gguf_header *part,
                       const struct pt_gguf_entry *entry, const struct typed_entry *typed, uint64_t bytes)
{
    struct pt_tensor tensor = {.name = entry->name, .shape = entry->shape, .elements = entry->elements};
    struct pt_range range = {part->file, part->data_start + entry->offset, bytes};
    struct pt_segment segment = {.part_count = 1, .tensor_count = 1, .parts = &range};
    if (typed->foreign_name) {
        tensor.codec = PT_CODEC_OPAQUE;
        tensor.opaque.type_name = typed->foreign_name;
        tensor.opaque.bytes = bytes;
    } else {
        tensor.type = typed->type->type;
        tensor.codec = pt_codec_of_type(tensor.type);
        segment.big_endian = part->big_endian && pt_type_info(tensor.type)->big_endian.width > 1;
        segment.layout = segment.big_endian ? PT_LAYOUT_SWAPPED : PT_LAYOUT_VERBATIM;
    }
    return pt_pack_add_tensor(pack, &tensor) && pt_pack_add_segment(pack, &pack->map, segment);
}

static bool check_length(struct pt_pack *pack, const struct pt_gguf_header *part, uint64_t end,
                         const char *first_cut, struct totals *totals)
{
    const struct pt_file *file = &pack->map.files.items[part->file];
    uint64_t padded_end = pt_round_up(end, part->alignment);
    uint64_t extra = file->size - PT_MIN(file->size, padded_end);
    /* Anything from the last tensor's end to the end of its padding is right. */
    totals->described += PT_MAX(end, file->size - extra);
    totals->on_disk += file->size - extra;
    if (first_cut)
        pt_report(pack->findings, PT_TRUNCATED, file->name, first_cut,
                  "is the first that is cut: the file has %" PRIu64
                  " bytes, but its header describes %" PRIu64,
                  file->size, padded_end);
    if (extra == 0)
        return true;
    pt_report(pack->findings, PT_EXTRA_BYTES, file->name, NULL,
              "has %" PRIu64 " byte%s after the %" PRIu64 " that its header describes", extra,
              pt_plural(extra), padded_end);
    return pt_pack_add_overhead(pack, "extra bytes", extra);
}

static bool add_part(struct pt_pack *pack, const struct pt_gguf_header *part,
                     const pt_gguf_entry_list *entries, struct typed_entry *typed, struct totals *totals)
{
    const struct pt_file *file = &pack->map.files.items[part->file];
    uint64_t end = part->table_end;
    const char *first_cut = NULL;
    for (size_t i = part->first_entry; i < part->first_entry + part->entry_count; i++) {
        const struct pt_gguf_entry *entry = &entries->items[i];
        if (i == part->first_entry && entry->offset != 0)
            pt_report(pack->findings, PT_BAD_OFFSET, file->name, entry->name,
                      "is the first in the data, so its offset must be 0, but it is %" PRIu64, entry->offset);
        uint64_t bytes = check_size(pack, entry, &typed[i], totals);
        if (!add_tensor(pack, part, entry, &typed[i], bytes))
            return false;
        end = part->data_start + entry->offset + bytes;
        bool size_holds =
            entry->last || bytes <= entry->room; /* else the size is at fault, and was reported */
        if (!first_cut && size_holds && end > file->size)
            first_cut = entry->name;
    }
    return pt_pack_add_overhead(pack, "headers", part->table_end) &&
           check_length(pack, part, end, first_cut, totals);
}

bool pt_gguf_add_tensors(struct pt_pack *pack, const struct pt_gguf_header *parts, size_t part_count,
                         const pt_gguf_entry_list *entries)
{
    bool big_endian = false;
    for (size_t i = 0; i < part_count; i++)
        big_endian |= parts[i].big_endian;
    struct totals totals = {0};
    struct typed_entry *typed = pt_alloc(pack->findings, entries->count, sizeof *typed);
    bool ok = typed && choose_types(pack, entries, big_endian, typed);
    for (size_t i = 0; ok && i < part_count; i++)
        ok = add_part(pack, &parts[i], entries, typed, &totals);
    free(typed);

    /* Each disagreement behind these sums has been reported with its own file and tensor. */
    if (totals.by_shapes || totals.by_gaps) {
        struct pt_fact *spacing = pt_add_fact(pack, "tensor_spacing");
        pt_witness_count(spacing, "types and shapes", totals.by_shapes);
        pt_witness_count(spacing, "gaps between offsets", totals.by_gaps);
    }
    struct pt_fact *file_bytes = pt_add_fact(pack, "weight_file_bytes");
    pt_witness_count(file_bytes, "headers", totals.described);
    pt_witness_count(file_bytes, "file lengths", totals.on_disk);
    return ok;
}
