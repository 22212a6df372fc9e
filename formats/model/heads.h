/* The weights that come after pooling: dense layers, and a classifier's head. */
#ifndef PT_FORMATS_MODEL_HEADS_H
#define PT_FORMATS_MODEL_HEADS_H

#include "formats/model/modules.h"
#include "formats/model/weights.h"

/* GGUF's name for the matrix that has a row for each label. */
#define PT_SCORES_RULE "cls.output.weight"
/* The label of a row of zeros. Where llama.cpp takes a softmax, a lone score needs one beside it, and then
 * comes out as its sigmoid. */
#define PT_ZERO_LABEL "(zero)"

/* Whether the pack has the tensors of a sequence classifier that its family has rules for. */
bool pt_classifies(const struct pt_weights *weights);
/* The listed weight that a rule of that name gave, on either side; NULL if there is none. */
struct pt_weight *pt_weight_of_rule(const struct pt_weights *weights, const char *rule_name);

/* These two append the weights that a checkpoint's modules stand for, with the names of `side`. Dense layers
 * are read into memory, and the model is told their widths. */
bool pt_add_dense_weights(struct pt_weights *weights, const struct pt_modules *modules,
                          enum pt_side_of_form side);
bool pt_add_answer_rows(struct pt_weights *weights, const struct pt_modules *modules,
                        enum pt_side_of_form side);

/* These two turn a head of one row into GGUF's, and back. They leave any other as it is. */
bool pt_add_zero_row(struct pt_weights *weights);
bool pt_drop_zero_row(struct pt_weights *weights, struct pt_modules *modules);

#endif
