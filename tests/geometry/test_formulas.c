/* The language of formulas, apart from any model. */
#include "geometry/formula.h"
#include "tests/support/test.h"

enum { LAYERS = 5 };

static struct pt_result look_up(const struct pt_scope *scope, const char *name)
{
    if (pt_equal(name, "num_hidden_layers"))
        return pt_whole(LAYERS);
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(scope->owner, name);
    return value ? pt_result_of(value) : (struct pt_result){0};
}

/* "none" if it has no value. A real number has an r after it. */
static const char *value_of(const char *formula)
{
    static const char names[] =
        "{\"n\": 7, \"unset\": null, \"kinds\": [\"a\", \"b\", \"a\"], \"word\": \"M*E\","
        "\"by_layer\": {\"03\": 9, \"name\": 4}}";
    struct pt_findings findings = PT_FINDINGS_INIT;
    struct pt_formula_memory memory = {.arena.findings = &findings};
    cJSON *owner = cJSON_Parse(names);
    struct pt_result result = pt_evaluate(formula, &(struct pt_scope){owner, look_up, .memory = &memory});
    struct pt_text spelt = {.findings = &findings};
    pt_describe_result(result, &spelt);
    const char *found =
        result.kind ? text("%s%s", pt_text_string(&spelt), result.kind == PT_REAL ? "r" : "") : "none";
    pt_text_free(&spelt);
    cJSON_Delete(owner);
    pt_arena_free(&memory.arena);
    return found;
}

static void expect_values(const char *const (*rows)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        name_row("%s", rows[i][0]);
        expect_text(value_of(rows[i][0]), rows[i][1]);
    }
}

TEST(arithmetic_is_pythons)
{
    static const char *const rows[][2] = {
        {"2+3*4", "14"},    {"(2+3)*4", "20"},    {"20-4-3", "13"},   {"n/2", "3"},
        {"-n/2", "-4"},     {"-n%3", "2"},        {"n/2*2", "6"},     {"real(n)/2", "3.5r"},
        {"n/2.0", "3.5r"},  {"1e2", "100r"},      {"true+true", "2"}, {"floor(2.7)", "2"},
        {"ceil(2.1)", "3"}, {"round(2.6)", "3"},  {"sqrt(16)", "4r"}, {"log(1)", "0r"},
        {"abs(2-n)", "5"},  {"pow(2, 5)", "32r"}, {"min(n, 3)", "3"}, {"max(n, 3)", "7"},
    };
    expect_values(rows, COUNT(rows));
}

TEST(conditions_and_choices)
{
    static const char *const rows[][2] = {
        {"n >= 7", "true"},         {"n > 7", "false"},
        {"n <= 6", "false"},        {"n != 7", "false"},
        {"n == 7.0", "true"},       {"0.1 == 0.10000000149", "true"},
        {"word == 'M*E'", "true"},  {"unset == 0", "false"},
        {"1 || 0 && 0", "true"},    {"!unset && !'' && ![] && !0", "true"},
        {"n ? 1 : 0 ? 2 : 3", "1"}, {"0 ? 1 : 0 ? 2 : 3", "3"},
        {"unset ?? n", "7"},        {"0 ?? n", "0"},
        {"'b' in kinds", "true"},   {"'c' in kinds", "false"},
        {"'*' in word", "true"},    {"1 in unset", "false"},
    };
    expect_values(rows, COUNT(rows));
}

TEST(lists_words_and_layers)
{
    static const char *const rows[][2] = {
        {"kinds[1]", "b"},
        {"kinds[3]", "null"},
        {"word[2]", "E"},
        {"word[3]", "null"},
        {"n[40]", "7"},
        {"by_layer[3]", "9"},
        {"by_layer['name']", "4"},
        {"by_layer[0]", "null"},
        {"[1, n][1]", "7"},
        {"length(kinds)", "3"},
        {"length(word)", "3"},
        {"length(by_layer)", "2"},
        {"count(kinds, 'a')", "2"},
        {"position(kinds, 'b')", "1"},
        {"position(kinds, 'c')", "null"},
        {"any(layer == 4)", "true"},
        {"any(layer == 5)", "false"},
        {"all(layer < 5)", "true"},
        {"all(layer < 4)", "false"},
        {"sum(layer)", "10"},
        {"most(layer % 3)", "2"},
        {"first(layer > 1 ? layer : null)", "2"},
        {"each(layer % 2 ? layer : null) == [1, 3]", "true"},
        {"at(3, layer*n)", "21"},
        {"sum(sum(layer))", "50"},
    };
    expect_values(rows, COUNT(rows));
}

/* A false in its place would let a wrong model pass. */
TEST(a_fault_has_no_value_and_is_never_false)
{
    static const char *const faulty[] = {
        "unset + 1",
        "unset < 1",
        "n/0",
        "n%0",
        "sqrt(-1)",
        "word*2",
        "stranger",
        "layer",
        "!stranger",
        "stranger ? 1 : 1",
        "stranger ?? 1",
        "stranger == stranger",
        "stranger || true",
        "1 && stranger",
        "any(stranger)",
        "[stranger]",
        "[[1]]",
        "each(kinds)",
        "94906267*94906267",
        "1 in n",
        "",
        "1 +",
        "(1",
        "1 2",
        "'open",
        "sine(1)",
        "min(1)",
        "1 ? 2",
    };
    for (size_t i = 0; i < COUNT(faulty); i++) {
        name_row("%s", faulty[i]);
        expect_text(value_of(faulty[i]), "none");
    }
    static const char *const not_taken[][2] = {{"true || stranger", "true"},
                                               {"false && n/0", "false"},
                                               {"n ? 1 : stranger", "1"},
                                               {"n ?? stranger", "7"}};
    expect_values(not_taken, COUNT(not_taken));
}

TEST(depth_and_work_are_bounded)
{
    expect_text(value_of(text("%s1%s", repeated("(", 90), repeated(")", 90))), "1");
    expect_text(value_of(text("%s1%s", repeated("(", 100), repeated(")", 100))), "none");
    expect_text(value_of(text("%s1", repeated("0 ? 0 : ", 100))), "none");
    expect_text(value_of(text("%s1%s", repeated("sum(", 4), repeated(")", 4))), "625");
    /* This is 5^30 steps, and each of its lists costs as much as a hundred. */
    expect_text(value_of(text("%s[1, 2][0]%s", repeated("sum(", 30), repeated(")", 30))), "none");
}

RUN(CASE(arithmetic_is_pythons), CASE(conditions_and_choices), CASE(lists_words_and_layers),
    CASE(a_fault_has_no_value_and_is_never_false), CASE(depth_and_work_are_bounded))
