/* A family of one layer that has only the rules which a test gives it. JSON is written with ` for ". */
#ifndef PT_TESTS_PIPELINE_EXPORT_TOY_H
#define PT_TESTS_PIPELINE_EXPORT_TOY_H

#include "tests/pipeline/export/exports.h"

#define TOY_FILE "toy.json"
#define TOY "--family=toy.json"
/* What stands before the names of the layer's tensors. */
#define TOY_LAYER "model.layers.0."

/* The embedding and the config. */
struct model toy_model(void);
/* Writes the description. Either text may be empty; `members` ends with a comma. */
void describe_toy(const char *members, const char *rules);
/* An F32 tensor of the layer, whose values count up from `first`. */
void add_counting(struct model *model, const char *name, struct shape shape, unsigned first);
/* "[2, 3] 0 1 2 3 4 5", of a tensor under the name that the pack has without the description. */
const char *spelt_tensor(const char *pack, const char *name);

#endif
