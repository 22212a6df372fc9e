/* The shapes of chunked matrices. A header gives only the number of chunks, or their grid. */
#include <inttypes.h>

#include "formats/q4nx/reading.h"
#include "geometry/model.h"

enum size { HIDDEN, QUERIES, KEYS, INTERMEDIATE, VOCABULARY, SIZE_COUNT };

static uint64_t stated(const struct pt_q4nx *q4nx, const char *key, uint64_t otherwise)
{
    uint64_t value = pt_setting_count(pt_config_find_for_text(&q4nx->config, key), otherwise);
    return value <= PT_MAX_DIMENSION ? value : 0;
}

static uint64_t first_axis(const struct pt_pack *pack, const char *name, uint64_t otherwise)
{
    const struct pt_tensor *tensor = pt_pack_find(pack, name);
    return tensor && tensor->shape.rank > 0 ? tensor->shape.dims[0] : otherwise;
}

/* A size is 0 if nothing gives it. */
static void read_sizes(const struct pt_q4nx *q4nx, uint64_t sizes[SIZE_COUNT])
{
    uint64_t heads = stated(q4nx, "num_attention_heads", 0);
    sizes[HIDDEN] = stated(q4nx, "hidden_size", 0);
    uint64_t head = stated(
        q4nx, "head_dim",
        first_axis(q4nx->pack, "model.layers.0.self_attn.q_norm.weight", heads ? sizes[HIDDEN] / heads : 0));
    sizes[QUERIES] = heads * head;
    sizes[KEYS] = stated(q4nx, "num_key_value_heads", heads) * head;
    sizes[INTERMEDIATE] = stated(q4nx, "intermediate_size", 0);
    sizes[VOCABULARY] = stated(q4nx, "vocab_size", first_axis(q4nx->pack, PT_Q4NX_EMBEDDING, 0));
}

static bool shape_by_name(const char *name, const uint64_t sizes[SIZE_COUNT], uint64_t dims[2])
{
    static const struct {
        const char *pattern;
        enum size rows, columns;
    } shapes[] = {
        {PT_Q4NX_HEAD, VOCABULARY, HIDDEN},
        {"model.layers.*[0-9].self_attn.q_proj.weight", QUERIES, HIDDEN},
        {"model.layers.*[0-9].self_attn.[kv]_proj.weight", KEYS, HIDDEN},
        {"model.layers.*[0-9].self_attn.o_proj.weight", HIDDEN, QUERIES},
        {"model.layers.*[0-9].mlp.gate_proj.weight", INTERMEDIATE, HIDDEN},
        {"model.layers.*[0-9].mlp.up_proj.weight", INTERMEDIATE, HIDDEN},
        {"model.layers.*[0-9].mlp.down_proj.weight", HIDDEN, INTERMEDIATE},
    };
    for (size_t i = 0; i < PT_COUNT(shapes); i++) {
        dims[0] = sizes[shapes[i].rows];
        dims[1] = sizes[shapes[i].columns];
        if (pt_matches_any(name, PT_PATTERNS(shapes[i].pattern)))
            return dims[0] > 0 && dims[1] > 0 && PT_MAX(dims[0], dims[1]) <= PT_MAX_DIMENSION;
    }
    return false;
}

static bool has_early_dtype(const struct pt_q4nx_matrix *matrix)
{
    return matrix->stored.codec == PT_CODEC_OPAQUE;
}

/* The grid, if the header gives more than the number of chunks; else zeros. */
static struct pt_q4nx_grid stated_grid(const struct pt_q4nx_matrix *matrix)
{
    struct pt_shape shape = matrix->stored.shape;
    if (has_early_dtype(matrix))
        return pt_q4nx_grid("", shape.dims[0], shape.dims[1], false);
    return shape.rank == 3 ? (struct pt_q4nx_grid){shape.dims[0], shape.dims[1]} : (struct pt_q4nx_grid){0};
}

/* The 1bit engine's converter leaves out the MLP's padding, and Nanbeige has it under Llama's model_type. */
static bool find_grid(struct pt_q4nx_matrix *matrix)
{
    struct pt_q4nx_grid own = stated_grid(matrix);
    for (int pads_mlp = 0; pads_mlp < 2; pads_mlp++) {
        struct pt_q4nx_grid grid =
            pt_q4nx_grid(matrix->stored.name, matrix->dims[0], matrix->dims[1], pads_mlp);
        matrix->grid = grid;
        if (grid.down * grid.across == matrix->range.size / matrix->kind->bytes &&
            (!own.down || own.down == grid.down))
            return true;
    }
    return false;
}

/* Early files state these, and no other values are known. */
static bool has_usual_parameters(const cJSON *metadata)
{
    static const struct {
        const char *key;
        uint64_t value;
    } sizes[] = {{"row_parallel_size", PT_CHUNK_ROWS / 2},
                 {"row_chunk_size", PT_CHUNK_ROWS},
                 {"col_chunk_size", PT_CHUNK_COLUMNS},
                 {"group_size", PT_CHUNK_GROUP}};
    static const char *const types[] = {"scale_type", "zero_point_type"};
    bool is_usual = true;
    for (size_t i = 0; i < PT_COUNT(sizes); i++) {
        const cJSON *size = pt_json_member(metadata, sizes[i].key);
        is_usual &= !size || pt_setting_count(size, 0) == sizes[i].value;
    }
    for (size_t i = 0; i < PT_COUNT(types); i++) {
        const char *type = pt_json_string(metadata, types[i]);
        is_usual &= !type || pt_equal(type, "bf16");
    }
    return is_usual;
}

/* Why no matrix of the pack can be decoded, or NULL. */
static const char *why_all_are_kept(const struct pt_q4nx *q4nx)
{
    struct pt_pack *pack = q4nx->pack;
    const char *layout = pt_config_text(&q4nx->config, "q4nx_weight_layout");
    const char *version = pt_config_text(&q4nx->config, "q4nx_source.layout");
    if (!pack->family)
        return "no config.json beside the weights gives their model_type and shapes; copy the stock model's "
               "there";
    if (!q4nx->family)
        return pt_arena_format(&pack->arena, "the arrangement of chunks is not known for the family %s",
                               pack->family);
    if (layout && !pt_is_one_of(layout, PT_Q4NX_LAYOUTS))
        return pt_arena_format(&pack->arena, "the q4nx_weight_layout \"%s\" is not known", layout);
    if (version && !pt_is_one_of(version, PT_PATTERNS("q4nx-1", "q4nx-2")))
        return pt_arena_format(&pack->arena, "the layout \"%s\" of q4nx_source is not known", version);
    return has_usual_parameters(q4nx->metadata)
               ? NULL
               : "the header's metadata describes other chunks than the known ones";
}

static const char *find_kind(struct pt_q4nx *q4nx, struct pt_q4nx_matrix *matrix)
{
    static const struct {
        uint64_t bytes;
        const char *what;
    } others[] = {
        {1280, "small chunks"},
        {2176, "the 1bit engine's ternary chunks"},
        {2560, "gpt-oss's chunks"},
        {9216, "8-bit chunks with an empty plane"},
    };
    struct pt_shape shape = matrix->stored.shape;
    uint64_t bytes = has_early_dtype(matrix) ? PT_USUAL_CHUNK
                     : shape.rank >= 2       ? shape.dims[shape.rank - 1]
                                             : 0;
    matrix->kind = pt_chunk_kind(bytes);
    if (matrix->kind && (shape.rank == 2 || (shape.rank == 3 && !has_early_dtype(matrix))) &&
        matrix->range.size > 0 && matrix->range.size % bytes == 0)
        return NULL;
    for (size_t i = 0; i < PT_COUNT(others); i++) {
        if (others[i].bytes == bytes)
            return pt_arena_format(&q4nx->pack->arena, "packtool does not decode %s, of %" PRIu64 " bytes",
                                   others[i].what, bytes);
    }
    return "its shape is that of no known chunks";
}

static const char *find_shape(struct pt_q4nx *q4nx, struct pt_q4nx_matrix *matrix,
                              const uint64_t sizes[SIZE_COUNT])
{
    struct pt_pack *pack = q4nx->pack;
    struct pt_q4nx_grid own = stated_grid(matrix);
    bool is_named = shape_by_name(matrix->stored.name, sizes, matrix->dims);
    if (is_named && find_grid(matrix))
        return matrix->dims[1] % PT_CHUNK_GROUP ? "its rows are no whole groups of 32" : NULL;
    if (is_named && matrix->kind->bytes == PT_USUAL_CHUNK &&
        own.down == pt_divide_up(matrix->dims[0], PT_CHUNK_ROWS) &&
        own.across == pt_divide_up(matrix->dims[1], PT_CHUNK_COLUMNS / 2))
        return "packtool does not decode the early 8-bit chunks of 32 by 128";
    if (is_named && q4nx->applies_rules) {
        struct pt_q4nx_grid grid =
            pt_q4nx_grid(matrix->stored.name, matrix->dims[0], matrix->dims[1], q4nx->family->pads_mlp);
        pt_report(pack->findings, PT_SHAPE_MISMATCH, pack->map.files.items[matrix->range.file].name,
                  matrix->stored.name,
                  "is stored as %s, but config.json gives %s, which takes %" PRIu64 " by %" PRIu64
                  " chunks of %u bytes",
                  pt_shape_text(matrix->stored.shape).text,
                  pt_shape_text((struct pt_shape){2, matrix->dims}).text, grid.down, grid.across,
                  matrix->kind->bytes);
    }
    /* The grid is all that is known of another family's own matrices, so they keep any padding. */
    matrix->dims[0] = own.down * PT_CHUNK_ROWS;
    matrix->dims[1] = own.across * PT_CHUNK_COLUMNS;
    return own.down && !q4nx->family->is_canonical && find_grid(matrix)
               ? NULL
               : "neither the header nor config.json gives its shape";
}

void pt_q4nx_find_shapes(struct pt_q4nx *q4nx)
{
    uint64_t sizes[SIZE_COUNT];
    read_sizes(q4nx, sizes);
    const char *common =
        pt_findings_ok(q4nx->pack->findings) ? why_all_are_kept(q4nx) : "the pack is damaged";
    PT_EACH_MATRIX(matrix, q4nx)
    {
        matrix->why_kept = find_kind(q4nx, matrix);
        if (!matrix->why_kept)
            matrix->why_kept = common || !q4nx->family ? common : find_shape(q4nx, matrix, sizes);
    }
}

static void set_codec(struct pt_tensor *tensor, enum pt_q4nx_codec codec)
{
    pt_tensor_make_affine(tensor, PT_CHUNK_GROUP, codec == PT_Q4NX_FLOAT32 ? PT_F32 : PT_BF16);
    tensor->affine.offsets = codec == PT_Q4NX_AFFINE || codec == PT_Q4NX_FLOAT32;
    tensor->affine.float_zeros = codec == PT_Q4NX_ZERO_POINT;
    if (codec == PT_Q4NX_NESTED)
        tensor->codec = PT_CODEC_NESTED;
    if (codec == PT_Q4NX_8_BIT) {
        tensor->codec = PT_CODEC_SCALED;
        tensor->scaled = (struct pt_scaled){PT_I8, 1, .block_columns = PT_CHUNK_GROUP};
    }
    pt_tensor_name_type(tensor);
}

void pt_q4nx_describe(struct pt_q4nx *q4nx, const struct pt_q4nx_matrix *matrix, int order)
{
    struct pt_pack *pack = q4nx->pack;
    struct pt_tensor tensor = matrix->stored;
    struct pt_range range = matrix->range;
    struct pt_segment segment = {.part_count = 1, .tensor_count = 1, .first_tensor = (uint32_t)matrix->index};
    if (matrix->why_kept) {
        tensor.codec = PT_CODEC_OPAQUE;
        tensor.opaque.type_name = "q4nx chunks";
        tensor.opaque.bytes = range.size;
    } else {
        if (!pt_shape_copy(&tensor.shape, (struct pt_shape){2, matrix->dims}, &pack->arena))
            return;
        tensor.elements = matrix->dims[0] * matrix->dims[1];
        set_codec(&tensor, matrix->codec);
        segment.layout = order == PT_COLUMN_ORDER ? PT_LAYOUT_Q4NX_COLUMN : PT_LAYOUT_Q4NX_HALF;
        segment.params[0] = matrix->kind->bytes;
        segment.params[1] = matrix->grid.across;
        /* Bands that are all padding are residue. */
        range.size = range.size / matrix->grid.down * pt_divide_up(matrix->dims[0], PT_CHUNK_ROWS);
    }
    segment.parts = pt_arena_copy(&pack->arena, &range, 1, sizeof range);
    if (!segment.parts)
        return;
    pack->tensors.items[matrix->index] = tensor;
    pack->map.segments.items[matrix->index] = segment;
}
