/* A q4nx pack: its files, and their tensors as the headers state them. */
#include "formats/checkpoint/checkpoint.h"
#include "formats/q4nx/reading.h"
#include "formats/safetensors/header.h"
#include "formats/safetensors/safetensors.h"

#define CONVERT_THE_ORIGINAL "Convert the original model instead."

static bool is_tower(const char *name)
{
    return pt_matches_any(name, PT_PATTERNS("vision_weight*.q4nx", "audio_weight*.q4nx"));
}

static struct pt_standing standing(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    (void)arena;
    if (!is_tower(name))
        return (struct pt_standing){PT_RANK_PLAIN, 0};
    return (struct pt_standing){
        pt_folder_look(folder, PT_Q4NX_FILE).kind == PT_ENTRY_FILE ? 0 : PT_RANK_EXTRA, 0};
}

static bool holds_bytes(const struct pt_tensor *tensor)
{
    return tensor->codec == PT_CODEC_OPAQUE
               ? pt_equal(tensor->opaque.type_name, "Q4NX")
               : (tensor->type == PT_I8 || tensor->type == PT_U8) && tensor->shape.rank >= 2;
}

/* Gemma 4's tables are rows of int8, with their scales in the tensor NAME.scale. `by_name` is sorted. */
static struct pt_header_entry *find_scales(const struct pt_safetensors_header *header,
                                           struct pt_named_tensor *by_name, const struct pt_tensor *codes,
                                           struct pt_arena *arena)
{
    if (codes->codec != PT_CODEC_PLAIN || codes->type != PT_I8 || codes->shape.rank != 2 ||
        codes->elements == 0 || codes->shape.dims[1] % PT_CHUNK_GROUP != 0)
        return NULL;
    const char *name = pt_arena_format(arena, "%s.scale", codes->name);
    const struct pt_named_tensor *found =
        name ? pt_search(&name, by_name, header->entries.count, sizeof *by_name, pt_compare_names) : NULL;
    bool fits = found && found->tensor->codec == PT_CODEC_PLAIN && found->tensor->type == PT_F32 &&
                pt_shape_equal(found->tensor->shape,
                               PT_SHAPE(codes->shape.dims[0], codes->shape.dims[1] / PT_CHUNK_GROUP));
    return fits ? (struct pt_header_entry *)found->tensor : NULL;
}

static bool add_scaled(struct pt_pack *pack, uint32_t file, const struct pt_header_entry *codes,
                       const struct pt_header_entry *scales)
{
    struct pt_tensor tensor = codes->tensor;
    struct pt_range parts[] = {{file, codes->offset, codes->size}, {file, scales->offset, scales->size}};
    tensor.codec = PT_CODEC_SCALED;
    tensor.type = PT_F32;
    tensor.scaled = (struct pt_scaled){PT_I8, 1, .block_columns = PT_CHUNK_GROUP};
    pt_tensor_name_type(&tensor);
    return pt_pack_add_tensor(pack, &tensor) &&
           pt_pack_add_segment(pack, &pack->map,
                               (struct pt_segment){.part_count = 2, .tensor_count = 1, .parts = parts});
}

static bool add_entry(struct pt_q4nx *q4nx, uint32_t file, const struct pt_header_entry *entry)
{
    struct pt_pack *pack = q4nx->pack;
    struct pt_q4nx_matrix matrix = {entry->tensor, pack->tensors.count,
                                    .range = {file, entry->offset, entry->size}};
    return pt_add_stored_tensor(pack, &entry->tensor, matrix.range) &&
           (!holds_bytes(&entry->tensor) || PT_PUSH(&q4nx->matrices, pack->findings, matrix));
}

static bool add_tensors(struct pt_q4nx *q4nx, uint32_t file, const struct pt_safetensors_header *header)
{
    struct pt_pack *pack = q4nx->pack;
    struct pt_header_entry *entries = header->entries.items;
    size_t count = header->entries.count;
    struct pt_named_tensor *by_name = pt_arena_alloc(&pack->arena, count + 1, sizeof *by_name);
    bool *is_joined = pt_arena_alloc(&pack->arena, count + 1, sizeof *is_joined);
    bool ok = by_name && is_joined;
    for (size_t i = 0; ok && i < count; i++)
        by_name[i] = (struct pt_named_tensor){entries[i].tensor.name, &entries[i].tensor};
    pt_sort(by_name, ok ? count : 0, sizeof *by_name, pt_compare_names);
    for (size_t i = 0; ok && i < count; i++) {
        const struct pt_header_entry *scales = find_scales(header, by_name, &entries[i].tensor, &pack->arena);
        if (scales) {
            is_joined[i] = is_joined[scales - entries] = true;
            ok = add_scaled(pack, file, &entries[i], scales);
        }
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = is_joined[i] || add_entry(q4nx, file, &entries[i]);
    pack->stored_tensor_count += count;
    return ok && pt_pack_add_overhead(pack, "headers", header->data_start);
}

/* `name` may be NULL, after a failed allocation. */
static void read_file(struct pt_q4nx *q4nx, const char *name, const char *why_needed)
{
    struct pt_pack *pack = q4nx->pack;
    struct pt_safetensors_header header = {.is_q4nx = true};
    uint32_t file = 0;
    bool is_whole =
        name && pt_open_weights(pack, q4nx->source, &pt_safetensors_format, name, why_needed, &file) &&
        pt_safetensors_read_header(&pack->map.files.items[file], &pack->arena, &header) &&
        add_tensors(q4nx, file, &header) && header.complete &&
        (file > 0 ||
         pt_safetensors_read_metadata(&pack->map.files.items[file], &q4nx->metadata, pack->findings));
    pack->incomplete |= !is_whole;
    free(header.entries.items);
}

static void read_config(struct pt_q4nx *q4nx)
{
    struct pt_pack *pack = q4nx->pack;
    struct pt_file file = {.fd = -1};
    if (pt_folder_look(q4nx->source->folder, "config.json").kind == PT_ENTRY_FILE &&
        pt_folder_open_file(q4nx->source->folder, "config.json", &file, pack->findings) &&
        pt_check_not_stand_in(&file, PT_BAD_CONFIG, pack->findings))
        pt_config_parse(&q4nx->config, &file, pack->findings);
    pt_file_close(&file);
    pt_name_family(pack, &q4nx->config);
    q4nx->family = pt_q4nx_family(pack->family);
    if (!q4nx->family || !q4nx->family->is_canonical)
        pack->rules = NULL;
    q4nx->applies_rules = pack->rules && !pack->rules_waived;
}

static void read_towers(struct pt_q4nx *q4nx)
{
    static const char *const keys[] = {"vision_model_weight", "audio_model_weight"};
    struct pt_pack *pack = q4nx->pack;
    for (size_t i = 0; i < PT_COUNT(keys); i++) {
        const char *name = pt_config_text(&q4nx->config, keys[i]);
        if (!name || !*name || pt_file_map_find(&pack->map, name))
            continue;
        if (pt_is_safe_name(name))
            read_file(q4nx, pt_arena_string(&pack->arena, name), "config.json names it as a tower's weights");
        else
            pt_report(pack->findings, PT_UNSAFE_PATH, "config.json", NULL,
                      "names \"%s\" as %s, which is not a path inside the pack's folder", name, keys[i]);
    }
}

static void keep_kernels(struct pt_pack *pack, const struct pt_folder *folder)
{
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        uint32_t file = 0;
        if (!pt_is_q4nx_kernel(entry) || pt_file_map_find(&pack->map, entry->name))
            continue;
        const char *name = pt_arena_string(&pack->arena, entry->name);
        if (name && pt_pack_open_file(pack, folder, name, &file))
            pt_pack_add_overhead(pack, "kernels", pack->map.files.items[file].size);
    }
}

static void check_family(struct pt_q4nx *q4nx)
{
    struct pt_pack *pack = q4nx->pack;
    if (pack->rules || !pack->family || pack->rules_waived)
        pt_model_check_config(pack, &q4nx->config, false);
    else
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, NULL, NULL,
                  "there are no rules for the family %s in q4nx, so nothing says whether a tensor is "
                  "missing; each has the name, the row order and the scaling that FastFlowLM gave it",
                  pack->family);
}

/* The codec of the first matrix that has weights, unless another's differs. */
static const char *name_variant(const struct pt_q4nx *q4nx)
{
    enum pt_q4nx_codec codec = PT_Q4NX_UNKNOWN;
    PT_EACH_MATRIX(matrix, q4nx)
    {
        if (matrix->why_kept || matrix->is_blank)
            continue;
        if (codec && codec != matrix->codec)
            return "mixed";
        codec = matrix->codec;
    }
    return codec ? pt_q4nx_codec_name(codec) : NULL;
}

/* The shapes come from the config, so a model's file stands for its folder under any name. */
static void read_pack(struct pt_pack *pack, struct pt_source *source)
{
    struct pt_q4nx q4nx = {pack, source, .family = NULL};
    source->whole_folder = !is_tower(source->file);
    read_file(&q4nx, source->file, "it holds the weights");
    if (source->whole_folder) {
        read_config(&q4nx);
        read_towers(&q4nx);
        keep_kernels(pack, source->folder);
    }
    if (pt_pack_index(pack)) {
        pt_q4nx_find_shapes(&q4nx);
        if (pt_q4nx_sample(&q4nx))
            pt_q4nx_settle_orders(&q4nx);
        pack->variant = name_variant(&q4nx);
        if (pt_pack_index(pack) && (!source->whole_folder || pt_add_side_files(pack, source, NULL)))
            check_family(&q4nx);
        if (pt_findings_ok(pack->findings))
            pt_q4nx_report(&q4nx);
    }
    pt_config_free(&q4nx.config);
    cJSON_Delete(q4nx.metadata);
    free(q4nx.matrices.items);
}

static bool check_exportable(const struct pt_pack *pack)
{
    const struct pt_q4nx_family *family = pt_q4nx_family(pack->family);
    if (!pack->family)
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                               "Copy the stock model's config.json beside the weights.", NULL, NULL,
                               "the pack has no config.json that gives the shapes of its matrices");
    if (!family || !family->is_canonical)
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE, CONVERT_THE_ORIGINAL, NULL, NULL,
                               "FastFlowLM renames, reorders or rescales the tensors of some families, so a "
                               "q4nx pack is exported only for llama, qwen2 and qwen3");
    bool has_zero_points = false;
    for (const struct pt_tensor *tensor = pack->tensors.items;
         tensor < pack->tensors.items + pack->tensors.count; tensor++)
        has_zero_points |= tensor->codec == PT_CODEC_AFFINE && tensor->affine.float_zeros;
    if (has_zero_points)
        pt_report_advised(pack->findings, PT_ODD_CODES, CONVERT_THE_ORIGINAL, NULL, NULL,
                          "the pack has FastFlowLM's early zero-point chunks, whose weights may have been "
                          "rescaled in a way that the file does not record");
    return pt_findings_ok(pack->findings);
}

const struct pt_format pt_q4nx_format = {
    .name = "q4nx",
    .extension = ".q4nx",
    .dialect_of = &pt_safetensors_format,
    .standing = standing,
    .read = read_pack,
    .rebuild_config = pt_rebuild_from_q4nx,
    .check_exportable = check_exportable,
};
