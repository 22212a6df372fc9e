/* A formula is computed as it is parsed. A branch that is not taken is parsed with `live` off. */
#include "geometry/formula.h"

#include <math.h>
#include <stdio.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define NULL_VALUE ((struct pt_result){.kind = PT_NULL})

/* A step is a token, or an item of a list that is passed. An item that is made costs memory too. */
enum { MAX_DEPTH = 96, MAX_STEPS = 40000000, STEPS_FOR_AN_ITEM = 100, MAX_ARGUMENTS = 2 };

/* Those over the layers come first, then those of one argument, then those of two. */
enum function {
    ANY,
    ALL,
    SUM,
    MOST,
    FIRST,
    EACH,
    FLOOR,
    CEIL,
    ROUND,
    SQRT,
    LOG,
    ABS,
    REAL,
    LENGTH,
    HAS,
    VALUES,
    SIZE,
    POW,
    MIN,
    MAX,
    COUNT,
    POSITION,
    AT,
    NO_FUNCTION
};
static const char *const function_names[NO_FUNCTION] = {
    "any",  "all",    "sum", "most",   "first", "each", "floor", "ceil", "round", "sqrt",     "log", "abs",
    "real", "length", "has", "values", "size",  "pow",  "min",   "max",  "count", "position", "at"};

struct parser {
    const char *at;
    const char *problem; /* the first place that could not be parsed */
    struct pt_scope scope;
    bool live, checks;
};

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */

static struct pt_result read_choice(struct parser *parser);

size_t pt_name_length(const char *text)
{
    return *text && strchr(LETTERS, *text) ? strspn(text, LETTERS "0123456789.") : 0;
}

static struct pt_result fail(struct parser *parser)
{
    parser->problem = parser->problem ? parser->problem : parser->at;
    parser->at = "";
    return PT_NO_RESULT;
}

static bool spend(struct parser *parser, uint64_t steps)
{
    parser->scope.memory->steps += steps;
    parser->scope.memory->is_spent |= parser->scope.memory->steps > MAX_STEPS;
    if (parser->scope.memory->is_spent)
        fail(parser);
    return !parser->problem;
}

/* Lists that hold each other would double the work of a comparison with each level. */
static void append(struct parser *parser, struct pt_result *list, struct pt_result item)
{
    if (item.kind == PT_LIST)
        *list = PT_NO_RESULT;
    else if (spend(parser, STEPS_FOR_AN_ITEM + item.size))
        pt_result_append(list, item, &parser->scope.memory->arena);
}

static bool take(struct parser *parser, const char *token)
{
    while (*parser->at == ' ')
        parser->at++;
    const char *rest = *parser->at == *token ? pt_after_prefix(parser->at, token) : NULL;
    if (!rest || pt_name_length(parser->at) > strlen(token))
        return false;
    parser->at = rest;
    return true;
}

static void expect(struct parser *parser, const char *token)
{
    if (!take(parser, token))
        fail(parser);
}

static struct pt_result number(double value, bool is_whole)
{
    if (!isfinite(value) || (is_whole && fabs(value) >= PT_MAX_WHOLE))
        return PT_NO_RESULT;
    return (struct pt_result){is_whole ? PT_WHOLE : PT_REAL, .number = value};
}

static uint64_t count_in(struct parser *parser, struct pt_result list, struct pt_result wanted)
{
    uint64_t count = 0;
    for (const cJSON *item = list.list ? list.list->child : NULL; item && spend(parser, 1); item = item->next)
        count += pt_results_equal(pt_result_of(item), wanted);
    for (size_t i = 0; wanted.size == 1 && i < list.size && spend(parser, 1); i++)
        count += list.word[i] == *wanted.word;
    return count;
}

static struct pt_result position_in(struct parser *parser, struct pt_result list, struct pt_result wanted)
{
    uint64_t position = 0;
    for (const cJSON *item = list.list ? list.list->child : NULL; item && spend(parser, 1);
         item = item->next, position++) {
        if (pt_results_equal(pt_result_of(item), wanted))
            return pt_whole(position);
    }
    return NULL_VALUE;
}

static struct pt_result item_of(struct parser *parser, struct pt_result whole, struct pt_result key)
{
    if (whole.kind < PT_WORD || key.kind == PT_NO_VALUE)
        return key.kind == PT_NO_VALUE ? PT_NO_RESULT : whole;
    if (whole.kind == PT_WORD)
        return pt_is_count(key) && key.number < (double)whole.size
                   ? (struct pt_result){PT_WORD, .word = whole.word + (size_t)key.number, .size = 1}
                   : NULL_VALUE;
    uint64_t position = 0;
    for (const cJSON *item = whole.list ? whole.list->child : NULL; item && spend(parser, 1);
         item = item->next, position++) {
        /* An object may be keyed by numbers, such as "05". */
        uint64_t own = position;
        bool is_numbered = !item->string || pt_parse_count(item->string, 0, UINT32_MAX, &own);
        if ((item->string && pt_is_word(key, item->string)) ||
            (is_numbered && pt_is_count(key) && key.number == (double)own))
            return pt_result_of(item);
    }
    return NULL_VALUE;
}

static struct pt_result apply(struct parser *parser, const char *sign, struct pt_result a, struct pt_result b)
{
    if (a.kind == PT_NO_VALUE || b.kind == PT_NO_VALUE)
        return PT_NO_RESULT;
    if (*sign == '=' || *sign == '!')
        return spend(parser, a.size + pt_setting_length(a.list))
                   ? pt_switch(pt_results_equal(a, b) == (*sign == '='))
                   : PT_NO_RESULT;
    if (*sign == 'i')
        return pt_is_number(b) ? PT_NO_RESULT : pt_switch(count_in(parser, b, a) > 0);
    if (!pt_is_number(a) || !pt_is_number(b))
        return PT_NO_RESULT;
    double x = a.number;
    double y = b.number;
    bool whole = a.kind != PT_REAL && b.kind != PT_REAL;
    switch (*sign) {
    case '<':
    case '>':
        return pt_switch((*sign == '<' ? x < y : x > y) || (sign[1] == '=' && x == y));
    case '+':
        return number(x + y, whole);
    case '-':
        return number(x - y, whole);
    case '*':
        return number(x * y, whole);
    default:
        break;
    }
    /* As in Python, the remainder has the divisor's sign. */
    double remainder = fmod(x, y);
    remainder += remainder != 0 && (remainder < 0) != (y < 0) ? y : 0;
    return number(*sign == '%' ? remainder + 0.0 : whole ? (x - remainder) / y : x / y, whole);
}

static struct pt_result read_in_layer(struct parser *parser, uint64_t layer)
{
    struct pt_scope outer = parser->scope;
    parser->scope.in_layer = true;
    parser->scope.layer = layer;
    struct pt_result result = read_choice(parser);
    parser->scope = outer;
    return result;
}

static struct pt_result read_unless(struct parser *parser, bool skipped,
                                    struct pt_result (*read)(struct parser *))
{
    bool live = parser->live;
    parser->live &= !skipped;
    struct pt_result result = read(parser);
    parser->live = live;
    return result;
}

/* Adds one layer's item to the result so far. Returns whether that settles it. */
static bool fold(struct parser *parser, enum function function, struct pt_result item,
                 struct pt_result *result)
{
    if (item.kind == PT_NO_VALUE) {
        *result = item;
        return true;
    }
    if (function == ANY || function == ALL)
        *result = pt_switch(pt_is_true(item));
    else if (function == SUM)
        *result = apply(parser, "+", *result, item);
    else if (item.kind == PT_NULL)
        return false;
    else if (function == EACH)
        append(parser, result, item);
    else if (result->kind == PT_NULL || item.number > result->number)
        *result = item;
    return result->kind == PT_NO_VALUE || function == FIRST || function == (pt_is_true(item) ? ANY : ALL);
}

static struct pt_result read_over_layers(struct parser *parser, enum function function)
{
    struct pt_result result = function == ANY || function == ALL ? pt_switch(function == ALL)
                              : function == SUM                  ? pt_whole(0)
                              : function == EACH                 ? (struct pt_result){.kind = PT_LIST}
                                                                 : NULL_VALUE;
    const char *start = parser->at;
    uint64_t local_reads = parser->scope.memory->local_reads;
    struct pt_result layers =
        parser->live ? parser->scope.name(&parser->scope, "num_hidden_layers") : PT_NO_RESULT;
    bool settled = !pt_is_count(layers);
    for (uint64_t layer = 0; !settled && !parser->problem && (double)layer < layers.number; layer++) {
        parser->at = start;
        settled = fold(parser, function, read_in_layer(parser, layer), &result);
    }
    if (parser->at == start)
        read_unless(parser, true, read_choice);
    parser->scope.memory->local_reads = local_reads;
    return pt_is_count(layers) ? result : PT_NO_RESULT;
}

static struct pt_result ask_of_tensor(const struct parser *parser, enum function function,
                                      const struct pt_result *arguments)
{
    char rule[PT_MAX_FORMULA_NAME];
    if (arguments->kind != PT_WORD || arguments->size >= sizeof rule || !pt_is_count(arguments[1]))
        return PT_NO_RESULT;
    snprintf(rule, sizeof rule, "%.*s", (int)arguments->size, arguments->word);
    parser->scope.memory->local_reads++;
    return parser->scope.tensor(&parser->scope, function_names[function], rule,
                                (uint64_t)arguments[1].number);
}

static struct pt_result call(struct parser *parser, enum function function, struct pt_result a,
                             struct pt_result b)
{
    static double (*const unary[])(double) = {
        [FLOOR] = floor, [CEIL] = ceil, [ROUND] = round, [SQRT] = sqrt, [LOG] = log, [ABS] = fabs};
    if (a.kind == PT_NO_VALUE || b.kind == PT_NO_VALUE)
        return PT_NO_RESULT;
    if (function == LENGTH) {
        uint64_t length = a.size + (cJSON_IsObject(a.list) ? (uint64_t)cJSON_GetArraySize(a.list)
                                                           : pt_setting_length(a.list));
        return spend(parser, a.list ? length : 0) ? pt_whole(length) : PT_NO_RESULT;
    }
    if (function == COUNT)
        return pt_whole(count_in(parser, a, b));
    if (function == POSITION)
        return position_in(parser, a, b);
    if (!pt_is_number(a) || !pt_is_number(b))
        return PT_NO_RESULT;
    if (function <= ABS)
        return number(unary[function](a.number), function <= ROUND || (function == ABS && a.kind != PT_REAL));
    if (function == MIN || function == MAX)
        return (a.number < b.number) == (function == MIN) ? a : b;
    return number(function == POW ? pow(a.number, b.number) : a.number, false);
}

static struct pt_result read_call(struct parser *parser, const char *name, const char *start)
{
    enum function function = ANY;
    while (function < NO_FUNCTION && !pt_equal(function_names[function], name))
        function++;
    if (function <= EACH)
        return read_over_layers(parser, function);
    if (function == NO_FUNCTION) {
        parser->at = start;
        return fail(parser);
    }
    bool takes_two = function >= SIZE;
    struct pt_result arguments[MAX_ARGUMENTS] = {read_choice(parser), pt_whole(0)};
    if (takes_two)
        expect(parser, ",");
    if (function == AT) {
        struct pt_result result =
            read_in_layer(parser, pt_is_count(*arguments) ? (uint64_t)arguments->number : 0);
        return pt_is_count(*arguments) ? result : PT_NO_RESULT;
    }
    if (takes_two)
        arguments[1] = read_choice(parser);
    if (function < HAS || function > SIZE)
        return parser->live ? call(parser, function, arguments[0], arguments[1]) : PT_NO_RESULT;
    if (parser->checks && arguments->kind == PT_WORD) {
        arguments[1] = pt_whole(0);
        parser->problem =
            parser->problem || ask_of_tensor(parser, function, arguments).kind ? parser->problem : start;
    }
    return parser->live ? ask_of_tensor(parser, function, arguments) : PT_NO_RESULT;
}

static struct pt_result read_name(struct parser *parser)
{
    char name[PT_MAX_FORMULA_NAME];
    const char *start = parser->at;
    size_t length = pt_name_length(start);
    if (length == 0 || length >= sizeof name)
        return fail(parser);
    memcpy(name, start, length);
    name[length] = '\0';
    parser->at += length;
    if (take(parser, "(")) {
        struct pt_result result = read_call(parser, name, start);
        expect(parser, ")");
        return result;
    }
    if (pt_equal(name, "true") || pt_equal(name, "false") || pt_equal(name, "null"))
        return *name == 'n' ? NULL_VALUE : pt_switch(*name == 't');
    if (pt_equal(name, "layer") || pt_equal(name, "index")) {
        parser->scope.memory->local_reads += parser->live;
        return *name == 'i'             ? pt_whole(parser->scope.index)
               : parser->scope.in_layer ? pt_whole(parser->scope.layer)
                                        : PT_NO_RESULT;
    }
    struct pt_result result =
        parser->live || parser->checks ? parser->scope.name(&parser->scope, name) : PT_NO_RESULT;
    if (parser->checks && result.kind == PT_NO_VALUE) {
        parser->at = start;
        fail(parser);
    }
    return result;
}

static struct pt_result read_list(struct parser *parser)
{
    struct pt_result list = {.kind = PT_LIST};
    if (take(parser, "]"))
        return list;
    do {
        struct pt_result item = read_choice(parser);
        if (parser->live)
            append(parser, &list, item);
    } while (take(parser, ","));
    expect(parser, "]");
    return list;
}

static struct pt_result read_primary(struct parser *parser)
{
    if (take(parser, "(")) {
        struct pt_result result = read_choice(parser);
        expect(parser, ")");
        return result;
    }
    if (take(parser, "["))
        return read_list(parser);
    const char *start = parser->at;
    if (*start == '\'') {
        const char *end = strchr(start + 1, '\'');
        if (!end)
            return fail(parser);
        parser->at = end + 1;
        return (struct pt_result){PT_WORD, .word = start + 1, .size = (size_t)(end - start - 1)};
    }
    size_t digits = strspn(start, "0123456789");
    if (digits == 0)
        return read_name(parser);
    char *end = NULL;
    double value = strtod(start, &end);
    parser->at = end;
    return number(value, end == start + digits);
}

static struct pt_result read_unary(struct parser *parser)
{
    struct pt_formula_memory *memory = parser->scope.memory;
    memory->is_spent |= memory->depth == MAX_DEPTH;
    if (!spend(parser, 1))
        return PT_NO_RESULT;
    memory->depth++;
    struct pt_result result;
    if (take(parser, "!")) {
        result = read_unary(parser);
        result = result.kind ? pt_switch(!pt_is_true(result)) : result;
    } else if (take(parser, "-")) {
        result = apply(parser, "-", pt_whole(0), read_unary(parser));
    } else {
        for (result = read_primary(parser); take(parser, "["); expect(parser, "]"))
            result = item_of(parser, result, read_choice(parser));
    }
    memory->depth--;
    return result;
}

/* Loosest first. An operator comes before any other that it starts with. */
static const char *const operators[][8] = {
    {"??"}, {"||"}, {"&&"}, {"==", "!=", "<=", ">=", "<", ">", "in"}, {"+", "-"}, {"*", "/", "%"}};
enum { OR_ELSE, OR, AND };

static struct pt_result read_level(struct parser *parser, size_t level)
{
    if (level == PT_COUNT(operators))
        return read_unary(parser);
    struct pt_result left = read_level(parser, level + 1);
    for (const char *const *sign = operators[level]; *sign;) {
        if (!take(parser, *sign)) {
            sign++;
            continue;
        }
        bool settled =
            level <= AND && (left.kind == PT_NO_VALUE ||
                             (level == OR_ELSE ? left.kind != PT_NULL : pt_is_true(left) == (level == OR)));
        bool live = parser->live;
        parser->live &= !settled;
        struct pt_result right = read_level(parser, level + 1);
        parser->live = live;
        left = level > AND ? apply(parser, *sign, left, right) : settled ? left : right;
        if ((level == OR || level == AND) && left.kind)
            left = pt_switch(pt_is_true(left));
        sign = operators[level];
    }
    return left;
}

static struct pt_result read_choice(struct parser *parser)
{
    struct pt_formula_memory *memory = parser->scope.memory;
    struct pt_result condition = read_level(parser, 0);
    if (!take(parser, "?"))
        return condition;
    if (memory->depth == MAX_DEPTH)
        return fail(parser);
    memory->depth++;
    bool holds = pt_is_true(condition);
    struct pt_result then = read_unless(parser, !holds, read_choice);
    expect(parser, ":");
    struct pt_result otherwise = read_unless(parser, holds || !condition.kind, read_choice);
    memory->depth--;
    return !condition.kind ? PT_NO_RESULT : holds ? then : otherwise;
}

/* NOLINTEND(misc-no-recursion) */

struct pt_result pt_evaluate(const char *formula, const struct pt_scope *scope)
{
    struct parser parser = {formula, .scope = *scope, .live = true};
    struct pt_result result = read_choice(&parser);
    return parser.problem || *parser.at ? PT_NO_RESULT : result;
}

const char *pt_check_formula(const char *formula, const struct pt_scope *scope)
{
    struct parser parser = {formula, .scope = *scope, .checks = true};
    read_choice(&parser);
    return parser.problem ? parser.problem : *parser.at ? parser.at : NULL;
}
