/* Two packs, weight by weight. The first is the reference: relative errors are shares of its values. */
#ifndef PT_PIPELINE_DIFF_DIFF_H
#define PT_PIPELINE_DIFF_DIFF_H

#include "base/json.h"
#include "base/json_writer.h"
#include "formats/model/imatrix_weights.h"
#include "formats/model/modules.h"
#include "formats/rows/walk.h"
#include "pipeline/diff/sums.h"

/* Worst first. */
enum pt_likeness {
    PT_SHAPES_DIFFER,
    PT_ONLY_IN_A,
    PT_ONLY_IN_B,
    PT_VALUES_DIFFER,
    PT_NOT_COMPARED,
    PT_VALUES_EQUAL,
    PT_IDENTICAL, /* of one type, and with the same bits in every value */
    PT_LIKENESS_COUNT,
};

struct pt_pair {
    const char *name;
    const struct pt_weight *weights[2]; /* NULL on a side that lacks it */
    bool is_moved[2];                   /* see pt_weight_is_moved() */
    bool is_tied;                       /* one side stores no head, and its embedding stands in */
    enum pt_likeness likeness;
    /* NaN where nothing was measured. The first is infinite where no tolerance could cover the difference. */
    double relative_rms, largest_error, cosine;
    const struct pt_imatrix_entry *entry; /* may be NULL */
    /* The relative RMS with each column counted by its importance, or without an entry the plain one. It
     * orders the pairs, and the tolerance applies to it. */
    double weighted_rms;
    struct pt_sums sums;
    uint64_t summed; /* positions */
};

struct pt_setting_difference {
    const char *key;        /* with dots between the levels */
    const cJSON *values[2]; /* NULL on a side that lacks it */
};

/* The tensors whose names start alike, up to their first number. */
struct pt_layer {
    const char *stack; /* what stands before the number */
    uint64_t number;
    const struct pt_pair *worst;
};

struct pt_diff {
    struct pt_arena arena;
    const struct pt_imatrix *imatrix; /* may be NULL */
    struct pt_weights weights[2];
    struct pt_modules modules[2];
    bool has_other_modules; /* a checkpoint has some that a header has no form for */
    bool keys_agree;        /* that both would have in a header */
    cJSON *configs[2];
    PT_LIST(struct pt_pair) pairs; /* worst first */
    uint64_t counts[PT_LIKENESS_COUNT];
    struct {
        uint64_t tensors;
        double relative_rms, weighted_rms;
    } overall; /* of the pairs with an entry: the RMS of their figures, each counted by its size */
    PT_LIST(struct pt_layer) layers; /* by stack, then by number */
    PT_LIST(struct pt_setting_difference) settings;
    /* What else makes them two models: keys of the config, parts of the tokenizer, files beside the weights.
     */
    PT_LIST(const char *) deciding;
};

/* For packs without errors. What is wrong with either goes to its own findings; that they differ is no
 * finding yet. With an imatrix, which may be NULL, weights are compared in the form that it describes. Free
 * the diff in either case. */
bool pt_diff_packs(struct pt_diff *diff, const struct pt_pack *a, const struct pt_pack *b,
                   const struct pt_imatrix *imatrix, const struct pt_run *run);
void pt_diff_free(struct pt_diff *diff);

bool pt_pair_passes(const struct pt_pair *pair, double tolerance);
/* Whether it is a matrix that was measured, and with no entry to weigh it by. */
bool pt_pair_lacks_entry(const struct pt_pair *pair);
/* Reports what does not pass. Settings that change no result count only if the findings are strict. */
void pt_judge_diff(const struct pt_diff *diff, double tolerance, struct pt_findings *findings);

/* NULL is written as null. */
void pt_write_setting(struct pt_json_writer *json, const char *key, const cJSON *value);

/* The steps of pt_diff_packs(). */
/* Settles the likeness of each pair that is PT_NOT_COMPARED, if it can be. */
bool pt_compare_pairs(struct pt_diff *diff, const struct pt_run *run);
bool pt_compare_settings(struct pt_diff *diff);
bool pt_compare_companions(struct pt_diff *diff);
/* Reads a side's modules. To compare packs of two kinds, `with_weights` lists the weights that they stand
 * for too. */
bool pt_list_modules(struct pt_diff *diff, size_t side, bool with_weights);
bool pt_add_deciding(struct pt_diff *diff, const char *what);
bool pt_list_layers(struct pt_diff *diff);

/* Indexes one side's config, or the keys of its header, which then replace it. Free `flat` in either case. */
bool pt_lay_flat(struct pt_config *flat, struct pt_diff *diff, size_t side, bool as_header_keys);

typedef bool pt_wants_fn(const struct pt_pack *const packs[2], const char *name);
/* The first wanted companion that the other pack lacks, or has with other bytes; or NULL. */
const char *pt_find_other_file(struct pt_diff *diff, const struct pt_pack *const packs[2],
                               pt_wants_fn *wants);

bool pt_compare_tokenizers(struct pt_diff *diff, const struct pt_pack *const packs[2]);

#endif
