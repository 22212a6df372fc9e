/* From a graph's initializers to ranges of the pack's files. */
#include <inttypes.h>

#include "formats/npu/npu.h"

const char *pt_npu_data_file_name(const struct pt_graph *graph, const struct pt_initializer *tensor,
                                  struct pt_arena *arena)
{
    if (!tensor->location)
        return graph->name;
    const char *location = tensor->location;
    while (pt_after_prefix(location, "./"))
        location += 2;
    int folder = *location == '/' ? 0 : (int)(pt_last_name(graph->name) - graph->name);
    return folder ? pt_arena_format(arena, "%.*s%s", folder, graph->name, location) : location;
}

bool pt_npu_is_at_hand(struct pt_npu *npu, const struct pt_graph *graph, const struct pt_initializer *tensor)
{
    const char *name = pt_npu_data_file_name(graph, tensor, &npu->pack->arena);
    return name && pt_file_map_find(&npu->pack->map, name) && !tensor->encoded;
}

/* One fault of a data file is enough: it would repeat for each tensor. */
static bool was_reported(const struct pt_npu *npu, const char *file, enum pt_code code)
{
    for (const struct pt_finding *finding = npu->pack->findings->first; finding; finding = finding->next) {
        if (finding->file && pt_equal(finding->file, file) &&
            (finding->code == code || finding->code == PT_NOT_WEIGHTS))
            return true;
    }
    return false;
}

static bool check_range(struct pt_npu *npu, const struct pt_file *file, const struct pt_initializer *tensor,
                        uint64_t size)
{
    if (tensor->offset <= file->size && size <= file->size - tensor->offset)
        return true;
    struct pt_findings *findings = npu->pack->findings;
    struct pt_file_ends ends;
    if (!was_reported(npu, file->name, PT_TRUNCATED) && pt_read_file_ends(file, &ends, findings) &&
        !pt_report_wrong_format(file->name, &ends, findings))
        pt_report(findings, PT_TRUNCATED, file->name, tensor->name,
                  "is cut: it ends at byte %" PRIu64 ", but the file has %" PRIu64, tensor->offset + size,
                  file->size);
    return false;
}

/* Unless it is `needed`, a file that cannot be had is no fault, and a second copy of the weights is left out.
 */
static const struct pt_file *open_data_file(struct pt_npu *npu, const struct pt_graph *graph,
                                            const struct pt_initializer *tensor, bool needed)
{
    struct pt_pack *pack = npu->pack;
    const struct pt_folder *folder = npu->source->folder;
    const char *name = pt_npu_data_file_name(graph, tensor, &pack->arena);
    const struct pt_file *file = name ? pt_file_map_find(&pack->map, name) : NULL;
    if (file || !name)
        return file;
    if (!pt_is_safe_name(name)) {
        if (needed && !was_reported(npu, graph->name, PT_UNSAFE_PATH))
            pt_report(pack->findings, PT_UNSAFE_PATH, graph->name, tensor->name,
                      "lies in \"%s\", which is not a path inside the pack's folder", tensor->location);
        return NULL;
    }
    if (!needed && (pt_npu_is_second_copy(name) || pt_folder_look(folder, name).kind != PT_ENTRY_FILE))
        return NULL;
    if (was_reported(npu, name, PT_MISSING_FILE) || was_reported(npu, name, PT_UNFINISHED_DOWNLOAD) ||
        was_reported(npu, name, PT_IO_ERROR))
        return NULL;
    const char *why = pt_arena_format(&pack->arena, "%s keeps %s in it", graph->name, tensor->name);
    uint32_t index = 0;
    return why && pt_need_file(folder, name, why, &pack->arena) &&
                   pt_pack_open_file(pack, folder, name, &index)
               ? &pack->map.files.items[index]
               : NULL;
}

bool pt_npu_locate(struct pt_npu *npu, const struct pt_graph *graph, const struct pt_initializer *tensor,
                   uint64_t size, struct pt_range *range)
{
    struct pt_pack *pack = npu->pack;
    const struct pt_file *file = NULL;
    if (tensor->encoded)
        pt_report(pack->findings, PT_UNSUPPORTED_FORMAT, graph->name, tensor->name,
                  "is stored as a list of protobuf numbers, and packtool reads only raw data");
    else if (tensor->sized && tensor->size != size)
        pt_report(pack->findings, PT_SIZE_MISMATCH, graph->name, tensor->name,
                  "has %" PRIu64 " bytes, but its type and shape need %" PRIu64, tensor->size, size);
    else
        file = open_data_file(npu, graph, tensor, true);
    if (!file || !check_range(npu, file, tensor, size)) {
        pack->incomplete = true;
        return false;
    }
    *range = (struct pt_range){(uint32_t)(file - pack->map.files.items), tensor->offset, size};
    return true;
}

struct placed {
    size_t file; /* by number: opening another moves them */
    const struct pt_initializer *tensor;
};

static int compare_places(const void *left, const void *right)
{
    const struct placed *a = left;
    const struct placed *b = right;
    if (a->file != b->file)
        return a->file > b->file ? 1 : -1;
    return (a->tensor->offset > b->tensor->offset) - (a->tensor->offset < b->tensor->offset);
}

/* A wrong offset that runs into a tensor which is not imported would otherwise go unseen. Two names for the
 * very same bytes are no fault. */
static void check_overlaps(struct pt_npu *npu, struct placed *places, size_t count)
{
    pt_sort(places, count, sizeof *places, compare_places);
    for (size_t i = 1; i < count; i++) {
        const struct pt_initializer *before = places[i - 1].tensor;
        const struct pt_initializer *tensor = places[i].tensor;
        bool same = tensor->offset == before->offset && tensor->size == before->size;
        if (places[i].file == places[i - 1].file && !same && tensor->offset < before->offset + before->size)
            pt_report(npu->pack->findings, PT_BAD_OFFSET, npu->pack->map.files.items[places[i].file].name,
                      tensor->name, "starts at byte %" PRIu64 ", and so overlaps %s, which ends at %" PRIu64,
                      tensor->offset, before->name, before->offset + before->size);
    }
}

void pt_npu_check_data_files(struct pt_npu *npu, const struct pt_graph *graph)
{
    struct placed *places = pt_alloc(npu->pack->findings, graph->initializers.count, sizeof *places);
    size_t count = 0;
    for (size_t i = 0; places && i < graph->initializers.count; i++) {
        const struct pt_initializer *tensor = &graph->initializers.items[i];
        /* A restored graph needs its data file even if no weight came from it. */
        const struct pt_file *file = tensor->location ? open_data_file(npu, graph, tensor, false) : NULL;
        if (file && check_range(npu, file, tensor, tensor->size) && tensor->sized)
            places[count++] = (struct placed){(size_t)(file - npu->pack->map.files.items), tensor};
    }
    check_overlaps(npu, places, count);
    free(places);
}

bool pt_npu_float_type(const struct pt_initializer *tensor, enum pt_type *type)
{
    *type = tensor->data_type == PT_ONNX_FLOAT     ? PT_F32
            : tensor->data_type == PT_ONNX_FLOAT16 ? PT_F16
                                                   : PT_BF16;
    return *type != PT_BF16 || tensor->data_type == PT_ONNX_BFLOAT16;
}

bool pt_npu_add_plain(struct pt_pack *pack, const char *name, enum pt_type type, struct pt_shape shape,
                      struct pt_range range, enum pt_layout layout)
{
    struct pt_tensor tensor = {.name = name, .type = type};
    pt_shape_elements(shape, &tensor.elements);
    struct pt_segment segment = {.layout = layout, .part_count = 1, .tensor_count = 1, .parts = &range};
    return name && pt_shape_copy(&tensor.shape, shape, &pack->arena) && pt_pack_add_tensor(pack, &tensor) &&
           pt_pack_add_segment(pack, &pack->map, segment);
}
