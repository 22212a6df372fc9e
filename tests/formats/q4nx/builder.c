#include "tests/formats/q4nx/builder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tests/formats/npu/builder/floats.h"
#include "tests/support/files.h"
#include "tests/support/random.h"

enum { CHUNK_ROWS = 32, CHUNK_COLUMNS = 256, GROUP = 32, K_BLOCK_SCALES_AT = 4608, K_BLOCK_MINIMA_AT = 4672 };

#define EMBEDDING "model.embed_tokens.weight"
#define HEAD "lm_head.weight"

/* The scales start every chunk. `minima_at` is 0 where there is no second plane. */
static const struct chunk_layout {
    size_t bytes, minima_at, codes_at;
    enum pt_type scale_type;
} chunk_layouts[Q4NX_KIND_COUNT] = {
    [Q4NX_AFFINE] = {5120, 512, 1024, PT_BF16},     [Q4NX_SIGNED] = {5120, 512, 1024, PT_BF16},
    [Q4NX_ZERO_POINT] = {5120, 512, 1024, PT_BF16}, [Q4NX_AFFINE_F32] = {6144, 1024, 2048, PT_F32},
    [Q4NX_SHORT_SIGNED] = {4608, 0, 512, PT_BF16},  [Q4NX_K] = {4736, 256, 512, PT_U8},
    [Q4NX_INT8] = {8704, 0, 512, PT_BF16},
};

size_t q4nx_chunk_bytes(enum q4nx_kind kind)
{
    return chunk_layouts[kind].bytes;
}

static float *new_floats(size_t count)
{
    return scratch_alloc(count * sizeof(float));
}

static float to_bf16(float value)
{
    return npu_round_to(PT_BF16, value);
}

struct q4nx_matrix q4nx_new_matrix(enum q4nx_kind kind, size_t rows, size_t columns)
{
    size_t groups = rows * pt_divide_up(columns, GROUP), blocks = rows * pt_divide_up(columns, CHUNK_COLUMNS);
    return (struct q4nx_matrix){.kind = kind,
                                .rows = rows,
                                .columns = columns,
                                .padded_rows = pt_round_up(rows, CHUNK_ROWS),
                                .padded_columns = pt_round_up(columns, CHUNK_COLUMNS),
                                .codes = scratch_alloc(rows * columns),
                                .scales = new_floats(groups),
                                .minima = new_floats(groups),
                                .block_scales = new_floats(blocks),
                                .block_minima = new_floats(blocks)};
}

static size_t group_of(const struct q4nx_matrix *matrix, size_t row, size_t column)
{
    return row * pt_divide_up(matrix->columns, GROUP) + column / GROUP;
}

static size_t block_of(const struct q4nx_matrix *matrix, size_t row, size_t column)
{
    return row * pt_divide_up(matrix->columns, CHUNK_COLUMNS) + column / CHUNK_COLUMNS;
}

/* How many of `length` columns from `column` on lie within the matrix. */
static size_t columns_within(const struct q4nx_matrix *matrix, size_t column, size_t length)
{
    return matrix->columns - column < length ? matrix->columns - column : length;
}

static void store_number(uint8_t *plane, enum pt_type type, size_t index, float value)
{
    if (type == PT_U8)
        plane[index] = (uint8_t)value;
    else
        npu_store_floats(plane + index * npu_width(type), type, &value, 1);
}

/* `r` and `c` are the row and the column within the chunk. */
static void store_code(const struct q4nx_matrix *matrix, uint8_t *plane, size_t r, size_t c, uint8_t code)
{
    bool half = matrix->order == Q4NX_HALF_ORDER;
    if (matrix->kind == Q4NX_INT8)
        plane[half ? 4096 * (r / 16) + 16 * c + r % 16 : 32 * c + r] = code;
    else
        plane[half ? 2048 * (r / 16) + 8 * c + r % 16 / 2 : 16 * c + r / 2] |= (uint8_t)(code << 4 * (r % 2));
}

static void pack_group(const struct q4nx_matrix *matrix, size_t row, size_t column, uint8_t *chunk)
{
    const struct chunk_layout *layout = &chunk_layouts[matrix->kind];
    size_t r = row % CHUNK_ROWS, c = column % CHUNK_COLUMNS, index = CHUNK_ROWS * (c / GROUP) + r;
    size_t group = group_of(matrix, row, column), block = block_of(matrix, row, column);
    store_number(chunk, layout->scale_type, index, matrix->scales[group]);
    if (layout->minima_at)
        store_number(chunk + layout->minima_at, layout->scale_type, index, matrix->minima[group]);
    if (matrix->kind == Q4NX_K) {
        store_number(chunk + K_BLOCK_SCALES_AT, PT_BF16, r, matrix->block_scales[block]);
        store_number(chunk + K_BLOCK_MINIMA_AT, PT_BF16, r, matrix->block_minima[block]);
    }
    const uint8_t *codes = matrix->codes + row * matrix->columns + column;
    for (size_t i = 0; i < columns_within(matrix, column, GROUP); i++)
        store_code(matrix, chunk + layout->codes_at, r, c + i, codes[i]);
}

struct bytes q4nx_pack_chunks(const struct q4nx_matrix *matrix)
{
    if (matrix->padded_rows < matrix->rows || matrix->padded_rows % CHUNK_ROWS ||
        matrix->padded_columns < matrix->columns || matrix->padded_columns % CHUNK_COLUMNS)
        die("%zu x %zu is not a chunk grid for %zu x %zu weights", matrix->padded_rows,
            matrix->padded_columns, matrix->rows, matrix->columns);
    size_t across = matrix->padded_columns / CHUNK_COLUMNS, chunk_bytes = q4nx_chunk_bytes(matrix->kind);
    struct bytes chunks = {0};
    add_bytes(&chunks, NULL, matrix->padded_rows / CHUNK_ROWS * across * chunk_bytes);
    for (size_t row = 0; row < matrix->rows; row++) {
        for (size_t column = 0; column < matrix->columns; column += GROUP)
            pack_group(matrix, row, column,
                       chunks.data + (row / CHUNK_ROWS * across + column / CHUNK_COLUMNS) * chunk_bytes);
    }
    return chunks;
}

static float weight_at(const struct q4nx_matrix *matrix, size_t row, size_t column)
{
    enum pt_type type = chunk_layouts[matrix->kind].scale_type;
    size_t group = group_of(matrix, row, column), block = block_of(matrix, row, column);
    float scale = npu_round_to(type, matrix->scales[group]),
          minimum = npu_round_to(type, matrix->minima[group]);
    int code = matrix->codes[row * matrix->columns + column];
    switch (matrix->kind) {
    case Q4NX_SIGNED:
    case Q4NX_SHORT_SIGNED:
        return (float)((code ^ 8) - 8) * scale;
    case Q4NX_INT8:
        return (float)((code ^ 128) - 128) * scale;
    case Q4NX_ZERO_POINT:
        return ((float)code - minimum) * scale;
    case Q4NX_K:
        return to_bf16(matrix->block_scales[block]) * scale * (float)code +
               to_bf16(matrix->block_minima[block]) * minimum;
    default:
        return (float)code * scale + minimum;
    }
}

float *q4nx_matrix_values(const struct q4nx_matrix *matrix)
{
    float *values = new_floats(matrix->rows * matrix->columns);
    for (size_t row = 0; row < matrix->rows; row++) {
        for (size_t column = 0; column < matrix->columns; column++)
            values[row * matrix->columns + column] = weight_at(matrix, row, column);
    }
    return values;
}

/* From 0.5 to 1.5. */
static float random_factor(uint64_t *state)
{
    return 0.5F + (float)(next_random(state) >> 48) / 65536;
}

/* The sum of eight bytes has mean 1020 and deviation 209. It needs no libm, so every machine gives the same.
 */
static float random_normal(uint64_t *state)
{
    int sum = 0;
    for (uint64_t bits = next_random(state); bits; bits >>= 8)
        sum += (int)(bits & 255);
    return (float)(sum - 1020) / 209;
}

float *q4nx_random_weights(size_t rows, size_t columns, uint64_t seed)
{
    float *weights = new_floats(rows * columns);
    for (size_t row = 0; row < rows; row++) {
        float row_deviation = 0.02F * random_factor(&seed), deviation = 0;
        for (size_t column = 0; column < columns; column++) {
            if (column % GROUP == 0)
                deviation = row_deviation * random_factor(&seed);
            weights[row * columns + column] = to_bf16(deviation * random_normal(&seed));
        }
    }
    return weights;
}

/* The whole number of steps, from `least` to `most`, that is nearest to `value`. */
static int nearest_steps(float value, float step, int least, int most)
{
    float steps = step == 0 ? 0 : roundf(value / step);
    return steps < (float)least ? least : steps > (float)most ? most : (int)steps;
}

static void fit_group(enum q4nx_kind kind, const float *weights, size_t count, float *scale, float *minimum)
{
    float low = weights[0], high = weights[0];
    for (size_t i = 1; i < count; i++) {
        low = fminf(low, weights[i]);
        high = fmaxf(high, weights[i]);
    }
    float extreme = -low > high ? low : high;
    switch (kind) {
    case Q4NX_SIGNED:
    case Q4NX_SHORT_SIGNED:
        *scale = to_bf16(extreme / -8);
        break;
    case Q4NX_INT8:
        /* Rounding the scale towards zero keeps the extreme's code at 127 or -127. */
        *scale = npu_from_bits(npu_bits(fabsf(extreme) / 127) & 0xFFFF0000);
        break;
    case Q4NX_ZERO_POINT:
        *scale = to_bf16((fmaxf(high, 0) - fminf(low, 0)) / 15);
        *minimum = (float)nearest_steps(-low, *scale, 0, 15);
        break;
    case Q4NX_K:
        /* As in Q4_K, no minimum is positive. fit_block() then turns both numbers into bytes. */
        *minimum = fminf(low, 0);
        *scale = (high - *minimum) / 15;
        break;
    default:
        *scale = npu_round_to(chunk_layouts[kind].scale_type, (high - low) / 15);
        *minimum = npu_round_to(chunk_layouts[kind].scale_type, low);
    }
}

/* Replaces numbers of one sign with 0 to 255, and returns their unit. */
static float fit_block(float *numbers, size_t count)
{
    float extreme = 0;
    for (size_t i = 0; i < count; i++)
        extreme = fabsf(numbers[i]) > fabsf(extreme) ? numbers[i] : extreme;
    float unit = to_bf16(extreme / 255);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (float)nearest_steps(numbers[i], unit, 0, 255);
    return unit;
}

static uint8_t nearest_code(const struct q4nx_matrix *matrix, size_t row, size_t column, float weight)
{
    size_t group = group_of(matrix, row, column), block = block_of(matrix, row, column);
    float scale = matrix->scales[group], minimum = matrix->minima[group];
    switch (matrix->kind) {
    case Q4NX_SIGNED:
    case Q4NX_SHORT_SIGNED:
        return (uint8_t)nearest_steps(weight, scale, -8, 7) & 15;
    case Q4NX_INT8:
        return (uint8_t)nearest_steps(weight, scale, -127, 127);
    case Q4NX_ZERO_POINT:
        minimum *= -scale;
        break;
    case Q4NX_K:
        scale *= matrix->block_scales[block];
        minimum *= matrix->block_minima[block];
        break;
    default:
        break;
    }
    return (uint8_t)nearest_steps(weight - minimum, scale, 0, 15);
}

struct q4nx_matrix q4nx_quantise(enum q4nx_kind kind, const float *weights, size_t rows, size_t columns)
{
    struct q4nx_matrix matrix = q4nx_new_matrix(kind, rows, columns);
    for (size_t row = 0; row < rows; row++, weights += columns) {
        for (size_t column = 0; column < columns; column += GROUP) {
            size_t group = group_of(&matrix, row, column);
            fit_group(kind, weights + column, columns_within(&matrix, column, GROUP), &matrix.scales[group],
                      &matrix.minima[group]);
        }
        for (size_t column = 0; kind == Q4NX_K && column < columns; column += CHUNK_COLUMNS) {
            size_t group = group_of(&matrix, row, column), block = block_of(&matrix, row, column);
            size_t groups = pt_divide_up(columns_within(&matrix, column, CHUNK_COLUMNS), GROUP);
            matrix.block_scales[block] = fit_block(matrix.scales + group, groups);
            matrix.block_minima[block] = fit_block(matrix.minima + group, groups);
        }
        for (size_t column = 0; column < columns; column++)
            matrix.codes[row * columns + column] = nearest_code(&matrix, row, column, weights[column]);
    }
    return matrix;
}

/* A list with the newest first, so that a later matrix hides an earlier one of its name. */
struct q4nx_named_matrix {
    const char *name;
    struct q4nx_matrix matrix;
    struct q4nx_named_matrix *next;
};

static bool equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

struct q4nx_options q4nx_tiny_options(const char *family, enum q4nx_kind kind)
{
    struct q4nx_options options = {.design = tiny_design(family),
                                   .kind = kind,
                                   .pad_mlp_to_512 = equal(family, "qwen2"),
                                   .rope_freqs = equal(family, "llama")};
    options.design.vocabulary = 200;
    options.design.width = 288;
    options.design.mlp_width = 160;
    options.design.layers = 2;
    options.design.heads = 8;
    options.design.kv_heads = 4;
    options.design.head_size = 24;
    if (kind == Q4NX_SHORT_SIGNED || kind == Q4NX_K)
        options.order = Q4NX_COLUMN_ORDER;
    if (kind == Q4NX_K || kind == Q4NX_INT8)
        options.header_form = Q4NX_HEADER_GRID;
    else if (kind == Q4NX_ZERO_POINT)
        options.header_form = Q4NX_HEADER_EARLY;
    else if (kind == Q4NX_AFFINE_F32)
        options.header_form = Q4NX_HEADER_1BIT_FCONST;
    return options;
}

struct q4nx_options q4nx_least_options(const char *family, enum q4nx_kind kind)
{
    struct q4nx_options options = q4nx_tiny_options(family, kind);
    options.design.vocabulary = 37;
    options.design.width = 32;
    options.design.mlp_width = 64;
    options.design.layers = 1;
    options.design.heads = 4;
    options.design.kv_heads = 2;
    options.design.head_size = 8;
    return options;
}

static struct tensor stored_matrix(enum q4nx_header_form form, const char *name,
                                   const struct q4nx_matrix *matrix)
{
    static const struct type early_type = {"Q4NX", -1, false, 8, 5, 0, 0};
    size_t down = matrix->padded_rows / CHUNK_ROWS, across = matrix->padded_columns / CHUNK_COLUMNS;
    size_t chunk_bytes = q4nx_chunk_bytes(matrix->kind);
    struct bytes chunks = q4nx_pack_chunks(matrix);
    struct tensor tensor = {name, find_type("I8"), SHAPE(down * across, chunk_bytes), chunks.data,
                            chunks.size};
    if (form == Q4NX_HEADER_GRID || form == Q4NX_HEADER_1BIT_GGUF) {
        tensor.shape = SHAPE(down, across, chunk_bytes);
    } else if (form == Q4NX_HEADER_EARLY) {
        tensor.type = &early_type;
        tensor.shape = SHAPE(matrix->padded_rows, matrix->padded_columns);
    }
    return tensor;
}

void q4nx_set_matrix(struct q4nx_pack *pack, const char *name, const struct q4nx_matrix *matrix)
{
    struct q4nx_named_matrix *named = scratch_alloc(sizeof *named);
    *named = (struct q4nx_named_matrix){name, *matrix, pack->matrices};
    pack->matrices = named;

    struct tensor tensor = stored_matrix(pack->options.header_form, name, matrix);
    for (size_t i = 0; i < pack->model.count; i++) {
        if (equal(pack->model.tensors[i].name, name)) {
            pack->model.tensors[i] = tensor;
            return;
        }
    }
    append_tensor(&pack->model, tensor);
}

struct q4nx_matrix q4nx_get_matrix(const struct q4nx_pack *pack, const char *name)
{
    for (const struct q4nx_named_matrix *named = pack->matrices; named; named = named->next) {
        if (equal(named->name, name))
            return named->matrix;
    }
    die("the pack has no matrix %s", name);
}

/* They depend on the seed, the name and the shape alone, so they can be made again. */
static float *original_weights(const struct q4nx_options *options, const char *name, size_t rows,
                               size_t columns)
{
    uint64_t seed = options->seed;
    for (const char *c = options->design.tied && equal(name, HEAD) ? EMBEDDING : name; *c; c++)
        seed = next_random(&seed) ^ (uint8_t)*c;
    return q4nx_random_weights(rows, columns, seed);
}

void q4nx_requantise(struct q4nx_pack *pack, const char *name, enum q4nx_kind kind, enum q4nx_order order)
{
    struct q4nx_matrix old = q4nx_get_matrix(pack, name);
    const float *weights = original_weights(&pack->options, name, old.rows, old.columns);
    struct q4nx_matrix matrix = q4nx_quantise(kind, weights, old.rows, old.columns);
    matrix.order = order;
    matrix.padded_rows = old.padded_rows;
    matrix.padded_columns = old.padded_columns;
    q4nx_set_matrix(pack, name, &matrix);
}

static void add_matrix(struct q4nx_pack *pack, const char *name, size_t rows, size_t columns)
{
    const struct q4nx_options *options = &pack->options;
    struct q4nx_matrix matrix =
        q4nx_quantise(options->kind, original_weights(options, name, rows, columns), rows, columns);
    matrix.order = options->order;
    if (options->pad_mlp_to_512 && strstr(name, "mlp.down_proj"))
        matrix.padded_columns = pt_round_up(columns, 512);
    else if (options->pad_mlp_to_512 && strstr(name, "mlp."))
        matrix.padded_rows = pt_round_up(rows, 512);
    q4nx_set_matrix(pack, name, &matrix);
}

static void add_bf16(struct q4nx_pack *pack, const char *name, struct shape shape, const float *values)
{
    npu_store_floats(add_tensor(&pack->model, name, "BF16", shape)->data, PT_BF16, values,
                     shape_elements(shape));
}

/* Gains lie around 1, and biases and the embedding around 0. */
static void add_unquantised(struct q4nx_pack *pack, const char *name, struct shape shape)
{
    size_t columns = shape.dims[shape.rank - 1];
    float *values = original_weights(&pack->options, name, shape.rank == 2 ? shape.dims[0] : 1, columns);
    for (size_t i = 0; strstr(name, "norm.") && i < columns; i++)
        values[i] = 1 + 4 * values[i];
    add_bf16(pack, name, shape, values);
}

/* Llama 3 divides slow frequencies by the factor, keeps fast ones, and blends those between. */
static void add_rope_freqs(struct q4nx_pack *pack, double theta)
{
    enum { FACTOR = 32, LOW = 1, HIGH = 4, ORIGINAL_POSITIONS = 128 };
    size_t pairs = pack->options.design.head_size / 2;
    float *divisors = new_floats(pairs);
    for (size_t i = 0; i < pairs; i++) {
        double turns = ORIGINAL_POSITIONS / (2 * M_PI * pow(theta, (double)i / (double)pairs));
        double kept = fmin(fmax((turns - LOW) / (HIGH - LOW), 0), 1);
        divisors[i] = (float)(1 / ((1 - kept) / FACTOR + kept));
    }
    add_bf16(pack, "rope_freqs.weight", SHAPE(pairs), divisors);
    set_config(&pack->model, "rope_scaling",
               text("{\"rope_type\": \"llama3\", \"factor\": %d.0, \"low_freq_factor\": %d.0, "
                    "\"high_freq_factor\": %d.0, \"original_max_position_embeddings\": %d}",
                    FACTOR, LOW, HIGH, ORIGINAL_POSITIONS));
}

static const char *metadata_of(enum q4nx_header_form form)
{
    switch (form) {
    case Q4NX_HEADER_EARLY:
        return "{\"row_parallel_size\":16,\"row_chunk_size\":32,\"col_chunk_size\":256,\"group_size\":32,"
               "\"scale_type\":\"bf16\",\"zero_point_type\":\"bf16\"}";
    case Q4NX_HEADER_1BIT_GGUF:
        return "{\"format\":\"q4nx\",\"source\":\"tiny.gguf\",\"converter\":\"gguf_to_q4nx.py\"}";
    case Q4NX_HEADER_1BIT_FCONST:
        /* The nested object stands in for the real ones, whose keys are not documented. */
        return "{\"layout\":\"q4nx-2\",\"source\":{\"files\":[\"model.fconst\"],\"group_size\":32}}";
    default:
        return NULL;
    }
}

static bool is_bf16(const struct tensor *tensor)
{
    return tensor->type == find_type("BF16");
}

/* FastFlowLM's converter puts BF16 first, and sorts by name within a dtype. */
static int compare_in_file_order(const void *first, const void *second)
{
    const struct tensor *a = first, *b = second;
    return is_bf16(a) != is_bf16(b) ? is_bf16(b) - is_bf16(a) : strcmp(a->name, b->name);
}

struct q4nx_pack q4nx_build(const struct q4nx_options *options)
{
    struct q4nx_pack pack = {.options = *options,
                             .metadata = metadata_of(options->header_form),
                             .alignment = options->header_form == Q4NX_HEADER_1BIT_GGUF ? 64 : 1};
    struct design design = options->design;
    design.hollow = true;
    const struct model checkpoint = build_model(&design);
    for (size_t i = 0; i < checkpoint.count; i++) {
        const struct tensor *tensor = &checkpoint.tensors[i];
        if (tensor->shape.rank == 2 && !equal(tensor->name, EMBEDDING))
            add_matrix(&pack, tensor->name, tensor->shape.dims[0], tensor->shape.dims[1]);
        else
            add_unquantised(&pack, tensor->name, tensor->shape);
    }
    if (design.tied)
        add_matrix(&pack, HEAD, design.vocabulary, design.width);

    bool llama = equal(design.family, "llama");
    double theta = llama ? 5e5 : 1e6;
    for (size_t i = 0; i < checkpoint.config_count; i++)
        set_config(&pack.model, checkpoint.config[i].key, checkpoint.config[i].json);
    set_config(&pack.model, "hidden_act", "\"silu\"");
    set_config(&pack.model, "max_position_embeddings", "4096");
    set_config(&pack.model, "rms_norm_eps", llama ? "1e-05" : "1e-06");
    set_config(&pack.model, "rope_theta", text("%.1f", theta));
    set_config(&pack.model, "flm_version", "\"0.9.32\"");
    if (options->rope_freqs)
        add_rope_freqs(&pack, theta);

    qsort(pack.model.tensors, pack.model.count, sizeof *pack.model.tensors, compare_in_file_order);
    return pack;
}

struct q4nx_values q4nx_expected_values(const struct q4nx_pack *pack, const char *name)
{
    const struct tensor *tensor = find_tensor(&pack->model, name);
    if (!is_bf16(tensor)) {
        struct q4nx_matrix matrix = q4nx_get_matrix(pack, name);
        return (struct q4nx_values){SHAPE(matrix.rows, matrix.columns), matrix.rows * matrix.columns,
                                    q4nx_matrix_values(&matrix)};
    }
    size_t count = tensor->size / 2;
    float *values = new_floats(count);
    for (size_t i = 0; i < count; i++)
        values[i] = npu_from_bits((uint32_t)load_number(tensor->data + 2 * i, 2) << 16);
    return (struct q4nx_values){tensor->shape, count, values};
}

char *q4nx_header(const struct q4nx_pack *pack)
{
    struct bytes json = copy_bytes("{", 1);
    if (pack->metadata)
        add_text(&json, "\"__metadata__\":%s", pack->metadata);
    uint64_t end = 0;
    for (size_t i = 0; i < pack->model.count; i++) {
        const struct tensor *tensor = &pack->model.tensors[i];
        add_text(&json, "%s\"%s\":{\"dtype\":\"%s\",\"shape\":[", json.size > 1 ? "," : "", tensor->name,
                 tensor->type->name);
        for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
            add_text(&json, "%s%" PRIu64, axis ? "," : "", tensor->shape.dims[axis]);
        uint64_t start = pt_round_up(end, pack->alignment);
        end = start + tensor->size;
        add_text(&json, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", start, end);
    }
    add_text(&json, "}");
    return (char *)json.data;
}

void q4nx_write_with_header(const char *folder, const struct q4nx_pack *pack, const char *header)
{
    const void *mark = scratch_mark();
    size_t data_at = pt_round_up(8 + strlen(header), pack->alignment > 8 ? pack->alignment : 8);
    struct bytes file = {0};
    add_number(&file, 8, data_at - 8, false);
    add_text(&file, "%-*s", (int)(data_at - 8), header);
    for (size_t i = 0; i < pack->model.count; i++) {
        size_t end = file.size - data_at;
        add_bytes(&file, NULL, pt_round_up(end, pack->alignment) - end);
        add_bytes(&file, pack->model.tensors[i].data, pack->model.tensors[i].size);
    }
    write_file(text("%s/model.q4nx", folder), file);
    write_text(text("%s/config.json", folder), config_text(&pack->model));
    scratch_release(mark);
}

void q4nx_write(const char *folder, const struct q4nx_pack *pack)
{
    q4nx_write_with_header(folder, pack, q4nx_header(pack));
}
