/* A repository of the Hub, at one commit. */
#ifndef PT_BASE_HUB_REPOSITORY_H
#define PT_BASE_HUB_REPOSITORY_H

#include "base/file.h"
#include "base/hub/name.h"

#define PT_ADVICE_FETCH_AGAIN \
    "Run the command again. If it ends the same way, a proxy or a mirror on the way has a damaged copy."

struct pt_hub_file {
    const char *path; /* it is a safe name */
    uint64_t size;
    const char *digest; /* its ETag: the SHA-256 of a file in LFS, and else Git's id of the content */
    const char *git_id; /* as a clone's index has it: for a file in LFS, that of its pointer */

    /* One of these two is set once it has been opened. */
    struct pt_remote_file *remote;
    const char *cached;     /* its path in the local cache */
    atomic_bool is_checked; /* against its digest, by a read of all of it */
};

struct pt_hub_repository {
    struct pt_shared shared;
    const char *name; /* ORG/NAME */
    const char *commit;
    PT_LIST(struct pt_hub_file) files; /* all of the repository's, sorted by path */

    struct pt_arena arena;
    struct pt_hub_client *client;
    struct pt_fetcher *fetcher;
};

/* Resolves the revision, and lists the files. The name's path is not used. NULL after a reported failure. */
struct pt_hub_repository *pt_hub_open(struct pt_hub_name name, struct pt_findings *findings);
/* Its open files stay usable. Takes NULL too. */
void pt_hub_close(struct pt_hub_repository *repository);

/* NULL if there is no such file. */
const struct pt_hub_file *pt_hub_find(const struct pt_hub_repository *repository, const char *path);
/* Its reads are fetched, whatever the local cache holds. Bytes that are fetched twice must agree. One read of
 * the whole file is checked against its digest; after any others, that is for the caller to do. */
bool pt_hub_open_file(struct pt_hub_repository *repository, const struct pt_hub_file *listed,
                      struct pt_file *file, struct pt_findings *findings);
/* The same, but from the local cache if that has the file. */
bool pt_hub_open_nearest(struct pt_hub_repository *repository, const struct pt_hub_file *listed,
                         struct pt_file *file, struct pt_findings *findings);
/* Reads all of a file that has a listed digest, and compares. Any other file passes. */
bool pt_check_listed_digest(const struct pt_file *file, struct pt_findings *findings);
void pt_report_other_digest(const struct pt_file *file, const char *digest, struct pt_findings *findings);
/* The bytes of files that have arrived so far. */
uint64_t pt_hub_bytes_fetched(const struct pt_hub_repository *repository);

#endif
