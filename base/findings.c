#include "base/findings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CODE_ROW(constant, name, severity, status, advice) \
    {name, PT_SEVERITY_##severity, PT_STATUS_##status, advice},
static const struct pt_code_info codes[PT_CODE_COUNT] = {PT_FINDING_CODES(CODE_ROW)};

const struct pt_code_info *pt_code_info(enum pt_code code)
{
    return &codes[code];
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
        only_differences &= finding->severity != PT_SEVERITY_ERROR || finding->code == PT_DIFFERENT;
    return only_differences ? "different" : pt_status_name(findings->status);
}

const char *pt_severity_name(enum pt_severity severity)
{
    static const char *const names[] = {"error", "warning", "note"};
    return names[severity];
}

void pt_findings_init(struct pt_findings *findings, bool strict)
{
    *findings = (struct pt_findings){.lock = PTHREAD_MUTEX_INITIALIZER, .strict = strict};
}

void pt_findings_free(struct pt_findings *findings)
{
    struct pt_finding *next = NULL;
    for (struct pt_finding *finding = findings->first; finding; finding = next) {
        next = finding->next;
        if (finding != &findings->out_of_memory)
            free(finding);
    }
    pt_findings_init(findings, findings->strict);
}

/* A run that could not finish says nothing of the pack, and damage outweighs a feature that we lack. */
static int weight(enum pt_status status)
{
    static const int weights[] = {
        [PT_STATUS_OK] = 0,    [PT_STATUS_UNSUPPORTED] = 1, [PT_STATUS_DAMAGED] = 2,
        [PT_STATUS_ERROR] = 3, [PT_STATUS_USAGE] = 4,
    };
    return weights[status];
}

/* The caller holds the lock. */
static void link_finding(struct pt_findings *findings, struct pt_finding *finding)
{
    const struct pt_code_info *info = &codes[finding->code];
    bool promoted = findings->strict && info->severity == PT_SEVERITY_WARNING;
    finding->severity = promoted ? PT_SEVERITY_ERROR : info->severity;
    if (finding->severity == PT_SEVERITY_ERROR) {
        findings->errors++;
        if (weight(info->status) > weight(findings->status))
            findings->status = info->status;
    }
    *(findings->last ? &findings->last->next : &findings->first) = finding;
    findings->last = finding;
}

void pt_report_no_memory(struct pt_findings *findings)
{
    pthread_mutex_lock(&findings->lock);
    if (!findings->out_of_memory.message) {
        findings->out_of_memory = (struct pt_finding){.code = PT_OUT_OF_MEMORY, .message = "out of memory"};
        link_finding(findings, &findings->out_of_memory);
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

void pt_report_advised(struct pt_findings *findings, enum pt_code code, const char *advice, const char *file,
                       const char *tensor, const char *format, ...)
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

    /* One allocation holds the finding, both names and the message, which repeats them. */
    size_t names = (file ? strlen(file) : 0) + (tensor ? strlen(tensor) : 0) + 2;
    size_t message_size = names + sizeof ": tensor  " + (size_t)length;
    struct pt_finding *finding = malloc(sizeof *finding + names + message_size);
    if (finding) {
        char *space = (char *)(finding + 1);
        *finding = (struct pt_finding){.code = code, .advice = advice};
        finding->file = keep(&space, file);
        finding->tensor = keep(&space, tensor);
        snprintf(space, message_size, "%s%s%s%s%s%s", file ? file : "", file ? ": " : "",
                 tensor ? "tensor " : "", tensor ? tensor : "", tensor ? " " : "", text);
        finding->message = space;
        pthread_mutex_lock(&findings->lock);
        link_finding(findings, finding);
        pthread_mutex_unlock(&findings->lock);
    } else {
        pt_report_no_memory(findings);
    }
    free(text);
}

static const char *advice_for(int error)
{
    switch (error) {
    case ENOENT:
    case ENOTDIR:
        return "Check the path. An output's folder must exist already.";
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
    const char *advice = advice_for(errno);
    char space[128];
    const char *reason = strerror_r(errno, space, sizeof space);
    pt_report_advised(findings, PT_IO_ERROR, advice, file, NULL, "cannot %s: %s", action, reason);
}
