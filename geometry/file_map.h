/* Where tensors lie in files. Every byte of every file is in exactly one segment that is no view, or in the
 * residue. */
#ifndef PT_GEOMETRY_FILE_MAP_H
#define PT_GEOMETRY_FILE_MAP_H

#include "base/file.h"
#include "base/memory.h"

enum { PT_MAX_PARTS = 8, PT_MAX_SEGMENT_TENSORS = 4, PT_LAYOUT_PARAMS = 2, PT_MAX_SHARDS = 4096 };

struct pt_range {
    uint32_t file;
    uint64_t offset, size;
};

typedef PT_LIST(struct pt_range) pt_range_list;

/* A pair of inverse functions between a segment's bytes and its tensors' planes; formats/layouts/ has them.
 */
enum pt_layout {
    PT_LAYOUT_VERBATIM,        /* each part is one plane */
    PT_LAYOUT_SWAPPED,         /* the blocks in order, big-endian */
    PT_LAYOUT_ROPE_ROWS,       /* rows interleaved within each head of params[0] rows */
    PT_LAYOUT_TRANSPOSED,      /* the transpose of a plain matrix */
    PT_LAYOUT_NPU_TILES,       /* an affine matrix, then its bias if params[0] is 1 */
    PT_LAYOUT_NPU_FUSED_TILES, /* two matrices, then the biases whose bits are set in params[0] */
    PT_LAYOUT_NBITS,      /* ONNX MatMulNBits: codes, scales, perhaps zero points padded with params[0] */
    PT_LAYOUT_GPTQ,       /* qweight, scales, qzeros less params[0], perhaps g_idx; params[1] as below */
    PT_LAYOUT_AWQ,        /* qweight, scales, qzeros; params[1] as below */
    PT_LAYOUT_COMPRESSED, /* compressed-tensors: codes, scales, zero points if params[0], perhaps g_idx;
                             params[1] fields a word */
    PT_LAYOUT_EXL3, /* trellis, input scales, output scales; bits 0 and 1 of params[0] make them signs */
    PT_LAYOUT_PADDED_ROWS, /* a plain matrix in rows of params[0] elements */
    PT_LAYOUT_JOINED,      /* a plain tensor in consecutive parts */
    PT_LAYOUT_Q4NX_HALF,   /* chunks of params[0] bytes, params[1] of them for each 32 rows */
    PT_LAYOUT_Q4NX_COLUMN, /* the same, with the codes in the other order */
    PT_LAYOUT_COUNT,
};

/* GPTQModel takes the ones from a whole word of zero points, so that a 0 borrows from its neighbour. */
enum { PT_GPTQ_BY_WORD = 1 };
/* Quark's AWQ may be in two's complement, and may keep the rows of a word in order. */
enum { PT_AWQ_SIGNED = 1, PT_AWQ_IN_ORDER = 2 };

/* Element (i, j, ...) lies i * stride[0] + j * stride[1] + ... bytes after the first. */
struct pt_strides {
    unsigned rank;  /* at least 1 */
    unsigned width; /* of an element, in bytes */
    struct pt_axis {
        uint64_t length, stride;
    } axes[];
};

/* Source bytes that decode together: one or more ranges (a quantised weight may be several stored tensors)
 * that feed one or more adjacent canonical tensors (a tile may hold two matrices and a bias). */
struct pt_segment {
    enum pt_layout layout;
    bool big_endian;
    bool is_view; /* it only reads its bytes: other segments or the residue hold them, and restore them */
    uint8_t part_count, tensor_count;
    uint8_t unit; /* 1-based index into `pack->units`; 0 for none */
    uint32_t first_tensor;
    const struct pt_range *parts;
    /* The first part of a verbatim segment may lie in shards, all of one size but the last. The part then has
     * the first shard's place and the size of them all; pt_segment_range() finds its bytes. */
    const struct pt_range *shards;
    uint32_t shard_count;
    uint64_t params[PT_LAYOUT_PARAMS];
    /* NULL but for a verbatim view whose elements do not follow each other. Its one part then has the place
     * of the first and the size of them all, and only a slab can read it. */
    const struct pt_strides *strides;
};

struct pt_file_map {
    PT_LIST(struct pt_file) files;
    PT_LIST(struct pt_segment) segments; /* in the order of their tensors, each tensor in exactly one */
};

void pt_file_map_free(struct pt_file_map *map);
/* NULL if no file has that name. */
const struct pt_file *pt_file_map_find(const struct pt_file_map *map, const char *name);
uint64_t pt_file_map_bytes(const struct pt_file_map *map);
uint64_t pt_segment_bytes(const struct pt_segment *segment);
/* Where a part's byte `at` lies, and how many of the `size` bytes from there follow it in that file. */
struct pt_range pt_segment_range(const struct pt_segment *segment, unsigned part, uint64_t at, uint64_t size);
/* Its parts, with the first in its shards if it has any. */
size_t pt_segment_range_count(const struct pt_segment *segment);
struct pt_range pt_segment_nth_range(const struct pt_segment *segment, size_t index);
/* Whether the shards, if any, are as above. */
bool pt_segment_shards_fit(const struct pt_segment *segment);
const struct pt_segment *pt_segment_of_tensor(const struct pt_file_map *map, size_t tensor);

/* The ranges that no segment holds, by file and offset. Fails with `code` if segments overlap or pass the end
 * of their file. Free the list's items in either case. */
bool pt_file_map_residue(const struct pt_file_map *map, pt_range_list *residue, enum pt_code code,
                         struct pt_findings *findings);

#endif
