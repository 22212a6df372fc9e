/* libcurl, loaded at its first use: with all that it needs, it would double the start of every command. */
#ifndef PT_BASE_HUB_CURL_H
#define PT_BASE_HUB_CURL_H

#include <curl/curl.h>

#include "base/findings.h"

/* clang-format off */
#define PT_CURL_FUNCTIONS(X) \
    X(global_init) X(free) \
    X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_strerror) \
    X(url) X(url_cleanup) X(url_set) X(url_get)
/* clang-format on */

#define PT_CURL_MEMBER(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
struct pt_curl {
    PT_CURL_FUNCTIONS(PT_CURL_MEMBER)
};
#undef PT_CURL_MEMBER

/* NULL if it is not installed. */
const struct pt_curl *pt_load_curl(struct pt_findings *findings);

#endif
