#include "tests/formats/npu/builder/onnx.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/formats/npu/builder/files.h"
#include "tests/formats/npu/builder/protobuf.h"

enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP_TYPE, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT, ATTRIBUTE_INT, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_TYPE = 20 };
enum { TYPE_FLOAT = 1, TYPE_INT = 2, TYPE_GRAPH = 5 };
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE,
    TENSOR_INT32 = 5,
    TENSOR_NAME = 8,
    TENSOR_RAW,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION
};

struct npu_node *npu_add_node(struct npu_graph *graph, const char *op_type, const char *name)
{
    struct npu_node *node = npu_alloc(sizeof *node);
    node->scope = graph->scope;
    node->op_type = op_type;
    npu_format(node->name, sizeof node->name, "%s", name);
    *(graph->nodes ? &graph->last_node->next : &graph->nodes) = node;
    return graph->last_node = node;
}

void npu_set_attribute(struct npu_node *node, const char *name, uint64_t value)
{
    for (int i = 0; i < NPU_MAX_ATTRIBUTES; i++) {
        if (!node->attributes[i].name || strcmp(node->attributes[i].name, name) == 0) {
            node->attributes[i] = (struct npu_attribute){name, value};
            return;
        }
    }
    npu_die("%s has too many attributes", node->name);
}

struct npu_initializer *npu_add_placeholder(struct npu_graph *graph, const char *name)
{
    struct npu_initializer *tensor = npu_alloc(sizeof *tensor);
    tensor->scope = graph->scope;
    tensor->data_type = NPU_ONNX_U8;
    tensor->rank = 1;
    npu_format(tensor->name, sizeof tensor->name, "%s", name);
    *(graph->initializers ? &graph->last_initializer->next : &graph->initializers) = tensor;
    return graph->last_initializer = tensor;
}

FILE *npu_begin_tensor(struct npu_graph *graph, const char *name, unsigned data_type, const uint64_t *dims)
{
    struct npu_initializer *tensor = npu_add_placeholder(graph, name);
    tensor->data_type = data_type;
    tensor->size = data_type == NPU_ONNX_U8 || data_type == NPU_ONNX_I8 ? 1
                   : data_type >= NPU_ONNX_F16                          ? 2
                                                                        : 4;
    for (tensor->rank = 0; dims[tensor->rank]; tensor->rank++)
        tensor->size *= tensor->dims[tensor->rank] = dims[tensor->rank];
    if (tensor->size <= graph->inline_bytes) {
        FILE *stream = open_memstream(&tensor->raw, &graph->stream_size);
        if (!stream)
            npu_die("out of memory");
        return stream;
    }
    npu_format(tensor->location, sizeof tensor->location, "%s", graph->data_name);
    npu_format(tensor->offset, sizeof tensor->offset, "%" PRIu64, npu_position(graph->data));
    npu_format(tensor->length, sizeof tensor->length, "%" PRIu64, tensor->size);
    return graph->data;
}

void npu_end_tensor(struct npu_graph *graph, FILE *stream)
{
    if (stream != graph->data && (fclose(stream) != 0 || graph->stream_size != graph->last_initializer->size))
        npu_die("%s was not written whole", graph->last_initializer->name);
}

struct npu_initializer *npu_add_filled(struct npu_graph *graph, const char *name, unsigned data_type,
                                       const uint64_t *dims, uint8_t byte)
{
    FILE *stream = npu_begin_tensor(graph, name, data_type, dims);
    for (uint64_t i = 0; i < graph->last_initializer->size; i++)
        npu_write(stream, &byte, 1);
    npu_end_tensor(graph, stream);
    return graph->last_initializer;
}

struct npu_initializer *npu_find_initializer(const struct npu_graph *graph, const char *name)
{
    for (struct npu_initializer *tensor = graph->initializers; tensor; tensor = tensor->next) {
        if (strcmp(tensor->name, name) == 0)
            return tensor;
    }
    npu_die("the graph has no initializer %s", name);
}

struct npu_node *npu_find_node(const struct npu_graph *graph, const char *name)
{
    for (struct npu_node *node = graph->nodes; node; node = node->next) {
        if (strcmp(node->name, name) == 0)
            return node;
    }
    npu_die("the graph has no node %s", name);
}

static void put_external(struct npu_message *tensor, const char *key, const char *value)
{
    if (!*value)
        return;
    struct npu_message entry = {0};
    npu_put_string(&entry, 1, key);
    npu_put_string(&entry, 2, value);
    npu_put_message(tensor, TENSOR_EXTERNAL, &entry);
}

static void put_initializer(struct npu_message *graph, const struct npu_initializer *tensor, bool packed_dims)
{
    struct npu_message message = {0}, dims = {0};
    for (unsigned i = 0; i < tensor->rank; i++) {
        if (packed_dims)
            npu_put_varint(&dims, tensor->dims[i]);
        else
            npu_put_integer(&message, TENSOR_DIMS, tensor->dims[i]);
    }
    if (packed_dims)
        npu_put_message(&message, TENSOR_DIMS, &dims);
    npu_put_integer(&message, TENSOR_TYPE, tensor->data_type);
    npu_put_string(&message, TENSOR_NAME, tensor->name);
    if (tensor->raw)
        npu_put_bytes(&message, tensor->as_numbers ? TENSOR_INT32 : TENSOR_RAW, tensor->raw, tensor->size);
    if (*tensor->location) {
        put_external(&message, "location", tensor->location);
        put_external(&message, "offset", tensor->offset);
        put_external(&message, "length", tensor->length);
        npu_put_integer(&message, TENSOR_LOCATION, tensor->raw ? 0 : 1);
    }
    npu_put_message(graph, GRAPH_INITIALIZER, &message);
}

static void put_attribute(struct npu_message *node, struct npu_message *attribute, const char *name,
                          unsigned type)
{
    npu_put_string(attribute, ATTRIBUTE_NAME, name);
    npu_put_integer(attribute, ATTRIBUTE_TYPE, type);
    npu_put_message(node, NODE_ATTRIBUTE, attribute);
}

static void put_node(struct npu_message *graph, const struct npu_node *node)
{
    struct npu_message message = {0}, attribute = {0};
    int inputs = NPU_MAX_INPUTS;
    while (inputs > 0 && !*node->inputs[inputs - 1])
        inputs--;
    for (int i = 0; i < inputs; i++)
        npu_put_string(&message, NODE_INPUT, node->inputs[i]);
    char output[2 * NPU_NAME_BYTES];
    npu_format(output, sizeof output, "%s/output_0", node->name);
    npu_put_string(&message, NODE_OUTPUT, output);
    npu_put_string(&message, NODE_NAME, node->name);
    npu_put_string(&message, NODE_OP_TYPE, node->op_type);
    for (int i = 0; i < NPU_MAX_ATTRIBUTES && node->attributes[i].name; i++) {
        npu_put_integer(&attribute, ATTRIBUTE_INT, node->attributes[i].value);
        put_attribute(&message, &attribute, node->attributes[i].name, TYPE_INT);
    }
    if (node->epsilon != 0) {
        npu_put_float(&attribute, ATTRIBUTE_FLOAT, node->epsilon);
        put_attribute(&message, &attribute, "epsilon", TYPE_FLOAT);
    }
    if (node->domain)
        npu_put_string(&message, NODE_DOMAIN, node->domain);
    npu_put_message(graph, GRAPH_NODE, &message);
}

static struct npu_message scope_message(const struct npu_graph *graph, enum npu_scope scope)
{
    struct npu_message message = {0};
    for (const struct npu_node *node = graph->nodes; node; node = node->next) {
        if (node->scope == scope)
            put_node(&message, node);
    }
    for (const struct npu_initializer *tensor = graph->initializers; tensor; tensor = tensor->next) {
        if (tensor->scope == scope)
            put_initializer(&message, tensor, graph->packed_dims);
    }
    return message;
}

/* The prompt's branch comes first, as attributes are sorted by name. */
static void put_if(struct npu_message *graph, struct npu_message *then_branch,
                   struct npu_message *else_branch)
{
    struct npu_message node = {0}, attribute = {0};
    npu_put_string(&node, NODE_INPUT, "/is_one_token/output_0");
    npu_put_string(&node, NODE_OUTPUT, "logits");
    npu_put_string(&node, NODE_OP_TYPE, "If");
    npu_put_message(&attribute, ATTRIBUTE_GRAPH, else_branch);
    put_attribute(&node, &attribute, "else_branch", TYPE_GRAPH);
    npu_put_message(&attribute, ATTRIBUTE_GRAPH, then_branch);
    put_attribute(&node, &attribute, "then_branch", TYPE_GRAPH);
    npu_put_message(graph, GRAPH_NODE, &node);
}

static void free_lists(struct npu_graph *graph)
{
    for (struct npu_node *node = graph->nodes, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    for (struct npu_initializer *tensor = graph->initializers, *next; tensor; tensor = next) {
        next = tensor->next;
        free(tensor->raw);
        free(tensor);
    }
}

void npu_save_graph(struct npu_graph *graph, const char *folder, const char *name)
{
    struct npu_message outer = scope_message(graph, NPU_OUTER), model = {0}, opset = {0};
    struct npu_message then_branch = scope_message(graph, NPU_THEN),
                       else_branch = scope_message(graph, NPU_ELSE);
    if (then_branch.bytes || else_branch.bytes)
        put_if(&outer, &then_branch, &else_branch);
    for (unsigned depth = 0; depth < graph->extra_depth; depth++) {
        then_branch = outer;
        outer = (struct npu_message){0};
        put_if(&outer, &then_branch, &else_branch);
    }
    npu_put_string(&outer, GRAPH_NAME, "main_graph");
    npu_put_integer(&model, MODEL_IR_VERSION, 10);
    npu_put_string(&model, MODEL_PRODUCER, "make-npu-pack");
    npu_put_message(&model, MODEL_GRAPH, &outer);
    npu_put_integer(&opset, OPSET_VERSION, 21);
    npu_put_message(&model, MODEL_OPSET, &opset);
    npu_save_message(&model, folder, name);
    npu_close(graph->data);
    free_lists(graph);
}
