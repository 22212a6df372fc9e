/* Reads at any position in a repository's files, from ranges that are fetched in parallel into bounded
 * memory. Safe on any thread. After one failure, every read fails. */
#ifndef PT_BASE_HUB_FETCHER_H
#define PT_BASE_HUB_FETCHER_H

#include "base/hub/request.h"

/* The client must outlive it. `block_size`, a power of two, is the least that is fetched. */
struct pt_fetcher *pt_fetcher_new(const struct pt_hub_client *client, uint64_t block_size,
                                  struct pt_findings *findings);
/* Takes NULL too. */
void pt_fetcher_free(struct pt_fetcher *fetcher);

/* The strings must outlive the fetcher, which owns the result. */
struct pt_remote_file *pt_fetcher_add(struct pt_fetcher *fetcher, const char *path, const char *resolve_url,
                                      uint64_t size, struct pt_findings *findings);

/* These are pt_file_read(), pt_file_peek(), pt_file_expect(), pt_file_keep() and pt_file_expect_nothing(). */
bool pt_remote_read(struct pt_remote_file *file, uint64_t offset, void *bytes, size_t size,
                    struct pt_findings *findings);
bool pt_remote_peek(struct pt_remote_file *file, uint64_t offset, void *bytes, size_t size,
                    uint64_t likely_end, struct pt_findings *findings);
void pt_remote_expect(struct pt_remote_file *file, uint64_t offset, uint64_t size);
void pt_remote_keep(struct pt_remote_file *file, uint64_t offset, uint64_t size, bool keeps);
void pt_fetcher_expect_nothing(struct pt_fetcher *fetcher);

/* Makes the errors of that list the fetcher's failure, unless it has one. */
void pt_fetcher_fail(struct pt_fetcher *fetcher, const struct pt_findings *faults);
/* False if it has failed, which is reported unless the list has that already. */
bool pt_fetcher_check(struct pt_fetcher *fetcher, struct pt_findings *findings);
uint64_t pt_fetcher_bytes(const struct pt_fetcher *fetcher);

#endif
