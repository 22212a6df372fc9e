/* Writes whole Ryzen AI packs. It shares no layout code with the reader: it emits one record after another,
 * as AMD's tools do, and notes where each fell. Any failure ends the process with a message. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_BUILDER_H
#define PT_TESTS_FORMATS_NPU_BUILDER_BUILDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "geometry/types.h"

enum npu_line { NPU_1_9, NPU_1_8, NPU_1_6, NPU_HYBRID, NPU_ONNX };
enum npu_norms { NPU_NO_NORMS, NPU_SPLIT_NORMS, NPU_PACKED_NORMS };
/* The usual place is after the q/k norms in 1.9, unless they are packed, and nowhere in other lines. */
enum npu_marker { NPU_USUAL_MARKER, NPU_NO_MARKER, NPU_MARKER_BEFORE_NORMS, NPU_MARKER_AFTER_NORMS };
enum npu_head { NPU_HEAD_IN_TAIL, NPU_HEAD_IN_GRAPH, NPU_HEAD_IN_BOTH };
enum npu_config { NPU_FULL_CONFIG, NPU_EMPTY_CONFIG, NPU_NO_CONFIG };

struct npu_dimensions {
    uint64_t hidden, heads, kv_heads, head_dim, intermediate, layers, vocab;
};

struct npu_graph;

struct npu_spec {
    struct npu_dimensions dims;
    const char *family;
    double epsilon, rope_theta;
    bool qkv_bias, tied;
    enum npu_norms norms;

    /* The weights: quantised from a checkpoint, or else drawn from the seed. */
    struct npu_checkpoint *checkpoint;
    uint64_t seed;
    uint64_t group, head_group; /* the head's is the layers' if 0; at another one it is symmetric */
    bool symmetric;             /* every zero point is 8, and a graph stores none */
    bool full_range;            /* codes and zero points uniform over 0..15, unlike any real model's */
    bool sparse;                /* holes in place of all matrices */

    enum npu_line line;
    enum npu_marker marker;
    enum npu_head head;
    uint64_t zero_run;      /* bytes after the head */
    const char *fconst_tag; /* NULL for the line's own */
    bool swap_qk;           /* the order that the line does not have; the metadata tells the truth */

    enum pt_type float_type, scale_type;         /* in the graph: F16, BF16 or F32 */
    bool fused_qkv;                              /* in a graph that holds the layers */
    bool embedding_graph;                        /* a 4-bit embedding in embedding.onnx */
    uint64_t inline_bytes;                       /* tensors up to this size are inside the graph file */
    uint64_t positions;                          /* the context length, and the rows of the RoPE tables */
    void (*edit_graph)(struct npu_graph *graph); /* called before the main graph is written; may be NULL */

    enum npu_config config;
    bool metadata, state, second_copy;
};

enum npu_role {
    NPU_Q,
    NPU_K,
    NPU_V,
    NPU_O,
    NPU_GATE,
    NPU_UP,
    NPU_DOWN,
    NPU_Q_BIAS,
    NPU_K_BIAS,
    NPU_V_BIAS,
    NPU_INPUT_NORM,
    NPU_POST_NORM,
    NPU_Q_NORM,
    NPU_K_NORM,
    NPU_FINAL_NORM, /* from here on, one for the model and not one for each layer */
    NPU_HEAD,
    NPU_EMBEDDING,
    NPU_ROLE_COUNT,
};

enum { NPU_NAME_BYTES = 160 };

/* What was written. A layer's records have their offsets in the block, the tail's in the file. */
struct npu_built {
    char fconst[NPU_NAME_BYTES], metadata[NPU_NAME_BYTES], state[NPU_NAME_BYTES];
    const char *graph, *graph_data;
    uint64_t at[NPU_ROLE_COUNT]; /* a matrix's first tile, or a norm's header */
    uint64_t marker, spacer, stride, fconst_bytes;
};

/* A small complete 1.9 pack with biases, whose dimensions all differ and whose head has padding rows. */
struct npu_spec npu_small_spec(void);
/* The same with about the least dimensions that tiles allow, for tests that pay for each byte. */
struct npu_spec npu_tiny_spec(uint64_t vocab);
/* Takes the dimensions, the family and the weights from a Llama-shaped safetensors folder. */
void npu_open_checkpoint(struct npu_spec *spec, const char *folder);
void npu_close_checkpoint(struct npu_spec *spec);

/* Creates `folder` if need be. */
struct npu_built npu_build(const struct npu_spec *spec, const char *folder);

/* A tensor under its Hugging Face name. A vector has one row. */
struct npu_tensor {
    enum npu_role role;
    uint64_t layer, rows, columns;
    char name[NPU_NAME_BYTES];
};

bool npu_has_role(const struct npu_spec *spec, enum npu_role role);
struct npu_tensor npu_tensor(const struct npu_spec *spec, enum npu_role role, uint64_t layer);
/* The values that a reader must find in a row of the pack. */
void npu_expected_row(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t row,
                      float *values);

#endif
