#include "base/hub/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/hub/refusals.h"

enum { MAX_REDIRECTS = 10, MAX_ERROR_BYTES = 16 << 10, MAX_ANSWER_BYTES = 16 << 20 };
/* The Hub's quotas are for five minutes. */
enum { LONGEST_RATE_WAIT = 330, NAP_MICROSECONDS = 50000 };

/* One quick try, and then huggingface_hub's. They are counted anew whenever bytes of a file arrive. */
static const double retry_seconds[] = {0.1, 1, 2, 4, 8, 8};

bool pt_hub_client_init(struct pt_hub_client *client, struct pt_arena *arena)
{
    if (!pt_read_hub_settings(&client->settings, client->name, arena))
        return false;
    client->curl = pt_load_curl(arena->findings);
    return client->curl && (pt_split_url(client->curl, client->settings.endpoint, &client->endpoint, arena) ||
                            pt_fail_advised(arena->findings, PT_USAGE,
                                            "Set it to an address such as https://hub.example, or unset it.",
                                            NULL, NULL, "HF_ENDPOINT is not an http or https URL"));
}

struct pt_hub_line pt_hub_line(const struct pt_hub_client *client, const atomic_bool *stopped,
                               struct pt_findings *findings)
{
    return (struct pt_hub_line){
        client, {client->curl, client->settings.certificates, stopped, NULL}, findings};
}

enum outcome { DONE, AGAIN, FAILED };

struct request {
    struct pt_hub_line *line;
    struct pt_arena arena;
    unsigned retries;
    const char *url; /* after a try, where its redirects led */
    bool is_signed;  /* the URL may have expired */

    /* With none of these, the request is for where a file lies. */
    struct pt_text *body, *next;
    uint8_t *bytes;

    struct pt_hub_address *address; /* NULL for the API */
    uint64_t offset, size;          /* what is still to come */
    _Atomic uint64_t *arrived;

    /* Of the latest exchange. */
    struct pt_text error_body;
    bool is_at_endpoint, is_accepted, was_refused, has_unwanted_after;
    uint64_t unwanted_before;
    const char *misfit; /* why a good status is not taken */
};

static const char *subject_of(const struct request *request)
{
    return request->address ? request->address->path : request->line->client->name;
}

static bool is_endpoint(const struct pt_hub_client *client, const struct pt_url *url)
{
    return pt_equal(url->scheme, client->endpoint.scheme) &&
           strcasecmp(url->host, client->endpoint.host) == 0 && pt_equal(url->port, client->endpoint.port);
}

/* To libcurl, any body is a success. NULL if this one has the bytes that were asked for. Nothing promises
 * that the Hub's own host heeds a range, and the files that it keeps there are small enough to pass over. */
static const char *judge_range(struct request *request, const struct pt_exchange *exchange)
{
    const char *encoding = pt_header(exchange, PT_HEADER_CONTENT_ENCODING);
    const char *length = pt_header(exchange, PT_HEADER_CONTENT_LENGTH);
    uint64_t whole = request->address->size;
    bool is_whole = exchange->status != 206;
    uint64_t size = is_whole ? whole : request->size;
    char range[80];
    snprintf(range, sizeof range, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, request->offset,
             request->offset + request->size - 1, whole);
    request->unwanted_before = is_whole ? request->offset : 0;
    request->has_unwanted_after = is_whole && request->offset + request->size < whole;
    if (*encoding && strcasecmp(encoding, "identity") != 0)
        return "compresses it, though it was asked not to";
    if (!is_whole && strcasecmp(pt_header(exchange, PT_HEADER_CONTENT_RANGE), range) != 0)
        return "sends another range than was asked for, or one of a file of another size";
    if (size != request->size && !(request->is_at_endpoint && whole <= MAX_ANSWER_BYTES))
        return "ignores ranges";
    return *length && !pt_parse_count(length, size, size, &size)
               ? "sends another length than the file is listed with"
               : NULL;
}

static bool take_range(struct request *request, const struct pt_exchange *exchange, const char *bytes,
                       size_t size)
{
    atomic_fetch_add(request->arrived, size);
    if (!request->is_accepted)
        request->misfit = judge_range(request, exchange);
    request->is_accepted = true;
    size_t skipped = PT_MIN(size, request->unwanted_before);
    size_t taken = PT_MIN(size - skipped, request->size);
    if (!request->misfit && skipped + taken < size && !request->has_unwanted_after)
        request->misfit = "sends more bytes than were asked for";
    if (request->misfit)
        return false;
    memcpy(request->bytes, bytes + skipped, taken);
    request->unwanted_before -= skipped;
    request->bytes += taken;
    request->offset += taken;
    request->size -= taken;
    request->retries = taken ? 0 : request->retries;
    return skipped + taken == size;
}

static bool is_success(long status)
{
    return status == 200 || status == 206;
}

static bool take(void *context, const struct pt_exchange *exchange, const char *bytes, size_t size)
{
    struct request *request = context;
    if (is_success(exchange->status) && request->bytes)
        return take_range(request, exchange, bytes, size);
    struct pt_text *text = is_success(exchange->status) ? request->body : &request->error_body;
    if (text->size + size > (text == request->body ? MAX_ANSWER_BYTES : MAX_ERROR_BYTES)) {
        request->misfit = text == request->body ? "sends an answer of more than 16 MiB" : NULL;
        return false;
    }
    pt_text_append(text, bytes, size);
    return !text->failed;
}

static bool is_transient(const struct request *request, const struct pt_exchange *exchange)
{
    bool is_at_endpoint = request->is_at_endpoint;
    long status = exchange->status;
    if (status >= 300)
        return !(is_at_endpoint && pt_is_final_refusal(exchange)) &&
               (status == 408 || status == 429 || (status >= 500 && status != 501) ||
                (status == 403 && (request->is_signed || !is_at_endpoint)));
    if (exchange->proxy_status >= 300 && exchange->proxy_status < 500)
        return false;
    switch (exchange->result) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
        /* A machine with no network should hear so at once, while a long run should outlast a gap. */
        return request->address || request->retries < 2;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
        return false;
    default:
        return true;
    }
}

/* RateLimit: "resolvers";r=REMAINING;t=SECONDS. Else Retry-After, which the Hub gives in seconds. */
static double seconds_asked_for(const struct pt_exchange *exchange)
{
    const char *limit = pt_header(exchange, PT_HEADER_RATE_LIMIT);
    const char *remaining = pt_after_prefix(strstr(limit, "r="), "r=");
    uint64_t left = 1;
    uint64_t seconds = 0;
    if (exchange->status == 429 && pt_parse_digits(remaining, &left) && left == 0 &&
        pt_parse_digits(pt_after_prefix(strstr(remaining, "t="), "t="), &seconds))
        return (double)seconds + 1;
    return pt_parse_digits(pt_header(exchange, PT_HEADER_RETRY_AFTER), &seconds) ? (double)seconds : 0;
}

/* False if there is to be no further try. */
static bool wait_to_retry(struct request *request, const struct pt_exchange *exchange)
{
    double asked = seconds_asked_for(exchange);
    if (request->retries == PT_COUNT(retry_seconds) || asked > LONGEST_RATE_WAIT)
        return false;
    double own = PT_MIN(retry_seconds[request->retries], request->line->client->settings.body_seconds);
    request->retries++;
    for (uint64_t naps = (uint64_t)(PT_MAX(asked, own) * 1e6 / NAP_MICROSECONDS);
         naps > 0 && !pt_http_is_stopped(&request->line->http); naps--)
        usleep(NAP_MICROSECONDS);
    return true;
}

/* Link: <URL>; rel="next", among others. A mirror passes on the Hub's own URL, so only what follows the
 * endpoint is taken. */
static bool find_next_page(struct request *request, const char *links)
{
    const struct pt_hub_client *client = request->line->client;
    for (const char *start = strchr(links, '<'); start; start = strchr(start + 1, '<')) {
        const char *end = strchrnul(start, '>');
        const char *parameters = pt_arena_format(&request->arena, "%.*s", (int)strcspn(end, "<"), end);
        const char *link = pt_arena_format(&request->arena, "%.*s", (int)(end - start - 1), start + 1);
        if (!parameters || !link)
            return false;
        if (!strcasestr(parameters, "rel=\"next\"") && !strcasestr(parameters, "rel=next"))
            continue;
        const char *own = strstr(link, "/api/models/");
        if (!own)
            return pt_fail(request->line->findings, PT_NETWORK_ERROR, client->name, NULL,
                           "cannot be listed: the link to the next page leads elsewhere");
        pt_text_format(request->next, "%s%s", client->settings.endpoint, own);
        return !request->next->failed;
    }
    return true;
}

static enum outcome conclude(struct request *request, const struct pt_exchange *exchange,
                             const struct pt_url *url)
{
    struct pt_hub_line *line = request->line;
    if (request->misfit) {
        pt_report(line->findings, PT_NETWORK_ERROR, subject_of(request), NULL, "cannot be fetched: %s %s",
                  url->host, request->misfit);
        return FAILED;
    }
    if (request->bytes ? request->size == 0 : exchange->status == 200 && exchange->result == CURLE_OK)
        return !request->next || find_next_page(request, pt_header(exchange, PT_HEADER_LINK)) ? DONE : FAILED;
    if (is_transient(request, exchange) && wait_to_retry(request, exchange)) {
        request->was_refused = exchange->status == 403;
        return AGAIN;
    }
    pt_report_failed_exchange(
        line, (struct pt_failed_exchange){exchange, url, request->is_at_endpoint,
                                          request->address ? request->address->path : NULL,
                                          pt_text_string(&request->error_body), request->retries + 1});
    return FAILED;
}

/* The token goes to the endpoint alone. A whole file is asked for without a range. */
static struct pt_exchange exchange_for(struct request *request)
{
    const struct pt_hub_settings *settings = &request->line->client->settings;
    bool is_ranged = request->bytes && request->size < request->address->size;
    if (request->body)
        pt_text_clear(request->body);
    pt_text_clear(&request->error_body);
    request->is_accepted = false;
    return (struct pt_exchange){request->url,
                                !request->bytes && !request->body,
                                request->is_at_endpoint ? settings->token : NULL,
                                is_ranged
                                    ? pt_arena_format(&request->arena, "%" PRIu64 "-%" PRIu64,
                                                      request->offset, request->offset + request->size - 1)
                                    : NULL,
                                request->bytes ? settings->body_seconds : settings->answer_seconds,
                                take,
                                .context = request};
}

/* One try, from the request's URL. The search for a file ends at the first URL that resolves nothing, as that
 * may be signed for GET alone. */
static enum outcome try_once(struct request *request)
{
    struct pt_hub_line *line = request->line;
    const struct pt_hub_client *client = line->client;
    for (int hops = 0; hops <= MAX_REDIRECTS; hops++) {
        struct pt_url url;
        if (pt_http_is_stopped(&line->http)) {
            pt_report(line->findings, PT_INTERRUPTED, NULL, NULL, "interrupted by a signal");
            return FAILED;
        }
        if (!request->url || !pt_split_url(client->curl, request->url, &url, &request->arena) ||
            (pt_equal(url.scheme, "http") && !pt_equal(client->endpoint.scheme, "http"))) {
            pt_report(line->findings, PT_NETWORK_ERROR, subject_of(request), NULL,
                      "cannot be fetched: it is redirected to an address that is not https");
            return FAILED;
        }
        request->is_at_endpoint = is_endpoint(client, &url);
        if (!request->bytes && !request->body && !(request->is_at_endpoint && strstr(url.path, "/resolve/")))
            return DONE;
        struct pt_exchange exchange = exchange_for(request);
        bool ok = pt_http_exchange(&line->http, &exchange, line->findings);
        bool goes_on = ok && (exchange.redirect || pt_http_is_stopped(&line->http));
        enum outcome outcome = ok && !goes_on ? conclude(request, &exchange, &url) : FAILED;
        if (goes_on && exchange.redirect)
            request->url = pt_arena_string(&request->arena, exchange.redirect);
        pt_exchange_free(&exchange);
        if (!goes_on)
            return outcome;
    }
    pt_report(line->findings, PT_NETWORK_ERROR, subject_of(request), NULL,
              "cannot be fetched: it is redirected more than %d times", MAX_REDIRECTS);
    return FAILED;
}

static struct request begin(struct pt_hub_line *line, struct pt_hub_address *address)
{
    return (struct request){
        line, {.findings = line->findings}, .address = address, .error_body = {.findings = line->findings}};
}

static bool finish(struct request *request, enum outcome outcome)
{
    pt_text_free(&request->error_body);
    pt_arena_free(&request->arena);
    return outcome == DONE;
}

static enum outcome keep_trying(struct request *request, const char *url)
{
    enum outcome outcome = AGAIN;
    while (outcome == AGAIN) {
        request->url = url;
        outcome = try_once(request);
    }
    return outcome;
}

bool pt_hub_ask(struct pt_hub_line *line, const char *url, struct pt_text *body, struct pt_text *next)
{
    struct request request = begin(line, NULL);
    request.body = body;
    request.next = next;
    return finish(&request, keep_trying(&request, url));
}

/* Asks without a range, or the signature would hold for that range alone. One thread does so for all. */
static const char *find_bytes(struct request *request, const char *refused)
{
    struct pt_hub_address *address = request->address;
    struct pt_text *known = &address->signed_url;
    pthread_mutex_lock(&address->lock);
    known->findings = request->line->findings;
    if (refused && pt_equal(refused, pt_text_string(known)))
        pt_text_clear(known);
    bool ok = true;
    if (known->size == 0 && request->size < address->size) {
        struct request search = begin(request->line, address);
        enum outcome outcome = keep_trying(&search, address->resolve);
        if (outcome == DONE)
            pt_text_add(known, search.url);
        ok = finish(&search, outcome) && !known->failed;
    }
    request->is_signed = known->size > 0 && !pt_equal(known->data, address->resolve);
    const char *url =
        ok ? pt_arena_string(&request->arena, known->size ? known->data : address->resolve) : NULL;
    pthread_mutex_unlock(&address->lock);
    return url;
}

bool pt_hub_fetch(struct pt_hub_line *line, struct pt_hub_address *address, uint64_t offset, uint8_t *bytes,
                  size_t size, _Atomic uint64_t *arrived)
{
    struct request request = begin(line, address);
    request.bytes = bytes;
    request.offset = offset;
    request.size = size;
    request.arrived = arrived;
    enum outcome outcome = AGAIN;
    for (const char *url = NULL; outcome == AGAIN;) {
        url = request.url = find_bytes(&request, request.was_refused ? url : NULL);
        outcome = url ? try_once(&request) : FAILED;
    }
    return finish(&request, outcome);
}
