/* An ONNX graph as lists that a test can edit before they are written. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_ONNX_H
#define PT_TESTS_FORMATS_NPU_BUILDER_ONNX_H

#include <stdio.h>

#include "tests/formats/npu/builder/builder.h"

enum {
    NPU_ONNX_F32 = 1,
    NPU_ONNX_U8 = 2,
    NPU_ONNX_I8 = 3,
    NPU_ONNX_I32 = 6,
    NPU_ONNX_F16 = 10,
    NPU_ONNX_BF16 = 16
};
enum { NPU_MAX_INPUTS = 6, NPU_MAX_ATTRIBUTES = 8, NPU_NUMBER_BYTES = 24 };

/* The branches are those of one If node, which exists if they hold anything. */
enum npu_scope { NPU_OUTER, NPU_THEN, NPU_ELSE, NPU_DROPPED };

/* With neither `raw` nor a location it is a placeholder. Empty external keys are left out. */
struct npu_initializer {
    struct npu_initializer *next;
    enum npu_scope scope;
    char name[NPU_NAME_BYTES];
    unsigned data_type, rank;
    uint64_t dims[4], size;
    char *raw;
    bool as_numbers; /* `raw` goes in int32_data, a list of varints */
    char location[NPU_NAME_BYTES], offset[NPU_NUMBER_BYTES], length[NPU_NUMBER_BYTES];
};

struct npu_attribute {
    const char *name;
    uint64_t value;
};

struct npu_node {
    struct npu_node *next;
    enum npu_scope scope;
    char name[NPU_NAME_BYTES], inputs[NPU_MAX_INPUTS][NPU_NAME_BYTES]; /* the output is NAME/output_0 */
    const char *op_type, *domain;
    struct npu_attribute attributes[NPU_MAX_ATTRIBUTES];
    float epsilon; /* an attribute unless 0 */
};

struct npu_graph {
    const char *data_name;
    FILE *data;
    uint64_t inline_bytes;
    enum npu_scope scope; /* of what is added next */
    struct npu_initializer *initializers, *last_initializer;
    struct npu_node *nodes, *last_node;
    bool packed_dims;
    unsigned extra_depth; /* If nodes to wrap the whole graph in */
    size_t stream_size;
};

struct npu_node *npu_add_node(struct npu_graph *graph, const char *op_type, const char *name);
void npu_set_attribute(struct npu_node *node, const char *name, uint64_t value);
struct npu_initializer *npu_add_placeholder(struct npu_graph *graph, const char *name);
/* `dims` ends with 0. Write the tensor's bytes to the stream that this returns, then end it. */
FILE *npu_begin_tensor(struct npu_graph *graph, const char *name, unsigned data_type, const uint64_t *dims);
void npu_end_tensor(struct npu_graph *graph, FILE *stream);
/* A tensor that repeats one byte. */
struct npu_initializer *npu_add_filled(struct npu_graph *graph, const char *name, unsigned data_type,
                                       const uint64_t *dims, uint8_t byte);

/* The first with that name, which must exist. */
struct npu_initializer *npu_find_initializer(const struct npu_graph *graph, const char *name);
struct npu_node *npu_find_node(const struct npu_graph *graph, const char *name);

/* Also closes the data file and frees the lists. */
void npu_save_graph(struct npu_graph *graph, const char *folder, const char *name);

#endif
