/* The formulas of family rules, such as "num_attention_heads*head_dim". They are kept as text so that a
 * finding can show the formula with its values. */
#ifndef PT_GEOMETRY_FORMULA_H
#define PT_GEOMETRY_FORMULA_H

#include "base/text.h"

enum { PT_MAX_VARIABLES = 80 };

struct pt_variables {
    unsigned count;
    struct {
        const char *name;
        uint64_t value;
    } items[PT_MAX_VARIABLES];
};

void pt_variables_set(struct pt_variables *variables, const char *name, uint64_t value);

/* A formula is numbers, names and parentheses, joined as in C by * / % + - < > <= >= == and &&. Division
 * rounds down. False on an unknown name, a division by zero, or a step whose result is negative or overflows.
 */
bool pt_formula_evaluate(const char *formula, const struct pt_variables *variables, uint64_t *value);
/* The same, with 0 for a formula that has no value. */
uint64_t pt_formula_value(const char *formula, const struct pt_variables *variables);
/* Appends the formula with each name replaced by its value. */
void pt_formula_substitute(const char *formula, const struct pt_variables *variables, struct pt_text *text);

#endif
