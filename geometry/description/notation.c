/* Shapes in the notation of moves, such as "Hk*(q:Dk + v:r*Dv), H". A shape becomes its terms, and each
 * factor's size and stride a formula. */
#include "geometry/description/compiler.h"
#include "geometry/moves.h"

enum { MAX_SHAPE_BYTES = 512, MAX_NESTING = 6 };

/* A part of a shape that has no spaces. */
struct span {
    const char *start, *end;
};

struct terms {
    unsigned count;
    struct pt_term items[PT_MAX_TERMS];
};

struct parser {
    struct pt_compiler *compiler;
    const cJSON *node;
    unsigned axis, depth;
};

/* The first of `signs` outside all parentheses, or else the span's end. */
static const char *find(struct span span, const char *signs)
{
    int depth = 0;
    for (; span.start < span.end && (depth > 0 || !strchr(signs, *span.start)); span.start++)
        depth += (*span.start == '(') - (*span.start == ')');
    return span.start;
}

static const char *text_of(const struct parser *parser, struct span span)
{
    return pt_compiler_format(parser->compiler, "%.*s", (int)(span.end - span.start), span.start);
}

/* The formula for its size: it has no labels, primes, pairs() or reversed(). */
static const char *size_of(const struct parser *parser, struct span span)
{
    char plain[MAX_SHAPE_BYTES];
    size_t size = 0;
    for (const char *at = span.start; at < span.end;) {
        size_t length = PT_MAX(pt_name_length(at), (size_t)1);
        bool wraps = pt_after_prefix(at, "pairs(") || pt_after_prefix(at, "reversed(");
        size_t inner = wraps ? pt_name_length(at + length + 1) : 0;
        if (wraps && at[length + 1 + inner] == ')') {
            memcpy(plain + size, at + length + 1, inner);
            size += inner;
            length += inner + 2;
        } else if (at[length] == ':') {
            length++;
        } else if (!wraps && *at != '\'') {
            memcpy(plain + size, at, length);
            size += length;
        }
        at += length;
    }
    return text_of(parser, (struct span){plain, plain + size});
}

static const char *product_of(const struct parser *parser, const char *a, const char *b)
{
    return pt_equal(b, "1") ? a : pt_compiler_format(parser->compiler, "(%s)*%s", a, b);
}

static void add_factor(const struct parser *parser, struct terms *terms, struct pt_factor factor)
{
    for (struct pt_term *term = terms->items; term < terms->items + terms->count; term++) {
        for (unsigned i = 0; i < term->factor_count; i++) {
            if (pt_equal(term->factors[i].name, factor.name))
                pt_refuse_node(parser->compiler, parser->node,
                               "has the factor %s twice in a move; call one of them %s'", factor.name,
                               factor.name);
        }
        if (term->factor_count == PT_MAX_FACTORS)
            pt_refuse_node(parser->compiler, parser->node, "has a term with more than %d factors",
                           PT_MAX_FACTORS);
        else
            term->factors[term->factor_count++] = factor;
    }
}

static const char *add_label(const struct parser *parser, const char *labels, const char *label)
{
    const char *at = labels;
    while (*at && strcmp(at, label) < 0)
        at = strchr(at, ':') + 1;
    return pt_compiler_format(parser->compiler, "%.*s%s%s", (int)(at - labels), labels, label, at);
}

/* NOLINTBEGIN(misc-no-recursion): MAX_NESTING bounds it */

static void add_sum(struct parser *parser, struct terms *terms, struct span span, const char *stride);

static void add_product(struct parser *parser, struct terms *terms, struct span span, const char *stride)
{
    bool is_one_factor = find(span, "+-/%") < span.end;
    for (const char *at = span.start; at < span.end && !parser->compiler->failed;) {
        struct span own = {at, is_one_factor ? span.end : find((struct span){at, span.end}, "*")};
        at = own.end + 1;
        struct pt_factor factor = {
            .size = size_of(parser, own),
            .stride = at < span.end ? product_of(parser, size_of(parser, (struct span){at, span.end}), stride)
                                    : stride,
            .axis = parser->axis,
            .in_pairs = !is_one_factor && pt_after_prefix(own.start, "pairs("),
            .reversed = !is_one_factor && pt_after_prefix(own.start, "reversed(")};
        if (memchr(own.start, ':', (size_t)(own.end - own.start))) {
            if (is_one_factor || *own.start != '(' || parser->depth == MAX_NESTING)
                pt_refuse_node(parser->compiler, parser->node,
                               "has a label in %s, which is no sum of labelled terms", text_of(parser, own));
            else
                add_sum(parser, terms, (struct span){own.start + 1, own.end - 1}, factor.stride);
            continue;
        }
        if (factor.in_pairs || factor.reversed)
            own = (struct span){strchr(own.start, '(') + 1, own.end - 1};
        factor.name = text_of(parser, own);
        if (!pt_equal(factor.name, "1"))
            add_factor(parser, terms, factor);
    }
}

static void add_sum(struct parser *parser, struct terms *terms, struct span span, const char *stride)
{
    if (find(span, ":") == span.end) {
        add_product(parser, terms, span, stride);
        return;
    }
    const struct terms outer = *terms;
    terms->count = 0;
    parser->depth++;
    for (const char *at = span.start; at < span.end && !parser->compiler->failed;) {
        struct span own = {at, find((struct span){at, span.end}, "+")};
        size_t length = pt_name_length(at);
        if (length == 0 || at[length] != ':' || at + length + 1 >= own.end ||
            terms->count + outer.count > PT_MAX_TERMS) {
            pt_refuse_node(parser->compiler, parser->node,
                           "must have up to %d terms in a shape, and LABEL: before each of a sum",
                           PT_MAX_TERMS);
            break;
        }
        struct terms inner = outer;
        for (struct pt_term *term = inner.items; term < inner.items + inner.count; term++) {
            term->labels =
                add_label(parser, term->labels, text_of(parser, (struct span){at, at + length + 1}));
            if (at > span.start)
                term->starts[parser->axis] =
                    pt_compiler_format(parser->compiler, "%s+(%s)*%s", term->starts[parser->axis],
                                       size_of(parser, (struct span){span.start, at - 1}), stride);
        }
        add_product(parser, &inner, (struct span){at + length + 1, own.end}, stride);
        if (terms->count + inner.count > PT_MAX_TERMS)
            pt_refuse_node(parser->compiler, parser->node, "has a shape with more than %d terms",
                           PT_MAX_TERMS);
        for (unsigned i = 0; i < inner.count && terms->count < PT_MAX_TERMS; i++)
            terms->items[terms->count++] = inner.items[i];
        at = own.end + 1;
    }
    parser->depth--;
}

/* NOLINTEND(misc-no-recursion) */

static bool is_well_formed(struct span span)
{
    int depth = 0;
    for (const char *at = span.start; at < span.end && depth >= 0; at++) {
        depth += (*at == '(') - (*at == ')');
        if (strchr("?<>=!&|[", *at))
            return false;
    }
    return depth == 0;
}

void pt_compile_shape(struct pt_compiler *compiler, struct pt_rule *rule, const char *shape, bool is_moved,
                      unsigned *unlabelled, const cJSON *node)
{
    struct parser parser = {compiler, node, 0, 0};
    char text[MAX_SHAPE_BYTES] = "";
    struct span all = {text, text};
    for (char *end = text; shape && *shape && end < text + sizeof text - 1; shape++) {
        if (*shape != ' ')
            *end++ = *shape;
        all.end = end;
    }
    bool has_axes = all.end > text;
    if ((shape && *shape) || !is_well_formed(all))
        pt_refuse_node(compiler, node,
                       "must have a shape of up to %d bytes, made of sums and products; derive anything else",
                       MAX_SHAPE_BYTES);
    struct terms terms = {1, {{"", {"0", "0", "0", "0", "0"}, .factor_count = 0}}};
    if (rule->count)
        add_factor(&parser, &terms,
                   (struct pt_factor){rule->count, rule->count, "0", .numbers_tensors = true});
    for (const char *at = all.start; has_axes && at <= all.end && !compiler->failed; parser.axis++) {
        struct span axis = {at, find((struct span){at, all.end}, ",")};
        at = axis.end + 1;
        if (parser.axis == PT_MAX_RULE_RANK) {
            pt_refuse_node(compiler, node, "has a shape with more than %d axes", PT_MAX_RULE_RANK);
            return;
        }
        const char *size = pt_expect_formula(compiler, size_of(&parser, axis), node);
        rule->shape[rule->rank++] = size;
        if (is_moved)
            add_sum(&parser, &terms, axis, "1");
        else
            add_factor(&parser, &terms,
                       (struct pt_factor){pt_compiler_format(compiler, "#%u", parser.axis), size, "1",
                                          .axis = parser.axis});
    }
    if (!*terms.items->labels)
        terms.items->labels = pt_compiler_format(compiler, "#%u:", (*unlabelled)++);
    rule->terms = pt_arena_copy(compiler->arena, terms.items, terms.count, sizeof *terms.items);
    rule->term_count = rule->terms ? terms.count : 0;
    compiler->failed |= !rule->terms;
}

static const char *name_of(const struct pt_term *term)
{
    return *term->labels == '#' ? "with no label" : term->labels;
}

static void check_term(struct pt_compiler *compiler, const struct pt_rule *rule, const struct pt_term *term,
                       const struct pt_form *other, const cJSON *node)
{
    const struct pt_rule *holder = NULL;
    const struct pt_term *twin = pt_find_term(other, term->labels, &holder);
    if (!twin) {
        if (rule->is_gguf || other->side != PT_FORM_GGUF || !pt_term_is_unused(rule->group, term))
            pt_refuse_node(compiler, node, "gives %s a term %s that has no place in the form of %s",
                           rule->name, name_of(term), other->rules[0]->name);
        return;
    }
    for (const struct pt_factor *factor = term->factors; factor < term->factors + term->factor_count;
         factor++) {
        const struct pt_factor *match = pt_find_factor(twin, factor->name);
        if (match && match->numbers_tensors && (factor->in_pairs || factor->reversed))
            pt_refuse_node(compiler, node, "reorders %s, which numbers the tensors %s", factor->name,
                           holder->name);
        if (!match)
            pt_refuse_node(compiler, node,
                           "gives %s the factor %s, which %s lacks, so they do not hold the same elements",
                           rule->name, factor->name, holder->name);
    }
}

void pt_check_forms(struct pt_compiler *compiler, const struct pt_group *group, const cJSON *node)
{
    for (const struct pt_form *form = group->forms; form && !compiler->failed; form = form->next) {
        for (unsigned i = 0; i < form->count; i++) {
            const struct pt_rule *rule = form->rules[i];
            for (const struct pt_term *term = rule->terms; term < rule->terms + rule->term_count; term++) {
                const struct pt_rule *holder = NULL;
                if (pt_find_term(form, term->labels, &holder) != term)
                    pt_refuse_node(compiler, node, "has the term %s twice in the form of %s", name_of(term),
                                   rule->name);
                for (const struct pt_form *other = group->forms; other; other = other->next)
                    check_term(compiler, rule, term, other, node);
            }
        }
    }
}
