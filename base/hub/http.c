#include "base/hub/http.h"

#include <strings.h>

#include "base/clock.h"
#include "base/signals.h"

enum { RECEIVE_BYTES = 128 << 10, MOST_HEADER_BYTES = 64 << 10 };

static const char *const header_names[PT_HEADER_COUNT] = {
    "Link:",      "Content-Range:", "Content-Length:",  "Content-Encoding:", "Retry-After:",
    "RateLimit:", "X-Error-Code:",  "X-Error-Message:", "X-Request-Id:"};

struct transfer {
    struct pt_http *http;
    struct pt_exchange *exchange;
    double last_heard;
    bool is_silent;
};

bool pt_http_is_stopped(const struct pt_http *http)
{
    return pt_signal_was_caught() || (http->stopped && atomic_load(http->stopped));
}

/* A status line starts another answer, as after a proxy's. A header that comes twice is one list. */
static size_t take_header(char *line, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    transfer->last_heard = pt_seconds_now();
    size_t end = size;
    while (end > 0 && strchr(" \t\r\n", line[end - 1]))
        end--;
    for (size_t i = 0; i < PT_HEADER_COUNT; i++) {
        struct pt_text *value = &transfer->exchange->headers[i];
        size_t start = strlen(header_names[i]);
        if (size > 5 && memcmp(line, "HTTP/", 5) == 0)
            pt_text_clear(value);
        if (end < start || strncasecmp(line, header_names[i], start) != 0)
            continue;
        while (start < end && (line[start] == ' ' || line[start] == '\t'))
            start++;
        pt_text_format(value, "%s%.*s", value->size ? ", " : "", (int)(end - start), line + start);
        if (value->failed || value->size > MOST_HEADER_BYTES)
            return 0;
    }
    return one * size;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    struct pt_exchange *exchange = transfer->exchange;
    transfer->last_heard = pt_seconds_now();
    transfer->http->curl->easy_getinfo(transfer->http->handle, CURLINFO_RESPONSE_CODE, &exchange->status);
    return exchange->take(exchange->context, exchange, bytes, size) ? one * size : 0;
}

/* libcurl's own limit on slowness takes an average, and so is seconds late. */
static int watch(void *context, curl_off_t all_down, curl_off_t down, curl_off_t all_up, curl_off_t up)
{
    (void)all_down, (void)down, (void)all_up, (void)up;
    struct transfer *transfer = context;
    transfer->is_silent = pt_seconds_now() - transfer->last_heard > transfer->exchange->silent_seconds;
    return transfer->is_silent || pt_http_is_stopped(transfer->http);
}

/* HTTP/2 would gain nothing on a connection with one request at a time, and its buffers are large. */
static bool set_options(struct transfer *transfer, struct curl_slist *headers)
{
    const struct pt_http *http = transfer->http;
    const struct pt_exchange *exchange = transfer->exchange;
#define SET(option, value) (http->curl->easy_setopt(http->handle, CURLOPT_##option, value) == CURLE_OK)
    return SET(URL, exchange->url) && SET(HTTPGET, 1L) && SET(NOBODY, (long)exchange->head_only) &&
           SET(RANGE, exchange->range) && SET(HTTPHEADER, headers) && SET(USERAGENT, "packtool") &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(NOSIGNAL, 1L) &&
           SET(BUFFERSIZE, (long)RECEIVE_BYTES) && (!http->certificates || SET(CAINFO, http->certificates)) &&
           SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, transfer) && SET(WRITEFUNCTION, take_body) &&
           SET(WRITEDATA, transfer) && SET(XFERINFOFUNCTION, watch) && SET(XFERINFODATA, transfer) &&
           SET(NOPROGRESS, 0L);
#undef SET
}

static void perform(struct transfer *transfer)
{
    const struct pt_curl *curl = transfer->http->curl;
    CURL *handle = transfer->http->handle;
    struct pt_exchange *exchange = transfer->exchange;
    exchange->result = curl->easy_perform(handle);
    if (transfer->is_silent)
        exchange->result = CURLE_OPERATION_TIMEDOUT;
    curl->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &exchange->status);
    curl->easy_getinfo(handle, CURLINFO_OS_ERRNO, &exchange->system_error);
    curl->easy_getinfo(handle, CURLINFO_HTTP_CONNECTCODE, &exchange->proxy_status);
    curl->easy_getinfo(handle, CURLINFO_REDIRECT_URL, &exchange->redirect);
    /* Closing a connection may call back, after the transfer is gone. */
    curl->easy_setopt(handle, CURLOPT_NOPROGRESS, 1L);
}

bool pt_http_exchange(struct pt_http *http, struct pt_exchange *exchange, struct pt_findings *findings)
{
    for (size_t i = 0; i < PT_HEADER_COUNT; i++)
        exchange->headers[i] = (struct pt_text){.findings = findings};
    /* If gzip is offered, a server may ignore the range. */
    char identity[] = "Accept-Encoding: identity";
    struct pt_text authorization = {.findings = findings};
    if (exchange->token)
        pt_text_format(&authorization, "Authorization: Bearer %s", exchange->token);
    struct curl_slist second = {authorization.data, NULL};
    struct curl_slist first = {identity, exchange->token ? &second : NULL};
    struct transfer transfer = {http, exchange, pt_seconds_now(), false};
    http->handle = http->handle ? http->handle : http->curl->easy_init();
    bool ok = http->handle && !authorization.failed && set_options(&transfer, &first);
    if (ok)
        perform(&transfer);
    else
        pt_report_no_memory(findings);
    pt_text_free(&authorization);
    return ok && pt_findings_ok(findings);
}

void pt_exchange_free(struct pt_exchange *exchange)
{
    for (size_t i = 0; i < PT_HEADER_COUNT; i++)
        pt_text_free(&exchange->headers[i]);
}

void pt_http_close(struct pt_http *http)
{
    if (http->handle)
        http->curl->easy_cleanup(http->handle);
    http->handle = NULL;
}

static const char *part_of(const struct pt_curl *curl, CURLU *parsed, CURLUPart which, struct pt_arena *arena)
{
    char *part = NULL;
    curl->url_get(parsed, which, &part, CURLU_DEFAULT_PORT);
    const char *kept = pt_arena_string(arena, part ? part : "");
    curl->free(part);
    return kept;
}

bool pt_split_url(const struct pt_curl *curl, const char *text, struct pt_url *url, struct pt_arena *arena)
{
    CURLU *parsed = curl->url();
    bool ok = parsed && curl->url_set(parsed, CURLUPART_URL, text, 0) == CURLUE_OK;
    if (ok)
        *url = (struct pt_url){
            part_of(curl, parsed, CURLUPART_SCHEME, arena), part_of(curl, parsed, CURLUPART_HOST, arena),
            part_of(curl, parsed, CURLUPART_PORT, arena), part_of(curl, parsed, CURLUPART_PATH, arena),
            part_of(curl, parsed, CURLUPART_QUERY, arena)};
    curl->url_cleanup(parsed);
    return ok && url->scheme && url->host && url->port && url->path && url->query &&
           (pt_equal(url->scheme, "https") || pt_equal(url->scheme, "http"));
}
