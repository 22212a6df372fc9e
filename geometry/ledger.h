/* The witness ledger. A fact collects every independent witness there is. One that abstains is no reason to
 * refuse; two that disagree are, and the fact then has no value. */
#ifndef PT_GEOMETRY_LEDGER_H
#define PT_GEOMETRY_LEDGER_H

#include <stdint.h>

#include "base/json_writer.h"
#include "base/memory.h"

enum { PT_MAX_WITNESSES = 8 };

struct pt_value {
    enum { PT_VALUE_NONE, PT_VALUE_COUNT, PT_VALUE_TEXT } kind;
    uint64_t count;
    const char *text;
};

#define PT_DEFAULT_WITNESS "family default"

struct pt_witness {
    const char *name;
    struct pt_value value; /* none if it abstained */
    const char *detail;    /* may be NULL */
};

enum pt_fact_status { PT_FACT_UNKNOWN, PT_FACT_SINGLE, PT_FACT_AGREED, PT_FACT_CONFLICT };

struct pt_fact {
    struct pt_fact *next;
    const char *name;
    unsigned witness_count;
    struct pt_witness witnesses[PT_MAX_WITNESSES];
};

struct pt_ledger {
    struct pt_fact *first, *last;
};

/* pt_add_fact() makes a fact. The functions here accept the NULL that it gives when memory runs out, and copy
 * no strings. */

/* NULL if there is no such fact. */
const struct pt_fact *pt_ledger_find(const struct pt_ledger *ledger, const char *name);

void pt_witness_add(struct pt_fact *fact, struct pt_witness witness);
void pt_witness_count(struct pt_fact *fact, const char *name, uint64_t count);
void pt_witness_text(struct pt_fact *fact, const char *name, const char *text);
void pt_witness_abstain(struct pt_fact *fact, const char *name, const char *why);

enum pt_fact_status pt_fact_status(const struct pt_fact *fact);
struct pt_value pt_fact_value(const struct pt_fact *fact);
/* Of the fact with that name; none if there is no such fact. */
struct pt_value pt_ledger_value(const struct pt_ledger *ledger, const char *name);
const char *pt_fact_status_name(enum pt_fact_status status);

/* Reports a conflict under `code`, with every witness's value, and returns false. A fact whose conflicts are
 * reported one by one, as each tensor's size is, needs no settling. */
bool pt_fact_settle(const struct pt_fact *fact, enum pt_code code, const char *file,
                    struct pt_findings *findings);

void pt_value_describe(struct pt_value value, struct pt_text *text);
/* The members of a fact's object, as the report and the container's manifest both have them. */
void pt_fact_write_json(const struct pt_fact *fact, struct pt_json_writer *json);

#endif
