/* What an operation works with. It declares its parameters and vectors, begins, and then fetches inputs and
 * emits answers in pieces. Each piece goes straight to the output and to the comparison, so memory does not
 * depend on the length. A function that gives false or NULL has reported why. */
#ifndef PT_PIPELINE_VECTORS_JOB_H
#define PT_PIPELINE_VECTORS_JOB_H

#include "base/output.h"
#include "formats/rows/values.h"
#include "golden/ops/tolerance.h"
#include "pipeline/open/open_pack.h"
#include "pipeline/vectors/vectors.h"

/* The options that only some operations take. */
enum {
    PT_TAKES_TENSOR = 1 << 0,
    PT_TAKES_EXPERT = 1 << 1,
    PT_TAKES_LAYER = 1 << 2,
    PT_TAKES_INDEXER = 1 << 3,
    PT_TAKES_PAGE_ENTRIES = 1 << 4,
    PT_TAKES_TOKENS = 1 << 5,
    PT_TAKES_SEED = 1 << 6,
    PT_TAKES_PRECISION = 1 << 7,
    PT_TAKES_TOLERANCE = 1 << 8,
    PT_TAKES_ROUNDING = PT_TAKES_PRECISION | PT_TAKES_TOLERANCE,
};

struct pt_operation {
    const char *name;
    const char *formula;
    const char *input;      /* the main one, or NULL: a checked file that has it gives all the inputs */
    const char *rounded[6]; /* the outputs whose dtype shows an engine's precision; ends with NULL */
    unsigned takes;
    bool (*run)(struct pt_vector_job *job);
};

extern const struct pt_operation pt_linear_operation, pt_compressor_operation, pt_attention_keys_operation,
    pt_ngram_ids_operation, pt_ple_conv_operation, pt_fp8_ds_mla_operation;

#define PT_VECTORS_FORMAT "packtool-golden-1"
#define PT_SCALE_SUFFIX ".scale"

/* The most values that an operation holds in one buffer. */
#define PT_MAX_VECTOR_BUFFER ((uint64_t)1 << 21)

struct pt_vector_job {
    const struct pt_pack *pack;
    const struct pt_run *run;
    struct pt_findings *findings;
    const struct pt_operation *operation;
    struct pt_vector_request request;
    struct pt_vectors *vectors;
    struct pt_arena scratch; /* lasts as long as the job */
    const void *context;     /* the operation's, for its generators */

    struct pt_open_model opened; /* by an operation that is about a layer */
    struct pt_vector_file input, check;
    const struct pt_vector_file *inputs; /* one of those, or NULL if the inputs are seeded */
    enum pt_precision precision;
    double derived_tolerance; /* whatever the user put in its place */

    struct pt_output_file output; /* if the request has one */
    uint64_t done_bytes, total_bytes;
    bool failed; /* a declaration ran out of memory */
};

/* Declaring (declare.c). */

void pt_put_count(struct pt_vector_job *job, const char *key, uint64_t value);
void pt_put_real(struct pt_vector_job *job, const char *key, double value);
void pt_put_bool(struct pt_vector_job *job, const char *key, bool value);
void pt_put_text(struct pt_vector_job *job, const char *key, const char *value);
void pt_put_list(struct pt_vector_job *job, const char *key, const uint64_t *values, size_t count);
/* The tolerance of the job's precision, for sums of `terms` terms in all; `scale` says how the scales come.
 */
void pt_derive_tolerance(struct pt_vector_job *job, uint64_t terms, const char *scale);
/* Any other. */
void pt_set_tolerance(struct pt_vector_job *job, double tolerance, const char *derivation);
/* In the order of the computation. A vector has one axis or two; the caller sets what else it needs. */
struct pt_vector *pt_declare(struct pt_vector_job *job, enum pt_vector_role role, const char *name,
                             enum pt_type type, struct pt_shape shape, const char *about);
#define pt_declare_input(job, ...) pt_declare(job, PT_VECTOR_INPUT, __VA_ARGS__)
#define pt_declare_exact(job, ...) pt_declare(job, PT_VECTOR_EXACT, __VA_ARGS__)
#define pt_declare_rounded(job, name, ...) pt_declare(job, PT_VECTOR_ROUNDED, name, PT_F64, __VA_ARGS__)
/* Ends the declarations: checks the user's files against them, and writes the header and the inputs. */
bool pt_begin(struct pt_vector_job *job);

/* Inputs (inputs.c). */

/* Axes of length 1, such as an engine's batch, make no difference. */
bool pt_shapes_alike(struct pt_shape a, struct pt_shape b);
/* The rows of `width` values that the input `name` has, or that the user asked for, or else `usual`. Puts the
 * length and the seed among the parameters. `name` is NULL for an operation without inputs. */
bool pt_choose_length(struct pt_vector_job *job, const char *name, uint64_t width, uint64_t usual,
                      uint64_t *length);
bool pt_bind_input(struct pt_vector_job *job, struct pt_vector *vector);
bool pt_fetch(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t first, size_t count,
              double *values);
/* Depends on the seed, the vector's name and the index alone. */
uint64_t pt_random_bits(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index);
/* A generator: multiples of 1/64 with a root mean square of about 1, exact in every precision. */
double pt_random_activation(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index);

/* Outputs (outputs.c). */

bool pt_write_header(struct pt_vector_job *job);
/* For an input or an exact output. These do not compare. */
bool pt_write_values(struct pt_vector_job *job, const struct pt_vector *vector, uint64_t first, size_t count,
                     const double *values);
bool pt_write_bytes(struct pt_vector_job *job, uint64_t offset, const void *bytes, size_t size);
/* These write and compare. */
bool pt_emit_exact(struct pt_vector_job *job, struct pt_vector *vector, uint64_t first, size_t count,
                   const double *values);
bool pt_emit_answers(struct pt_vector_job *job, struct pt_vector *vector, uint64_t first, size_t count,
                     const struct pt_answer *answers);
/* As the file has it, and as the comparison uses it. */
float pt_stored_scale(const struct pt_vector_job *job, double scale);

/* Comparing (compare.c). */

/* Finds the outputs in the checked file. */
bool pt_bind_outputs(struct pt_vector_job *job);
/* `scales` is NULL for an exact output. */
bool pt_compare(const struct pt_vector_job *job, struct pt_vector *vector, uint64_t first, size_t count,
                const double *expected, const float *scales);
void pt_note_difference(struct pt_vector *vector, uint64_t index, const char *format, ...) PT_PRINTF(3, 4);
/* Reports the first output that differs, and what the file lacks. */
void pt_conclude_check(struct pt_vector_job *job);

/* The pack's weights, in double precision (weights.c). */

/* Records that the answers rest on the tensor, and proves it, so that a damaged container yields none. One
 * of which only a part is needed is proved only in a container, and only if that takes no more than seconds.
 */
bool pt_use_weight(struct pt_vector_job *job, const struct pt_tensor *tensor, bool whole);
/* The same for a tensor that a family's rules give that name and shape, ignoring axes of length 1. */
const struct pt_tensor *pt_need_weight(struct pt_vector_job *job, const char *name, uint64_t rows,
                                       uint64_t columns);

/* Refuses a weight that is not finite. `narrow` is room for `count` more. */
bool pt_read_weights(const struct pt_vector_job *job, struct pt_value_reader *reader, uint64_t first,
                     size_t count, float *narrow, double *values);
/* A range of a tensor, in scratch memory. NULL for no tensor. */
const double *pt_load_weights(struct pt_vector_job *job, const struct pt_tensor *tensor, uint64_t first,
                              uint64_t count);
/* Scratch memory for `rows` rows of `width` items, if that is within PT_MAX_VECTOR_BUFFER. */
void *pt_buffer(struct pt_vector_job *job, uint64_t rows, uint64_t width, size_t size);

#endif
