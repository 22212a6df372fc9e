/* Errors are values. A function that meets a fault adds a finding and returns false, or goes on to find the
 * next one; the verdict follows from the list. */
#ifndef PT_BASE_FINDINGS_H
#define PT_BASE_FINDINGS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/finding_codes.h"

#define PT_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

/* The values are the exit codes. */
enum pt_status { PT_STATUS_OK, PT_STATUS_DAMAGED, PT_STATUS_USAGE, PT_STATUS_UNSUPPORTED, PT_STATUS_ERROR };

enum pt_severity { PT_SEVERITY_ERROR, PT_SEVERITY_WARNING, PT_SEVERITY_NOTE };

#define PT_CODE_CONSTANT(constant, name, severity, status, advice) PT_##constant,
enum pt_code { PT_FINDING_CODES(PT_CODE_CONSTANT) PT_CODE_COUNT };
#undef PT_CODE_CONSTANT

struct pt_code_info {
    const char *name;
    enum pt_severity severity;
    enum pt_status status;
    const char *advice; /* NULL for notes */
};

struct pt_finding {
    struct pt_finding *next;
    enum pt_code code;
    enum pt_severity severity;
    const char *file, *tensor; /* either may be NULL */
    const char *message;
    const char *advice; /* replaces the code's, and must outlive the finding; may be NULL */
};

struct pt_findings {
    pthread_mutex_t lock;
    bool strict; /* warnings are errors */
    enum pt_status status;
    size_t errors;
    struct pt_finding *first, *last;
    struct pt_finding out_of_memory; /* needs no allocation */
};

void pt_findings_init(struct pt_findings *findings, bool strict);
void pt_findings_free(struct pt_findings *findings);

/* The message is "FILE: tensor NAME TEXT", less the parts that are NULL. Safe on any thread. */
void pt_report_advised(struct pt_findings *findings, enum pt_code code, const char *advice, const char *file,
                       const char *tensor, const char *format, ...) PT_PRINTF(6, 7);
#define pt_report(findings, code, ...) pt_report_advised(findings, code, NULL, __VA_ARGS__)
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

const struct pt_code_info *pt_code_info(enum pt_code code);
/* What to do next; NULL for most notes. */
const char *pt_finding_advice(const struct pt_finding *finding);
/* The message, less the file and the tensor that it starts with. */
const char *pt_finding_text(const struct pt_finding *finding);
const char *pt_status_name(enum pt_status status);
/* The status's name, or "different" where a comparison failed and nothing is damaged. */
const char *pt_verdict_name(const struct pt_findings *findings);
const char *pt_severity_name(enum pt_severity severity);

#endif
