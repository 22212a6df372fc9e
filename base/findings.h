/* Errors are values. A function that meets a fault adds a finding and returns false, or goes on to find the
 * next one; the verdict follows from the list. */
#ifndef PT_BASE_FINDINGS_H
#define PT_BASE_FINDINGS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/finding_codes.h"

#define PT_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

/* The values are the exit codes. */
enum pt_status { PT_STATUS_OK, PT_STATUS_DAMAGED, PT_STATUS_USAGE, PT_STATUS_UNSUPPORTED, PT_STATUS_ERROR };

enum pt_severity { PT_SEVERITY_ERROR, PT_SEVERITY_WARNING, PT_SEVERITY_NOTE };

#define PT_CODE_CONSTANT(constant, name, severity, status, advice) PT_##constant,
enum pt_code { PT_FINDING_CODES(PT_CODE_CONSTANT) PT_CODE_COUNT };
#undef PT_CODE_CONSTANT

/* When a code is an error. --allow overrules any kind but the first, and --strict raises any but the last. */
enum pt_kind {
    PT_KIND_ERROR,
    PT_KIND_REFUSAL, /* always */
    PT_KIND_BREAK,   /* a sign of damage with which the model would not run: like a sign, and in any export */
    PT_KIND_SIGN,    /* of damage: unless a matching digest shows that the file was published so */
    PT_KIND_DOUBT,   /* about what the weights compute: in an export */
    PT_KIND_WARNING,
    PT_KIND_NOTE,
};

struct pt_code_info {
    const char *name;
    enum pt_kind kind;
    enum pt_status status;
    const char *advice; /* NULL for notes */
};

/* What a command's `ok` vouches for. */
enum pt_purpose {
    PT_PURPOSE_PROVE,   /* an intact pack */
    PT_PURPOSE_EXPORT,  /* also an output that is the same model */
    PT_PURPOSE_MEASURE, /* intact headers */
    PT_PURPOSE_LOOK,    /* the values as they are, damaged or not */
    PT_PURPOSE_RESTORE, /* the bytes that were imported */
};

struct pt_policy {
    enum pt_purpose purpose;
    bool strict;
    bool allowed[PT_CODE_COUNT];
};

/* Why a finding that could be an error is a warning. */
enum pt_excuse {
    PT_EXCUSE_NONE,
    PT_EXCUSE_PUBLISHED,  /* its file has the digest that the download recorded */
    PT_EXCUSE_ALLOWED,    /* by --allow, now or at a container's import */
    PT_EXCUSE_STRUCTURAL, /* it follows the model's structure, as a mask's infinities do */
    PT_EXCUSE_COUNT,
};

struct pt_finding {
    struct pt_finding *next;
    enum pt_code code;
    enum pt_severity severity;
    enum pt_excuse excuse;
    const char *file, *tensor; /* either may be NULL */
    const char *message;
    const char *advice; /* replaces the code's, and must outlive the finding; may be NULL */
};

struct pt_findings {
    pthread_mutex_t lock;
    struct pt_policy policy;
    uint8_t standing_excuses[PT_CODE_COUNT]; /* that a container recorded */
    enum pt_status status;
    size_t errors;
    struct pt_finding *first, *last;
    struct pt_finding out_of_memory; /* needs no allocation */
};

/* An empty list, under the policy of `verify` without options. */
#define PT_FINDINGS_INIT ((struct pt_findings){.lock = PTHREAD_MUTEX_INITIALIZER})
/* The same under `policy`, unless that is NULL. */
void pt_findings_init(struct pt_findings *findings, const struct pt_policy *policy);
void pt_findings_free(struct pt_findings *findings);

/* The message is "FILE: tensor NAME TEXT", less the parts that are NULL. Safe on any thread. */
void pt_report_in_full(struct pt_findings *findings, enum pt_code code, enum pt_excuse excuse,
                       const char *advice, const char *file, const char *tensor, const char *format, ...)
    PT_PRINTF(7, 8);
#define pt_report_advised(findings, code, ...) pt_report_in_full(findings, code, PT_EXCUSE_NONE, __VA_ARGS__)
#define pt_report(findings, code, ...) pt_report_advised(findings, code, NULL, __VA_ARGS__)
/* Repeats a finding of another list, as severe as it is there. */
void pt_report_again(struct pt_findings *findings, const struct pt_finding *finding, const char *file,
                     const char *tensor, const char *text);
void pt_report_no_memory(struct pt_findings *findings);
/* "FILE: cannot ACTION: strerror(errno)" */
void pt_report_errno(struct pt_findings *findings, const char *file, const char *action);

#define pt_fail(...) (pt_report(__VA_ARGS__), false)
#define pt_fail_advised(...) (pt_report_advised(__VA_ARGS__), false)
#define pt_fail_errno(...) (pt_report_errno(__VA_ARGS__), false)

static inline bool pt_findings_ok(const struct pt_findings *findings)
{
    return findings->status == PT_STATUS_OK;
}

/* A sign of damage is a warning until its file's digest is known. */
enum pt_vouching { PT_NOT_VOUCHED, PT_VOUCHED, PT_NOT_CHECKED_YET };
/* Excuses each sign or makes it an error, by what `ask` says of its file, which may be NULL. */
void pt_settle_signs(struct pt_findings *findings,
                     enum pt_vouching (*ask)(const void *context, const char *file), const void *context);
/* For a step that is done again, while there is no error. NULL keeps none. */
void pt_forget_findings_after(struct pt_findings *findings, const struct pt_finding *last_kept);

/* For a step that is given up, where there was no error before it: its errors become warnings with that code.
 */
void pt_demote_errors_after(struct pt_findings *findings, const struct pt_finding *last, enum pt_code code);

/* The first of that code, or NULL. */
const struct pt_finding *pt_find_finding(const struct pt_findings *findings, enum pt_code code);
const struct pt_finding *pt_first_finding(const struct pt_findings *findings, enum pt_severity severity);

const struct pt_code_info *pt_code_info(enum pt_code code);
bool pt_code_from_name(const char *name, enum pt_code *code);
bool pt_code_can_be_allowed(enum pt_code code);
/* NULL for none. */
const char *pt_excuse_name(enum pt_excuse excuse);
/* What to do next; NULL for most notes. */
const char *pt_finding_advice(const struct pt_finding *finding);
/* The message, less the file and the tensor that it starts with. */
const char *pt_finding_text(const struct pt_finding *finding);
const char *pt_status_name(enum pt_status status);
/* The status's name, or "different" where a comparison failed and nothing is damaged. */
const char *pt_verdict_name(const struct pt_findings *findings);
const char *pt_severity_name(enum pt_severity severity);

/* Reports again the findings of `quiet` that are the machine's fault. False if there is one. */
bool pt_pass_on_machine_faults(const struct pt_findings *quiet, struct pt_findings *findings);

#endif
