#include "geometry/formula.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/memory.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_."

void pt_variables_set(struct pt_variables *variables, const char *name, uint64_t value)
{
    unsigned at = 0;
    while (at < variables->count && !pt_equal(variables->items[at].name, name))
        at++;
    if (at == PT_MAX_VARIABLES)
        return;
    variables->count += at == variables->count;
    variables->items[at].name = name;
    variables->items[at].value = value;
}

/* A number or a name. Returns what follows it, or NULL. */
static const char *read_word(const char *text, const struct pt_variables *variables, uint64_t *value)
{
    const char *rest = pt_parse_digits(text, value);
    if (rest)
        return rest;
    const char *end = text + strspn(text, NAME_CHARACTERS);
    for (unsigned i = 0; i < variables->count; i++) {
        if (pt_after_prefix(text, variables->items[i].name) == end) {
            *value = variables->items[i].value;
            return end;
        }
    }
    return NULL;
}

static bool apply(char sign, uint64_t left, uint64_t right, uint64_t *value)
{
    switch (sign) {
    case '*':
        return pt_multiply(left, right, value);
    case '/':
    case '%':
        *value = right == 0 ? 0 : sign == '/' ? left / right : left % right;
        return right != 0;
    case '+':
        return !__builtin_add_overflow(left, right, value);
    case '-':
        return !__builtin_sub_overflow(left, right, value);
    case '&':
        *value = left && right;
        return true;
    default:
        *value = sign == '<' ? left < right : sign == '>' ? left > right : left == right;
        return true;
    }
}

/* The first characters of the operators, loosest first. */
static const char *const levels[] = {"&", "<>=", "+-", "*/%"};

/* NOLINTNEXTLINE(misc-no-recursion): formulas are constants of this program */
static const char *read_level(const char *text, size_t level, const struct pt_variables *variables,
                              uint64_t *value)
{
    if (level == PT_COUNT(levels)) {
        text += strspn(text, " ");
        bool nested = *text == '(';
        text = nested ? read_level(text + 1, 0, variables, value) : read_word(text, variables, value);
        if (text && nested)
            text = pt_after_prefix(text, ")");
        return text ? text + strspn(text, " ") : NULL;
    }
    text = read_level(text, level + 1, variables, value);
    while (text && *text && strchr(levels[level], *text)) {
        char sign = *text;
        bool or_equal = text[1] == '=';
        uint64_t left = *value;
        uint64_t right = 0;
        text = read_level(text + 1 + (or_equal || text[1] == sign), level + 1, variables, &right);
        if (!apply(sign, left, right, value))
            return NULL;
        *value |= or_equal && left == right;
    }
    return text;
}

bool pt_formula_evaluate(const char *formula, const struct pt_variables *variables, uint64_t *value)
{
    const char *rest = read_level(formula, 0, variables, value);
    return rest && !*rest;
}

uint64_t pt_formula_value(const char *formula, const struct pt_variables *variables)
{
    uint64_t value = 0;
    return pt_formula_evaluate(formula, variables, &value) ? value : 0;
}

void pt_formula_substitute(const char *formula, const struct pt_variables *variables, struct pt_text *text)
{
    while (*formula) {
        uint64_t value = 0;
        size_t length = PT_MAX(strspn(formula, NAME_CHARACTERS), (size_t)1);
        if (read_word(formula, variables, &value))
            pt_text_format(text, "%" PRIu64, value);
        else
            pt_text_append(text, formula, length);
        formula += length;
    }
}
