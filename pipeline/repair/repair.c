#include "pipeline/repair/repair.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/output_steps.h"
#include "formats/files/companions.h"
#include "pipeline/open/needs.h"
#include "pipeline/repair/difference.h"
#include "pipeline/repair/draft.h"
#include "pipeline/repair/keeping.h"

/* A fetch from this size on is worth a look at samples first. */
#define LARGE_FETCH_BYTES PT_MIB

static const struct {
    const char *name, *text;
    enum pt_code code; /* in a dry run */
} damages[] = {
    [PT_DAMAGE_MISSING] = {"missing", "missing", PT_MISSING_FILE},
    [PT_DAMAGE_UNFINISHED] = {"unfinished", "an unfinished download", PT_UNFINISHED_DOWNLOAD},
    [PT_DAMAGE_STAND_IN] = {"stand-in", "a Git LFS pointer or an error page", PT_NOT_WEIGHTS},
    [PT_DAMAGE_CUT] = {"cut", "cut short", PT_TRUNCATED},
    [PT_DAMAGE_EXTRA_BYTES] = {"extra-bytes", "too long", PT_TRAILING_BYTES},
    [PT_DAMAGE_ZEROS] = {"zeros", "partly zeros", PT_ORIGIN_MISMATCH},
    [PT_DAMAGE_LINE_ENDS] = {"line-ends", "saved with CRLF line ends", PT_ORIGIN_MISMATCH},
    [PT_DAMAGE_CHANGED] = {"changed", "changed", PT_ORIGIN_MISMATCH},
};

const char *pt_damage_name(enum pt_damage damage)
{
    return damages[damage].name;
}

const char *pt_damage_text(enum pt_damage damage)
{
    return damages[damage].text;
}

void pt_repair_free(struct pt_repair *repair)
{
    for (size_t i = 0; i < repair->files.count; i++)
        free(repair->files.items[i].scan.runs.items);
    free(repair->files.items);
}

/* Each thread hashes a file of its own, and the progress is that of them all. */
struct examination {
    struct pt_repair *repair;
    const struct pt_run *run;
    size_t next;
    pthread_mutex_t lock;
    uint64_t done, total;
};

struct examiner {
    struct examination *examination;
    struct pt_repaired_file *item;
    uint64_t done;
};

static bool take_file(void *context, void *scratch, uint64_t *bytes)
{
    struct examination *examination = context;
    if (examination->next == examination->repair->files.count)
        return false;
    *(struct examiner *)scratch =
        (struct examiner){examination, .item = &examination->repair->files.items[examination->next++]};
    *bytes = 0;
    return true;
}

static bool add_progress(void *context, uint64_t done, uint64_t total)
{
    struct examiner *examiner = context;
    struct examination *examination = examiner->examination;
    const struct pt_run *run = examination->run;
    (void)total;
    pthread_mutex_lock(&examination->lock);
    examination->done += done - examiner->done;
    examiner->done = done;
    bool goes_on =
        !run->progress || run->progress(run->progress_context, PT_MIN(examination->done, examination->total),
                                        examination->total);
    pthread_mutex_unlock(&examination->lock);
    return goes_on;
}

static uint64_t zero_bytes(const struct pt_scan *scan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < scan->runs.count; i++)
        bytes += scan->runs.items[i].size;
    return bytes;
}

static enum pt_damage find_damage(const struct pt_repaired_file *item, struct pt_findings *findings)
{
    const struct pt_file *file = &item->found;
    const struct pt_hub_file *listed = item->file->listed;
    if (item->scan.matches)
        return PT_DAMAGE_NONE;
    if (pt_is_stand_in(file, listed->path, findings))
        return PT_DAMAGE_STAND_IN;
    if (file->size > listed->size)
        return pt_differs_in_line_ends(file, listed->digest, findings) ? PT_DAMAGE_LINE_ENDS
                                                                       : PT_DAMAGE_EXTRA_BYTES;
    return file->size < listed->size ? PT_DAMAGE_CUT
           : item->scan.runs.count   ? PT_DAMAGE_ZEROS
                                     : PT_DAMAGE_CHANGED;
}

static bool examine_file(void *context, void *scratch)
{
    const struct pt_comparison *comparison = ((struct examination *)context)->repair->comparison;
    struct pt_findings *findings = comparison->arena.findings;
    struct pt_repaired_file *item = ((struct examiner *)scratch)->item;
    if (!item->file->local) {
        item->damage = item->file->trace ? PT_DAMAGE_UNFINISHED : PT_DAMAGE_MISSING;
        return true;
    }
    struct pt_run run = {.progress = add_progress, .progress_context = scratch};
    bool ok = pt_folder_open_file(&comparison->download.folder, item->file->local, &item->found, findings) &&
              pt_scan_file(&item->scan, &item->found, item->file->listed->digest, &run, findings);
    item->damage = ok ? find_damage(item, findings) : PT_DAMAGE_NONE;
    pt_file_close(&item->found);
    return ok;
}

bool pt_examine_download(struct pt_repair *repair, const struct pt_run *run)
{
    const struct pt_comparison *comparison = repair->comparison;
    struct pt_findings *findings = comparison->arena.findings;
    struct examination examination = {repair, run, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < comparison->files.count; i++) {
        const struct pt_compared_file *file = &comparison->files.items[i];
        if (file->need && !PT_PUSH(&repair->files, findings, (struct pt_repaired_file){file, .found.fd = -1}))
            return false;
        if (file->need && file->local)
            examination.total += pt_folder_look(&comparison->download.folder, file->local).size;
    }
    struct pt_jobs jobs = {&examination, sizeof(struct examiner), examination.total, take_file, examine_file,
                           NULL};
    return pt_run_jobs(&(struct pt_run){.threads = run->threads}, jobs, findings) && pt_findings_ok(findings);
}

/* The work on one file. */
struct mending {
    const struct pt_repair *repair;
    struct pt_repaired_file *item;
    const struct pt_run *run;
    struct pt_arena arena;
    struct pt_keeping keeping;
    pt_traces traces; /* by their paths on disk */
    struct pt_file old, donor, truth;
    bool has_old;     /* a file is there to be replaced, */
    bool has_content; /* and it is more than a stand-in */
    bool is_sampled;
    const char *doubt;
    struct pt_draft draft;
};

const char *pt_repaired_name(const struct pt_repaired_file *item)
{
    return item->file->local ? item->file->local : item->file->name;
}

static bool add_path(struct mending *mending, const char *path)
{
    struct stat status;
    return path && (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
                    PT_PUSH(&mending->traces, mending->arena.findings, path));
}

/* Where the file is a link, an earlier draft lies beside what that leads to. */
static bool find_traces(struct mending *mending)
{
    struct pt_comparison *comparison = mending->repair->comparison;
    const struct pt_keeping *keeping = &mending->keeping;
    const char *digest = mending->item->file->listed->digest;
    pt_traces *traces = &mending->traces;
    bool ok = pt_list_traces(&comparison->finder, pt_repaired_name(mending->item), digest, traces);
    for (size_t i = 0; ok && i < traces->count; i++) {
        traces->items[i] = pt_output_join(comparison->download.where, traces->items[i], &mending->arena);
        ok = traces->items[i] != NULL;
    }
    return ok && (keeping->link_text || keeping->target == keeping->path ||
                  pt_list_incomplete(&comparison->finder, keeping->draft_folder, digest, traces));
}

/* The largest file that may have some of the content: a trace, a renamed copy, or the object of Git LFS. */
static bool open_donor(struct mending *mending)
{
    const struct pt_download *download = &mending->repair->comparison->download;
    const struct pt_compared_file *file = mending->item->file;
    const char *digest = file->listed->digest;
    struct pt_arena *arena = &mending->arena;
    size_t trace_count = mending->traces.count;
    bool ok = (!file->trace || add_path(mending, pt_output_join(download->where, file->trace, arena))) &&
              (!download->inner || download->keeper != PT_KEEPER_GIT ||
               add_path(mending, pt_arena_format(arena, "%s/%slfs/objects/%.2s/%.2s/%s", download->where,
                                                 download->home, digest, digest + 2, digest)));
    for (size_t i = 0; ok && i < mending->traces.count; i++) {
        struct pt_file other = {.fd = -1};
        if (pt_names_draft(mending->traces.items[i]) || access(mending->traces.items[i], R_OK) != 0)
            continue;
        ok = pt_file_open(&other, AT_FDCWD, mending->traces.items[i], arena->findings);
        if (ok && other.size > mending->donor.size && !pt_is_stand_in(&other, file->name, arena->findings)) {
            pt_file_close(&mending->donor);
            mending->donor = other;
        } else {
            pt_file_close(&other);
        }
    }
    mending->traces.count = trace_count;
    return ok;
}

/* What is there now: the lock's last holder may have changed it, and in the cache a blob may lack its link.
 */
static bool open_old(struct mending *mending)
{
    struct pt_repaired_file *item = mending->item;
    const struct pt_keeping *keeping = &mending->keeping;
    struct pt_findings *findings = mending->arena.findings;
    const char *path = access(keeping->path, F_OK) == 0     ? keeping->path
                       : access(keeping->target, F_OK) == 0 ? keeping->target
                                                            : NULL;
    struct pt_file *old = &mending->old;
    mending->has_old = path != NULL;
    if (!path)
        return true;
    if (!pt_file_open(old, AT_FDCWD, path, findings))
        return false;
    bool is_as_found = old->inode == item->found.inode && old->size == item->found.size &&
                       old->modified.tv_sec == item->found.modified.tv_sec &&
                       old->modified.tv_nsec == item->found.modified.tv_nsec;
    if (!is_as_found && !pt_scan_file(&item->scan, old, item->file->listed->digest, mending->run, findings))
        return false;
    mending->has_content =
        zero_bytes(&item->scan) < old->size && !pt_is_stand_in(old, item->file->name, findings);
    return true;
}

static bool weigh(struct mending *mending, const struct pt_file *truth, bool samples)
{
    if (!mending->has_content || mending->repair->force || (samples && mending->is_sampled))
        return true;
    mending->is_sampled = true;
    struct pt_suspect suspect = {&mending->old, mending->old.name, mending->item->file->name,
                                 &mending->item->scan.runs, PT_AS_DOWNLOADED};
    /* Programs save into a --local-dir. A blob is younger than its link mostly because the cache was copied.
     */
    if (mending->keeping.downloaded == 0 || pt_was_written_after(&mending->old, mending->keeping.downloaded))
        suspect.age = mending->keeping.downloaded > 0 && mending->keeping.metadata ? PT_WRITTEN_SINCE
                                                                                   : PT_OF_UNKNOWN_AGE;
    return pt_weigh_difference(&suspect, truth, samples, mending->run, &mending->doubt,
                               mending->arena.findings);
}

/* NULL if there is nothing to start from, as for a file of the right size whose damage cannot be seen. */
static const struct pt_file *choose_seed(const struct mending *mending)
{
    const struct pt_file *old = &mending->old;
    bool is_of_use = mending->has_content && mending->item->damage != PT_DAMAGE_LINE_ENDS &&
                     (old->size != mending->truth.size || mending->item->scan.runs.count);
    if (is_of_use && mending->donor.size <= old->size && mending->donor.size != mending->truth.size)
        return old;
    return mending->donor.size ? &mending->donor : NULL;
}

static uint64_t least_to_fetch(const struct mending *mending, const struct pt_file *seed)
{
    uint64_t size = mending->truth.size;
    if (!seed || seed->size < size)
        return size - (seed ? seed->size : 0);
    return seed == &mending->old && seed->size == size ? zero_bytes(&mending->item->scan) : 0;
}

/* Gives the draft the Hub's digest, unless a doubt stops it first. */
static bool build(struct mending *mending, const struct pt_file *seed)
{
    struct pt_draft *draft = &mending->draft;
    const struct pt_keeping *keeping = &mending->keeping;
    struct pt_findings *findings = mending->arena.findings;
    *draft = (struct pt_draft){
        keeping->draft_folder,   keeping->draft_prefix,          mending->item->file->listed->digest,
        &mending->truth,         mending->has_old ? 0600 : 0666, mending->run,
        .arena = &mending->arena};
    if (least_to_fetch(mending, seed) >= LARGE_FETCH_BYTES && !weigh(mending, &mending->truth, true))
        return false;
    if (mending->doubt)
        return true;
    bool ok =
        pt_draft_resume(draft, mending->traces.items, mending->traces.count) && pt_draft_patch(draft, seed);
    if (ok && !draft->matches && !draft->is_fetched) {
        if (seed == &mending->old)
            mending->item->damage = PT_DAMAGE_CHANGED;
        ok = mending->truth.size < LARGE_FETCH_BYTES || weigh(mending, &mending->truth, true);
        if (ok && mending->doubt)
            return true;
        ok = ok && pt_draft_fetch(draft);
    }
    if (ok && !draft->matches) {
        pt_draft_close(draft, false);
        return pt_fail(findings, PT_NETWORK_ERROR, pt_repaired_name(mending->item), NULL,
                       "arrived without the digest that the Hub lists for it, so it was not kept");
    }
    struct pt_file whole = {.fd = -1};
    ok = ok && pt_file_open(&whole, AT_FDCWD, draft->aside.path, findings) && weigh(mending, &whole, false);
    pt_file_close(&whole);
    return ok;
}

static bool is_still_there(const struct mending *mending)
{
    struct stat status;
    return pt_file_check_unchanged(&mending->old, mending->arena.findings) &&
           ((stat(mending->old.name, &status) == 0 && status.st_ino == mending->old.inode) ||
            pt_fail(mending->arena.findings, PT_SOURCE_CHANGED, pt_repaired_name(mending->item), NULL,
                    "was replaced while it was being mended"));
}

static bool install(struct mending *mending)
{
    struct pt_draft *draft = &mending->draft;
    const char *target = mending->keeping.target;
    struct pt_findings *findings = mending->arena.findings;
    struct stat status;
    if (!pt_sink_sync(&draft->sink, findings) || (mending->has_old && !is_still_there(mending)) ||
        !pt_output_inherit_access(&draft->sink, &(struct pt_destination){.force = true}, draft->folder,
                                  mending->has_old ? mending->old.name : target, &mending->arena) ||
        !pt_output_rename(draft->aside.path, target,
                          mending->has_old || (lstat(target, &status) == 0 && S_ISLNK(status.st_mode)),
                          findings))
        return false;
    pt_aside_release(&draft->aside);
    pt_output_sync_folder(draft->folder);
    return true;
}

/* A partial file that is only named like this one may be of another model. */
static bool is_part_of(struct mending *mending, const char *path, const struct pt_file *whole)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_file part;
    uint8_t own[32 << 10];
    uint8_t right[sizeof own];
    bool is = pt_file_open(&part, AT_FDCWD, path, &quiet) && part.size <= whole->size;
    for (uint64_t at = 0; is && at < part.size; at += sizeof own) {
        size_t size = PT_MIN(part.size - at, sizeof own);
        is = pt_run_progress(mending->run, at, part.size, &quiet) &&
             pt_file_read(&part, at, own, size, &quiet) && pt_file_read(whole, at, right, size, &quiet);
        for (size_t i = is && memcmp(own, right, size) != 0 ? 0 : size; is && i < size; i++)
            is = own[i] == 0 || own[i] == right[i];
    }
    pt_file_close(&part);
    pt_findings_free(&quiet);
    return is;
}

/* For a file that is whole. A draft that another repair is writing stays. */
static bool clear_traces(struct mending *mending)
{
    struct pt_file whole;
    bool ok = pt_file_open(&whole, AT_FDCWD, mending->keeping.path, mending->arena.findings);
    for (size_t i = 0; ok && i < mending->traces.count; i++) {
        const char *path = mending->traces.items[i];
        struct pt_aside left = {0};
        if ((strstr(pt_last_name(path), mending->item->file->listed->digest) ||
             pt_ends_with(path, ".aria2") || is_part_of(mending, path, &whole)) &&
            pt_aside_adopt(&left, path))
            pt_aside_remove(&left);
    }
    pt_file_close(&whole);
    return ok;
}

/* aria2's control file marks a file as unfinished. */
static bool add_control_file(struct mending *mending)
{
    return add_path(mending, pt_arena_format(&mending->arena, "%s.aria2", mending->keeping.path));
}

/* A run that was killed after it had named the file left its record and its traces to this one. */
static bool tidy(struct mending *mending)
{
    if (!add_control_file(mending))
        return false;
    bool is_recorded = pt_check_keeping(&mending->keeping, &mending->item->found);
    if (is_recorded && mending->traces.count == 0)
        return true;
    /* A download that may not be written to is intact all the same. */
    return access(mending->keeping.draft_folder, W_OK) != 0 ||
           (pt_begin_keeping(&mending->keeping, mending->run) &&
            (is_recorded || pt_record_keeping(&mending->keeping)) && clear_traces(mending));
}

static void keep(struct mending *mending)
{
    struct pt_repaired_file *item = mending->item;
    const struct pt_comparison *comparison = mending->repair->comparison;
    const char *name = pt_last_name(item->file->name);
    bool is_used = *name != '.' && pt_companion_kind(name) != PT_COMPANION_PAPER;
    item->treatment = PT_TREATMENT_KEPT;
    if (item->damage == PT_DAMAGE_LINE_ENDS) {
        pt_report_advised(mending->arena.findings, PT_CHANGED_SIDE_FILE,
                          "Few loaders mind; --force replaces it.", pt_repaired_name(item), NULL,
                          "differs from the file of %s only in its line ends, and was kept",
                          comparison->title);
        return;
    }
    item->damage = PT_DAMAGE_CHANGED;
    item->is_users = true;
    pt_report_advised(mending->arena.findings, is_used ? PT_EDITED_FILE : PT_CHANGED_SIDE_FILE,
                      pt_code_info(PT_EDITED_FILE)->advice, pt_repaired_name(item), NULL,
                      "%s, and was kept: it is not the file of %s%s", mending->doubt, comparison->title,
                      comparison->is_pinned ? "" : ", but could be that of another revision");
}

static bool replace(struct mending *mending)
{
    const struct pt_repair *repair = mending->repair;
    struct pt_repaired_file *item = mending->item;
    if (!open_old(mending) || !open_donor(mending) ||
        !pt_hub_open_file(repair->comparison->repository, item->file->listed, &mending->truth,
                          mending->arena.findings))
        return false;
    bool is_whole = mending->has_old && item->scan.matches;
    const struct pt_file *seed = choose_seed(mending);
    if (!is_whole && !(repair->dry_run ? weigh(mending, &mending->truth, true) : build(mending, seed)))
        return false;
    if (mending->doubt) {
        keep(mending);
    } else if (repair->dry_run) {
        item->treatment = PT_TREATMENT_PLANNED;
        item->fetched = is_whole ? 0 : least_to_fetch(mending, seed);
        pt_report(mending->arena.findings, damages[item->damage].code, pt_repaired_name(item), NULL, "is %s",
                  damages[item->damage].text);
    } else {
        bool is_blob = mending->old.name == mending->keeping.target;
        if (!(is_whole ? !is_blob || pt_record_keeping(&mending->keeping)
                       : install(mending) && pt_record_keeping(&mending->keeping)))
            return false;
        item->treatment = PT_TREATMENT_MENDED;
        return add_control_file(mending) && clear_traces(mending);
    }
    return true;
}

static bool has_own_bytes(const struct pt_repaired_file *item)
{
    return item->file->local && item->damage != PT_DAMAGE_STAND_IN &&
           zero_bytes(&item->scan) < item->found.size;
}

/* Only a link to some of the file's own bytes shows that the file is meant to lie elsewhere. --force would
 * replace any bytes, so then the name must show it. */
static bool follows_link(struct mending *mending)
{
    const char *name = pt_repaired_name(mending->item);
    const char *target =
        pt_folder_read_link(&mending->repair->comparison->download.folder, name, &mending->arena);
    return has_own_bytes(mending->item) &&
           (!mending->repair->force || !target || pt_equal(pt_last_name(target), pt_last_name(name)));
}

static bool mend_file(const struct pt_repair *repair, struct pt_repaired_file *item, const struct pt_run *run)
{
    const struct pt_comparison *comparison = repair->comparison;
    struct mending mending = {
        repair,       item,           run,           {.findings = comparison->arena.findings},
        .old.fd = -1, .donor.fd = -1, .truth.fd = -1};
    uint64_t before = pt_hub_bytes_fetched(comparison->repository);
    bool ok =
        pt_find_keeping(&mending.keeping, comparison, item->file, follows_link(&mending), &mending.arena);
    if (ok && !item->damage)
        ok = repair->dry_run || (find_traces(&mending) && tidy(&mending));
    else if (ok && item->damage == PT_DAMAGE_LINE_ENDS && !repair->force)
        keep(&mending);
    else if (ok)
        ok = (repair->dry_run || pt_begin_keeping(&mending.keeping, run)) && find_traces(&mending) &&
             replace(&mending);
    if (!repair->dry_run)
        item->fetched = pt_hub_bytes_fetched(comparison->repository) - before;
    pt_draft_close(&mending.draft, !ok && !pt_find_finding(mending.arena.findings, PT_NO_SPACE));
    pt_end_keeping(&mending.keeping);
    pt_file_close(&mending.old);
    pt_file_close(&mending.donor);
    pt_file_close(&mending.truth);
    free(mending.traces.items);
    pt_arena_free(&mending.arena);
    return ok;
}

/* The Hub's files among the user's would make a model that nobody made, and that verifies: its parts among
 * trained ones, its config or tokenizer beside those, or its weights in a folder that has only another
 * config. */
static bool would_not_go_with(const struct pt_repair *repair, const struct pt_repaired_file *item,
                              const struct pt_repaired_file *kept)
{
    const struct pt_compared_file *file = item->file;
    if (pt_names_weights(kept->file->name))
        return file->set ? file->set == kept->file->set
                         : !has_own_bytes(item) && !pt_names_weights(file->name);
    bool has_weights = repair->comparison->download.inner != NULL;
    for (size_t i = 0; !has_weights && i < repair->files.count; i++)
        has_weights =
            repair->files.items[i].file->local && pt_names_weights(repair->files.items[i].file->name);
    return !has_weights && !has_own_bytes(item) && pt_equal(kept->file->name, "config.json");
}

static const struct pt_repaired_file *find_kept(const struct pt_repair *repair,
                                                const struct pt_repaired_file *item)
{
    for (size_t i = 0; item->damage && i < repair->files.count; i++) {
        const struct pt_repaired_file *other = &repair->files.items[i];
        if (other->is_users && would_not_go_with(repair, item, other))
            return other;
    }
    return NULL;
}

static bool mend_unless_others_are_kept(const struct pt_repair *repair, struct pt_repaired_file *item,
                                        const struct pt_run *run)
{
    const struct pt_repaired_file *kept = find_kept(repair, item);
    if (!kept)
        return mend_file(repair, item, run);
    item->treatment = PT_TREATMENT_KEPT;
    pt_report_advised(repair->comparison->arena.findings, damages[item->damage].code,
                      "Get it from where that file came from, or add --force to take all of the Hub's.",
                      pt_repaired_name(item), NULL, "is %s, and was not fetched: it would not go with %s",
                      damages[item->damage].text, pt_repaired_name(kept));
    return true;
}

/* What is likelier to turn out to be the user's comes first. */
enum turn { OF_ITS_SIZE_WITHOUT_ZEROS, OF_ITS_SIZE, OF_ANOTHER_SIZE, ABSENT };

static enum turn turn_of(const struct pt_repaired_file *item)
{
    return !has_own_bytes(item)                           ? ABSENT
           : item->found.size != item->file->listed->size ? OF_ANOTHER_SIZE
           : item->scan.runs.count                        ? OF_ITS_SIZE
                                                          : OF_ITS_SIZE_WITHOUT_ZEROS;
}

bool pt_mend_download(struct pt_repair *repair, const struct pt_run *run)
{
    bool ok = true;
    for (enum turn turn = 0; turn <= ABSENT; turn++) {
        for (size_t i = 0; ok && i < repair->files.count; i++) {
            struct pt_repaired_file *item = &repair->files.items[i];
            if (turn_of(item) == turn && !item->treatment)
                ok = mend_unless_others_are_kept(repair, item, run);
        }
    }
    return ok;
}
