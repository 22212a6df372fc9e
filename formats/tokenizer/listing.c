#include "formats/tokenizer/listing.h"

/* More than any published vocabulary has, in all and past its embedding. */
enum { ROWS_IF_UNKNOWN = 1 << 20, SPARE_ROWS = 4096 };

static uint64_t count_tokens(const struct pt_vocabulary *vocabulary)
{
    uint32_t count = vocabulary->tokens ? vocabulary->count : 0;
    while (count > 0 &&
           (!vocabulary->tokens[count - 1].text || vocabulary->tokens[count - 1].type == PT_TOKEN_UNUSED))
        count--;
    return count;
}

bool pt_list_tokens(struct pt_token_listing *listing, const struct pt_pack *pack, uint64_t rows)
{
    *listing = (struct pt_token_listing){.view = *pack};
    pt_findings_init(&listing->quiet, NULL);
    listing->view.findings = &listing->quiet;
    struct pt_tokenizer_reading *reading = &listing->reading;
    uint64_t stated = pt_ledger_value(&pack->ledger, "vocab_size").count;
    rows = rows || !stated ? rows : stated + SPARE_ROWS;
    struct pt_tokenizer_request request = {pack->family,
                                           rows && rows <= PT_MAX_TOKENS ? rows : ROWS_IF_UNKNOWN, NULL,
                                           .ids = {PT_NO_TOKEN, PT_NO_TOKEN, PT_NO_TOKEN}};
    /* What llama.cpp lacks is refused only once the tokens are read. */
    bool ok = pt_begin_reading(reading, &listing->view, request) &&
              (pt_read_vocabulary(reading) ||
               (listing->quiet.status == PT_STATUS_UNSUPPORTED && count_tokens(&reading->vocabulary) > 0)) &&
              pt_read_added_tokens(reading);
    for (const struct pt_finding *finding = listing->quiet.first; !ok && finding; finding = finding->next)
        listing->fault = finding->severity == PT_SEVERITY_ERROR ? finding->message : listing->fault;
    if (ok)
        pt_read_roles(reading);
    listing->count = count_tokens(&reading->vocabulary);
    return pt_pass_on_machine_faults(&listing->quiet, pack->findings) && ok;
}

void pt_token_listing_free(struct pt_token_listing *listing)
{
    pt_end_reading(&listing->reading);
    pt_findings_free(&listing->quiet);
}
