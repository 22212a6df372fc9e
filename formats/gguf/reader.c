/* A GGUF pack: one file, or split parts, each a whole GGUF file. Only the first has the model's keys. */
#include <inttypes.h>

#include "formats/files/format.h"
#include "formats/files/part_name.h"
#include "formats/gguf/gguf.h"
#include "formats/gguf/head_keys.h"
#include "formats/gguf/header.h"
#include "geometry/model.h"

struct reader {
    struct pt_pack *pack;
    const struct pt_source *source;
    PT_LIST(struct pt_gguf_header) parts; /* those that could be read */
    pt_gguf_entry_list entries;
    uint64_t part_count; /* by the file names */
    uint64_t present;
    bool has_first;
};

static bool recognises(const struct pt_file_ends *ends)
{
    return memcmp(ends->head, "GGUF", 4) == 0;
}

static bool split_key(const struct pt_gguf_header *part, const char *key, uint64_t *value)
{
    const cJSON *setting = pt_config_find(&part->metadata, key);
    *value = pt_setting_count(setting, 0);
    return pt_setting_is_count(setting);
}

/* A merged file keeps its split keys, with a count of 0. */
static uint64_t stated_part_count(const struct pt_gguf_header *part)
{
    uint64_t count = 0;
    return split_key(part, "split.count", &count) && count > 1 ? count : 1;
}

static void check_split_keys(struct reader *reader, const struct pt_gguf_header *part, uint64_t number)
{
    struct pt_pack *pack = reader->pack;
    const char *file = part->metadata.file;
    uint64_t count = stated_part_count(part);
    uint64_t stated = 0;
    bool has_number = split_key(part, "split.no", &stated);
    if (reader->part_count == 1 && count > 1) {
        pt_report(pack->findings, PT_MISSING_FILE, file, NULL,
                  "is part %" PRIu64 " of %" PRIu64
                  " by its split keys, but the others cannot be found: the parts "
                  "must be named PREFIX-%05" PRIu64 "-of-%05" PRIu64 ".gguf and so on",
                  stated + 1, count, stated + 1, count);
        pack->incomplete = true;
        reader->has_first = stated == 0;
    } else if (count != reader->part_count) {
        pt_report(pack->findings, PT_SHARD_MISMATCH, file, NULL,
                  "is one of %" PRIu64 " parts by its name, but of %" PRIu64 " by split.count",
                  reader->part_count, count);
    } else if (count > 1 && !has_number) {
        pt_report(pack->findings, PT_SHARD_MISMATCH, file, NULL,
                  "is a part of a split file, but has no split.no");
    } else if (count > 1 && stated + 1 != number) {
        pt_report(pack->findings, PT_SHARD_MISMATCH, file, NULL,
                  "is part %" PRIu64 " by its name, but part %" PRIu64 " by split.no (%" PRIu64
                  ", counted from 0)",
                  number, stated + 1, stated);
    }
}

static bool read_part(struct reader *reader, const char *name, uint64_t number)
{
    struct pt_pack *pack = reader->pack;
    const char *why_needed =
        reader->part_count > 1 ? "the other parts' names count it" : "its link leads nowhere";
    uint32_t file = 0;
    reader->present += name && pt_folder_look(reader->source->folder, name).kind == PT_ENTRY_FILE;
    if (!pt_open_weights(pack, reader->source, &pt_gguf_format, name, why_needed, &file))
        return name != NULL;
    struct pt_gguf_header *part = PT_APPEND(&reader->parts, pack->findings);
    if (!part)
        return false;
    if (pt_gguf_read_header(pack, file, part, &reader->entries)) {
        reader->has_first |= number == 1;
        check_split_keys(reader, part, number);
    } else {
        pt_config_free(&part->metadata);
        reader->parts.count--;
        pack->incomplete = true;
    }
    return true;
}

static bool read_parts(struct reader *reader)
{
    struct pt_pack *pack = reader->pack;
    struct pt_part_name name;
    reader->part_count = 1;
    if (!pt_parse_part_name(reader->source->file, &name))
        return read_part(reader, reader->source->file, 1);
    if (!pt_check_part_count(&name, pack->findings))
        return false;
    if (name.number == 0 || name.number > name.total)
        return pt_fail(pack->findings, PT_SHARD_MISMATCH, name.name, NULL,
                       "is named as part %" PRIu64 ", but the parts run from 1 to %" PRIu64, name.number,
                       name.total);
    reader->part_count = name.total;
    for (uint64_t number = 1; number <= name.total; number++) {
        if (!read_part(reader, pt_sibling_part(&name, number, &pack->arena), number))
            return false;
    }
    return true;
}

static void add_count_facts(struct reader *reader)
{
    struct pt_pack *pack = reader->pack;
    const struct pt_gguf_header *first = &reader->parts.items[0];
    if (reader->part_count > 1) {
        struct pt_fact *parts = pt_add_fact(pack, "shard_count");
        pt_witness_count(parts, "file names", reader->part_count);
        pt_witness_count(parts, "split.count", stated_part_count(first));
        pt_witness_count(parts, "files present", reader->present);
    }
    struct pt_fact *tensors = pt_add_fact(pack, "stored_tensor_count");
    pt_witness_count(tensors, "headers", reader->entries.count);
    for (size_t i = 0; i < reader->parts.count; i++) {
        const struct pt_gguf_header *part = &reader->parts.items[i];
        uint64_t stated = 0;
        if (!split_key(part, "split.tensors.count", &stated))
            continue;
        if (i == 0)
            pt_witness_count(tensors, "split.tensors.count", stated);
        if (stated != reader->entries.count && !pack->incomplete)
            pt_report(pack->findings, PT_SHARD_MISMATCH, part->metadata.file, NULL,
                      "split.tensors.count is %" PRIu64 ", but the parts hold %zu tensors", stated,
                      reader->entries.count);
    }
}

static void describe(struct reader *reader)
{
    struct pt_pack *pack = reader->pack;
    const struct pt_gguf_header *first = &reader->parts.items[0];
    pack->variant = pt_arena_format(&pack->arena, "v%" PRIu32 "%s", first->version,
                                    first->big_endian ? " big-endian" : "");
    pack->stored_tensor_count = reader->entries.count;
    add_count_facts(reader);
    if (!pt_gguf_add_tensors(pack, reader->parts.items, reader->parts.count, &reader->entries))
        return;
    if (!reader->has_first) {
        pt_pack_index(pack);
        return;
    }
    struct pt_range keys = {first->file, first->keys_start, first->keys_end - first->keys_start};
    if (pt_pack_add_side(pack, "", keys))
        pt_model_check_gguf(pack, &first->metadata);
}

static void read_pack(struct pt_pack *pack, struct pt_source *source)
{
    struct reader reader = {.pack = pack, .source = source};
    if (read_parts(&reader) && reader.parts.count > 0) {
        describe(&reader);
        if (source->whole_folder)
            pt_add_side_files(pack, source, NULL);
    }
    for (size_t i = 0; i < reader.parts.count; i++)
        pt_config_free(&reader.parts.items[i].metadata);
    free(reader.parts.items);
    free(reader.entries.items);
}

static void check_loadable(const struct pt_plan *plan)
{
    if (!plan->weights.family)
        pt_report_advised(
            plan->pack->findings, PT_UNLOADABLE,
            plan->pack->container
                ? "Restore the container and export that file, in case its family has rules now."
                : "Describe its family with --family FILE, or get the original checkpoint.",
            NULL, NULL,
            "packtool cannot rebuild config.json for this GGUF architecture, so nothing would "
            "load the folder");
}

static bool make_tokenizer_files(const struct pt_pack *pack, pt_made_files *files)
{
    struct pt_gguf_keys keys;
    bool ok = pt_load_gguf_keys(pack, &keys) && pt_tokenizer_from_gguf(pack, &keys, files);
    pt_gguf_keys_free(&keys);
    return ok;
}

/* Where metadata is changed, the pack has the files already, in its overlay. */
static bool add_tokenizer_files(struct pt_plan *plan)
{
    struct pt_gguf_keys keys;
    pt_made_files files = {0};
    bool ok = pt_load_gguf_keys(plan->pack, &keys) &&
              (plan->replacement || pt_tokenizer_from_gguf(plan->pack, &keys, &files));
    if (ok && plan->weights.family)
        pt_account_for_keys(plan, &keys);
    pt_gguf_keys_free(&keys);
    for (size_t i = 0; i < files.count; i++) {
        ok = ok && pt_plan_add_file(plan, pt_arena_string(&plan->arena, files.items[i].name),
                                    &files.items[i].bytes);
        pt_text_free(&files.items[i].bytes);
    }
    free(files.items);
    return ok;
}

const struct pt_format pt_gguf_format = {
    .name = "gguf",
    .recognises = recognises,
    .extension = ".gguf",
    .ollama_layer = "model",
    .read = read_pack,
    .config_place = PT_CONFIG_IN_HEADER,
    .load_config = pt_gguf_load_config,
    .describe_keys = pt_gguf_describe_keys,
    .is_label = pt_gguf_is_label,
    .read_modules = pt_gguf_read_modules,
    .rebuild_config = pt_rebuild_from_gguf,
    .check_loadable = check_loadable,
    .add_tokenizer_files = add_tokenizer_files,
    .make_tokenizer_files = make_tokenizer_files,
    .read_projector_keys = pt_read_projector_keys,
};
