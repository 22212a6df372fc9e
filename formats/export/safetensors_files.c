#include "formats/export/safetensors_files.h"

#include "formats/safetensors/header.h"

#define USUAL_SHARD_BYTES UINT64_C(5000000000)

enum { ALIGNMENT = 8, FIXED_BYTES = 64, ENTRY_BYTES = 96, DIMENSION_BYTES = 17 };

/* Sets each target's file, and returns how many there are. The header is reckoned generously. */
static size_t share_out(struct pt_plan *plan)
{
    uint64_t most = plan->options.split_size ? plan->options.split_size : USUAL_SHARD_BYTES;
    uint64_t size = FIXED_BYTES;
    size_t file = 0;
    for (size_t i = 0; i < plan->targets.count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        uint64_t bytes = ENTRY_BYTES + strlen(target->name) + (uint64_t)DIMENSION_BYTES * target->shape.rank +
                         target->bytes;
        if (i > 0 && size + bytes > most) {
            file++;
            size = FIXED_BYTES;
        }
        target->file = file;
        size += bytes;
    }
    return file + 1;
}

static unsigned alignment_of(enum pt_type type)
{
    unsigned bytes = pt_type_info(type)->block_bytes;
    return bytes & -bytes;
}

/* The format allows no holes, so the widest elements come first to keep each tensor aligned. */
static bool add_shard(struct pt_plan *plan, const char *name, struct pt_target *first,
                      const struct pt_target *end)
{
    struct pt_json_writer json = {.text.findings = plan->pack->findings};
    pt_text_append(&json.text, &(uint64_t){0}, sizeof(uint64_t));
    pt_json_open_object(&json, NULL);
    pt_json_open_object(&json, "__metadata__");
    pt_json_put_string(&json, "format", "pt");
    pt_json_close_object(&json);
    uint64_t data_bytes = 0;
    for (unsigned alignment = ALIGNMENT; alignment > 0; alignment /= 2) {
        for (struct pt_target *target = first; target < end; target++) {
            if (alignment_of(target->type) != alignment)
                continue;
            target->offset = data_bytes;
            data_bytes += target->bytes;
            pt_safetensors_write_entry(&json, target->name, target->type, target->shape, target->offset,
                                       target->bytes);
        }
    }
    pt_json_close_object(&json);
    pt_text_format(&json.text, "%*s", (int)(pt_round_up(json.text.size, ALIGNMENT) - json.text.size), "");
    struct pt_planned_file *file = pt_plan_add_file(plan, name, &json.text);
    if (!file)
        return false;
    pt_store_le((uint8_t *)file->head.data, sizeof(uint64_t), file->size - sizeof(uint64_t));
    for (struct pt_target *target = first; target < end; target++)
        target->offset += file->size;
    file->size += data_bytes;
    return true;
}

static bool add_index(struct pt_plan *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->targets.count; i++)
        bytes += plan->targets.items[i].bytes;
    struct pt_json_writer json = {.text.findings = plan->pack->findings};
    pt_json_open_object(&json, NULL);
    pt_json_open_object(&json, "metadata");
    pt_json_put_count(&json, "total_size", bytes);
    pt_json_close_object(&json);
    pt_json_open_object(&json, "weight_map");
    for (size_t i = 0; i < plan->targets.count; i++)
        pt_json_put_string(&json, plan->targets.items[i].name,
                           plan->files.items[plan->targets.items[i].file].name);
    pt_json_close_object(&json);
    pt_json_close_object(&json);
    pt_json_end_line(&json);
    return pt_plan_add_file(plan, PT_INDEX_FILE, &json.text);
}

bool pt_lay_out_safetensors(struct pt_plan *plan)
{
    size_t count = share_out(plan);
    struct pt_target *targets = plan->targets.items;
    for (size_t first = 0, end = 0; plan->files.count < count; first = end) {
        while (end < plan->targets.count && targets[end].file == plan->files.count)
            end++;
        const char *name = count == 1 ? PT_WHOLE_FILE
                                      : pt_arena_format(&plan->arena, "model-%05zu-of-%05zu.safetensors",
                                                        plan->files.count + 1, count);
        if (!add_shard(plan, name, targets + first, targets + end))
            return false;
    }
    return count == 1 || add_index(plan);
}
