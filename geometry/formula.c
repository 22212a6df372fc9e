#include "geometry/formula.h"

#include <inttypes.h>

#include "base/bytes.h"

void pt_variables_set(struct pt_variables *variables, const char *name, uint64_t value)
{
    if (variables->count < PT_MAX_VARIABLES) {
        variables->items[variables->count].name = name;
        variables->items[variables->count++].value = value;
    }
}

/* Returns what follows the operand, or NULL. */
static const char *read_operand(const char *text, const struct pt_variables *variables, uint64_t *value)
{
    const char *rest = pt_parse_digits(text, value);
    if (rest)
        return rest;
    const char *end = text + strcspn(text, "*/");
    for (unsigned i = 0; i < variables->count; i++) {
        if (pt_after_prefix(text, variables->items[i].name) == end) {
            *value = variables->items[i].value;
            return end;
        }
    }
    return NULL;
}

bool pt_formula_evaluate(const char *formula, const struct pt_variables *variables, uint64_t *value)
{
    const char *next = read_operand(formula, variables, value);
    while (next && *next) {
        bool divide = *next == '/';
        uint64_t operand = 0;
        next = read_operand(next + 1, variables, &operand);
        if (divide ? operand == 0 : !pt_multiply(*value, operand, value))
            return false;
        if (divide)
            *value /= operand;
    }
    return next != NULL;
}

void pt_formula_substitute(const char *formula, const struct pt_variables *variables, struct pt_text *text)
{
    uint64_t value = 0;
    for (const char *next = read_operand(formula, variables, &value); next;) {
        pt_text_format(text, "%" PRIu64 "%.1s", value, next);
        next = *next ? read_operand(next + 1, variables, &value) : NULL;
    }
}
