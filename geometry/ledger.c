#include "geometry/ledger.h"

#include <inttypes.h>

const struct pt_fact *pt_ledger_find(const struct pt_ledger *ledger, const char *name)
{
    const struct pt_fact *fact = ledger->first;
    while (fact && !pt_equal(fact->name, name))
        fact = fact->next;
    return fact;
}

void pt_witness_add(struct pt_fact *fact, struct pt_witness witness)
{
    bool complete = witness.name && (witness.value.kind != PT_VALUE_TEXT || witness.value.text);
    if (fact && complete && fact->witness_count < PT_MAX_WITNESSES)
        fact->witnesses[fact->witness_count++] = witness;
}

void pt_witness_count(struct pt_fact *fact, const char *name, uint64_t count)
{
    pt_witness_add(fact,
                   (struct pt_witness){.name = name, .value = {.kind = PT_VALUE_COUNT, .count = count}});
}

void pt_witness_text(struct pt_fact *fact, const char *name, const char *text)
{
    pt_witness_add(fact, (struct pt_witness){.name = name, .value = {.kind = PT_VALUE_TEXT, .text = text}});
}

void pt_witness_abstain(struct pt_fact *fact, const char *name, const char *why)
{
    pt_witness_add(fact, (struct pt_witness){.name = name, .detail = why});
}

static bool values_equal(struct pt_value a, struct pt_value b)
{
    return a.kind == b.kind && (a.kind == PT_VALUE_TEXT ? pt_equal(a.text, b.text) : a.count == b.count);
}

static enum pt_fact_status tally(const struct pt_fact *fact, struct pt_value *agreed)
{
    enum pt_fact_status status = PT_FACT_UNKNOWN;
    *agreed = (struct pt_value){0};
    for (unsigned i = 0; fact && i < fact->witness_count; i++) {
        struct pt_value value = fact->witnesses[i].value;
        if (value.kind == PT_VALUE_NONE)
            continue;
        if (status != PT_FACT_UNKNOWN && !values_equal(value, *agreed)) {
            *agreed = (struct pt_value){0};
            return PT_FACT_CONFLICT;
        }
        status = status == PT_FACT_UNKNOWN ? PT_FACT_SINGLE : PT_FACT_AGREED;
        *agreed = value;
    }
    return status;
}

enum pt_fact_status pt_fact_status(const struct pt_fact *fact)
{
    struct pt_value value;
    return tally(fact, &value);
}

struct pt_value pt_fact_value(const struct pt_fact *fact)
{
    struct pt_value value;
    tally(fact, &value);
    return value;
}

struct pt_value pt_ledger_value(const struct pt_ledger *ledger, const char *name)
{
    return pt_fact_value(pt_ledger_find(ledger, name));
}

const char *pt_fact_status_name(enum pt_fact_status status)
{
    static const char *const names[] = {"unknown", "single", "agreed", "conflict"};
    return names[status];
}

void pt_value_describe(struct pt_value value, struct pt_text *text)
{
    if (value.kind == PT_VALUE_COUNT)
        pt_text_format(text, "%" PRIu64, value.count);
    else
        pt_text_add(text, value.kind == PT_VALUE_TEXT ? value.text : "-");
}

bool pt_fact_settle(const struct pt_fact *fact, enum pt_code code, const char *file,
                    struct pt_findings *findings)
{
    if (pt_fact_status(fact) != PT_FACT_CONFLICT)
        return true;
    struct pt_text answers = {.findings = findings};
    const char *advice = NULL;
    for (unsigned i = 0; i < fact->witness_count; i++) {
        const struct pt_witness *witness = &fact->witnesses[i];
        if (witness->value.kind == PT_VALUE_NONE)
            continue;
        if (pt_equal(witness->name, PT_DEFAULT_WITNESS))
            advice =
                "The config lacks this key. If the tensors are right, add it; or download the config again.";
        pt_text_add(&answers, answers.size ? ", " : "");
        pt_value_describe(witness->value, &answers);
        pt_text_format(&answers, " from %s", witness->name);
    }
    pt_report_advised(findings, code, advice, file, NULL, "the pack disagrees with itself on %s: %s",
                      fact->name, pt_text_string(&answers));
    pt_text_free(&answers);
    return false;
}

static void write_value(struct pt_value value, struct pt_json_writer *json)
{
    if (value.kind == PT_VALUE_COUNT)
        pt_json_put_count(json, "value", value.count);
    else
        pt_json_put_string(json, "value", value.text);
}

void pt_fact_write_json(const struct pt_fact *fact, struct pt_json_writer *json)
{
    pt_json_put_string(json, "name", fact->name);
    write_value(pt_fact_value(fact), json);
    pt_json_put_string(json, "status", pt_fact_status_name(pt_fact_status(fact)));
    pt_json_open_array(json, "witnesses");
    for (unsigned i = 0; i < fact->witness_count; i++) {
        const struct pt_witness *witness = &fact->witnesses[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", witness->name);
        write_value(witness->value, json);
        if (witness->detail)
            pt_json_put_string(json, "detail", witness->detail);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}
