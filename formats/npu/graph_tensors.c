/* Weights that lie in the ONNX graph: MatMulNBits matrices, the embedding, norms and biases. */
#include <inttypes.h>

#include "base/bytes.h"
#include "formats/npu/npu.h"

struct matrix {
    const struct pt_graph *graph;
    struct pt_initializer *codes, *scales, *zeros, *bias;
    uint64_t rows, columns, group;

    enum pt_type scale_type, bias_type;
    struct pt_range parts[3], bias_range;
    uint64_t zero_filler;
};

static struct pt_initializer *find_bias(struct pt_npu *npu, const struct pt_graph *graph, const char *module)
{
    static const char *const suffixes[] = {"MatMulNBits.bias", "Add.bias", "bias"};
    struct pt_initializer *bias = NULL;
    for (size_t i = 0; module && !bias && i < PT_COUNT(suffixes); i++)
        bias = pt_graph_find(graph, pt_arena_format(&npu->pack->arena, "%s.%s", module, suffixes[i]));
    return bias;
}

/* Without a node, the sizes follow from the codes: [N, groups, group / 2], or [N, K / 2] with the scales. */
static void fill_in_sizes(struct matrix *matrix)
{
    struct pt_shape shape = matrix->codes->shape;
    if (matrix->rows == 0 && shape.rank >= 2)
        matrix->rows = shape.dims[0];
    if (matrix->columns == 0 && matrix->rows)
        matrix->columns = 2 * matrix->codes->elements / matrix->rows;
    if (matrix->group == 0)
        matrix->group =
            shape.rank == 3 ? 2 * shape.dims[2] : 2 * matrix->codes->elements / matrix->scales->elements;
}

/* 0 if it is not known. */
static uint64_t columns_by_dimensions(const struct pt_npu *npu, const char *module)
{
    static const char *const of_hidden[] = {".q_proj",    ".k_proj",  ".v_proj", ".qkv_proj",
                                            ".gate_proj", ".up_proj", "lm_head"};
    for (size_t i = 0; i < PT_COUNT(of_hidden); i++) {
        if (pt_ends_with(module, of_hidden[i]))
            return npu->dims.hidden;
    }
    if (pt_ends_with(module, ".o_proj"))
        return npu->dims.heads * npu->dims.head_dim;
    return pt_ends_with(module, ".down_proj") ? npu->dims.intermediate : 0;
}

/* Codes alone cannot show that their last group is padded, nor that they are 8 bits wide and half as many. */
static bool settle_columns(struct pt_npu *npu, struct matrix *matrix, const char *module)
{
    uint64_t columns = columns_by_dimensions(npu, module);
    if (columns == 0 || matrix->group == 0)
        return true;
    if (pt_round_up(columns, matrix->group) != matrix->columns)
        return pt_fail(npu->pack->findings, PT_SHAPE_MISMATCH, matrix->graph->name, matrix->codes->name,
                       "has shape %s, which is %" PRIu64
                       " columns of 4-bit codes, but the dimensions give %" PRIu64,
                       pt_shape_text(matrix->codes->shape).text, matrix->columns, columns);
    matrix->columns = columns;
    return true;
}

static bool check_types(struct pt_npu *npu, struct matrix *matrix)
{
    const struct pt_initializer *odd = NULL;
    if (matrix->codes->data_type != PT_ONNX_UINT8)
        odd = matrix->codes;
    else if (!pt_npu_float_type(matrix->scales, &matrix->scale_type))
        odd = matrix->scales;
    else if (matrix->zeros && matrix->zeros->data_type != PT_ONNX_UINT8)
        odd = matrix->zeros;
    else if (matrix->bias && !pt_npu_float_type(matrix->bias, &matrix->bias_type))
        odd = matrix->bias;
    return !odd || pt_fail(npu->pack->findings, PT_UNSUPPORTED_TYPE, matrix->graph->name, odd->name,
                           "has ONNX data type %" PRIu64
                           "; packtool reads uint8 codes and zero points with float scales",
                           odd->data_type);
}

static bool locate_part(struct pt_npu *npu, const struct matrix *matrix, const struct pt_initializer *part,
                        uint64_t elements, enum pt_type type, struct pt_range *range)
{
    if (part->elements != elements)
        return pt_fail(npu->pack->findings, PT_SIZE_MISMATCH, matrix->graph->name, part->name,
                       "has shape %s, but N = %" PRIu64 ", K = %" PRIu64 " and groups of %" PRIu64
                       " need %" PRIu64 " elements",
                       pt_shape_text(part->shape).text, matrix->rows, matrix->columns, matrix->group,
                       elements);
    return pt_npu_locate(npu, matrix->graph, part, elements * pt_type_info(type)->block_bytes, range);
}

static bool locate_matrix(struct pt_npu *npu, struct matrix *matrix)
{
    struct pt_pack *pack = npu->pack;
    uint64_t rows = matrix->rows;
    if (rows == 0 || matrix->columns == 0 || matrix->group == 0 || matrix->group % 2 != 0 ||
        PT_MAX(rows, PT_MAX(matrix->columns, matrix->group)) > PT_NPU_MAX_DIMENSION)
        return pt_fail(pack->findings, PT_SIZE_MISMATCH, matrix->graph->name, matrix->codes->name,
                       "has N = %" PRIu64 ", K = %" PRIu64 " and groups of %" PRIu64
                       ", which no 4-bit matrix can have",
                       rows, matrix->columns, matrix->group);
    uint64_t groups = pt_divide_up(matrix->columns, matrix->group);
    bool ok =
        locate_part(npu, matrix, matrix->codes, rows * groups * matrix->group / 2, PT_U8, &matrix->parts[0]);
    ok &= locate_part(npu, matrix, matrix->scales, rows * groups, matrix->scale_type, &matrix->parts[1]);
    if (matrix->zeros)
        ok &=
            locate_part(npu, matrix, matrix->zeros, rows * pt_divide_up(groups, 2), PT_U8, &matrix->parts[2]);
    if (matrix->bias)
        ok &= locate_part(npu, matrix, matrix->bias, rows, matrix->bias_type, &matrix->bias_range);
    if (!ok || !matrix->zeros || groups % 2 == 0)
        return ok;
    /* Writers differ in what they pad a row of zero points with; the first row shows it. */
    uint8_t last = 0;
    ok = pt_file_read(&pack->map.files.items[matrix->parts[2].file], matrix->parts[2].offset + groups / 2,
                      &last, 1, pack->findings);
    matrix->zero_filler = last >> 4;
    return ok;
}

static struct pt_range rows_of(struct pt_range range, uint64_t all_rows, uint64_t first, uint64_t count)
{
    uint64_t row_bytes = range.size / all_rows;
    return (struct pt_range){range.file, range.offset + first * row_bytes, count * row_bytes};
}

/* Exporters add biases of zeros; as in a Token file, a bias exists if any of its values is not zero. */
static bool add_bias(struct pt_npu *npu, const char *module, enum pt_type type, struct pt_range range,
                     uint64_t rows)
{
    struct pt_pack *pack = npu->pack;
    char *bytes = pt_file_load(&pack->map.files.items[range.file], range.offset, range.size, pack->findings);
    if (!bytes)
        return false;
    bool zero = pt_all_zero((const uint8_t *)bytes, range.size);
    free(bytes);
    npu->zero_qkv_bias |= zero && pt_npu_role_of(module) <= PT_ROLE_V;
    return zero || pt_npu_add_plain(pack, pt_arena_format(&pack->arena, "%s.bias", module), type,
                                    (struct pt_shape){1, &rows}, range, PT_LAYOUT_VERBATIM);
}

static bool add_rows(struct pt_npu *npu, const struct matrix *matrix, const char *module, uint64_t first,
                     uint64_t rows)
{
    struct pt_pack *pack = npu->pack;
    struct pt_tensor tensor = {.name = module ? pt_arena_format(&pack->arena, "%s.weight", module) : NULL,
                               .stored_name = matrix->codes->name,
                               .elements = rows * matrix->columns};
    pt_tensor_make_affine(&tensor, (uint32_t)matrix->group, matrix->scale_type);
    struct pt_range parts[3];
    struct pt_segment segment = {.layout = PT_LAYOUT_NBITS,
                                 .part_count = matrix->zeros ? 3 : 2,
                                 .tensor_count = 1,
                                 .parts = parts,
                                 .params = {matrix->zero_filler}};
    for (unsigned i = 0; i < segment.part_count; i++)
        parts[i] = rows_of(matrix->parts[i], matrix->rows, first, rows);
    return tensor.name && pt_shape_copy(&tensor.shape, PT_SHAPE(rows, matrix->columns), &pack->arena) &&
           pt_pack_add_tensor(pack, &tensor) && pt_pack_add_segment(pack, &pack->map, segment) &&
           (!matrix->bias || add_bias(npu, module, matrix->bias_type,
                                      rows_of(matrix->bias_range, matrix->rows, first, rows), rows));
}

/* A fused matrix has the rows of q, then k, then v. */
static bool add_qkv(struct pt_npu *npu, const struct matrix *matrix, const char *module)
{
    uint64_t q_rows = npu->dims.heads * npu->dims.head_dim;
    uint64_t kv_rows = npu->dims.kv_heads * npu->dims.head_dim;
    if (matrix->rows != q_rows + 2 * kv_rows)
        return pt_fail(npu->pack->findings, PT_SHAPE_MISMATCH, matrix->graph->name, matrix->codes->name,
                       "has %" PRIu64
                       " rows, but (num_attention_heads + 2*num_key_value_heads)*head_dim is %" PRIu64,
                       matrix->rows, q_rows + 2 * kv_rows);
    int stem = (int)(strlen(module) - strlen("qkv_proj"));
    bool ok = true;
    for (unsigned i = 0; ok && i < 3; i++)
        ok = add_rows(npu, matrix, pt_arena_format(&npu->pack->arena, "%.*s%c_proj", stem, module, "qkv"[i]),
                      i ? q_rows + (i - 1) * kv_rows : 0, i ? kv_rows : q_rows);
    return ok;
}

static bool add_matrix(struct pt_npu *npu, struct matrix matrix, const char *module)
{
    struct pt_initializer *parts[] = {matrix.codes, matrix.scales, matrix.zeros, matrix.bias};
    for (size_t i = 0; i < PT_COUNT(parts); i++) {
        if (parts[i])
            parts[i]->taken = true;
    }
    bool ok = module && matrix.codes;
    if (ok && !matrix.scales)
        ok = pt_fail(npu->pack->findings, PT_MISSING_TENSOR, matrix.graph->name, matrix.codes->name,
                     "has no scales in the graph");
    bool columns_stated = matrix.columns > 0;
    if (ok)
        fill_in_sizes(&matrix);
    ok = ok && check_types(npu, &matrix) && (columns_stated || settle_columns(npu, &matrix, module)) &&
         locate_matrix(npu, &matrix) &&
         (pt_ends_with(module, ".qkv_proj") && npu->dims.kv_heads && npu->dims.head_dim
              ? add_qkv(npu, &matrix, module)
              : add_rows(npu, &matrix, module, 0, matrix.rows));
    npu->pack->incomplete |= !ok;
    return ok;
}

/* Taking 8 for zero points that were lost would give plausible wrong weights. With no node to name them, the
 * same matrix of another layer shows whether there should be any. */
static bool check_symmetry(struct pt_npu *npu, const struct pt_graph *graph, const char *zeros)
{
    uint64_t layer = 0;
    const char *rest = pt_npu_after_layer(zeros, &layer);
    const char *sibling =
        rest ? pt_arena_format(&npu->pack->arena, "model.layers.%d%s", layer == 0, rest) : NULL;
    if (!pt_graph_find(graph, sibling))
        return true;
    npu->pack->incomplete = true;
    return pt_fail(npu->pack->findings, PT_MISSING_TENSOR, graph->name, zeros,
                   "has no bytes in the graph, although %s has", sibling);
}

static bool add_named_matrix(struct pt_npu *npu, const struct pt_graph *graph, struct pt_initializer *codes)
{
    struct pt_arena *arena = &npu->pack->arena;
    const char *module = pt_module_name(codes->name, arena);
    const char *zeros = pt_companion_name(codes->name, true, arena);
    struct matrix matrix = {.graph = graph,
                            .codes = codes,
                            .scales = pt_graph_find(graph, pt_companion_name(codes->name, false, arena)),
                            .zeros = pt_graph_find(graph, zeros),
                            .bias = find_bias(npu, graph, module)};
    return add_matrix(npu, matrix, pt_canonical_name(module, arena)) &&
           (matrix.zeros || check_symmetry(npu, graph, zeros));
}

static bool check_node(struct pt_npu *npu, const struct pt_matmul_node *node)
{
    struct pt_findings *findings = npu->pack->findings;
    const char *codes = node->inputs[PT_NBITS_CODES];
    const char *zeros = node->inputs[PT_NBITS_ZEROS];
    if (node->bits && node->bits != 4)
        return pt_fail(findings, PT_UNSUPPORTED_TYPE, npu->graph.name, codes,
                       "has %" PRIu64 "-bit codes, and packtool reads MatMulNBits of 4 bits", node->bits);
    if (pt_graph_find(&npu->graph, node->inputs[PT_NBITS_GROUP_INDEX]))
        return pt_fail(findings, PT_UNSUPPORTED_TYPE, npu->graph.name, codes,
                       "has a group index, which packtool does not read in MatMulNBits");
    if (node->unknown_attribute && !pt_find_finding(findings, PT_OWN_RUNTIME))
        pt_report(findings, PT_OWN_RUNTIME, npu->graph.name, codes,
                  "is under the attribute %s, which may give its codes another order than packtool reads",
                  node->unknown_attribute);
    /* Taking 8 for zero points that were lost would give plausible wrong weights. */
    if (*zeros && !pt_graph_find(&npu->graph, zeros) && !pt_ends_with(zeros, ".empty"))
        return pt_fail(findings, PT_MISSING_TENSOR, npu->graph.name, zeros,
                       "is the zero points of %s, but has no bytes in the graph", codes);
    return true;
}

static bool add_node_matrix(struct pt_npu *npu, const struct pt_matmul_node *node, const char *canonical,
                            bool with_bias)
{
    const struct pt_graph *graph = &npu->graph;
    struct pt_arena *arena = &npu->pack->arena;
    /* Some exporters name initializers by number, and only nodes by module. */
    const char *codes = node->inputs[PT_NBITS_CODES];
    bool by_node = pt_after_prefix(codes, "onnx::") && *node->name;
    const char *module = pt_module_name(by_node ? node->name : codes, arena);
    struct matrix matrix = {.graph = graph,
                            .codes = pt_graph_find(graph, codes),
                            .scales = pt_graph_find(graph, node->inputs[PT_NBITS_SCALES]),
                            .zeros = pt_graph_find(graph, node->inputs[PT_NBITS_ZEROS]),
                            .rows = node->rows,
                            .columns = node->columns,
                            .group = node->group};
    /* A placeholder stands in the node for a tensor that lies beside it. */
    const char *beside = !matrix.zeros && pt_ends_with(node->inputs[PT_NBITS_ZEROS], ".empty")
                             ? pt_companion_name(codes, true, arena)
                             : NULL;
    if (beside)
        matrix.zeros = pt_graph_find(graph, beside);
    if (with_bias)
        matrix.bias = pt_graph_find(graph, node->inputs[PT_NBITS_BIAS]);
    if (with_bias && !matrix.bias)
        matrix.bias = find_bias(npu, graph, module);
    if (check_node(npu, node))
        return add_matrix(npu, matrix, canonical ? canonical : pt_canonical_name(module, arena)) &&
               (!beside || matrix.zeros || check_symmetry(npu, graph, beside));
    matrix.codes->taken = npu->pack->incomplete = true;
    return false;
}

static bool add_float(struct pt_npu *npu, const struct pt_graph *graph, struct pt_initializer *tensor)
{
    struct pt_pack *pack = npu->pack;
    enum pt_type type = PT_F32;
    struct pt_range range;
    tensor->taken = true;
    if (!pt_npu_float_type(tensor, &type)) {
        pack->incomplete = true;
        return pt_fail(pack->findings, PT_UNSUPPORTED_TYPE, graph->name, tensor->name,
                       "has ONNX data type %" PRIu64 ", where a float type is expected", tensor->data_type);
    }
    if (!pt_npu_locate(npu, graph, tensor, tensor->elements * pt_type_info(type)->block_bytes, &range))
        return false;
    /* An unquantised MatMul keeps its weight as [K, N], and its bias in an Add. */
    bool is_matmul = pt_ends_with(tensor->name, ".MatMul.weight") && tensor->shape.rank == 2;
    const char *name = tensor->name;
    if (is_matmul || pt_ends_with(name, ".Add.bias")) {
        const char *module = pt_module_name(name, &pack->arena);
        name = module ? pt_arena_format(&pack->arena, "%s.%s", module, is_matmul ? "weight" : "bias") : NULL;
    }
    const uint64_t transposed[] = {tensor->shape.dims[tensor->shape.rank - 1], tensor->shape.dims[0]};
    if (!pt_npu_add_plain(pack, pt_canonical_name(name, &pack->arena), type,
                          is_matmul ? (struct pt_shape){2, transposed} : tensor->shape, range,
                          is_matmul ? PT_LAYOUT_TRANSPOSED : PT_LAYOUT_VERBATIM))
        return false;
    struct pt_tensor *added = &pack->tensors.items[pack->tensors.count - 1];
    added->stored_name = pt_equal(added->name, tensor->name) ? NULL : tensor->name;
    return true;
}

static struct pt_initializer *find_embedding(const struct pt_graph *graph)
{
    for (size_t i = 0; i < graph->initializers.count; i++) {
        struct pt_initializer *tensor = &graph->initializers.items[i];
        if (tensor->shape.rank >= 2 && (pt_ends_with(tensor->name, "embed_tokens.weight") ||
                                        pt_ends_with(tensor->name, "embed_tokens.weight_Q4")))
            return tensor;
    }
    return NULL;
}

void pt_npu_add_embedding(struct pt_npu *npu)
{
    const struct pt_graph *graph = find_embedding(&npu->graph) ? &npu->graph : &npu->embedding_graph;
    struct pt_initializer *tensor = find_embedding(graph);
    if (tensor && pt_is_codes_name(tensor->name)) {
        add_named_matrix(npu, graph, tensor);
    } else if (tensor) {
        add_float(npu, graph, tensor);
    } else if (npu->token_name && !npu->pack->incomplete) {
        pt_report(npu->pack->findings, PT_MISSING_TENSOR, npu->graph.name, PT_NPU_EMBEDDING,
                  "has no bytes in the graph, and a Token file never holds it");
        npu->pack->incomplete = true;
    }
}

const struct pt_matmul_node *pt_npu_find_graph_head(const struct pt_npu *npu)
{
    const struct pt_matmul_node *head = NULL;
    for (size_t i = 0; i < npu->graph.matmuls.count; i++) {
        const struct pt_matmul_node *node = &npu->graph.matmuls.items[i];
        /* A layer's matrix can have the head's shape in a small model. */
        if (node->rows == npu->dims.vocabulary && node->columns == npu->dims.hidden &&
            !strstr(node->inputs[PT_NBITS_CODES], "layers.") &&
            pt_graph_find(&npu->graph, node->inputs[PT_NBITS_CODES]) &&
            (!head || (head->in_else && !node->in_else)))
            head = node;
    }
    return head;
}

bool pt_npu_add_graph_head(struct pt_npu *npu, const struct pt_matmul_node *node, bool with_bias)
{
    return add_node_matrix(npu, node, "lm_head", with_bias);
}

static bool is_layer_codes(const char *name)
{
    return !strstr(name, "lm_head") && !strstr(name, "embed_tokens");
}

bool pt_npu_graph_has_layers(const struct pt_npu *npu)
{
    const struct pt_graph *graph = &npu->graph;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        if (pt_is_codes_name(graph->initializers.items[i].name) &&
            is_layer_codes(graph->initializers.items[i].name))
            return true;
    }
    for (size_t i = 0; i < graph->matmuls.count; i++) {
        const char *codes = graph->matmuls.items[i].inputs[PT_NBITS_CODES];
        if (is_layer_codes(codes) && pt_graph_find(graph, codes))
            return true;
    }
    return false;
}

/* Rope tables and constants are not weights; they stay in the residue. */
static bool is_weight(const struct pt_initializer *tensor)
{
    enum pt_type type = PT_F32;
    return tensor->elements > 1 && pt_npu_float_type(tensor, &type) && !strstr(tensor->name, "cos_cache") &&
           !strstr(tensor->name, "sin_cache") && !strstr(tensor->name, "constant");
}

static void add_shape_witnesses(struct pt_npu *npu)
{
    uint64_t layers = 0;
    for (size_t i = 0; i < npu->pack->tensors.count; i++) {
        uint64_t layer = 0;
        if (pt_npu_after_layer(npu->pack->tensors.items[i].name, &layer))
            layers = PT_MAX(layers, layer + 1);
    }
    if (!npu->pack->incomplete)
        pt_npu_witness(npu, PT_NPU_LAYERS, "tensor names", layers);
    const struct pt_tensor *gate = pt_npu_tensor(npu, "model.layers.0.mlp.gate_proj.weight");
    if (gate)
        pt_npu_witness(npu, PT_NPU_INTERMEDIATE, "tensor shapes", gate->shape.dims[0]);
}

void pt_npu_add_graph_tensors(struct pt_npu *npu)
{
    const struct pt_graph *graph = &npu->graph;
    for (int in_else = 0; in_else < 2; in_else++) {
        for (size_t i = 0; i < graph->matmuls.count; i++) {
            const struct pt_matmul_node *node = &graph->matmuls.items[i];
            const struct pt_initializer *codes = pt_graph_find(graph, node->inputs[PT_NBITS_CODES]);
            if (node->in_else == in_else && codes && !codes->taken)
                add_node_matrix(npu, node, NULL, true);
        }
    }
    /* Fused operators take their matrices without a node of their own. */
    for (size_t i = 0; i < graph->initializers.count; i++) {
        struct pt_initializer *tensor = &graph->initializers.items[i];
        if (!tensor->taken && pt_is_codes_name(tensor->name))
            add_named_matrix(npu, graph, tensor);
    }
    bool refused = npu->pack->incomplete; /* a matrix was, and has left its scales behind */
    for (size_t i = 0; i < graph->initializers.count; i++) {
        struct pt_initializer *tensor = &graph->initializers.items[i];
        if (tensor->taken || !is_weight(tensor))
            continue;
        if (!pt_is_scales_name(tensor->name))
            add_float(npu, graph, tensor);
        else if (!refused)
            pt_report(npu->pack->findings, PT_MISSING_TENSOR, graph->name, tensor->name,
                      "is the scales of a matrix whose codes have no bytes in the graph");
    }
    add_shape_witnesses(npu);
}
