/* What an ONNX file says of its weights: the initializers and the quantised matmuls, from all of its
 * subgraphs. Names are normalised, as one graph may write "/model/layers.0/X" and "model.layers.0.X". */
#ifndef PT_FORMATS_ONNX_GRAPH_H
#define PT_FORMATS_ONNX_GRAPH_H

#include "base/file.h"
#include "base/memory.h"
#include "geometry/tensor.h"

enum pt_onnx_type { PT_ONNX_FLOAT = 1, PT_ONNX_UINT8 = 2, PT_ONNX_FLOAT16 = 10, PT_ONNX_BFLOAT16 = 16 };

/* Placeholders, which have no bytes, are left out. */
struct pt_initializer {
    const char *name;
    uint64_t data_type;
    struct pt_shape shape;
    uint64_t elements;
    const char *location; /* of external data, as the graph gives it; NULL for bytes in the graph's file */
    uint64_t offset, size;
    bool sized;   /* else it runs to the end of its file */
    bool encoded; /* its values are protobuf numbers, not bytes */
    bool in_else; /* in an else_branch, the prompt program of an NPU pack */
    size_t position;
    bool taken; /* for the caller */
};

enum {
    PT_NBITS_CODES = 1,
    PT_NBITS_SCALES,
    PT_NBITS_ZEROS,
    PT_NBITS_GROUP_INDEX,
    PT_NBITS_BIAS,
    PT_NBITS_INPUTS
};

/* MatMulNBits or MatMulNBitsBf. An absent attribute is 0, and an absent input "". */
struct pt_matmul_node {
    const char *name;
    const char *inputs[PT_NBITS_INPUTS];
    uint64_t rows, columns, bits, group; /* N, K, bits, block_size */
    const char *unknown_attribute;       /* that may change what the codes mean; or NULL */
    bool in_else;
};

struct pt_graph {
    const char *name;                            /* NULL until it has been read */
    PT_LIST(struct pt_initializer) initializers; /* sorted by name */
    PT_LIST(struct pt_matmul_node) matmuls;
    uint64_t fused_mlp_width; /* gate_N of the first SSMLP node, or 0 */
    float epsilon;            /* of the first norm, or 0 */
    bool has_branches;
    bool embeds_by_head; /* a node looks rows up in the head's matrix */
};

/* Faults go to `findings`, which need not be the arena's. Free the graph even if this fails. */
bool pt_graph_read(struct pt_graph *graph, const struct pt_file *file, struct pt_arena *arena,
                   struct pt_findings *findings);
void pt_graph_free(struct pt_graph *graph);

/* Where both branches have the name, this is the one outside the else_branch. NULL if there is none. */
struct pt_initializer *pt_graph_find(const struct pt_graph *graph, const char *name);

#endif
