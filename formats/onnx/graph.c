#include "formats/onnx/graph.h"

#include <inttypes.h>

#include "base/protobuf.h"
#include "geometry/pack.h"

/* Field numbers, by message. */
enum { MODEL_GRAPH = 7 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5 };
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_GRAPHS = 11
};
enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

enum { MAX_DEPTH = 16 };

struct parser {
    struct pt_graph *graph;
    struct pt_cursor cursor;
    struct pt_arena *arena;
    struct pt_findings *findings;
    const char *file;
    const char *turned_head; /* the output of a Transpose of the head; or NULL */
};

static const char *read_name(const struct parser *parser, const struct pt_message *message,
                             const struct pt_field *field)
{
    const char *text = pt_field_text(message, field, parser->arena);
    if (!text || !strchr(text, '/'))
        return text;
    char *name = pt_arena_string(parser->arena, text + (*text == '/'));
    for (char *slash = name ? strchr(name, '/') : NULL; slash; slash = strchr(slash, '/'))
        *slash = '.';
    return name;
}

/* Compares without keeping a copy: most of a graph's strings are of no use to us. */
static bool text_is(const struct pt_message *message, const struct pt_field *field, const char *text)
{
    char found[32] = {0};
    if (!field->delimited || field->value != strlen(text) || field->value >= sizeof found)
        return false;
    pt_cursor_seek(message->cursor, field->offset);
    pt_cursor_read(message->cursor, found, field->value);
    return pt_equal(found, text);
}

/* The last field of that number, as protobuf has it; an empty one if there is none. */
static struct pt_field find_field(struct pt_message message, uint64_t number)
{
    struct pt_field found = {0};
    for (struct pt_field field; pt_next_field(&message, &field);) {
        if (field.number == number)
            found = field;
    }
    return found;
}

static bool read_external_entry(const struct parser *parser, struct pt_message entry,
                                struct pt_initializer *tensor)
{
    struct pt_field key = find_field(entry, ENTRY_KEY);
    struct pt_field value = find_field(entry, ENTRY_VALUE);
    const char *text = pt_field_text(&entry, &value, parser->arena);
    if (!text)
        return false;
    if (text_is(&entry, &key, "location"))
        tensor->location = text;
    bool is_length = text_is(&entry, &key, "length");
    if (!is_length && !text_is(&entry, &key, "offset"))
        return true;
    tensor->sized |= is_length;
    return pt_parse_count(text, 0, UINT64_MAX, is_length ? &tensor->size : &tensor->offset) ||
           parser->cursor.stopped ||
           pt_fail(parser->findings, PT_BAD_GRAPH, parser->file, tensor->name,
                   "has the external %s \"%s\", which is not a decimal number",
                   is_length ? "length" : "offset", text);
}

static void read_dims(const struct pt_message *message, const struct pt_field *field, uint64_t *dims,
                      unsigned *rank)
{
    uint64_t dim = field->value;
    struct pt_message packed = pt_submessage(message, field);
    for (bool more = !field->delimited || pt_next_varint(&packed, &dim); more;
         more = pt_next_varint(&packed, &dim)) {
        if (*rank < PT_MAX_RANK)
            dims[*rank] = dim;
        *rank = PT_MIN(*rank + 1, PT_MAX_RANK + 1U);
    }
}

static bool keep_initializer(const struct parser *parser, struct pt_initializer tensor)
{
    if (tensor.shape.rank > PT_MAX_RANK || !pt_shape_elements(tensor.shape, &tensor.elements) ||
        tensor.elements >> 53 || !pt_is_utf8(tensor.name, strlen(tensor.name)))
        return pt_fail(parser->findings, PT_BAD_GRAPH, parser->file, tensor.name,
                       "has an impossible shape or name");
    bool has_bytes = tensor.location ? !tensor.sized || tensor.size > 0 : tensor.size > 0 || tensor.encoded;
    if (tensor.elements == 0 || !has_bytes)
        return true;
    if (parser->graph->initializers.count == PT_MAX_TENSORS)
        return pt_fail(parser->findings, PT_LIMIT_EXCEEDED, parser->file, NULL,
                       "has more than %" PRIu64 " initializers", PT_MAX_TENSORS);
    tensor.position = parser->graph->initializers.count;
    return pt_shape_copy(&tensor.shape, tensor.shape, parser->arena) &&
           PT_PUSH(&parser->graph->initializers, parser->arena->findings, tensor);
}

static bool read_initializer(const struct parser *parser, struct pt_message message, bool in_else)
{
    uint64_t dims[PT_MAX_RANK];
    struct pt_field name = find_field(message, TENSOR_NAME);
    struct pt_initializer tensor = {
        .name = read_name(parser, &message, &name), .shape.dims = dims, .in_else = in_else};
    struct pt_field bytes = {0};
    bool external = false;
    bool ok = tensor.name != NULL;
    for (struct pt_field field; ok && pt_next_field(&message, &field);) {
        if (field.number == TENSOR_DIMS)
            read_dims(&message, &field, dims, &tensor.shape.rank);
        else if (field.number == TENSOR_DATA_TYPE)
            tensor.data_type = field.value;
        else if (field.delimited && (field.number == TENSOR_RAW_DATA || field.number == TENSOR_FLOAT_DATA))
            bytes = field; /* packed floats are the raw bytes too */
        else if (field.number == TENSOR_FLOAT_DATA || field.number == TENSOR_INT32_DATA)
            tensor.encoded = true;
        else if (field.number == TENSOR_DATA_LOCATION)
            external = field.value == 1;
        else if (field.number == TENSOR_EXTERNAL_DATA)
            ok = read_external_entry(parser, pt_submessage(&message, &field), &tensor);
    }
    if (!external && bytes.value > 0)
        tensor.location = NULL; /* keys left over from before the data was brought in */
    if (!tensor.location) {
        tensor.offset = bytes.offset;
        tensor.size = bytes.value;
        tensor.sized = true;
    }
    return ok && !parser->cursor.stopped && keep_initializer(parser, tensor);
}

static bool read_graph(struct parser *parser, struct pt_message message, int depth, bool in_else);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool read_attribute(struct parser *parser, struct pt_message message, int depth,
                           struct pt_matmul_node *node)
{
    const struct {
        const char *name;
        uint64_t *value;
    } numbers[] = {{"N", &node->rows},
                   {"K", &node->columns},
                   {"bits", &node->bits},
                   {"block_size", &node->group},
                   {"gate_N", &parser->graph->fused_mlp_width}};
    struct pt_field name = find_field(message, ATTRIBUTE_NAME);
    bool in_else = node->in_else || text_is(&message, &name, "else_branch");
    for (struct pt_field field; pt_next_field(&message, &field);) {
        if (field.number == ATTRIBUTE_GRAPH || field.number == ATTRIBUTE_GRAPHS) {
            parser->graph->has_branches = true;
            if (!read_graph(parser, pt_submessage(&message, &field), depth + 1, in_else))
                return false;
        }
        if (field.number == ATTRIBUTE_FLOAT && parser->graph->epsilon == 0 &&
            text_is(&message, &name, "epsilon"))
            memcpy(&parser->graph->epsilon, &field.value, sizeof(float));
        for (size_t i = 0; field.number == ATTRIBUTE_INT && i < PT_COUNT(numbers); i++) {
            if (*numbers[i].value == 0 && text_is(&message, &name, numbers[i].name))
                *numbers[i].value = field.value;
        }
    }
    return true;
}

/* AMD's operators have further attributes, which choose among its kernels. */
static bool find_unknown_attribute(struct parser *parser, struct pt_message message,
                                   struct pt_matmul_node *node)
{
    static const char *const known[] = {"N", "K", "bits", "block_size", "accuracy_level", NULL};
    struct pt_field domain = find_field(message, NODE_DOMAIN);
    bool is_standard = domain.value == 0 || text_is(&message, &domain, "com.microsoft");
    for (struct pt_field field; pt_next_field(&message, &field);) {
        if (field.number != NODE_ATTRIBUTE)
            continue;
        struct pt_message attribute = pt_submessage(&message, &field);
        struct pt_field name = find_field(attribute, ATTRIBUTE_NAME);
        struct pt_field number = find_field(attribute, ATTRIBUTE_INT);
        bool is_idle = number.number == ATTRIBUTE_INT && number.value == 0;
        for (const char *const *each = known; *each; each++)
            is_idle |= text_is(&attribute, &name, *each);
        if (!is_idle && (is_standard || text_is(&attribute, &name, "weight_prepacked"))) {
            node->unknown_attribute = read_name(parser, &attribute, &name);
            return node->unknown_attribute != NULL;
        }
    }
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool read_node(struct parser *parser, struct pt_message message, int depth, bool in_else)
{
    struct pt_field type = find_field(message, NODE_OP_TYPE);
    bool is_matmul = text_is(&message, &type, "MatMulNBits") || text_is(&message, &type, "MatMulNBitsBf");
    struct pt_matmul_node node = {.name = "", .inputs = {"", "", "", "", "", ""}, .in_else = in_else};
    bool may_embed = text_is(&message, &type, "GatherBlockQuantized") || text_is(&message, &type, "Reshape");
    bool turns = text_is(&message, &type, "Transpose");
    bool gathers = parser->turned_head && text_is(&message, &type, "Gather");
    const char *output = NULL;
    if (is_matmul && !find_unknown_attribute(parser, message, &node))
        return false;
    size_t inputs = 0;
    for (struct pt_field field; pt_next_field(&message, &field);) {
        const char **text = NULL;
        if ((is_matmul || may_embed || turns || gathers) && field.number == NODE_INPUT &&
            inputs < PT_NBITS_INPUTS)
            text = &node.inputs[inputs++];
        else if (turns && field.number == NODE_OUTPUT)
            text = &output;
        else if (is_matmul && field.number == NODE_NAME)
            text = &node.name;
        else if (field.number == NODE_ATTRIBUTE &&
                 !read_attribute(parser, pt_submessage(&message, &field), depth, &node))
            return false;
        if (text) {
            *text = read_name(parser, &message, &field);
            if (!*text)
                return false;
        }
    }
    bool takes_head = pt_after_prefix(node.inputs[0], "lm_head.") && strstr(node.inputs[0], "weight");
    parser->graph->embeds_by_head |=
        (may_embed && takes_head) || (gathers && pt_equal(node.inputs[0], parser->turned_head));
    if (turns && takes_head)
        parser->turned_head = output;
    return !is_matmul || PT_PUSH(&parser->graph->matmuls, parser->arena->findings, node);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool read_graph(struct parser *parser, struct pt_message message, int depth, bool in_else)
{
    if (depth > MAX_DEPTH)
        return pt_fail(parser->findings, PT_LIMIT_EXCEEDED, parser->file, NULL,
                       "nests graphs deeper than %d levels", MAX_DEPTH);
    bool ok = true;
    for (struct pt_field field; ok && pt_next_field(&message, &field);) {
        if (field.number == GRAPH_NODE)
            ok = read_node(parser, pt_submessage(&message, &field), depth, in_else);
        else if (field.number == GRAPH_INITIALIZER)
            ok = read_initializer(parser, pt_submessage(&message, &field), in_else);
    }
    return ok;
}

static int compare_initializers(const void *left, const void *right)
{
    const struct pt_initializer *a = left;
    const struct pt_initializer *b = right;
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = a->in_else - b->in_else;
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* Of the initializers that share a name, the first in that order stays. */
static void settle_initializers(struct pt_graph *graph)
{
    struct pt_initializer *items = graph->initializers.items;
    pt_sort(items, graph->initializers.count, sizeof *items, compare_initializers);
    size_t distinct = 0;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        if (distinct == 0 || !pt_equal(items[distinct - 1].name, items[i].name))
            items[distinct++] = items[i];
    }
    graph->initializers.count = distinct;
}

bool pt_graph_read(struct pt_graph *graph, const struct pt_file *file, struct pt_arena *arena,
                   struct pt_findings *findings)
{
    struct parser parser = {.graph = graph, .arena = arena, .findings = findings, .file = file->name};
    pt_cursor_init(&parser.cursor, file, arena->findings);
    struct pt_message model = pt_whole_message(&parser.cursor);
    struct pt_field body = find_field(model, MODEL_GRAPH);
    bool ok = read_graph(&parser, pt_submessage(&model, &body), 1, false) && body.delimited &&
              !parser.cursor.stopped;
    if (parser.cursor.overrun)
        pt_report(findings, PT_BAD_GRAPH, file->name, NULL,
                  "is cut or is not an ONNX model: the field at byte %" PRIu64 " of %" PRIu64 " does not fit",
                  parser.cursor.position, file->size);
    else if (!body.delimited && !parser.cursor.failed)
        pt_report(findings, PT_BAD_GRAPH, file->name, NULL, "holds no graph in its %" PRIu64 " bytes",
                  file->size);
    if (!ok) {
        pt_graph_free(graph);
        return false;
    }
    settle_initializers(graph);
    graph->name = file->name;
    return true;
}

void pt_graph_free(struct pt_graph *graph)
{
    free(graph->initializers.items);
    free(graph->matmuls.items);
    *graph = (struct pt_graph){0};
}

struct pt_initializer *pt_graph_find(const struct pt_graph *graph, const char *name)
{
    return name && *name ? pt_search(&name, graph->initializers.items, graph->initializers.count,
                                     sizeof(struct pt_initializer), pt_compare_names)
                         : NULL;
}
