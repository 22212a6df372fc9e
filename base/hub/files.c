/* A repository's files, opened: fetched, or from huggingface_hub's cache. */
#include <fcntl.h>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/hub/fetcher.h"
#include "base/hub/repository.h"
#include "base/sha.h"

/* A cached file up to this size is checked before it is taken. People edit configs and tokenizers there. */
#define MOST_BYTES_CHECKED_FIRST (32 * PT_MIB)

static struct pt_hub_repository *repository_of(const struct pt_file *file)
{
    return (struct pt_hub_repository *)file->shared;
}

/* The repository's own entry, which can be changed. */
static struct pt_hub_file *entry_of(struct pt_hub_repository *repository, const char *path)
{
    return repository->files.items + (pt_hub_find(repository, path) - repository->files.items);
}

static struct pt_sha begin_digest(const char *listed, uint64_t size)
{
    return strlen(listed) == PT_SHA256_DIGITS ? pt_sha256_begin() : pt_blob_id_begin(size);
}

void pt_report_other_digest(const struct pt_file *file, const char *digest, struct pt_findings *findings)
{
    if (file->remote || !file->ops)
        pt_report_advised(findings, PT_ORIGIN_MISMATCH, PT_ADVICE_FETCH_AGAIN, file->name, NULL,
                          "came with the digest %s, but the Hub lists %s", digest, file->listed_digest);
    else
        pt_report_advised(
            findings, PT_ORIGIN_MISMATCH, "Mend that copy or delete it, and run the command again.",
            file->name, NULL,
            "was read from the cache, where %s has the digest %s; `packtool repair %s` mends it",
            file->location, digest, repository_of(file)->name);
}

static bool compare_digest(struct pt_sha *sha, const struct pt_file *file, struct pt_findings *findings)
{
    struct pt_sha_text digest;
    if (!pt_sha_finish(sha, &digest, findings))
        return false;
    if (!pt_equal(digest.text, file->listed_digest))
        pt_report_other_digest(file, digest.text, findings);
    return pt_equal(digest.text, file->listed_digest);
}

bool pt_check_listed_digest(const struct pt_file *file, struct pt_findings *findings)
{
    enum { BLOCK_BYTES = 256 << 10 };
    uint8_t *block = file->listed_digest ? pt_alloc(findings, BLOCK_BYTES, 1) : NULL;
    if (!block)
        return !file->listed_digest;
    struct pt_sha sha = begin_digest(file->listed_digest, file->size);
    pt_file_expect(file, 0, file->size);
    bool ok = true;
    for (uint64_t at = 0; ok && at < file->size; at += BLOCK_BYTES) {
        size_t size = PT_MIN(file->size - at, (uint64_t)BLOCK_BYTES);
        ok = pt_file_read(file, at, block, size, findings);
        pt_sha_add(&sha, block, size);
    }
    free(block);
    if (!ok)
        pt_sha_finish(&sha, &(struct pt_sha_text){""}, findings);
    return ok && compare_digest(&sha, file, findings);
}

/* A read of a whole file is compared with its digest. So a config or a tokenizer is checked in every command,
 * and before it is parsed. */
static bool check_if_whole(const struct pt_file *file, const void *bytes, size_t size,
                           struct pt_findings *findings)
{
    struct pt_hub_repository *repository = repository_of(file);
    struct pt_hub_file *listed = size == file->opened.size ? entry_of(repository, file->location) : NULL;
    if (!listed || listed->is_checked)
        return true;
    struct pt_findings faults = PT_FINDINGS_INIT;
    struct pt_sha sha = begin_digest(listed->digest, size);
    pt_sha_add(&sha, bytes, size);
    listed->is_checked = compare_digest(&sha, file, &faults);
    if (!pt_findings_ok(&faults))
        pt_fetcher_fail(repository->fetcher, &faults);
    pt_findings_free(&faults);
    return pt_fetcher_check(repository->fetcher, findings);
}

static bool read_fetched(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                         struct pt_findings *findings)
{
    return pt_remote_read(file->remote, file->start + offset, bytes, size, findings) &&
           check_if_whole(file, bytes, size, findings);
}

static bool peek(const struct pt_file *file, uint64_t offset, void *bytes, size_t size, uint64_t likely_end,
                 struct pt_findings *findings)
{
    return pt_remote_peek(file->remote, file->start + offset, bytes, size, file->start + likely_end,
                          findings);
}

static void expect(const struct pt_file *file, uint64_t offset, uint64_t size)
{
    if (size)
        pt_remote_expect(file->remote, file->start + offset, size);
    else
        pt_fetcher_expect_nothing(repository_of(file)->fetcher);
}

static void keep(const struct pt_file *file, uint64_t offset, uint64_t size, bool keeps)
{
    pt_remote_keep(file->remote, file->start + offset, size, keeps);
}

static bool examine_fetched(const struct pt_file *file, struct stat *status, struct pt_findings *findings)
{
    *status =
        (struct stat){.st_dev = file->device, .st_ino = file->inode, .st_size = (off_t)file->opened.size};
    return pt_fetcher_check(repository_of(file)->fetcher, findings);
}

/* Its digest stands for its inode, on a device that no disk is. */
bool pt_hub_open_file(struct pt_hub_repository *repository, const struct pt_hub_file *listed,
                      struct pt_file *file, struct pt_findings *findings)
{
    static const struct pt_file_ops ops = {read_fetched, examine_fetched, expect, peek, keep};
    *file = (struct pt_file){listed->path, .fd = -1};
    struct pt_hub_file *entry = entry_of(repository, listed->path);
    struct pt_arena *arena = &repository->arena;
    arena->findings = findings;
    const char *path = entry->remote ? NULL : pt_percent_encode(listed->path, true, arena);
    const char *url =
        path ? pt_arena_format(arena, "%s/%s/resolve/%s/%s", repository->client->settings.endpoint,
                               repository->name, repository->commit, path)
             : NULL;
    if (url)
        entry->remote = pt_fetcher_add(repository->fetcher, listed->path, url, listed->size, findings);
    if (!entry->remote)
        return false;
    atomic_fetch_add(&repository->shared.holders, 1);
    *file = (struct pt_file){listed->path,
                             listed->size,
                             -1,
                             (dev_t)-1,
                             pt_hash(listed->digest, strlen(listed->digest)).low,
                             .opened.size = listed->size,
                             .shared = &repository->shared,
                             .ops = &ops,
                             .location = listed->path,
                             .remote = entry->remote,
                             .listed_digest = listed->digest};
    return true;
}

/* A cached file is opened for each read: a pack may have more of them than the process may hold open. */
static bool read_cached(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                        struct pt_findings *findings)
{
    struct pt_file open;
    bool ok = pt_file_open(&open, AT_FDCWD, file->location, findings) &&
              pt_file_read(&open, file->start + offset, bytes, size, findings);
    pt_file_close(&open);
    return ok;
}

static bool examine_cached(const struct pt_file *file, struct stat *status, struct pt_findings *findings)
{
    return (stat(file->location, status) == 0 || pt_fail_errno(findings, file->location, "examine it")) &&
           pt_fetcher_check(repository_of(file)->fetcher, findings);
}

static bool is_good_copy(struct pt_file *copy, const struct pt_hub_file *listed, struct pt_findings *findings)
{
    copy->listed_digest = listed->digest;
    return copy->size == listed->size &&
           (copy->size > MOST_BYTES_CHECKED_FIRST || pt_check_listed_digest(copy, findings));
}

/* A cache without links has the file in its snapshot. A copy that cannot be read is as good as none. */
static void find_cached(struct pt_hub_repository *repository, struct pt_hub_file *listed)
{
    struct pt_findings ignored = PT_FINDINGS_INIT;
    struct pt_arena *arena = &repository->arena;
    arena->findings = &ignored;
    const char *entry = pt_hub_cache_entry(repository->name, arena);
    const char *paths[] = {
        entry ? pt_arena_format(arena, "%s/blobs/%s", entry, listed->digest) : NULL,
        entry ? pt_arena_format(arena, "%s/snapshots/%s/%s", entry, repository->commit, listed->path) : NULL};
    for (size_t i = 0; i < PT_COUNT(paths) && paths[i] && !listed->cached; i++) {
        struct pt_file copy;
        if (pt_file_open(&copy, AT_FDCWD, paths[i], &ignored) && is_good_copy(&copy, listed, &ignored))
            listed->cached = paths[i];
        pt_file_close(&copy);
    }
    arena->findings = NULL;
    pt_findings_free(&ignored);
}

bool pt_hub_open_nearest(struct pt_hub_repository *repository, const struct pt_hub_file *listed,
                         struct pt_file *file, struct pt_findings *findings)
{
    static const struct pt_file_ops ops = {.read = read_cached, .examine = examine_cached};
    if (!listed->remote && !listed->cached)
        find_cached(repository, entry_of(repository, listed->path));
    if (!listed->cached)
        return pt_hub_open_file(repository, listed, file, findings);
    if (!pt_file_open(file, AT_FDCWD, listed->cached, findings))
        return false;
    pt_file_close(file);
    atomic_fetch_add(&repository->shared.holders, 1);
    file->shared = &repository->shared;
    file->ops = &ops;
    file->location = listed->cached;
    file->listed_digest = listed->digest;
    return true;
}
