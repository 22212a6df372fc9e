/* The witness ledger, and the formulas of the rules. */
#include "geometry/formula.h"
#include "tests/support/packs.h"

TEST(a_fact_s_status_follows_from_its_witnesses)
{
    static const struct {
        const char *votes; /* a digit is a count, a letter a text, and '?' abstains */
        const char *status;
    } rows[] = {{"", "unknown"},     {"??", "unknown"},   {"?7", "single"},
                {"7?7", "agreed"},   {"00", "agreed"},    {"aa", "agreed"},
                {"778", "conflict"}, {"?ab", "conflict"}, {"0a", "conflict"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].votes);
        struct pt_findings findings;
        pt_findings_init(&findings, NULL);
        struct pt_fact fact = {.name = "stride"};
        for (const char *vote = rows[i].votes; *vote; vote++) {
            if (*vote == '?')
                pt_witness_abstain(&fact, "silent", "no reason");
            else if (*vote >= 'a')
                pt_witness_text(&fact, "word", text("%c", *vote));
            else
                pt_witness_count(&fact, "number", (uint64_t)(*vote - '0'));
        }
        bool conflict = pt_equal(rows[i].status, "conflict");
        expect_text(pt_fact_status_name(pt_fact_status(&fact)), rows[i].status);
        expect_count(pt_fact_value(&fact).kind == PT_VALUE_NONE,
                     conflict || pt_equal(rows[i].status, "unknown"));
        expect_count(pt_fact_settle(&fact, PT_WITNESS_CONFLICT, "f", &findings), !conflict);
        expect_count(findings.errors, conflict);
        pt_findings_free(&findings);
    }
}

TEST(formulas_bind_as_in_c)
{
    static const struct {
        const char *formula;
        uint64_t value; /* 0 if it has none */
    } rows[] = {{"7", 7},
                {"head", 6},
                {"head_dim", 10},
                {"3*head*head_dim", 180},
                {"head_dim/4*head", 12},
                {"2+head*3-1", 19},
                {"(2+head)*3", 24},
                {"head_dim%head", 4},
                {"head-head_dim+9", 0},
                {"head%zero", 0},
                {"head < 7 && head > 5 && head+4 == head_dim", 1},
                {"1+(head == 7)+(head < 6)+(head > 6)+(1 && zero)", 1},
                {"(head", 0},
                {"head)", 0},
                {"heads", 0},
                {"head/zero", 0},
                {"head*unknown", 0},
                {"huge*huge", 0}};
    struct pt_variables variables = {0};
    pt_variables_set(&variables, "head", 6);
    pt_variables_set(&variables, "head_dim", 10);
    pt_variables_set(&variables, "zero", 0);
    pt_variables_set(&variables, "huge", 1ULL << 32);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].formula);
        uint64_t value = 0;
        expect_count(pt_formula_evaluate(rows[i].formula, &variables, &value), rows[i].value != 0);
        expect(!rows[i].value || value == rows[i].value);
    }
}

RUN(CASE(a_fact_s_status_follows_from_its_witnesses), CASE(formulas_bind_as_in_c))
