/* One HTTP exchange. Redirects and retries are for its caller, base/hub/request.h. */
#ifndef PT_BASE_HUB_HTTP_H
#define PT_BASE_HUB_HTTP_H

#include <stdatomic.h>

#include "base/hub/curl.h"
#include "base/memory.h"
#include "base/text.h"

/* One thread's connections, which stay open between its exchanges. Set the first three. */
struct pt_http {
    const struct pt_curl *curl;
    const char *certificates;   /* NULL for the system's */
    const atomic_bool *stopped; /* ends an exchange within a second, as a signal does; may be NULL */
    CURL *handle;
};

void pt_http_close(struct pt_http *http);
bool pt_http_is_stopped(const struct pt_http *http);

enum pt_header {
    PT_HEADER_LINK,
    PT_HEADER_CONTENT_RANGE,
    PT_HEADER_CONTENT_LENGTH,
    PT_HEADER_CONTENT_ENCODING,
    PT_HEADER_RETRY_AFTER,
    PT_HEADER_RATE_LIMIT,
    PT_HEADER_ERROR_CODE,
    PT_HEADER_ERROR_MESSAGE,
    PT_HEADER_REQUEST_ID,
    PT_HEADER_COUNT,
};

struct pt_exchange {
    const char *url;
    bool head_only;
    const char *token, *range; /* either may be NULL; a range is FIRST-LAST */
    double silent_seconds;
    /* Gets the body, once the status and the headers are set. False ends the exchange. */
    bool (*take)(void *context, const struct pt_exchange *exchange, const char *bytes, size_t size);
    void *context;

    CURLcode result;
    long status; /* 0 if no answer came */
    long system_error;
    long proxy_status; /* its answer to CONNECT; 0 for none */
    struct pt_text headers[PT_HEADER_COUNT];
    const char *redirect; /* a whole URL, until the next exchange; may be NULL */
};

/* False if memory ran out. Free the exchange in either case. */
bool pt_http_exchange(struct pt_http *http, struct pt_exchange *exchange, struct pt_findings *findings);
void pt_exchange_free(struct pt_exchange *exchange);

/* Empty if there is none. */
static inline const char *pt_header(const struct pt_exchange *exchange, enum pt_header header)
{
    return pt_text_string(&exchange->headers[header]);
}

/* The parts of a URL. Only `host` may be shown: the others may hold a credential. */
struct pt_url {
    const char *scheme, *host, *port, *path, *query; /* the last is empty if there is none */
};

/* False, which is not reported unless memory ran out, if it is no http or https URL. */
bool pt_split_url(const struct pt_curl *curl, const char *text, struct pt_url *url, struct pt_arena *arena);

#endif
