/* The steps of reading a q4nx pack. */
#ifndef PT_FORMATS_Q4NX_READING_H
#define PT_FORMATS_Q4NX_READING_H

#include "formats/layouts/chunks.h"
#include "formats/q4nx/q4nx.h"

enum { PT_HALF_ORDER, PT_COLUMN_ORDER, PT_CODE_ORDERS };

/* Ways in which the codes of a group go with its scale and offset. Each is larger in the right order. */
enum pt_q4nx_statistic {
    PT_BY_OFFSETS,  /* r of the mean code, and the code that stands for zero */
    PT_BY_EXTREMES, /* how many groups hold the lowest code, and the highest */
    PT_BY_SCALES,   /* r of the scale, and how close the codes lie: an outlier raises both */
    PT_BY_PADDING,  /* the share of padded groups whose codes are zeros */
    PT_Q4NX_STATISTICS,
};

struct pt_q4nx_scores {
    double groups;
    double sums[PT_CODE_ORDERS]; /* the statistic, times the groups */
};

/* A tensor of bytes that may be chunks. */
struct pt_q4nx_matrix {
    struct pt_tensor stored; /* as the header has it */
    size_t index;            /* of the tensor and of its segment */
    struct pt_range range;
    const struct pt_chunk_kind *kind;
    uint64_t dims[2];
    struct pt_q4nx_grid grid;
    enum pt_q4nx_codec codec;
    bool is_blank; /* no sample had a weight */
    struct pt_q4nx_scores scores[PT_Q4NX_STATISTICS];
    const char *why_kept; /* as bytes; NULL if it is decoded */
};

struct pt_q4nx {
    struct pt_pack *pack;
    const struct pt_source *source;
    struct pt_config config;
    cJSON *metadata; /* of the first file's header; may be NULL */
    const struct pt_q4nx_family *family;
    bool applies_rules;    /* so a matrix that does not fit the config is damage */
    bool has_column_order; /* in chunks of the usual size */
    PT_LIST(struct pt_q4nx_matrix) matrices;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `matrix` is declared */
#define PT_EACH_MATRIX(matrix, q4nx) \
    for (struct pt_q4nx_matrix *matrix = (q4nx)->matrices.items; \
         matrix && matrix < (q4nx)->matrices.items + (q4nx)->matrices.count; matrix++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* matrices.c. These take an indexed pack. */

/* Gives each matrix its kind, shape and grid, or the reason why it is kept. */
void pt_q4nx_find_shapes(struct pt_q4nx *q4nx);
/* Makes the pack's tensor and segment those of the decoded matrix, or of its bytes if it is kept. */
void pt_q4nx_describe(struct pt_q4nx *q4nx, const struct pt_q4nx_matrix *matrix, int order);

/* samples.c */

/* Reads a few chunks of each matrix, for its codec and its scores. */
bool pt_q4nx_sample(struct pt_q4nx *q4nx);

/* witnesses.c */

/* Settles the order of each kind of chunk, and describes every matrix. */
void pt_q4nx_settle_orders(struct pt_q4nx *q4nx);

/* reports.c */

void pt_q4nx_report(const struct pt_q4nx *q4nx);

#endif
