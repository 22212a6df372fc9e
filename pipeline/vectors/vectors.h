/* Known-answer vectors: an operation's inputs and expected outputs on a pack's own weights, written to a
 * file or compared with an engine's. docs/golden.md describes the file. */
#ifndef PT_PIPELINE_VECTORS_VECTORS_H
#define PT_PIPELINE_VECTORS_VECTORS_H

#include "formats/rows/walk.h"
#include "formats/vector_file.h"

enum { PT_MAX_VECTOR_LENGTH = 1 << 24, PT_MAX_PAGE_ENTRIES = 1 << 16, PT_MAX_VECTORS = 10 };

struct pt_given_count {
    bool given;
    uint64_t value;
};

/* What is not given is taken from the metadata of `input` or `check`, and else has its default. */
struct pt_vector_request {
    const char *operation;
    const char *output, *input, *check; /* paths; each may be NULL */
    bool force;
    const char *tensor, *tokens, *precision;
    struct pt_given_count layer, expert, length, seed, page_entries;
    bool indexer;
    bool tolerance_given;
    double tolerance;
};

enum pt_vector_role {
    PT_VECTOR_INPUT,
    PT_VECTOR_EXACT,
    PT_VECTOR_ROUNDED, /* has a scale for each value, and the tolerance applies */
};

struct pt_vector_job;

struct pt_vector {
    const char *name, *about;
    enum pt_vector_role role;
    enum pt_type type;
    unsigned rank;
    uint64_t dims[2];
    /* Bits for the results that an output shows. A checked file needs some output for every result. */
    unsigned shows;

    /* For an input. */
    double (*generate)(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index);
    double absent;  /* its every value, if the file of inputs lacks it */
    uint64_t limit; /* if not 0, its values are whole numbers below this */
    const char *limit_name;
    const char *origin; /* "seeded", "given" or "default" */

    const struct pt_header_entry *stored; /* in the file of inputs or the checked one, while they are open */
    uint64_t offset, scale_offset;        /* in the output */

    /* For an output that the checked file has. */
    bool checked;
    bool misshapen;                      /* so none of its values was compared */
    uint64_t differing, first_differing; /* values; for cache pages, entries */
    double worst;                        /* the largest error, in scales */
    char difference[256];                /* the first, as a sentence about the tensor */
};

static inline struct pt_shape pt_vector_shape(const struct pt_vector *vector)
{
    return (struct pt_shape){vector->rank, vector->dims};
}

static inline uint64_t pt_vector_elements(const struct pt_vector *vector)
{
    return vector->dims[0] * (vector->rank == 2 ? vector->dims[1] : 1);
}

struct pt_vector_parameter {
    const char *key, *value;
    bool is_text; /* else the value is JSON */
};

/* A tensor of the pack that the answers rest on. */
struct pt_used_weight {
    const struct pt_tensor *tensor;
    bool proved;
};

struct pt_vectors {
    struct pt_arena arena;
    const char *operation, *formula;
    const char *precision, *derivation; /* NULL, with no tolerance, if every output is exact */
    double tolerance;
    PT_LIST(struct pt_vector_parameter) parameters;
    PT_LIST(struct pt_used_weight) weights;
    struct pt_vector items[PT_MAX_VECTORS];
    size_t count;
    bool complete; /* every answer was computed, and compared if that was asked */
    bool wrote;
    uint64_t output_bytes;
};

/* NULL after the last. */
const char *pt_operation_name(size_t index);

/* Reports what is wrong with a request whatever the pack. */
bool pt_check_vector_request(const struct pt_vector_request *request, struct pt_findings *findings);

/* For a request that passed. An output is written even if the check finds a difference. Free the vectors in
 * either case. */
bool pt_make_vectors(const struct pt_pack *pack, const struct pt_run *run, struct pt_vector_request request,
                     struct pt_vectors *vectors);
void pt_vectors_free(struct pt_vectors *vectors);

#endif
