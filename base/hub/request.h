/* A request to the Hub, carried through: redirects, the token, retries, and what a refusal means. */
#ifndef PT_BASE_HUB_REQUEST_H
#define PT_BASE_HUB_REQUEST_H

#include "base/hub/http.h"
#include "base/hub/settings.h"

/* What all requests about one repository share. */
struct pt_hub_client {
    const struct pt_curl *curl;
    struct pt_hub_settings settings;
    struct pt_url endpoint;
    const char *name;     /* of the repository, for messages */
    const char *revision; /* likewise */
};

bool pt_hub_client_init(struct pt_hub_client *client, struct pt_arena *arena);

/* One thread's way to the Hub. Faults are reported to `findings`, which must have no error yet. */
struct pt_hub_line {
    const struct pt_hub_client *client;
    struct pt_http http;
    struct pt_findings *findings;
};

struct pt_hub_line pt_hub_line(const struct pt_hub_client *client, const atomic_bool *stopped,
                               struct pt_findings *findings);

/* GET of the API. `next`, unless it is NULL, gets the URL of the next page, or stays empty. */
bool pt_hub_ask(struct pt_hub_line *line, const char *url, struct pt_text *body, struct pt_text *next);

/* Where a file's bytes are. Its requests share the signed URL, so that each range costs no request of the
 * Hub's quota. Set all but the last. */
struct pt_hub_address {
    pthread_mutex_t lock;
    const char *path;    /* in the repository */
    const char *resolve; /* the URL that leads to it */
    uint64_t size;
    struct pt_text signed_url; /* a credential; empty until it is known */
};

/* Gets `size` bytes, which is not 0. A connection that breaks is followed by one for the rest. `arrived`
 * counts every byte. */
bool pt_hub_fetch(struct pt_hub_line *line, struct pt_hub_address *address, uint64_t offset, uint8_t *bytes,
                  size_t size, _Atomic uint64_t *arrived);

#endif
