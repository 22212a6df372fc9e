#include "pipeline/repair/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "base/text.h"

/* huggingface_hub's ending, so that its `cache prune` removes a draft too. */
#define PATCHED ".patched-"
#define FETCHED ".fetched-"
#define SUFFIX ".incomplete"

enum { CHUNK_BYTES = 256 << 10 };

bool pt_names_draft(const char *path)
{
    return pt_matches_any(pt_last_name(path), PT_PATTERNS("*" PATCHED "*" SUFFIX, "*" FETCHED "*" SUFFIX));
}

void pt_draft_close(struct pt_draft *draft, bool keep)
{
    (keep && draft->size ? pt_aside_release : pt_aside_remove)(&draft->aside);
    draft->size = 0;
    draft->matches = false;
}

/* The descriptor that holds the lock is the one that is written. */
static void take(struct pt_draft *draft, bool is_fetched, uint64_t size)
{
    draft->sink = (struct pt_sink){draft->aside.path, .fd = draft->aside.lock};
    draft->is_fetched = is_fetched;
    draft->size = size;
}

bool pt_draft_resume(struct pt_draft *draft, const char *const *traces, size_t count)
{
    for (size_t i = 0; i < count && !draft->aside.path; i++) {
        struct stat status;
        if (!pt_names_draft(traces[i]) || !pt_aside_adopt(&draft->aside, traces[i]))
            continue;
        if (fstat(draft->aside.lock, &status) != 0)
            return pt_fail_errno(draft->arena->findings, traces[i], "examine it");
        if ((uint64_t)status.st_size > draft->truth->size)
            pt_aside_remove(&draft->aside);
        else
            take(draft, strstr(pt_last_name(traces[i]), FETCHED) != NULL, (uint64_t)status.st_size);
    }
    return true;
}

/* Its name is unique, since some file systems ignore locks. */
static bool create(struct pt_draft *draft, bool is_fetched)
{
    pt_draft_close(draft, false);
    uint32_t random = (uint32_t)getpid();
    if (getrandom(&random, sizeof random, 0) < 0)
        return pt_fail_errno(draft->arena->findings, draft->folder, "name a file there");
    const char *path = pt_arena_format(draft->arena, "%s/%s%s%s%08x" SUFFIX, draft->folder, draft->prefix,
                                       draft->digest, is_fetched ? FETCHED : PATCHED, random);
    int fd = -1;
    if (!path || !pt_name_file(&fd, path, draft->mode))
        return path && pt_fail_errno(draft->arena->findings, draft->folder, "create a file there");
    flock(fd, LOCK_EX | LOCK_NB);
    draft->aside = (struct pt_aside){.path = path, .lock = fd};
    take(draft, is_fetched, 0);
    return true;
}

/* Writes those of the ranges whose size is from `least` to `most`. `*any` says whether there were such. */
static bool copy_ranges(struct pt_draft *draft, const struct pt_file *from, const pt_range_list *ranges,
                        uint64_t least, uint64_t most, bool *any)
{
    struct pt_findings *findings = draft->arena->findings;
    uint64_t total = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct pt_range range = ranges->items[i];
        if (range.size >= least && range.size <= most) {
            pt_file_expect(from, range.offset, range.size);
            total += range.size;
        }
    }
    uint8_t *buffer = pt_alloc(findings, CHUNK_BYTES, 1);
    uint64_t done = 0;
    bool ok = buffer != NULL;
    for (size_t i = 0; ok && i < ranges->count; i++) {
        struct pt_range range = ranges->items[i];
        uint64_t end = range.size >= least && range.size <= most ? range.offset + range.size : 0;
        for (uint64_t at = range.offset; ok && at < end; at += CHUNK_BYTES) {
            size_t size = PT_MIN(end - at, (uint64_t)CHUNK_BYTES);
            ok = pt_run_progress(draft->run, done, total, findings) &&
                 pt_file_read(from, at, buffer, size, findings) &&
                 pt_sink_write(&draft->sink, at, buffer, size, findings);
            draft->size = ok ? PT_MAX(draft->size, at + size) : draft->size;
            done += size;
        }
    }
    pt_file_expect_nothing(from);
    free(buffer);
    *any = total > 0;
    return ok;
}

static bool extend(struct pt_draft *draft, const struct pt_file *from)
{
    uint64_t end = PT_MIN(from->size, draft->truth->size);
    struct pt_range tail = {0, draft->size, end - draft->size};
    bool any = false;
    return end <= draft->size ||
           (pt_sink_check_space(&draft->sink, draft->truth->size - draft->size, draft->arena->findings) &&
            copy_ranges(draft, from, &(pt_range_list){&tail, 1, 1}, 1, UINT64_MAX, &any));
}

/* The digest is taken from what the disk gives back. */
static bool scan(struct pt_draft *draft, struct pt_scan *found)
{
    struct pt_findings *findings = draft->arena->findings;
    struct pt_file file;
    bool ok = pt_file_open(&file, AT_FDCWD, draft->aside.path, findings) &&
              pt_scan_file(found, &file, draft->digest, draft->run, findings);
    pt_file_close(&file);
    draft->matches = ok && found->matches;
    return ok;
}

bool pt_draft_fetch(struct pt_draft *draft)
{
    struct pt_scan found = {0};
    bool is_resumed = draft->aside.path && draft->is_fetched;
    bool ok = (is_resumed || create(draft, true)) && extend(draft, draft->truth) && scan(draft, &found);
    /* A machine that lost its power may have kept the size of an earlier draft, and not its bytes. */
    if (ok && is_resumed && !draft->matches)
        ok = create(draft, true) && extend(draft, draft->truth) && scan(draft, &found);
    free(found.runs.items);
    return ok;
}

bool pt_draft_patch(struct pt_draft *draft, const struct pt_file *seed)
{
    if (draft->aside.path ? draft->is_fetched : !seed)
        return pt_draft_fetch(draft);
    struct pt_scan found = {0};
    bool ok = (draft->aside.path || create(draft, false)) && (!seed || extend(draft, seed)) &&
              extend(draft, draft->truth) && scan(draft, &found);
    static const uint64_t bounds[] = {UINT64_MAX, PT_LONG_RUN_BYTES - 1, 0};
    for (size_t i = 0; ok && !draft->matches && bounds[i]; i++) {
        bool any = false;
        ok = copy_ranges(draft, draft->truth, &found.runs, bounds[i + 1] + 1, bounds[i], &any) &&
             (!any || scan(draft, &found));
    }
    free(found.runs.items);
    return ok;
}
