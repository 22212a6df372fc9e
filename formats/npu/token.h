/* The Token .fconst while it is being read. */
#ifndef PT_FORMATS_NPU_TOKEN_H
#define PT_FORMATS_NPU_TOKEN_H

#include "formats/npu/npu.h"
#include "formats/npu/scan.h"

/* Of the things that a layout predicts. */
struct pt_npu_count {
    uint64_t expected, found;
    uint64_t cut; /* that lie past the end of the file */
    uint64_t first_missing;
};

/* A candidate layout, and how the file bears it out. */
struct pt_npu_fit {
    struct pt_npu_dims dims; /* the intermediate size is 0 if nothing shows it */
    struct pt_npu_variant variant;
    struct pt_npu_block block;
    struct pt_npu_count anchors, norm_anchors, zero_headers, markers, final_anchor;
};

/* How many epsilon headers a block has. */
static inline size_t pt_npu_block_headers(const struct pt_npu_fit *fit)
{
    return fit->variant.norms == PT_NPU_SPLIT_NORMS ? 4 : 2;
}

struct pt_npu_token {
    struct pt_npu *npu;
    struct pt_pack *pack;
    struct pt_file file; /* a copy: the pack's list of files may move */
    bool failed;         /* a read did */
    uint16_t epsilon;    /* as bf16 */
    struct pt_npu_scan scan;
    struct pt_poll spacing, vote;
    struct pt_npu_fit fit;
    bool ambiguous;      /* another layout fits as well */
    uint64_t head_group; /* 0 if the file has no head */
};

/* variant.c */

/* Reads bytes that may lie past the end of the file; false if they do, or if the read failed. */
bool pt_npu_probe(struct pt_npu_token *token, uint64_t offset, void *bytes, size_t size);
/* The epsilon of the header at `offset`, or 0 if there is none. */
uint16_t pt_npu_header_at(struct pt_npu_token *token, uint64_t offset);
/* Samples plain tiles of hidden_size columns. Read at the wrong group size, a cell's padding falls on codes.
 */
bool pt_npu_padding_is_clean(struct pt_npu_token *token, uint64_t start, uint64_t rows, uint64_t group);
/* The epsilon of the headers that any layout puts in the first block, or 0. */
uint16_t pt_npu_guess_epsilon(struct pt_npu_token *token);
/* Sets `fit` to the layout that the file bears out best. False if the dimensions allow none. */
bool pt_npu_choose_variant(struct pt_npu_token *token);
/* The headers and markers that the layout predicts within the file, and that are not there. */
uint64_t pt_npu_evidence_against(const struct pt_npu_fit *fit);
/* The intermediate size that the file's own block length gives for a layout, or 0. */
uint64_t pt_npu_measure_intermediate(struct pt_npu_token *token, const struct pt_npu_fit *fit);

/* witnesses.c */

/* The stride by marker spacing and by the vote, and by the dimensions if `derived` is set. */
struct pt_fact *pt_npu_add_stride(struct pt_npu_token *token, bool derived);
/* All the witnesses of the block's layout. False if the file cannot be read by it. */
bool pt_npu_check_layout(struct pt_npu_token *token, bool intermediate_stated);

/* tail.c */

/* Sets `head_group`. False if the tail has none of the known forms. */
bool pt_npu_check_tail(struct pt_npu_token *token);

/* token_tensors.c */

bool pt_npu_add_block_map(struct pt_npu_token *token);
bool pt_npu_add_token_tensors(struct pt_npu_token *token);

#endif
