/* Where an adapter's changes fall among the tensors of a base. The adapter has the names and forms of the
 * trainer's model, and the base may have stacked, split or reordered those. */
#ifndef PT_FORMATS_ADAPTER_PLACING_H
#define PT_FORMATS_ADAPTER_PLACING_H

#include "formats/adapter/adapter.h"
#include "formats/model/weights.h"

#define PT_MERGE_INSTEAD "Merge it instead, with `packtool export BASE --adapter ADAPTER`."
#define PT_MERGE_ORIGINAL "Merge the adapter into the model's original checkpoint."

/* Some of the elements of a changed weight, and the tensor that holds them. */
struct pt_share {
    const char *name; /* of that tensor, which the base may lack */
    struct pt_shape shape;
    const struct pt_group *group; /* NULL if no rule has it */
    const struct pt_change *change;
    struct pt_shape own_shape; /* of the changed weight */
    struct pt_copy copy;
    struct pt_value_step step;
    bool inputs_first; /* the changed weight is [inputs, outputs] */
    bool is_flipped;   /* the tensor's planes hold the transposes, and `copy` goes to those */
};

typedef PT_LIST(struct pt_share) pt_shares;

/* The shares, sorted by their tensors: those that the base holds, or with `for_gguf` those of its GGUF file.
 * It reports each change that does not fit, and leaves it out. False only if memory ran out. */
bool pt_place_changes(pt_shares *shares, const struct pt_adapter *adapter, struct pt_weights *base,
                      bool for_gguf);

pt_compare_fn pt_compare_shares;
/* Where the shares of the first one's tensor end. */
const struct pt_share *pt_end_of_tensor(const struct pt_share *first, const pt_shares *shares);

/* 0 if the base does not say. */
uint64_t pt_vocabulary_rows(const struct pt_weights *base);
/* Whether it is of a head for labels or answers, which a base need not have. */
bool pt_is_task_head(const char *name);

/* factors.c */

/* The product of `left` and `right` is what the shares add to their tensor, in the order of its planes. */
struct pt_factors {
    uint64_t matrices, rows, columns, rank;
    struct pt_weight left, right; /* [matrices, rows, rank] and [matrices, rank, columns] */
    struct pt_weight magnitudes;  /* for each row, or each column; no parts unless it is DoRA */
    bool magnitudes_by_column;
};

struct pt_factor_request {
    /* If not 0, the product is to be multiplied by this over its rank, so the factors lack that. */
    double alpha;
    bool turns_right; /* to [matrices, columns, rank] */
};

/* For the shares of one tensor. The rank is 0 if none has a product. False, and reported, if the tensor's
 * form mixes the rows and columns of one. */
bool pt_join_factors(struct pt_factors *factors, const struct pt_share *first, const struct pt_share *end,
                     struct pt_factor_request request, struct pt_arena *arena);

#endif
