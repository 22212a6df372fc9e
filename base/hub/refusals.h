/* What a failed exchange means to the user. No message has a token, or more of a URL than its host. */
#ifndef PT_BASE_HUB_REFUSALS_H
#define PT_BASE_HUB_REFUSALS_H

#include "base/hub/request.h"

struct pt_failed_exchange {
    const struct pt_exchange *exchange;
    const struct pt_url *url;
    bool is_at_endpoint;
    const char *path; /* of the file that was asked for; NULL for the API */
    const char *body; /* its start */
    unsigned tries;
};

void pt_report_failed_exchange(const struct pt_hub_line *line, struct pt_failed_exchange failed);
/* Whether the Hub itself named a reason that another try would not change. */
bool pt_is_final_refusal(const struct pt_exchange *exchange);
void pt_report_gated(const struct pt_hub_client *client, struct pt_findings *findings);

#endif
