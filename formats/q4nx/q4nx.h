/* FastFlowLM's q4nx: safetensors whose matrices are bytes, in chunks. The file states neither their shapes
 * nor how they are encoded. docs/formats/q4nx.md says how both are found. */
#ifndef PT_FORMATS_Q4NX_Q4NX_H
#define PT_FORMATS_Q4NX_Q4NX_H

#include "formats/files/format.h"
#include "formats/model/plan.h"

#define PT_Q4NX_FILE "model.q4nx"
#define PT_Q4NX_EMBEDDING "model.embed_tokens.weight"
#define PT_Q4NX_HEAD "lm_head.weight"
#define PT_Q4NX_ROPE_TABLE "rope_freqs.weight"
/* The values of q4nx_weight_layout that have the usual file. */
#define PT_Q4NX_LAYOUTS PT_PATTERNS("rm", "b8")

/* FastFlowLM refuses a folder of a later version than its own, and leaves it alone. It deletes the weights of
 * one that is older, or that states none. */
#define PT_VERSION_OF_NO_FASTFLOWLM "99.0.0"
#define PT_ONLY_1BIT_READS_FLOAT32 "only the 1bit engine reads float32 chunks"

extern const struct pt_format pt_q4nx_format;
extern const struct pt_writer pt_q4nx_writer;

enum pt_q4nx_codec {
    PT_Q4NX_UNKNOWN,
    PT_Q4NX_AFFINE,
    PT_Q4NX_SIGNED,
    PT_Q4NX_ZERO_POINT,
    PT_Q4NX_FLOAT32,
    PT_Q4NX_SHORT_SIGNED,
    PT_Q4NX_NESTED,
    PT_Q4NX_8_BIT,
};

/* families.c */

const char *pt_q4nx_codec_name(enum pt_q4nx_codec codec);

struct pt_q4nx_family {
    const char *model_type;   /* a pattern */
    enum pt_q4nx_codec codec; /* that FastFlowLM's kernels read; unknown if they mix several */
    bool is_canonical;        /* its tensors have transformers' names, row order and values */
    bool pads_mlp;
    const char *oldest_version; /* of FastFlowLM that had not outdated its packs in July 2026; may be NULL */
};

/* NULL for a family whose chunks may be arranged in any way. */
const struct pt_q4nx_family *pt_q4nx_family(const char *model_type);

/* An flm_version as a number that sorts alike; 0 for NULL or any other text. */
uint64_t pt_q4nx_version(const char *text);
/* FastFlowLM deletes the changed files of a folder with such an flm_version, which may be NULL. */
bool pt_q4nx_is_outdated(const struct pt_q4nx_family *family, const char *version);
/* Older packs carry their kernels. */
bool pt_is_q4nx_kernel(const struct pt_entry *entry);

/* The chunks of a matrix. */
struct pt_q4nx_grid {
    uint64_t down, across;
};
/* With `pads_mlp`, the MLP's width is rounded up to a multiple of 512. */
struct pt_q4nx_grid pt_q4nx_grid(const char *name, uint64_t rows, uint64_t columns, bool pads_mlp);

/* config.c */

/* Removes the keys that only a q4nx runtime reads. */
void pt_remove_q4nx_keys(cJSON *config);
/* Gives `config`, which `model` reads, the scaling that the pack's table of the rope shows. False if the two
 * contradict each other, which is left for the caller to report. */
bool pt_apply_rope_table(const struct pt_pack *pack, const struct pt_model *model, cJSON *config);
void pt_rebuild_from_q4nx(const struct pt_rebuild *rebuild);

/* stock_guard.c */

/* Whether the path is that of a config.json or a model.q4nx. */
bool pt_stands_for_its_folder(const char *path);
/* Refuses an output that is any stock model's folder, or lies inside that of `stock`, which may be NULL. */
bool pt_check_outside_stock(const char *output, const char *stock, struct pt_findings *findings);

#endif
