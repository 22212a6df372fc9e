/* Safetensors as a kind of checkpoint. */
#include "base/bytes.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/checkpoint/conventions/conventions.h"
#include "formats/safetensors/header.h"
#include "formats/safetensors/limits.h"
#include "formats/safetensors/safetensors.h"

/* There is no magic. A plausible length and an opening brace are the nearest thing to one. */
static bool recognises(const struct pt_file_ends *ends)
{
    const char *text = (const char *)ends->head + 8;
    size_t spaces = strspn(text, " \t\r\n");
    bool opens = text[spaces] == '{' || spaces > 32;
    return opens && pt_load_le(ends->head, 8) <= UINT32_MAX;
}

static bool add_tensors(struct pt_pack *pack, uint32_t file, const struct pt_safetensors_header *header,
                        struct pt_checkpoint_totals *totals)
{
    totals->described += header->described_size;
    totals->on_disk += pack->map.files.items[file].size;
    for (size_t i = 0; i < header->entries.count; i++) {
        const struct pt_header_entry *entry = &header->entries.items[i];
        if (!pt_add_stored_tensor(pack, &entry->tensor, (struct pt_range){file, entry->offset, entry->size}))
            return false;
        totals->by_shapes += pt_tensor_bytes(&entry->tensor);
        totals->by_offsets += entry->size;
    }
    return pt_pack_add_overhead(pack, "headers", header->data_start);
}

static bool read_file(struct pt_pack *pack, uint32_t index, const struct pt_source *source,
                      struct pt_checkpoint_totals *totals)
{
    const struct pt_file *file = &pack->map.files.items[index];
    struct pt_safetensors_header header = {0};
    bool whole = (!source || pt_check_format(file, &pt_safetensors_format, pack->findings)) &&
                 pt_safetensors_read_header(file, &pack->arena, &header) &&
                 add_tensors(pack, index, &header, totals) && header.complete;
    free(header.entries.items);
    return whole;
}

static const struct pt_checkpoint_kind kind = {
    {"model", ".safetensors", PT_SINGLE_FILE_NAME, PT_INDEX_NAME, "diffusion_pytorch_", pt_is_index_name},
    read_file,
    pt_safetensors_check_limits};

static bool is_indexed(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    return pt_checkpoint_is_indexed(&kind.naming, folder, name, arena);
}

static struct pt_standing standing(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    return pt_checkpoint_standing(&kind.naming, folder, name, arena);
}

static void read_pack(struct pt_pack *pack, struct pt_source *source)
{
    pt_read_checkpoint(pack, source, &kind);
}

static bool read_lone_file(struct pt_pack *pack, const struct pt_file *file)
{
    return pt_read_lone_checkpoint(pack, file, &kind);
}

const struct pt_format pt_safetensors_format = {
    .name = "safetensors",
    .other_name = "exl3",
    .recognises = recognises,
    .extension = ".safetensors",
    .is_index = pt_is_index_name,
    .ollama_layer = "tensor",
    .is_indexed = is_indexed,
    .standing = standing,
    .read = read_pack,
    .read_lone_file = read_lone_file,
    .is_checkpoint = true,
    .knows_quantisation = pt_is_known_method,
    .check_import = pt_check_container_reading,
    .check_loadable = pt_check_names_load,
};
