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

/* The chunks of a matrix. */
struct pt_q4nx_grid {
    uint64_t down, across;
};
/* With `pads_mlp`, the MLP's width is rounded up to a multiple of 512. */
struct pt_q4nx_grid pt_q4nx_grid(const char *name, uint64_t rows, uint64_t columns, bool pads_mlp);

/* config.c */

/* Removes the keys that only a q4nx runtime reads. */
void pt_remove_q4nx_keys(cJSON *config);
void pt_rebuild_from_q4nx(const struct pt_rebuild *rebuild);

/* stock.c */

/* Refuses an output that is the stock model's folder, or lies inside it. */
bool pt_check_outside_stock(const char *output, const char *stock, struct pt_findings *findings);

#endif
