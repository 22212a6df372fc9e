#include "base/hub/refusals.h"

#include "base/json.h"

enum { MOST_QUOTED = 200 };

static bool has_code(const struct pt_exchange *exchange, const char *code)
{
    return pt_equal(pt_header(exchange, PT_HEADER_ERROR_CODE), code);
}

bool pt_is_final_refusal(const struct pt_exchange *exchange)
{
    return has_code(exchange, "GatedRepo") || has_code(exchange, "RepoNotFound") ||
           has_code(exchange, "RevisionNotFound") || has_code(exchange, "EntryNotFound");
}

/* A server may repeat the request in its answer. So what has the token is dropped, and a query is cut off. */
static void add_quote(struct pt_text *text, const char *before, const char *quote, const char *token)
{
    if (quote && *quote && !(token && strstr(quote, token)))
        pt_text_format(text, "%s%.*s", before, (int)PT_MIN(strcspn(quote, "?\r\n"), (size_t)MOST_QUOTED),
                       quote);
}

/* The header, or else the `error` of a JSON body. A proxy's web page says nothing worth quoting. */
static void add_reason(struct pt_text *text, const struct pt_hub_client *client,
                       struct pt_failed_exchange failed)
{
    const char *message = pt_header(failed.exchange, PT_HEADER_ERROR_MESSAGE);
    cJSON *body = *message || !failed.is_at_endpoint ? NULL : cJSON_Parse(failed.body);
    if (failed.is_at_endpoint)
        add_quote(text, ": ", body ? pt_json_string(body, "error") : message, client->settings.token);
    cJSON_Delete(body);
}

void pt_report_gated(const struct pt_hub_client *client, struct pt_findings *findings)
{
    if (client->settings.token)
        pt_report_advised(
            findings, PT_GATED_MODEL,
            "Accept the terms on the model's page, as that token's owner, and wait for the grant.",
            client->name, NULL, "is gated, and the token in %s has not been given access",
            client->settings.token_source);
    else
        pt_report(findings, PT_GATED_MODEL, client->name, NULL, "is gated, and no token was sent");
}

static void report_unseen(const struct pt_hub_client *client, struct pt_findings *findings)
{
    if (client->settings.token)
        pt_report_advised(findings, PT_NOT_ON_HUB,
                          "Check its spelling. If it is private, use a token that may read it.", client->name,
                          NULL, "does not exist, or is private and not open to the token in %s",
                          client->settings.token_source);
    else
        pt_report_advised(
            findings, PT_NOT_ON_HUB,
            "Check its spelling. If it is private, put a token in HF_TOKEN, or run `hf auth login`.",
            client->name, NULL, "does not exist, or is private; no token was sent");
}

/* False if the answer is none that the Hub gives on purpose. Its code counts before its status. */
static bool report_refusal(const struct pt_hub_line *line, struct pt_failed_exchange failed,
                           const char *reason)
{
    const struct pt_hub_client *client = line->client;
    const struct pt_exchange *exchange = failed.exchange;
    struct pt_findings *findings = line->findings;
    const char *token = client->settings.token;
    if (has_code(exchange, "GatedRepo"))
        pt_report_gated(client, findings);
    else if (has_code(exchange, "RevisionNotFound"))
        pt_report_advised(findings, PT_NOT_ON_HUB, "Name a branch, a tag or a commit from the model's page.",
                          client->name, NULL, "has no revision %s", client->revision);
    else if (has_code(exchange, "EntryNotFound") && failed.path)
        pt_report(findings, PT_NOT_ON_HUB, client->name, NULL, "has no file %s", failed.path);
    else if (strstr(reason, "Access to this resource is disabled"))
        pt_report_advised(findings, PT_HUB_REFUSED, "Look for another release of the model.", client->name,
                          NULL, "has been disabled on the Hub");
    else if (token && exchange->status == 401 &&
             (strstr(reason, "Invalid credentials") || strstr(reason, "expired")))
        pt_report_advised(findings, PT_HUB_REFUSED,
                          "Make a new token, or run `hf auth login` again. A public model needs none.",
                          client->name, NULL, "cannot be read: the token in %s is wrong or has expired",
                          client->settings.token_source);
    else if (has_code(exchange, "RepoNotFound") || exchange->status == 401)
        report_unseen(client, findings);
    else if (exchange->status == 403 && (*reason || *pt_header(exchange, PT_HEADER_REQUEST_ID)))
        pt_report(findings, PT_HUB_REFUSED, client->name, NULL, "may not be read with %s%s%s",
                  token ? "the token in " : "no token", token ? client->settings.token_source : "", reason);
    else
        return false;
    return true;
}

static const char *advise(struct pt_failed_exchange failed)
{
    CURLcode result = failed.exchange->result;
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return "If a company's proxy signs for that host, name its certificate's file in SSL_CERT_FILE.";
    if (failed.exchange->status == 429)
        return "Wait five minutes. With a token in HF_TOKEN the Hub allows more requests.";
    return failed.is_at_endpoint
               ? NULL
               : "The Hub keeps large files on other hosts than its own, which a firewall or a "
                 "proxy must admit too. Run the command again.";
}

static void describe_fault(struct pt_text *text, const struct pt_hub_line *line,
                           const struct pt_exchange *exchange)
{
    if (exchange->status >= 300 || (exchange->status && exchange->result == CURLE_OK))
        pt_text_format(text, "answers with HTTP %ld", exchange->status);
    else if (exchange->proxy_status >= 300)
        pt_text_format(text, "is refused by the proxy, with HTTP %ld", exchange->proxy_status);
    else if (exchange->result == CURLE_OPERATION_TIMEDOUT)
        pt_text_format(text, "is silent for %g s", exchange->silent_seconds);
    else
        pt_text_format(text, "%s: %s", exchange->status ? "breaks off its answer" : "cannot be reached",
                       exchange->result == CURLE_COULDNT_CONNECT && exchange->system_error
                           ? strerror((int)exchange->system_error)
                           : line->client->curl->easy_strerror(exchange->result));
}

void pt_report_failed_exchange(const struct pt_hub_line *line, struct pt_failed_exchange failed)
{
    const struct pt_hub_client *client = line->client;
    struct pt_text reason = {.findings = line->findings};
    struct pt_text fault = {.findings = line->findings};
    add_reason(&reason, client, failed);
    if (!failed.is_at_endpoint || !report_refusal(line, failed, pt_text_string(&reason))) {
        describe_fault(&fault, line, failed.exchange);
        pt_text_add(&fault, pt_text_string(&reason));
        if (failed.tries > 1)
            pt_text_format(&fault, "; tried %u times", failed.tries);
        add_quote(&fault, "; request ", pt_header(failed.exchange, PT_HEADER_REQUEST_ID),
                  client->settings.token);
        pt_report_advised(line->findings, PT_NETWORK_ERROR, advise(failed),
                          failed.path ? failed.path : client->name, NULL, "cannot be fetched: %s %s",
                          failed.url->host, pt_text_string(&fault));
    }
    pt_text_free(&reason);
    pt_text_free(&fault);
}
