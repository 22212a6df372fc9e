/* Where a safetensors export's tensors lie: one file, or shards and their index. */
#include "formats/safetensors/safetensors.h"

#include "formats/model/config_tree.h"
#include "formats/safetensors/header.h"

#define USUAL_SHARD_BYTES UINT64_C(5000000000)

enum { ALIGNMENT = 8, FIXED_BYTES = 64, ENTRY_BYTES = 96, DIMENSION_BYTES = 17 };

/* What the headers of a safetensors source say, such as its licence. Of two shards the first wins. */
static bool gather_metadata(struct pt_plan *plan, cJSON *gathered)
{
    static const struct pt_reason of_storage = {"it describes the quantised form", NULL};
    const struct pt_pack *pack = plan->pack;
    const struct pt_file_map *map = pt_source_map(pack);
    const bool *companions = pt_find_companions(pack, &plan->arena);
    bool ok = companions && pt_config_set(pack->findings, gathered, "format", cJSON_CreateString("pt"));
    bool decodes = false;
    for (size_t i = 0; i < pack->tensors.count; i++)
        decodes |= pack->tensors.items[i].codec != PT_CODEC_PLAIN;
    for (size_t i = 0; ok && pack->source_reader == &pt_safetensors_format && i < map->files.count; i++) {
        if (companions[i] || pt_ends_with(map->files.items[i].name, ".json"))
            continue;
        struct pt_file file;
        ok = pt_open_side(pack, map->files.items[i].name, &file) &&
             pt_safetensors_gather_metadata(&file, gathered, pack->findings);
        pt_file_close(&file);
    }
    for (cJSON *item = ok && decodes ? gathered->child : NULL, *next = NULL; ok && item; item = next) {
        next = item->next;
        if (!pt_matches_any(item->string, PT_PATTERNS("*quant*", "*gptq*")))
            continue;
        ok = pt_plan_omit(plan, PT_OMITTED_SETTING, item->string, &of_storage);
        cJSON_Delete(cJSON_DetachItemViaPointer(gathered, item));
    }
    return ok;
}

/* The model's own, without those of its modules. */
static size_t count_shared_targets(const struct pt_plan *plan)
{
    size_t count = plan->targets.count;
    while (count > 0 && plan->targets.items[count - 1].own_file)
        count--;
    return count;
}

/* Sets each target's file, and returns how many there are. The header is reckoned generously. PEFT loads an
 * adapter only from one file. */
static size_t share_out(struct pt_plan *plan, const cJSON *metadata)
{
    uint64_t most = pt_is_adapter_pack(plan->pack) ? UINT64_MAX
                    : plan->options.split_size     ? plan->options.split_size
                                                   : USUAL_SHARD_BYTES;
    uint64_t fixed = FIXED_BYTES;
    for (const cJSON *item = metadata->child->next; item; item = item->next)
        fixed += 2 * (strlen(item->string) + strlen(item->valuestring) + 3);
    uint64_t size = fixed;
    size_t file = 0;
    for (size_t i = 0, count = count_shared_targets(plan); i < count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        uint64_t bytes = ENTRY_BYTES + strlen(target->name) + (uint64_t)DIMENSION_BYTES * target->shape.rank +
                         target->bytes;
        if (i > 0 && size + bytes > most) {
            file++;
            size = fixed;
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

struct pt_json_writer pt_begin_safetensors_header(struct pt_findings *findings)
{
    struct pt_json_writer header = {.text.findings = findings};
    pt_text_append(&header.text, &(uint64_t){0}, sizeof(uint64_t));
    pt_json_open_object(&header, NULL);
    return header;
}

bool pt_add_safetensors_file(struct pt_plan *plan, const char *name, struct pt_json_writer *header,
                             struct pt_target *first, const struct pt_target *end)
{
    pt_json_close_object(header);
    pt_text_format(&header->text, "%*s", (int)(pt_round_up(header->text.size, ALIGNMENT) - header->text.size),
                   "");
    struct pt_planned_file *file = pt_plan_add_file(plan, name, &header->text);
    if (!file)
        return false;
    pt_store_le((uint8_t *)file->head.data, sizeof(uint64_t), file->size - sizeof(uint64_t));
    for (struct pt_target *target = first; target < end; target++) {
        target->offset += file->head.size;
        file->size += target->bytes;
    }
    return true;
}

/* The format allows no holes, so the widest elements come first to keep each tensor aligned. */
static bool add_shard(struct pt_plan *plan, const char *name, struct pt_target *first,
                      const struct pt_target *end, const cJSON *metadata)
{
    struct pt_json_writer json = pt_begin_safetensors_header(plan->pack->findings);
    pt_json_open_object(&json, "__metadata__");
    for (const cJSON *item = metadata->child; item; item = item->next)
        pt_json_put_string(&json, item->string, item->valuestring);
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
    return pt_add_safetensors_file(plan, name, &json, first, end);
}

static bool add_index(struct pt_plan *plan, const char *stem)
{
    size_t count = count_shared_targets(plan);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += plan->targets.items[i].bytes;
    struct pt_json_writer json = {.text.findings = plan->pack->findings};
    pt_json_open_object(&json, NULL);
    pt_json_open_object(&json, "metadata");
    pt_json_put_count(&json, "total_size", bytes);
    pt_json_close_object(&json);
    pt_json_open_object(&json, "weight_map");
    for (size_t i = 0; i < count; i++)
        pt_json_put_string(&json, plan->targets.items[i].name,
                           plan->files.items[plan->targets.items[i].file].name);
    pt_json_close_object(&json);
    pt_json_close_object(&json);
    pt_json_end_line(&json);
    return pt_plan_add_file(plan, pt_arena_format(&plan->arena, "%s.safetensors.index.json", stem),
                            &json.text);
}

/* The name that the source's own loader looks for. */
static const char *choose_stem(const struct pt_pack *pack)
{
    const char *diffusers = "diffusion_pytorch_model";
    return pt_is_adapter_pack(pack)                                               ? "adapter_model"
           : pt_after_prefix(pt_source_map(pack)->files.items[0].name, diffusers) ? diffusers
                                                                                  : "model";
}

static bool add_files(struct pt_plan *plan, const cJSON *metadata)
{
    size_t count = share_out(plan, metadata);
    const char *stem = choose_stem(plan->pack);
    struct pt_target *targets = plan->targets.items;
    for (size_t first = 0, end = 0, shared = count_shared_targets(plan); plan->files.count < count;
         first = end) {
        while (end < shared && targets[end].file == plan->files.count)
            end++;
        const char *name = count == 1 ? pt_arena_format(&plan->arena, "%s.safetensors", stem)
                                      : pt_arena_format(&plan->arena, "%s-%05zu-of-%05zu.safetensors", stem,
                                                        plan->files.count + 1, count);
        if (!add_shard(plan, name, targets + first, targets + end, metadata))
            return false;
    }
    return count == 1 || add_index(plan, stem);
}

static bool add_own_files(struct pt_plan *plan, const cJSON *metadata)
{
    struct pt_target *targets = plan->targets.items;
    bool ok = true;
    for (size_t first = count_shared_targets(plan), end = first; ok && first < plan->targets.count;
         first = end) {
        while (end < plan->targets.count && targets[end].own_file == targets[first].own_file)
            targets[end++].file = plan->files.count;
        ok = add_shard(plan, targets[first].own_file, targets + first, targets + end, metadata);
    }
    return ok;
}

bool pt_lay_out_safetensors(struct pt_plan *plan)
{
    cJSON *metadata = cJSON_CreateObject();
    bool ok = gather_metadata(plan, metadata) && add_files(plan, metadata) && add_own_files(plan, metadata);
    cJSON_Delete(metadata);
    return ok;
}
