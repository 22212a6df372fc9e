#include "formats/model/recipes.h"

#include <strings.h>

#define V PT_MATRIX_VALUE
#define OUT PT_MATRIX_ATTENTION_OUTPUT
#define DOWN PT_MATRIX_DOWN
#define ALWAYS 0
#define MIXTRAL_OUT \
    { \
        OUT, PT_IF_EIGHT_EXPERTS, PT_Q5_K \
    }

/* Of the recipes with one base, the usual one comes first. */
/* clang-format off */
const struct pt_recipe pt_recipes[] = {
    {"f32", .file_type = 0, PT_F32},
    {"f16", .file_type = 1, PT_F16},
    {"bf16", .file_type = 32, PT_BF16},
    {"q8_0", .file_type = 7, PT_Q8_0},
    {"q6_k", .file_type = 18, PT_Q6_K},
    {"q5_k_m", "q5_k", 17, PT_Q5_K, .rules = {
        {V, PT_IF_FAVOURED, PT_Q6_K}, {DOWN, PT_IF_FAVOURED, PT_Q6_K}}},
    {"q5_k_s", .file_type = 16, PT_Q5_K},
    {"q5_1", .file_type = 9, PT_Q5_1},
    {"q5_0", .file_type = 8, PT_Q5_0, {{DOWN, PT_IF_IMATRIX | PT_IF_FIRST_EIGHTH, PT_Q5_1}}},
    {"q4_k_m", "q4_k", 15, PT_Q4_K, .rules = {
        {V, PT_IF_FAVOURED, PT_Q6_K}, MIXTRAL_OUT,
        {DOWN, PT_IF_FALCON | PT_IF_FIRST_SIXTEENTH, PT_Q6_K}, {DOWN, PT_IF_FALCON | PT_IF_FAVOURED, PT_Q5_K},
        {DOWN, PT_IF_FAVOURED, PT_Q6_K}}},
    {"q4_k_s", .file_type = 14, PT_Q4_K, {
        {V, PT_IF_FIRST_FOUR, PT_Q5_K}, MIXTRAL_OUT,
        {DOWN, PT_IF_FALCON, PT_Q4_K}, {DOWN, PT_IF_FIRST_EIGHTH, PT_Q5_K}}},
    {"q4_1", .file_type = 3, PT_Q4_1},
    {"q4_0", .file_type = 2, PT_Q4_0, {{DOWN, PT_IF_IMATRIX | PT_IF_FIRST_EIGHTH, PT_Q4_1}}},
    {"iq4_nl", .file_type = 25, PT_IQ4_NL, {
        {V, PT_IF_GROUPED, PT_Q5_K}, MIXTRAL_OUT, {DOWN, PT_IF_NO_IMATRIX | PT_IF_FIRST_EIGHTH, PT_Q5_K}}},
    {"iq4_xs", .file_type = 30, PT_IQ4_XS, {
        {V, PT_IF_GROUPED, PT_Q5_K}, MIXTRAL_OUT, {DOWN, PT_IF_NO_IMATRIX | PT_IF_FIRST_EIGHTH, PT_Q5_K}}},
    {"q3_k_m", "q3_k", 12, PT_Q3_K, .rules = {
        {V, PT_IF_FIRST_TWO, PT_Q5_K}, {V, ALWAYS, PT_Q4_K},
        {OUT, PT_IF_FALCON, PT_Q3_K}, MIXTRAL_OUT, {OUT, ALWAYS, PT_Q4_K},
        {DOWN, PT_IF_FIRST_SIXTEENTH, PT_Q5_K}, {DOWN, PT_IF_FAVOURED, PT_Q4_K}, {DOWN, PT_IF_FALCON, PT_Q3_K},
        {DOWN, ALWAYS, PT_Q4_K}}},
    {"q3_k_l", .file_type = 13, PT_Q3_K, {
        {V, ALWAYS, PT_Q5_K},
        {OUT, PT_IF_FALCON, PT_Q4_K}, {OUT, PT_IF_EIGHT_EXPERTS, PT_Q3_K}, {OUT, ALWAYS, PT_Q5_K},
        {DOWN, PT_IF_FALCON, PT_Q4_K}, {DOWN, ALWAYS, PT_Q5_K}}},
    {"q3_k_s", .file_type = 11, PT_Q3_K, {MIXTRAL_OUT}},
    {"iq3_s", .file_type = 26, PT_IQ3_S, {{V, PT_IF_GROUPED, PT_Q4_K}, MIXTRAL_OUT}},
    {"iq3_m", .file_type = 27, PT_IQ3_S, {
        {V, ALWAYS, PT_Q4_K},
        {OUT, PT_IF_FALCON, PT_IQ3_S}, MIXTRAL_OUT, {OUT, ALWAYS, PT_Q4_K},
        {DOWN, PT_IF_FIRST_EIGHTH, PT_Q4_K}, {DOWN, PT_IF_EIGHT_EXPERTS | PT_IF_FAVOURED, PT_Q4_K}}},
    {"iq3_xs", .file_type = 22, PT_IQ3_S, {
        {V, PT_IF_GROUPED, PT_Q4_K}, MIXTRAL_OUT, {PT_MATRIX_QUERY, ALWAYS, PT_IQ3_XXS}, {PT_MATRIX_KEY, ALWAYS, PT_IQ3_XXS},
        {PT_MATRIX_GATE, PT_IF_MIDDLE, PT_IQ3_XXS}, {PT_MATRIX_UP, PT_IF_MIDDLE, PT_IQ3_XXS}}},
    /* Upstream gives queries and keys IQ2_S, for which there is no encoder here. */
    {"iq3_xxs", .file_type = 23, PT_IQ3_XXS, {
        {PT_MATRIX_OUTPUT, ALWAYS, PT_Q5_K}, {PT_MATRIX_EMBEDDING, ALWAYS, PT_IQ3_S},
        {V, PT_IF_GROUPED, PT_Q4_K}, {V, PT_IF_NO_IMATRIX, PT_IQ3_S},
        {OUT, PT_IF_FALCON, PT_IQ3_XXS}, MIXTRAL_OUT, {OUT, ALWAYS, PT_IQ3_S},
        {DOWN, PT_IF_NO_IMATRIX | PT_IF_FIRST_EIGHTH, PT_Q4_K}, {DOWN, PT_IF_NO_IMATRIX, PT_Q3_K}}},
    {"q2_k", .file_type = 10, PT_Q2_K, {
        {V, PT_IF_GROUPED, PT_Q4_K}, {V, ALWAYS, PT_Q3_K},
        {OUT, PT_IF_FALCON, PT_Q2_K}, MIXTRAL_OUT, {OUT, ALWAYS, PT_Q3_K}, {DOWN, ALWAYS, PT_Q3_K}}},
    {"q2_k_s", .file_type = 21, PT_Q2_K, {{V, PT_IF_GROUPED, PT_Q4_K}, {DOWN, PT_IF_FIRST_EIGHTH, PT_Q4_K}},
     .needs_imatrix = true},
    {0},
};
/* clang-format on */

/* In each recipe that searches, these come before its own rules. */
static const struct pt_recipe_rule first_rules[] = {
    {PT_MATRIX_EIGHT_BIT, ALWAYS, PT_Q8_0},        {PT_MATRIX_OUTPUT, PT_IF_SHORT_ROWS, PT_Q8_0},
    {PT_MATRIX_OUTPUT, PT_IF_FALCON, PT_Q8_0},     {V, PT_IF_EIGHT_EXPERTS, PT_Q8_0},
    {PT_MATRIX_KEY, PT_IF_EIGHT_EXPERTS, PT_Q8_0},
};

const struct pt_recipe *pt_recipe_named(const char *name)
{
    name = pt_own_spelling(name);
    for (const struct pt_recipe *recipe = pt_recipes; recipe->name; recipe++) {
        if (strcasecmp(name, recipe->name) == 0 ||
            (recipe->other_name && strcasecmp(name, recipe->other_name) == 0))
            return recipe;
    }
    return NULL;
}

const struct pt_recipe *pt_usual_recipe(size_t index)
{
    static const enum pt_type bases[PT_USUAL_RECIPE_COUNT] = {PT_F16,  PT_Q8_0,   PT_Q6_K, PT_Q5_K,
                                                              PT_Q4_K, PT_IQ4_XS, PT_Q3_K, PT_Q2_K};
    return pt_recipe_of(bases[index]);
}

const struct pt_recipe *pt_recipe_of(enum pt_type base)
{
    const struct pt_recipe *recipe = pt_recipes;
    while (recipe->name && recipe->base != base)
        recipe++;
    return recipe->name ? recipe : NULL;
}

unsigned pt_circumstances_of_place(uint64_t place, uint64_t count)
{
    bool is_middle = place >= count / 8 && place < 7 * count / 8;
    return (place < 2 ? PT_IF_FIRST_TWO : 0) | (place < 4 ? PT_IF_FIRST_FOUR : 0) |
           (place < count / 16 ? PT_IF_FIRST_SIXTEENTH : 0) | (place < count / 8 ? PT_IF_FIRST_EIGHTH : 0) |
           (is_middle ? PT_IF_MIDDLE : 0) | (!is_middle || (place - count / 8) % 3 == 2 ? PT_IF_FAVOURED : 0);
}

static enum pt_type apply(const struct pt_recipe_rule *rules, size_t count, enum pt_matrix_role role,
                          unsigned circumstances, enum pt_type otherwise)
{
    for (const struct pt_recipe_rule *rule = rules; rule < rules + count; rule++) {
        if (rule->role == role && (rule->circumstances & ~circumstances) == 0)
            return rule->type;
    }
    return otherwise;
}

enum pt_type pt_recipe_type(const struct pt_recipe *recipe, enum pt_matrix_role role, unsigned circumstances)
{
    if (!pt_is_searched(recipe->base))
        return recipe->base;
    role = role == PT_MATRIX_QKV ? V : role;
    enum pt_type type = role == PT_MATRIX_OUTPUT ? PT_Q6_K : recipe->base;
    type = apply(recipe->rules, PT_COUNT(recipe->rules), role, circumstances, type);
    if (role == V && circumstances & PT_IF_LARGE && (type == PT_Q3_K || type == PT_Q4_K))
        type = PT_Q5_K;
    return apply(first_rules, PT_COUNT(first_rules), role, circumstances, type);
}

enum pt_type pt_fit_type_to_rows(enum pt_type type, uint64_t columns)
{
    static const enum pt_type in_blocks_of_32[PT_TYPE_COUNT] = {
        [PT_Q2_K] = PT_Q4_0, [PT_Q3_K] = PT_Q4_0,      [PT_Q4_K] = PT_Q5_0,    [PT_Q5_K] = PT_Q5_1,
        [PT_Q6_K] = PT_Q8_0, [PT_IQ3_XXS] = PT_IQ4_NL, [PT_IQ3_S] = PT_IQ4_NL, [PT_IQ4_XS] = PT_IQ4_NL};
    return columns % pt_type_info(type)->block_elements == 0 ? type
           : columns % 32 == 0                               ? in_blocks_of_32[type]
                                                             : PT_F16;
}

/* As llama-quantize does, it ignores case, and takes \d for a digit. */
bool pt_compile_override(const struct pt_type_override *override, regex_t *pattern)
{
    char spelt[PT_MAX_PATTERN_BYTES * sizeof "[0-9]"];
    char *end = spelt;
    bool in_brackets = false;
    for (const char *at = override->text; *at != '='; at++) {
        in_brackets = *at == '[' || (in_brackets && *at != ']');
        if (at[0] == '\\' && at[1] == 'd') {
            end = stpcpy(end, in_brackets ? "0-9" : "[0-9]");
            at++;
        } else {
            *end++ = *at;
        }
    }
    *end = '\0';
    return regcomp(pattern, spelt, REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0;
}

bool pt_parse_override(struct pt_type_override *override, const char *text)
{
    const char *equals = strchr(text, '=');
    const struct pt_recipe *recipe = pt_recipes;
    while (equals && recipe->name &&
           strcasecmp(pt_own_spelling(equals + 1), pt_type_info(recipe->base)->name) != 0)
        recipe++;
    *override = (struct pt_type_override){text, recipe->base};
    regex_t pattern;
    if (!equals || equals == text || equals - text > PT_MAX_PATTERN_BYTES || !recipe->name ||
        !pt_compile_override(override, &pattern))
        return false;
    regfree(&pattern);
    return true;
}
