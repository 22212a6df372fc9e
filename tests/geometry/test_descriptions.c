/* What the compiler of descriptions refuses, and that it names the line. */
#include "geometry/description/catalogue.h"
#include "tests/support/packs.h"

/* JSON is written with ` for ". */
static const struct pt_family *compile(struct outcome *outcome, const char *json)
{
    char *own = text("%s", json);
    for (char *at = own; (at = strchr(at, '`')); at++)
        *at = '"';
    struct pt_description *file = scratch_alloc(sizeof *file);
    *file = (struct pt_description){"mine.json", own, NULL};
    return pt_compile_family(file, &outcome->pack.arena);
}

static void finish(void *memory)
{
    struct outcome *outcome = memory;
    pt_pack_free(&outcome->pack);
    pt_findings_free(&outcome->findings);
}

static struct outcome *begin(void)
{
    struct outcome *outcome = scratch_object(sizeof *outcome, finish);
    pt_findings_init(&outcome->findings, &(struct pt_policy){0});
    pt_pack_init(&outcome->pack, &outcome->findings);
    return outcome;
}

/* The members stand on line 3. */
static const char *with(const char *members)
{
    return text("{`model_type`: `mine`, `class`: `Mine`, `gguf`: `mine`,\n `use`: [`decoder`],\n %s\n}",
                members);
}

static const char *with_rule(const char *rule)
{
    return with(text("`layer`: {`own`: [%s]}", rule));
}

static void expect_fault(const char *json, unsigned line, const char *part)
{
    struct outcome *outcome = begin();
    expect(!compile(outcome, json));
    expect_codes(outcome, "bad-description");
    expect_count(outcome->findings.errors, 1);
    expect_finding(outcome, "bad-description", text("mine.json: line %u ", line), part);
}

static void expect_sound(const char *json)
{
    struct outcome *outcome = begin();
    const struct pt_family *family = compile(outcome, json);
    expect_clean(outcome);
    expect(family);
}

/* Each row is a sound text, the part of it to change, the fault, and the message. */
static void expect_faults(const char *(*wrap)(const char *), const char *const (*rows)[4], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        name_row("%s with %s", rows[i][0], rows[i][2]);
        expect_sound(wrap(rows[i][0]));
        expect_fault(wrap(replaced(rows[i][0], rows[i][1], rows[i][2])), 3, rows[i][3]);
    }
}

TEST(every_built_in_family_compiles_and_says_what_it_is)
{
    size_t count = 0;
    for (const struct pt_built_in *each = pt_built_ins; each->name; each++) {
        name_row("%s", each->name);
        expect_contains(each->text, "\"about\"");
        if (!*each->model_types)
            continue;
        struct outcome *outcome = begin();
        const struct pt_family *family = pt_built_in_family(each->name, &outcome->pack.arena);
        expect_clean(outcome);
        expect(family);
        count++;
    }
    expect(count >= 60);
}

TEST(faults_of_the_file)
{
    static const char *const rows[][4] = {
        {"`head`: `never`", "`head`", "`haed`", "the member haed, and only these exist here: about"},
        {"`head`: `never`", "never", "nevr", "must be one of: if_stored always never"},
        {"`head`: `never`", "`never`", "`never`, `head`: `always`", "head a second time"},
        {"`head`: `never`", "`never`", "'never'", "is not valid JSON"},
        {"`matrix_roles`: {`a*`: `down`}", "down", "dawn", "must be one of: float other"},
        {"`inputs`: {`a`: `b`}", "`b`", "2", "a string for a"},
        {"`recipes`: `L == 80 ? 'large' : null`", "'large'", "large", "large is no setting"},
        {"`nested`: true", "true", "1", "true or false for nested"},
        {"`inert`: {`a`: `b`}", "`b`", "2", "a string for a"},
        {"`wrappers`: [`a`]", "`a`", "1", "a list of strings"},
        {"`settings`: {`hidden_act`: null}", "act", "actt",
         "removes hidden_actt, and only these are there: hidden_size"},
        {"`model`: {`embedding`: [[`w`, `x`, `H`, {`role`: `embedding`}]]}",
         "`embedding`:", "`mine`:", "a role that the part \"embedding\" has"},
        {"`hooks`: []", "[]", "[`system`]", "the only one is ngram"},
        {"`rope`: {`base`: 5}", "5", "0", "a number above 0"},
        {"`rope`: {`scalings`: [`yarn`]}", "yarn", "ntk", "the scaling ntk"},
        {"`rope`: {`local`: {`base`: 5, `base_key`: `b`}}", ", `base_key`: `b`", "",
         "its group or its base_key"},
        {"`towers`: {`t`: {`prefixes`: [`v.`]}}", "`prefixes`: [`v.`]", "`count`: 1", "the tower's prefixes"},
        {"`prefixes`: [{`model`: ``, `layers`: `h.`}]", ", `layers`: `h.`", "",
         "its \"model\" and its \"layers\""},
    };
    expect_faults(with, rows, COUNT(rows));
    expect_fault("{`model_type`: `mine`,\n`use`: [`decodr`]}", 2, "uses decodr");
    expect_fault("{`use`: [`decoder`]}", 1, "lacks \"model_type\"");
    expect_fault("{`model_type`: `a`, `gguf`: `a`, `use`: [`decoder`]}", 1, "no \"class\"");
    expect_fault("{`model_type`: `a`}", 1, "without the size hidden_size");
    expect_fault("{`model_type`: `a`}\n\n{}", 3, "more text follows");
    expect_fault("[]", 1, "must have an object");
}

TEST(faults_of_settings_and_formulas)
{
    static const char *const rows[][4] = {
        {"`derived`: {`X`: `2*H`}", "H", "Hh", "Hh is no setting"},
        {"`derived`: {`X`: `0 ? H : 1`}", "H", "Hh", "Hh is no setting"},
        {"`settings`: {`a`: `'relu'`}", "'relu'", "relu", "needs 'quotes'"},
        {"`derived`: {`X`: `2*H`}", "H", "(H", "cannot be read at its end"},
        {"`derived`: {`X`: `sqrt(H)`}", "sqrt", "cbrt", "no such function"},
        {"`derived`: {`X`: `has('norm.weight')`}", "norm", "nrom", "no such rule"},
        {"`derived`: {`X`: 1}", "X", "layer", "cannot be a name"},
        {"`derived`: {`X`: 1}", "X", "hidden_size", "a setting too"},
        {"`derived`: {`X`: 1}", "1", "{}", "an object in place of a formula"},
        {"`settings`: {`a`: {`default`: 1}}", "default", "defualt", "the member defualt"},
        {"`settings`: {`a`: {`key`: `a:f32`}}", "f32", "f16", "NAME:TYPE"},
        {"`settings`: {`a`: {`fixed`: [1]}}", "[1]", "[]", "a list of values"},
        {"`settings`: {`a`: {`size`: true, `default`: 1}}", "1", "1.5", "one whole number"},
        {"`settings`: {`a`: {`size`: true, `shown_by`: `norm.weight:0`}}", ":0", "", "NAME:AXIS"},
        {"`keys`: {`a`: `H`}", "`a`", "`block_count`", "has a value already"},
        {"`keys`: {`a`: {`is`: `H`}}", "is", "absent", "as \"is\""},
        {"`require`: {`H > 1`: `it is {H}`}", "{H}", "{H", "not closed"},
        {"`require`: {`H > 1`: `it is {H}`}", "{H}", "{Z}", "Z is no setting"},
    };
    expect_faults(with, rows, COUNT(rows));
}

TEST(every_element_must_have_one_place)
{
    static const char split[] = "{`hf`: {`w`: `a:H + b:F, V`}, `gguf`: {`x`: `a:H, V`, `y`: `b:F, V`}}";
    static const char *const rows[][4] = {
        {"[`w`, `x`, `A*D, H`, `D*A, H`]", "D*A", "D", "the factor A, which x lacks"},
        {"[`w`, `x`, `A*D, H`, `D*A, H`]", "D*A", "D*A*F", "the factor F, which w lacks"},
        {"[`w`, `x`, `H', H`, `H, H'`]", "H', H", "H, H", "the factor H twice"},
        {"[`w.{A}`, `x`, `H`, `A, H`]", "A, H", "H", "the factor A"},
        {"[`w.{A}`, `x`, `H`, `A, H`]", "`A,", "`reversed(A),", "which numbers the tensors"},
        {"[null, `x`, `H`, {`holds`: 1, `type`: `f32`}]", "f32", "i32", "only f32 or i64"},
        {split, ", `y`: `b:F, V`", "", "a term b: that has no place"},
        {split, "`b:F, V`", "`a:H, V`", "no place"},
        {split, "`b:F, V`", "`b:F, V`, `z`: `b:F, V`", "the term b: twice"},
        {split, "`b:F, V`", "`b:H, V`", "the factor F"},
        {split, "+ b:F", "+ F", "LABEL: before each"},
        {"[`w`, `x`, `a:H + b:F`, `b:F`, {`unused`: [`a`]}]", "[`a`]", "[`c`]",
         "a term a: that has no place"},
        {"[null, `x`, `H`, {`holds`: 1}]", ", {`holds`: 1}", "", "must have \"holds\""},
        {"[`w`, null, `H`, {`left_out`: `why`}]", "null", "`x`", "that both sides have"},
        {"[`w`, `x`, `a:H + b:F`, {`times`: {`a`: 2}}]", "{`a`", "{`c`", "the label c"},
    };
    expect_faults(with_rule, rows, COUNT(rows));
}

TEST(faults_of_rules)
{
    static const char *const rows[][4] = {
        {"[`w`, `x`, `H`]", ", `H`", "", "a row as [name"},
        {"[`w`, `x`, `H`]", "`w`, `x`", "null, null", "names no tensor"},
        {"[`w`, `x`, `H`]", "`w`", "`w#`", "with no #"},
        {"[`w`, `x`, `H`]", "`H`", "`H ? 1 : 2`", "sums and products"},
        {"[`w`, `x`, `H, H, H, H, H`]", "`H", "`H, H", "more than 5 axes"},
        {"[`w`, `x`, `H`, {`if`: `tie_word_embeddings`}]", "tie_word_embeddings", "H",
         "true or false for if"},
        {"[`w`, `x`, `H`, {`value`: `+1`}]", "`H`", "null", "gives it no axes"},
        {"[`w`, `x`, `H`, {`value`: `+1`}]", "}", ", `times`: 2}", "both"},
        {"[`w`, `x`, `H`, {`role`: `none`}]", "none", "rope_table", "rope code does not write"},
        {"[`w`, `x`, `H`, {`role`: `none`}]", "none", "head", "into a layer"},
        {"[`w`, `x`, `H`, {`value`: `+1`}]", "+1", "+2", "one of: same +1 exp -exp"},
        {"`attention.qk_norms`", "norms", "norm",
         "the rules attention.qk_norm, and a row needs brackets of its own; \"shared\" has only: "
         "attention.qkv "},
        {"[`w`, `x`, `H`]", "`x`", "`attn_norm.weight`", "attn_norm.weight, as the part \"norms\" does"},
        {"[`w`, `x`, `H`]", "`w`", "`mlp.up_proj.weight`", "as the part \"mlp\" does"},
        {"{`hf`: {`w`: `H`}}", "`H`", "1", "maps 1 to 8 names"},
        {"{`hf`: {`w`: `H`}}", "hf", "foreign", "none that transformers loads"},
    };
    expect_faults(with_rule, rows, COUNT(rows));
    expect_fault(with("`shared`: {`a`: [`a`]}, `layer`: {`own`: `a`}"), 3, "contain themselves");
}

static const char *with_derived(unsigned count)
{
    struct bytes members = {0};
    for (unsigned i = 0; i < count; i++)
        add_text(&members, "%s`X%u`: 1", i ? ", " : "", i);
    return with(text("`derived`: {%s}", members.data));
}

static const char *with_rows(unsigned count)
{
    struct bytes rows = {0};
    for (unsigned i = 0; i < count; i++)
        add_text(&rows, "%s[`w%u`, `x%u`, `H`]", i ? ", " : "", i, i);
    return with_rule((const char *)rows.data);
}

TEST(limits)
{
    expect_sound(with_derived(200));
    expect_fault(with_derived(256), 3, "the limit of 256 settings");
    expect_fault(with_derived(1025), 3, "the limit of 1024 members");
    expect_sound(with_rows(400));
    expect_fault(with_rows(512), 3, "the limit of 1024 tensors");
    expect_fault(with(text("`derived`: {`X`: `%s1`}", repeated("1+", 2048))), 3, "4096 bytes or more");
    expect_fault(with_rule(text("[`w`, `x`, `%s1`]", repeated("1*", 256))), 3, "up to 512 bytes");
    expect_fault(with_rule("[`w`, `x`, `2*3*4*5*6*7*8*9*10`, `1`]"), 3, "more than 8 factors");
    expect_fault(with_rule("[`w`, `x`, `a:1 + b:1 + c:1, d:1 + e:1 + f:1, g:1 + h:1`]"), 3, "16 terms");
}

RUN(CASE(every_built_in_family_compiles_and_says_what_it_is), CASE(faults_of_the_file),
    CASE(faults_of_settings_and_formulas), CASE(every_element_must_have_one_place), CASE(faults_of_rules),
    CASE(limits))
