/* The formulas of family rules, such as "num_attention_heads*head_dim". They are kept as text so that a
 * finding can show the formula with its values. */
#ifndef PT_GEOMETRY_FORMULA_H
#define PT_GEOMETRY_FORMULA_H

#include "base/text.h"

enum { PT_MAX_VARIABLES = 32 };

struct pt_variables {
    unsigned count;
    struct {
        const char *name;
        uint64_t value;
    } items[PT_MAX_VARIABLES];
};

void pt_variables_set(struct pt_variables *variables, const char *name, uint64_t value);

/* A formula is numbers and names joined by * and / (which rounds down), taken left to right, with no spaces.
 * False on an unknown name, an overflow or a division by zero. */
bool pt_formula_evaluate(const char *formula, const struct pt_variables *variables, uint64_t *value);
/* Appends the formula with each name replaced by its value. */
void pt_formula_substitute(const char *formula, const struct pt_variables *variables, struct pt_text *text);

#endif
