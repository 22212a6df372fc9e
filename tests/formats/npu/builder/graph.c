/* What each line keeps in its graph. The nodes name the weights as real ones do, but cannot be run. */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/formats/npu/builder/files.h"
#include "tests/formats/npu/builder/floats.h"
#include "tests/formats/npu/builder/onnx.h"
#include "tests/formats/npu/builder/parts.h"

struct name {
    char text[NPU_NAME_BYTES];
};

/* `count` tensors of consecutive roles, stacked. */
struct stack {
    struct npu_tensor tensors[3];
    unsigned count;
    uint64_t rows;
};

enum plane { CODES, SCALES, ZEROS };

static struct name join(const char *stem, const char *suffix)
{
    struct name name;
    npu_format(name.text, sizeof name.text, "%s%s", stem, suffix);
    return name;
}

static void set_input(struct npu_node *node, int index, const char *stem, const char *suffix)
{
    npu_format(node->inputs[index], sizeof node->inputs[index], "%s%s", stem, suffix);
}

struct npu_stem npu_stem(const char *projection, const struct npu_tensor *tensor)
{
    static const char *const projections[] = {"q", "k", "v", "o", "gate", "up", "down"};
    if (tensor->role > NPU_DOWN)
        return (struct npu_stem){"lm_head", "/lm_head"};
    struct npu_stem stem;
    const char *part = tensor->role <= NPU_O ? "attn" : "mlp",
               *last = projection ? projection : projections[tensor->role];
    npu_format(stem.dotted, sizeof stem.dotted, "model.layers.%" PRIu64 ".%s.%s_proj", tensor->layer, part,
               last);
    npu_format(stem.slashed, sizeof stem.slashed, "/model/layers.%" PRIu64 "/%s/%s_proj", tensor->layer, part,
               last);
    return stem;
}

static struct stack stack_of(const struct npu_spec *spec, enum npu_role role, unsigned count, uint64_t layer)
{
    struct stack stack = {.count = count};
    for (unsigned i = 0; i < count; i++) {
        stack.tensors[i] = npu_tensor(spec, role + i, layer);
        stack.rows += stack.tensors[i].rows;
    }
    return stack;
}

static unsigned onnx_type(enum pt_type type)
{
    return type == PT_F32 ? NPU_ONNX_F32 : type == PT_F16 ? NPU_ONNX_F16 : NPU_ONNX_BF16;
}

static void write_floats(FILE *stream, enum pt_type type, const float *values, uint64_t count)
{
    uint8_t *bytes = npu_alloc(count * npu_width(type));
    npu_store_floats(bytes, type, values, count);
    npu_write(stream, bytes, count * npu_width(type));
    free(bytes);
}

static void write_nibbles(FILE *stream, const uint8_t *nibbles, uint64_t count)
{
    uint8_t *bytes = npu_alloc((count + 1) / 2);
    for (uint64_t i = 0; i < count; i++)
        bytes[i / 2] |= (uint8_t)(nibbles[i] << 4 * (i % 2));
    npu_write(stream, bytes, (count + 1) / 2);
    free(bytes);
}

static bool skip_if_sparse(struct npu_graph *graph, const struct npu_spec *spec, FILE *stream)
{
    if (!spec->sparse || stream != graph->data)
        return false;
    npu_skip(stream, graph->last_initializer->size);
    return true;
}

static void add_floats(struct npu_graph *graph, const struct npu_spec *spec, const char *name,
                       struct stack stack)
{
    bool matrix = stack.tensors->role == NPU_EMBEDDING;
    uint64_t columns = 0;
    for (unsigned i = 0; i < stack.count; i++)
        columns += stack.tensors[i].columns;
    const uint64_t dims[] = {stack.rows, columns, 0};
    FILE *stream = npu_begin_tensor(graph, name, onnx_type(spec->float_type), matrix ? dims : dims + 1);
    if (matrix && skip_if_sparse(graph, spec, stream))
        return;
    float *values = npu_alloc(columns * sizeof *values);
    for (const struct npu_tensor *tensor = stack.tensors; tensor < stack.tensors + stack.count; tensor++) {
        for (uint64_t n = 0; n < tensor->rows; n++) {
            npu_float_row(spec, tensor, n, values);
            write_floats(stream, spec->float_type, values, tensor->columns);
        }
    }
    free(values);
    npu_end_tensor(graph, stream);
}

static void add_plane(struct npu_graph *graph, const struct npu_spec *spec, const char *name,
                      const struct stack *stack, enum plane plane, const uint64_t *dims)
{
    FILE *stream =
        npu_begin_tensor(graph, name, plane == SCALES ? onnx_type(spec->scale_type) : NPU_ONNX_U8, dims);
    if (skip_if_sparse(graph, spec, stream))
        return;
    struct npu_row row = npu_row_for(spec, stack->tensors);
    for (const struct npu_tensor *tensor = stack->tensors; tensor < stack->tensors + stack->count; tensor++) {
        for (uint64_t n = 0; n < tensor->rows; n++) {
            npu_quantised_row(spec, tensor, n, &row);
            if (plane == CODES)
                write_nibbles(stream, row.codes, row.groups * row.group);
            else if (plane == ZEROS)
                write_nibbles(stream, row.zeros, row.groups);
            else
                write_floats(stream, spec->scale_type, row.scales, row.groups);
        }
    }
    npu_row_free(&row);
    npu_end_tensor(graph, stream);
}

static struct npu_node *add_matmul_node(struct npu_graph *graph, const struct npu_spec *spec,
                                        const struct stack *stack, const struct npu_stem *stem)
{
    struct npu_node *node =
        npu_add_node(graph, "MatMulNBits",
                     join(stem->slashed, spec->line == NPU_ONNX ? "/MatMul_Q4" : "/MatMulNBits").text);
    node->domain = "com.microsoft";
    set_input(node, 0, stem->slashed, "/input");
    npu_set_attribute(node, "K", stack->tensors->columns);
    npu_set_attribute(node, "N", stack->rows);
    npu_set_attribute(node, "bits", 4);
    npu_set_attribute(node, "block_size", npu_group_of(spec, stack->tensors->role));
    return node;
}

/* A hybrid pack has the bias as the matmul's input, zeros if the model has none; a plain one adds it. */
static void add_bias(struct npu_graph *graph, const struct npu_spec *spec, const struct stack *stack,
                     const struct npu_stem *stem, struct npu_node *matmul)
{
    const struct npu_tensor *first = stack->tensors;
    bool plain = spec->line == NPU_ONNX;
    struct name name = join(stem->dotted, plain ? ".Add.bias" : ".MatMulNBits.bias");
    if (first->role <= NPU_V && spec->qkv_bias)
        add_floats(graph, spec, name.text,
                   stack_of(spec, NPU_Q_BIAS + first->role, stack->count, first->layer));
    else if (spec->line == NPU_HYBRID && (first->role <= NPU_O || first->role == NPU_HEAD))
        npu_add_filled(graph, name.text, onnx_type(spec->float_type), (uint64_t[]){stack->rows, 0}, 0);
    else
        return;
    if (plain) {
        struct npu_node *add = npu_add_node(graph, "Add", join(stem->slashed, "/Add").text);
        set_input(add, 0, matmul->name, "/output_0");
        set_input(add, 1, name.text, "");
    } else {
        set_input(matmul, 5, name.text, "");
    }
}

static void add_matmul(struct npu_graph *graph, const struct npu_spec *spec, struct stack stack)
{
    static const char *const hybrid[] = {".MatMulNBits.qweight", ".MatMulNBits.scales",
                                         ".MatMulNBits.qzeros"};
    static const char *const plain[] = {".MatMul.weight_Q4", ".MatMul.weight_scales",
                                        ".MatMul.weight_zero_points"};
    enum npu_role role = stack.tensors->role;
    struct npu_stem stem = npu_stem(stack.count > 1 ? "qkv" : NULL, stack.tensors);
    struct npu_node *node = add_matmul_node(graph, spec, &stack, &stem);
    uint64_t group = npu_group_of(spec, role), groups = pt_divide_up(stack.tensors->columns, group);
    const uint64_t dims[][4] = {
        {stack.rows, groups, group / 2}, {stack.rows * groups}, {stack.rows * ((groups + 1) / 2)}};
    enum plane last = spec->symmetric || group != spec->group ? SCALES : ZEROS;
    for (enum plane plane = CODES; plane <= last; plane++) {
        set_input(node, 1 + (int)plane, stem.dotted, (spec->line == NPU_ONNX ? plain : hybrid)[plane]);
        add_plane(graph, spec, node->inputs[1 + plane], &stack, plane, dims[plane]);
    }
    add_bias(graph, spec, &stack, &stem, node);
    if (spec->line == NPU_HYBRID) {
        npu_add_placeholder(graph, join(node->inputs[1], ".packed").text);
        if (role >= NPU_O && role <= NPU_DOWN)
            node->scope = NPU_DROPPED; /* fused into other operators */
    }
}

static void add_empty_matmul(struct npu_graph *graph, const struct npu_spec *spec, struct stack stack)
{
    struct npu_stem stem = npu_stem(NULL, stack.tensors);
    struct npu_node *node = add_matmul_node(graph, spec, &stack, &stem);
    node->op_type = "MatMulNBitsBf";
    node->domain = "com.ryzenai";
    set_input(node, 1, stem.dotted,
              stack.tensors->role == NPU_HEAD ? ".MatMulNBits.qweight" : ".MatMulNBits.qweight.empty");
    set_input(node, 2, stem.dotted, ".MatMulNBits.scales");
    npu_add_placeholder(graph, node->inputs[1]);
    npu_add_placeholder(graph, node->inputs[2])->rank = 0;
    npu_add_placeholder(graph, join(stem.dotted, ".MatMulNBits.qweight.packed").text);
}

static void add_fused_mlp_node(struct npu_graph *graph, const struct npu_spec *spec, uint64_t layer)
{
    static const char *const sizes[] = {"gate_K", "gate_N", "up_K", "up_N", "down_N", "down_K"};
    struct name name;
    npu_format(name.text, sizeof name.text, "/model/layers.%" PRIu64 "/mlp/SSMLP", layer);
    struct npu_node *node = npu_add_node(graph, "SSMLP", name.text);
    node->domain = "com.ryzenai";
    for (int i = 0; i < 6; i++)
        npu_set_attribute(node, sizes[i], i % 2 ? spec->dims.intermediate : spec->dims.hidden);
}

static void add_norm(struct npu_graph *graph, const struct npu_spec *spec, enum npu_role role, uint64_t layer)
{
    static const char *const names[] = {"input_layernorm", "post_attention_layernorm",
                                        "attn.q_norm.layernorm", "attn.k_norm.layernorm",
                                        "final_norm_layernorm"};
    struct name stem;
    npu_format(stem.text, sizeof stem.text, "model.layers.%" PRIu64 ".%s", layer,
               names[role - NPU_INPUT_NORM]);
    struct npu_node *node = npu_add_node(graph, "SimplifiedLayerNormalization", stem.text);
    node->epsilon = (float)spec->epsilon;
    set_input(node, 0, stem.text, "/input");
    set_input(node, 1, stem.text, ".weight");
    add_floats(graph, spec, node->inputs[1], stack_of(spec, role, 1, layer));
}

static void add_rope_tables(struct npu_graph *graph, const struct npu_spec *spec)
{
    const uint64_t dims[] = {spec->positions, spec->dims.head_dim / 2, 0};
    float *values = npu_alloc(dims[1] * sizeof *values);
    for (int sine = 0; sine < 2; sine++) {
        FILE *stream =
            npu_begin_tensor(graph, sine ? "sin_cache" : "cos_cache", onnx_type(spec->float_type), dims);
        for (uint64_t position = 0; position < dims[0]; position++) {
            for (uint64_t i = 0; i < dims[1]; i++) {
                double angle = (double)position * pow(spec->rope_theta, -(double)i / (double)dims[1]);
                values[i] = (float)(sine ? sin(angle) : cos(angle));
            }
            write_floats(stream, spec->float_type, values, dims[1]);
        }
        npu_end_tensor(graph, stream);
    }
    free(values);
}

static void add_embedding(struct npu_graph *graph, const struct npu_spec *spec)
{
    if (spec->embedding_graph)
        return;
    struct npu_node *node = npu_add_node(graph, "Gather", "/model/embed_tokens/Gather");
    set_input(node, 0, "model.embed_tokens.weight", "");
    set_input(node, 1, "input_ids", "");
    if (graph->scope == NPU_ELSE)
        npu_add_placeholder(graph, node->inputs[0]);
    else
        add_floats(graph, spec, node->inputs[0], stack_of(spec, NPU_EMBEDDING, 1, 0));
}

static void add_two_programs(struct npu_graph *graph, const struct npu_spec *spec)
{
    set_input(npu_add_node(graph, "Shape", "/length"), 0, "input_ids", "");
    set_input(npu_add_node(graph, "Equal", "/is_one_token"), 0, "/length", "/output_0");

    graph->scope = NPU_THEN;
    add_rope_tables(graph, spec);
    add_embedding(graph, spec);
    if (spec->head != NPU_HEAD_IN_TAIL)
        add_matmul(graph, spec, stack_of(spec, NPU_HEAD, 1, 0));

    graph->scope = NPU_ELSE;
    add_embedding(graph, spec);
    for (uint64_t layer = 0; layer < spec->dims.layers; layer++) {
        for (enum npu_role role = NPU_Q; role <= NPU_O; role++)
            add_empty_matmul(graph, spec, stack_of(spec, role, 1, layer));
        add_fused_mlp_node(graph, spec, layer);
        if (spec->norms == NPU_PACKED_NORMS) {
            add_norm(graph, spec, NPU_Q_NORM, layer);
            add_norm(graph, spec, NPU_K_NORM, layer);
        }
    }
    add_empty_matmul(graph, spec, stack_of(spec, NPU_HEAD, 1, 0));
}

static void add_whole_model(struct npu_graph *graph, const struct npu_spec *spec)
{
    add_embedding(graph, spec);
    add_rope_tables(graph, spec);
    for (uint64_t layer = 0; layer < spec->dims.layers; layer++) {
        for (enum npu_role role = NPU_INPUT_NORM; role <= NPU_K_NORM; role++) {
            if (npu_has_role(spec, role))
                add_norm(graph, spec, role, layer);
        }
        if (spec->fused_qkv)
            add_matmul(graph, spec, stack_of(spec, NPU_Q, 3, layer));
        for (enum npu_role role = spec->fused_qkv ? NPU_O : NPU_Q; role <= NPU_DOWN; role++)
            add_matmul(graph, spec, stack_of(spec, role, 1, layer));
        if (spec->line == NPU_HYBRID)
            add_fused_mlp_node(graph, spec, layer);
    }
    add_norm(graph, spec, NPU_FINAL_NORM, spec->dims.layers);
    add_matmul(graph, spec, stack_of(spec, NPU_HEAD, 1, 0));
}

static void write_embedding_graph(const struct npu_spec *spec, const char *folder)
{
    struct npu_graph graph = {.data_name = "embedding.onnx.data", .inline_bytes = spec->inline_bytes};
    graph.data = npu_create(folder, graph.data_name);
    struct stack stack = stack_of(spec, NPU_EMBEDDING, 1, 0);
    uint64_t groups = pt_divide_up(spec->dims.hidden, spec->group);
    add_plane(&graph, spec, "language_model.embed_tokens.weight_Q4", &stack, CODES,
              (uint64_t[]){stack.rows, groups * spec->group / 2, 0});
    add_plane(&graph, spec, "language_model.embed_tokens.weight_scales", &stack, SCALES,
              (uint64_t[]){stack.rows, groups, 0});
    npu_save_graph(&graph, folder, "embedding.onnx");
}

void npu_write_graphs(const struct npu_spec *spec, const char *folder, const struct npu_built *built)
{
    struct npu_graph graph = {.data_name = built->graph_data, .inline_bytes = spec->inline_bytes};
    graph.data = npu_create(folder, graph.data_name);
    if (npu_has_fconst(spec))
        add_two_programs(&graph, spec);
    else
        add_whole_model(&graph, spec);
    if (spec->edit_graph)
        spec->edit_graph(&graph);
    npu_save_graph(&graph, folder, built->graph);
    if (spec->embedding_graph)
        write_embedding_graph(spec, folder);
}
