/* POSIX's regular expressions. */
#ifndef PT_BASE_EXPRESSION_H
#define PT_BASE_EXPRESSION_H

#include <errno.h>
#include <regex.h>

#include "base/findings.h"

/* glibc answers "no match" when it runs out of memory, so only errno tells. That is reported. */
static inline bool pt_expression_matches(const regex_t *expression, const char *text,
                                         struct pt_findings *findings)
{
    errno = 0;
    bool matches = regexec(expression, text, 0, NULL, 0) == 0;
    if (!matches && errno == ENOMEM)
        pt_report_no_memory(findings);
    return matches;
}

#endif
