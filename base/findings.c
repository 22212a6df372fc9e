#include "base/findings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define CODE_ROW(constant, name, kind, status, advice) {name, PT_KIND_##kind, PT_STATUS_##status, advice},
static const struct pt_code_info codes[PT_CODE_COUNT] = {PT_FINDING_CODES(CODE_ROW)};

const struct pt_code_info *pt_code_info(enum pt_code code)
{
    return &codes[code];
}

bool pt_code_from_name(const char *name, enum pt_code *code)
{
    for (*code = 0; *code < PT_CODE_COUNT; (*code)++) {
        if (strcasecmp(name, codes[*code].name) == 0)
            return true;
    }
    return false;
}

bool pt_code_can_be_allowed(enum pt_code code)
{
    return codes[code].kind != PT_KIND_ERROR && codes[code].kind != PT_KIND_NOTE;
}

const char *pt_excuse_name(enum pt_excuse excuse)
{
    static const char *const names[PT_EXCUSE_COUNT] = {NULL, "published", "allowed", "structural"};
    return names[excuse];
}

const struct pt_finding *pt_find_finding(const struct pt_findings *findings, enum pt_code code)
{
    const struct pt_finding *finding = findings->first;
    while (finding && finding->code != code)
        finding = finding->next;
    return finding;
}

const struct pt_finding *pt_first_finding(const struct pt_findings *findings, enum pt_severity severity)
{
    const struct pt_finding *finding = findings->first;
    while (finding && finding->severity != severity)
        finding = finding->next;
    return finding;
}

size_t pt_count_warnings(const struct pt_findings *findings)
{
    size_t count = 0;
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next)
        count += finding->severity == PT_SEVERITY_WARNING;
    return count;
}

const char *pt_finding_advice(const struct pt_finding *finding)
{
    return finding->advice ? finding->advice : codes[finding->code].advice;
}

const char *pt_finding_text(const struct pt_finding *finding)
{
    return finding->message + (finding->file ? strlen(finding->file) + strlen(": ") : 0) +
           (finding->tensor ? strlen("tensor  ") + strlen(finding->tensor) : 0);
}

const char *pt_status_name(enum pt_status status)
{
    static const char *const names[] = {"ok", "damaged", "usage", "unsupported", "error"};
    return names[status];
}

const char *pt_verdict_name(const struct pt_findings *findings)
{
    bool only_differences = findings->status == PT_STATUS_DAMAGED;
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next)
        only_differences &= finding->severity != PT_SEVERITY_ERROR || finding->code == PT_DIFFERENT ||
                            finding->code == PT_DIFFERENT_SETTING;
    return only_differences ? "different" : pt_status_name(findings->status);
}

const char *pt_severity_name(enum pt_severity severity)
{
    static const char *const names[] = {"error", "warning", "note"};
    return names[severity];
}

void pt_findings_init(struct pt_findings *findings, const struct pt_policy *policy)
{
    *findings = PT_FINDINGS_INIT;
    if (policy)
        findings->policy = *policy;
}

void pt_findings_free(struct pt_findings *findings)
{
    pt_forget_findings_after(findings, NULL);
    struct pt_policy policy = findings->policy;
    pt_findings_init(findings, &policy);
}

/* A run that could not finish says nothing of the pack, and damage outweighs a feature that we lack. */
static const int status_weights[] = {
    [PT_STATUS_OK] = 0,    [PT_STATUS_UNSUPPORTED] = 1, [PT_STATUS_DAMAGED] = 2,
    [PT_STATUS_ERROR] = 3, [PT_STATUS_USAGE] = 4,
};

static bool is_error(const struct pt_policy *policy, const struct pt_finding *finding)
{
    enum pt_kind kind = codes[finding->code].kind;
    if (kind == PT_KIND_ERROR)
        return true;
    if (kind == PT_KIND_NOTE || policy->allowed[finding->code] || policy->purpose == PT_PURPOSE_RESTORE)
        return false;
    /* Such a warning speaks of this machine, and the run made up for it. */
    if (codes[finding->code].status == PT_STATUS_ERROR)
        return false;
    if (policy->strict || finding->excuse >= PT_EXCUSE_ALLOWED)
        return policy->strict;
    return kind == PT_KIND_REFUSAL ||
           (policy->purpose == PT_PURPOSE_EXPORT && (kind == PT_KIND_BREAK || kind == PT_KIND_DOUBT));
}

/* For these two, the caller holds the lock. */
static void make_error(struct pt_findings *findings, struct pt_finding *finding)
{
    finding->severity = PT_SEVERITY_ERROR;
    findings->errors++;
    /* A doubt stops an export without showing that the pack is damaged. */
    bool is_doubt = codes[finding->code].kind == PT_KIND_DOUBT && !findings->policy.strict;
    enum pt_status status = is_doubt ? PT_STATUS_UNSUPPORTED : codes[finding->code].status;
    if (status_weights[status] > status_weights[findings->status])
        findings->status = status;
}

static void link_finding(struct pt_findings *findings, struct pt_finding *finding, bool as_error)
{
    if (!finding->excuse)
        finding->excuse = findings->policy.allowed[finding->code] ? PT_EXCUSE_ALLOWED
                                                                  : findings->standing_excuses[finding->code];
    finding->severity = codes[finding->code].kind == PT_KIND_NOTE ? PT_SEVERITY_NOTE : PT_SEVERITY_WARNING;
    if (as_error || is_error(&findings->policy, finding))
        make_error(findings, finding);
    *(findings->last ? &findings->last->next : &findings->first) = finding;
    findings->last = finding;
}

void pt_settle_signs(struct pt_findings *findings,
                     enum pt_vouching (*ask)(const void *context, const char *file), const void *context)
{
    if (findings->policy.purpose == PT_PURPOSE_LOOK || findings->policy.purpose == PT_PURPOSE_RESTORE)
        return;
    pthread_mutex_lock(&findings->lock);
    for (struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        enum pt_kind kind = codes[finding->code].kind;
        if ((kind != PT_KIND_SIGN && kind != PT_KIND_BREAK) || finding->excuse)
            continue;
        enum pt_vouching vouching = ask(context, finding->file);
        if (vouching == PT_VOUCHED)
            finding->excuse = PT_EXCUSE_PUBLISHED;
        else if (vouching == PT_NOT_VOUCHED && finding->severity != PT_SEVERITY_ERROR)
            make_error(findings, finding);
    }
    pthread_mutex_unlock(&findings->lock);
}

void pt_report_no_memory(struct pt_findings *findings)
{
    pthread_mutex_lock(&findings->lock);
    if (!findings->out_of_memory.message) {
        findings->out_of_memory = (struct pt_finding){.code = PT_OUT_OF_MEMORY, .message = "out of memory"};
        link_finding(findings, &findings->out_of_memory, true);
    }
    pthread_mutex_unlock(&findings->lock);
}

static const char *keep(char **space, const char *text)
{
    if (!text)
        return NULL;
    char *copy = *space;
    *space = stpcpy(copy, text) + 1;
    return copy;
}

static void add(struct pt_findings *findings, struct pt_finding like, const char *text, bool as_error)
{
    const char *file = like.file;
    const char *tensor = like.tensor;
    /* One allocation holds the finding, both names and the message, which repeats them. */
    size_t names = (file ? strlen(file) : 0) + (tensor ? strlen(tensor) : 0) + 2;
    size_t message_size = names + sizeof ": tensor  " + strlen(text);
    struct pt_finding *finding = malloc(sizeof *finding + names + message_size);
    if (!finding) {
        pt_report_no_memory(findings);
        return;
    }
    char *space = (char *)(finding + 1);
    *finding = like;
    finding->file = keep(&space, file);
    finding->tensor = keep(&space, tensor);
    snprintf(space, message_size, "%s%s%s%s%s%s", file ? file : "", file ? ": " : "", tensor ? "tensor " : "",
             tensor ? tensor : "", tensor ? " " : "", text);
    finding->message = space;
    pthread_mutex_lock(&findings->lock);
    link_finding(findings, finding, as_error);
    pthread_mutex_unlock(&findings->lock);
}

void pt_report_in_full(struct pt_findings *findings, enum pt_code code, enum pt_excuse excuse,
                       const char *advice, const char *file, const char *tensor, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        pt_report_no_memory(findings);
        return;
    }
    add(findings,
        (struct pt_finding){.code = code, .excuse = excuse, .file = file, .tensor = tensor, .advice = advice},
        text, false);
    free(text);
}

void pt_report_again(struct pt_findings *findings, const struct pt_finding *finding, const char *file,
                     const char *tensor, const char *text)
{
    add(findings,
        (struct pt_finding){.code = finding->code,
                            .excuse = finding->excuse,
                            .file = file,
                            .tensor = tensor,
                            .advice = finding->advice},
        text, finding->severity == PT_SEVERITY_ERROR);
}

static const char *advice_for(int error, const char *action)
{
    switch (error) {
    case ENOENT:
    case ENOTDIR:
        return pt_after_prefix(action, "open") || pt_after_prefix(action, "read")
                   ? "Check the path."
                   : "Check the path. An output's folder must exist already.";
    case EACCES:
    case EPERM:
    case EROFS:
        return "Check the permissions of the path and of its folder.";
    case ENOSPC:
    case EDQUOT:
        return "Free some space, or write to another disk.";
    case EMFILE:
        return "Raise the limit on open files (ulimit -n).";
    default:
        return NULL;
    }
}

void pt_report_errno(struct pt_findings *findings, const char *file, const char *action)
{
    if (errno == ENOMEM) {
        pt_report_no_memory(findings);
        return;
    }
    const char *advice = advice_for(errno, action);
    char space[128];
    const char *reason = strerror_r(errno, space, sizeof space);
    pt_report_advised(findings, PT_IO_ERROR, advice, file, NULL, "cannot %s: %s", action, reason);
}

bool pt_pass_on_machine_faults(const struct pt_findings *quiet, struct pt_findings *findings)
{
    for (const struct pt_finding *finding = quiet->first; finding; finding = finding->next) {
        if (pt_code_info(finding->code)->status == PT_STATUS_ERROR)
            pt_report_again(findings, finding, finding->file, NULL, pt_finding_text(finding));
    }
    return quiet->status != PT_STATUS_ERROR;
}

void pt_demote_errors_after(struct pt_findings *findings, const struct pt_finding *last, enum pt_code code)
{
    for (struct pt_finding *finding = last ? last->next : findings->first; finding; finding = finding->next) {
        if (finding->severity == PT_SEVERITY_ERROR) {
            finding->severity = PT_SEVERITY_WARNING;
            finding->code = code;
        }
    }
    findings->status = PT_STATUS_OK;
    findings->errors = 0;
}

void pt_forget_findings_after(struct pt_findings *findings, const struct pt_finding *last_kept)
{
    struct pt_finding **link = &findings->first;
    for (findings->last = NULL; findings->last != last_kept; link = &findings->last->next)
        findings->last = *link;
    for (struct pt_finding *finding = *link; finding; finding = *link) {
        *link = finding->next;
        if (finding != &findings->out_of_memory)
            free(finding);
    }
}
