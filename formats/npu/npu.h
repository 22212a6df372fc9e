/* What the parts of the NPU reader share. docs/formats/npu.md describes the pack. */
#ifndef PT_FORMATS_NPU_NPU_H
#define PT_FORMATS_NPU_NPU_H

#include "base/memory.h"
#include "formats/files/format.h"
#include "formats/onnx/graph.h"
#include "geometry/config.h"
#include "geometry/npu_block.h"

#define PT_NPU_EMBEDDING "model.embed_tokens.weight"
#define PT_NPU_HEAD "lm_head.weight"
#define PT_NPU_FINAL_NORM "model.norm.weight"

enum pt_npu_dim {
    PT_NPU_HIDDEN,
    PT_NPU_LAYERS,
    PT_NPU_HEADS,
    PT_NPU_KV_HEADS,
    PT_NPU_HEAD_DIM,
    PT_NPU_INTERMEDIATE,
    PT_NPU_VOCABULARY,
    PT_NPU_DIM_COUNT,
};

enum pt_npu_role { PT_ROLE_Q, PT_ROLE_K, PT_ROLE_V, PT_ROLE_O, PT_ROLE_DOWN, PT_ROLE_HEAD, PT_ROLE_OTHER };

/* A matmul of the metadata's operator list. An absent attribute is 0. */
struct pt_npu_operator {
    const char *file, *name;
    enum pt_npu_role role;
    uint64_t layer;
    uint64_t rows, columns, bits, group;
};

struct pt_npu {
    struct pt_pack *pack;
    const struct pt_source *source;
    struct pt_config config, genai, model_config;
    struct pt_graph graph, embedding_graph;
    const char *token_name; /* NULL if the pack has no Token .fconst */
    uint32_t token;

    bool zero_qkv_bias; /* the graph had one, which is no tensor */

    struct pt_npu_dims dims; /* 0 where not known */
    struct pt_fact *facts[PT_NPU_DIM_COUNT];

    PT_LIST(struct pt_npu_operator) operators;
    bool operators_in_file_order; /* they are the Token program's own */
    uint64_t state_size;          /* of the Token file, by its .state; 0 if not known */
};

/* dimensions.c */

/* Reads what the configs state. False if one is unreadable, or states nonsense. */
bool pt_npu_read_configs(struct pt_npu *npu);
/* A key of config.json, at its top or under text_config, or of model_config.json. NULL if absent or null. */
const cJSON *pt_npu_setting(const struct pt_npu *npu, const char *key);
/* Adds a witness, whose value is taken if the dimension had none. */
void pt_npu_witness(struct pt_npu *npu, enum pt_npu_dim dim, const char *witness, uint64_t value);
/* Adds the graph's and the embedding's witnesses, then the defaults. */
void pt_npu_complete_dims(struct pt_npu *npu);
/* Whether the layout can be derived: no dimension is in conflict or missing. Reports missing ones. */
bool pt_npu_dims_suffice(const struct pt_npu *npu);
/* Reports each dimension whose witnesses disagree. */
void pt_npu_settle_dims(struct pt_npu *npu);
/* For an indexed pack: checks the tensors by the rules of its family, if that is known. */
void pt_npu_check_family(struct pt_npu *npu);

/* metadata.c */

/* Reads the operator lists and the .state file, where there are any. */
bool pt_npu_read_metadata(struct pt_npu *npu);
enum pt_npu_role pt_npu_role_of(const char *name);
/* Fails on a bit width or group size that no known layout has. */
bool pt_npu_check_operator_support(const struct pt_npu *npu);
/* Compares each operator's shape with the dimensions, and adds the witness of the layers' group. */
void pt_npu_check_operators(const struct pt_npu *npu, struct pt_fact *group_fact, uint64_t group);
/* The first operator with that role, or NULL. */
const struct pt_npu_operator *pt_npu_find_operator(const struct pt_npu *npu, enum pt_npu_role role);

/* initializers.c */

/* In the pack's folder; the graph's own location is relative to the graph. */
const char *pt_npu_data_file_name(const struct pt_graph *graph, const struct pt_initializer *tensor,
                                  struct pt_arena *arena);
/* Where an initializer's `size` bytes lie. Opens its file as one of the pack's. */
bool pt_npu_locate(struct pt_npu *npu, const struct pt_graph *graph, const struct pt_initializer *tensor,
                   uint64_t size, struct pt_range *range);
/* Whether its bytes are in a file that the pack already has. */
bool pt_npu_is_at_hand(struct pt_npu *npu, const struct pt_graph *graph, const struct pt_initializer *tensor);
/* Reports initializers that pass the end of their file or overlap, whether they are needed or not. */
void pt_npu_check_data_files(struct pt_npu *npu, const struct pt_graph *graph);
/* False unless it is one of the three float types. */
bool pt_npu_float_type(const struct pt_initializer *tensor, enum pt_type *type);
/* Adds a plain tensor and its segment. */
bool pt_npu_add_plain(struct pt_pack *pack, const char *name, enum pt_type type, struct pt_shape shape,
                      struct pt_range range, enum pt_layout layout);

/* graph_tensors.c */

void pt_npu_add_embedding(struct pt_npu *npu);
/* The node of a head that has bytes in the graph, or NULL. */
const struct pt_matmul_node *pt_npu_find_graph_head(const struct pt_npu *npu);
bool pt_npu_add_graph_head(struct pt_npu *npu, const struct pt_matmul_node *node, bool with_bias);
/* Whether the graph holds quantised matrices other than a head and an embedding. */
bool pt_npu_graph_has_layers(const struct pt_npu *npu);
/* All the weights of a pack that has no Token file. */
void pt_npu_add_graph_tensors(struct pt_npu *npu);

/* token.c */

/* Finds the Token file's layout, cross-checks it and adds its tensors. With `scan_only` it only shows what
 * the file's own bytes say. */
void pt_npu_read_token(struct pt_npu *npu, bool scan_only);

/* copies.c */

/* Compares the Token file's tensors with their second copies, and the head with the embedding. */
void pt_npu_compare_copies(struct pt_npu *npu);
/* The tensor of that name, before the pack is indexed; or NULL. */
struct pt_tensor *pt_npu_tensor(const struct pt_npu *npu, const char *name);

/* Whether a file of that name holds the weights once more, for another phase or runtime. */
bool pt_npu_is_second_copy(const char *name);

/* reader.c */

extern const struct pt_format pt_npu_format;

/* config.c and rope_from_table.c */

struct pt_rebuild;
void pt_rebuild_from_npu(const struct pt_rebuild *rebuild);
/* From the graph's table of cosines. False if it has one that fits nothing known. */
bool pt_rebuild_rope_from_table(const struct pt_rebuild *rebuild, const struct pt_graph *graph);

/* names.c. Those with an arena give NULL if memory runs out, and pass on a `name` that is NULL. */

/* Whether an initializer's name is that of a quantised matrix's codes. */
bool pt_is_codes_name(const char *name);
bool pt_is_scales_name(const char *name);
/* The name of the scales, or of the zero points, that go with those codes. */
const char *pt_companion_name(const char *codes, bool zeros, struct pt_arena *arena);
/* The module that a matrix's initializer or node belongs to: "model.layers.0.attn.o_proj" */
const char *pt_module_name(const char *name, struct pt_arena *arena);
/* What follows "model.layers.N", whose N goes to `layer`; NULL for any other name. */
const char *pt_npu_after_layer(const char *name, uint64_t *layer);
/* The Hugging Face name of a module or of a plain initializer; one that we do not know stays as it is. */
const char *pt_canonical_name(const char *name, struct pt_arena *arena);
/* That name as the checkpoints of `family` have it, where they depart from Llama's. */
const char *pt_name_in_family(const char *name, const char *family, struct pt_arena *arena);

#endif
