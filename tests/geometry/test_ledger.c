/* The witness ledger, and the formulas of the rules. */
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

RUN(CASE(a_fact_s_status_follows_from_its_witnesses))
