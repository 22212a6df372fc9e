/* From the operand to the jobs. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hub/name.h"
#include "base/output_steps.h"
#include "base/text_file.h"
#include "cli/batch/batch.h"
#include "cli/batch/files.h"
#include "cli/batch/list.h"
#include "cli/batch/record.h"
#include "formats/files/part_name.h"
#include "formats/files/paths.h"
#include "formats/formats.h"
#include "pipeline/open/discover.h"

/* A line of the list, or the operand itself. */
struct entry {
    const char *written; /* empty for a folder that is the operand */
    const char *path;
    bool is_folder;
    bool holds_outputs;
};

/* A path that is absent or forbidden fails by name later. A failing disk must not change what a path means.
 */
static bool was_examined(int result, const char *path, struct pt_findings *findings)
{
    if (result != 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != ENAMETOOLONG &&
        errno != EACCES && errno != EPERM)
        pt_report_errno(findings, path, "examine it");
    return result == 0;
}

static bool is_folder(const char *path, struct pt_findings *findings)
{
    struct stat status;
    return was_examined(stat(path, &status), path, findings) && S_ISDIR(status.st_mode);
}

static bool is_there(const char *path, struct pt_findings *findings)
{
    struct stat status;
    return was_examined(lstat(path, &status), path, findings);
}

/* Takes NULL for either, after a failed allocation. */
static const char *join(const char *folder, const char *name, struct pt_arena *arena)
{
    return !folder || !name ? NULL : !*folder ? name : !*name ? folder : pt_output_join(folder, name, arena);
}

/* Whether `path` is `folder` or lies in it. Both are absolute. */
static bool lies_in(const char *path, const char *folder)
{
    const char *rest = pt_after_prefix(path, folder);
    return rest && (*rest == '\0' || *rest == '/' || pt_ends_with(folder, "/"));
}

/* Moves the folders of `select` into `path`, so that opening the pack does not search all the others again.
 */
static bool narrow_down(struct pt_found_pack *pack, struct pt_arena *arena)
{
    for (const char *slash; pack->select && (slash = strchr(pack->select, '/')); pack->select = slash + 1) {
        const char *name = pt_arena_format(arena, "%.*s", (int)(slash - pack->select), pack->select);
        const char *inner = join(pack->path, name, arena);
        if (!inner || !is_folder(inner, arena->findings))
            return inner != NULL;
        pack->path = inner;
    }
    return true;
}

/* A link to a file is not followed, as its neighbours belong to the pack; and all parts of a set are one. */
static const char *place_of(const struct pt_found_pack *pack, struct pt_arena *arena)
{
    const char *base =
        pt_is_hub_name(pack->path) ? pt_absolute_path(pack->path, false, arena)
        : is_folder(pack->path, arena->findings)
            ? pt_real_path(pack->path, arena)
            : join(pt_real_path(pt_output_parent(pack->path, arena), arena), pt_last_name(pack->path), arena);
    const char *place = join(base, pack->select ? pack->select : "", arena);
    struct pt_part_name part;
    if (!place || !pt_parse_part_name(pt_last_name(place), &part))
        return place;
    return pt_arena_format(arena, "%.*s*%s", (int)(part.name - place) + part.prefix_length, place, part.rest);
}

static const char *keep(struct pt_batch *batch, const char *text)
{
    return text ? pt_arena_string(&batch->arena, text) : NULL;
}

/* The strings of `job` are copied. */
static struct pt_job *add_job(struct pt_batch *batch, const struct entry *entry, struct pt_job job)
{
    if (batch->jobs.count == PT_MAX_BATCH_PACKS) {
        pt_report(batch->findings, PT_LIMIT_EXCEEDED, batch->options->operands[0], NULL,
                  "leads to more than %d packs", PT_MAX_BATCH_PACKS);
        return NULL;
    }
    size_t folders =
        entry->is_folder ? strlen(entry->written) : (size_t)(pt_last_name(entry->written) - entry->written);
    struct pt_job kept = {.name = keep(batch, job.name),
                          .source = keep(batch, job.source),
                          .within = pt_arena_format(&batch->arena, "%.*s", (int)folders, entry->written),
                          .path = keep(batch, job.path),
                          .select = keep(batch, job.select),
                          .place = keep(batch, job.place),
                          .bytes = job.bytes,
                          .findings = pt_arena_alloc(&batch->arena, 1, sizeof *job.findings)};
    if (!kept.name || !kept.source || !kept.within || !kept.place || !kept.findings ||
        (job.path && !kept.path) || (job.select && !kept.select)) {
        pt_report_no_memory(batch->findings);
        return NULL;
    }
    pt_findings_init(kept.findings, &batch->options->policy);
    return PT_PUSH(&batch->jobs, batch->findings, kept) ? &batch->jobs.items[batch->jobs.count - 1] : NULL;
}

static bool are_neighbours(const struct pt_found_pack *a, const struct pt_found_pack *b)
{
    size_t folder = (size_t)(pt_last_name(a->select) - a->select);
    return b->select && pt_equal(a->path, b->path) && pt_last_name(b->select) == b->select + folder &&
           strncmp(a->select, b->select, folder) == 0;
}

/* A folder stands for its only pack, but the name of a GGUF file or a container says more than its folder's.
 */
static bool needs_file_name(const pt_found_packs *found, size_t index)
{
    const struct pt_found_pack *pack = &found->items[index];
    const struct pt_format *format = pt_format_by_file_name(pack->select);
    return (format && (format->config_place == PT_CONFIG_IN_HEADER || format->is_own_output)) ||
           (index > 0 && are_neighbours(pack, pack - 1)) ||
           (index + 1 < found->count && are_neighbours(pack, pack + 1));
}

static const char *source_of(const struct entry *entry, const pt_found_packs *found, size_t index,
                             struct pt_arena *arena)
{
    const struct pt_found_pack *pack = &found->items[index];
    const char *below = entry->is_folder ? pt_after_prefix(pack->path, entry->path) : NULL;
    const char *source = join(entry->written, below ? below + strspn(below, "/") : "", arena);
    if (!source || !pack->select)
        return source;
    int folder = (int)(pt_last_name(pack->select) - pack->select);
    if (needs_file_name(found, index) || (folder == 0 && !*source))
        return join(source, pack->select, arena);
    return join(source, pt_arena_format(arena, "%.*s", PT_MAX(folder - 1, 0), pack->select), arena);
}

static bool add_found(struct pt_batch *batch, const struct entry *entry, const pt_found_packs *found,
                      size_t index, struct pt_arena *scratch)
{
    struct pt_found_pack pack = found->items[index];
    const struct pt_finding *last = scratch->findings->last;
    const char *source = source_of(entry, found, index, scratch);
    const char *place = source && narrow_down(&pack, scratch) ? place_of(&pack, scratch) : NULL;
    if (place && (scratch->findings->last != last || (entry->holds_outputs && lies_in(place, batch->folder))))
        return true;
    struct pt_job job = {.name = pack.name,
                         .source = source,
                         .path = pack.path,
                         .select = pack.select,
                         .place = place,
                         .bytes = pack.bytes};
    return add_job(batch, entry, job) != NULL;
}

/* A model whose weights never arrived is a job, which fails by name. */
static bool add_lost(struct pt_batch *batch, const struct entry *entry, const struct pt_passed_over *item,
                     struct pt_arena *scratch)
{
    int length = (int)strlen(item->label) - pt_ends_with(item->label, "/");
    const char *label = pt_arena_format(scratch, "%.*s", length, item->label);
    const char *source = join(entry->written, label, scratch);
    if (!source)
        return false;
    struct pt_job *job =
        add_job(batch, entry,
                (struct pt_job){item->name, *source ? source : ".",
                                .place = join(pt_is_hub_name(entry->path)
                                                  ? pt_absolute_path(entry->path, false, scratch)
                                                  : pt_real_path(entry->path, scratch),
                                              label, scratch)});
    if (job)
        pt_report_advised(job->findings, item->code, "Finish its download, or move it out of the folder.",
                          *source ? source : entry->path, NULL, "%s", item->why);
    return job != NULL;
}

static bool report_passed_over(struct pt_batch *batch, const struct entry *entry,
                               const pt_passed_over_list *passed, struct pt_arena *scratch)
{
    bool ok = true;
    for (size_t i = 0; ok && i < passed->count; i++) {
        const struct pt_passed_over *item = &passed->items[i];
        const char *real =
            entry->holds_outputs ? pt_real_path(join(entry->path, item->label, scratch), scratch) : NULL;
        const char *shown = join(entry->written, item->label, scratch);
        if (!shown || (real && lies_in(real, batch->folder)))
            continue;
        /* Programs fetch a model's tokenizer or config alone into the cache. */
        if (pt_only_verifies(batch) && item->code == PT_MISSING_FILE && strstr(shown, "models--"))
            pt_report_advised(
                batch->findings, PT_PASSED_OVER,
                "If only its tokenizer or config was wanted, all is well. Else download its weights.", shown,
                NULL, "%s", item->why);
        else if (pt_is_lost_model(item))
            ok = add_lost(batch, entry, item, scratch);
        else
            pt_report(batch->findings, item->code, shown, NULL, "%s", item->why);
    }
    return ok;
}

/* What cannot be searched is reported to the scratch's findings. False only if the batch cannot go on. */
static bool add_packs(struct pt_batch *batch, struct entry *entry, struct pt_arena *scratch)
{
    entry->is_folder = is_folder(entry->path, scratch->findings);
    const char *real = entry->is_folder && batch->folder ? pt_real_path(entry->path, scratch) : NULL;
    if (real && pt_equal(real, batch->folder))
        return pt_fail(batch->findings, PT_USAGE, entry->path, NULL,
                       "is searched for packs, so the outputs need another folder; one inside it will do");
    entry->holds_outputs = real && lies_in(batch->folder, real);
    size_t before = batch->jobs.count;
    pt_found_packs found = {0};
    pt_passed_over_list passed = {0};
    bool searched = pt_findings_ok(scratch->findings) &&
                    pt_discover_packs(entry->path, pt_only_verifies(batch), &found, &passed, scratch);
    bool ok = true;
    for (size_t i = 0; ok && i < found.count; i++)
        ok = add_found(batch, entry, &found, i, scratch);
    free(found.items);
    ok = ok && report_passed_over(batch, entry, &passed, scratch);
    if (ok && searched && batch->jobs.count == before)
        pt_report(scratch->findings, PT_NOT_A_PACK, entry->path, NULL,
                  "holds no pack outside the output folder");
    batch->gathered_all &= pt_findings_ok(scratch->findings);
    free(passed.items);
    if (scratch->findings->out_of_memory.message)
        pt_report_no_memory(batch->findings);
    return ok && !scratch->findings->out_of_memory.message;
}

/* A relative path starts from the list's folder, or else from the working directory. */
static const char *resolve(const char *written, const char *list_folder, struct pt_arena *arena)
{
    const char *home = getenv("HOME");
    if (pt_after_prefix(written, "~/") && home && *home)
        return join(home, written + 2, arena);
    const char *beside = *written == '/' ? written : join(list_folder, written, arena);
    return !beside || is_there(beside, arena->findings) ? beside : written;
}

/* An entry that leads to no pack is a job too, which fails by name. */
static bool add_failure(struct pt_batch *batch, struct entry entry, struct pt_arena *scratch)
{
    char *trimmed = pt_arena_string(scratch, entry.written);
    for (size_t end = strlen(entry.written); trimmed && end > 1 && trimmed[end - 1] == '/'; end--)
        trimmed[end - 1] = '\0';
    const char *name = !trimmed          ? NULL
                       : entry.is_folder ? pt_last_name(trimmed)
                                         : pt_stem(pt_last_name(trimmed), scratch);
    entry.written = trimmed ? trimmed : entry.written;
    struct pt_job *job = add_job(batch, &entry, (struct pt_job){name, trimmed, .place = trimmed});
    for (const struct pt_finding *finding = scratch->findings->first; job && finding; finding = finding->next)
        pt_replay_finding(job->findings, pt_record_finding(finding));
    return job != NULL;
}

static bool add_line(struct pt_batch *batch, const char *written, const char *list_folder)
{
    struct pt_findings findings = PT_FINDINGS_INIT;
    struct pt_arena scratch = {.findings = &findings};
    struct entry entry = {written, .path = resolve(written, list_folder, &scratch)};
    if (!entry.path)
        pt_report_no_memory(batch->findings);
    bool ok = entry.path && add_packs(batch, &entry, &scratch) &&
              (pt_findings_ok(&findings) || add_failure(batch, entry, &scratch));
    pt_arena_free(&scratch);
    pt_findings_free(&findings);
    return ok;
}

/* It may be a pipe. Reading stops once the text is too long for a list, or turns out to be a file of weights.
 */
static bool read_operand(const char *path, struct pt_text *text, bool *is_list)
{
    bool is_stdin = pt_equal(path, "-");
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    bool ok = fd >= 0 && fstat(fd, &status) == 0;
    *is_list = true;
    for (ssize_t got = 1; ok && got != 0 && *is_list && !text->failed && text->size <= PT_MAX_LIST_BYTES;) {
        char block[4096];
        got = read(fd, block, sizeof block);
        ok = got >= 0 || errno == EINTR;
        if (got > 0 && text->size == 0 && !is_stdin && S_ISREG(status.st_mode))
            *is_list = pt_looks_like_text(block, (size_t)got);
        if (got > 0)
            pt_text_append(text, block, (size_t)got);
    }
    if (!ok)
        pt_report_errno(text->findings, path, "read it");
    if (fd >= 0 && !is_stdin)
        close(fd);
    return ok && !text->failed;
}

static bool add_list(struct pt_batch *batch, const char *path, const struct pt_text *text)
{
    struct pt_arena scratch = {.findings = batch->findings};
    const char *folder = pt_arena_format(&scratch, "%.*s", (int)(pt_last_name(path) - path), path);
    pt_paths lines = {0};
    bool ok = folder && pt_parse_list(pt_text_string(text), text->size, path, &lines, &scratch);
    /* What lies beside /dev/stdin or /dev/fd/63 is no pack. */
    for (size_t i = 0; ok && i < lines.count; i++)
        ok = add_line(batch, lines.items[i],
                      pt_after_prefix(path, "/dev/fd/") || pt_equal(path, "/dev/stdin") ? "" : folder);
    free(lines.items);
    pt_arena_free(&scratch);
    return ok;
}

static bool add_operand(struct pt_batch *batch, const char *path)
{
    bool is_stdin = pt_equal(path, "-");
    bool is_list = false;
    struct pt_text text = {.findings = batch->findings};
    /* An index is text too, and stands for its pack. No JSON file is a list. */
    bool ok = pt_ends_with(path, ".json") ||
              (!is_stdin && (is_folder(path, batch->findings) || !is_there(path, batch->findings))) ||
              read_operand(path, &text, &is_list);
    if (ok && is_list) {
        ok = add_list(batch, path, &text);
    } else if (ok) {
        struct pt_arena scratch = {.findings = batch->findings};
        ok = add_packs(batch, &(struct entry){is_folder(path, batch->findings) ? "" : path, .path = path},
                       &scratch);
        pt_arena_free(&scratch);
    }
    pt_text_free(&text);
    return ok;
}

static int compare_places(const void *left, const void *right)
{
    const struct pt_job *a = left;
    const struct pt_job *b = right;
    int order = strcmp(a->place, b->place);
    order = order ? order : strcmp(a->source, b->source);
    return order ? order : strcmp(a->name, b->name);
}

/* Which of the ways to name a pack is kept does not depend on their order. */
static void drop_repeats(struct pt_batch *batch)
{
    struct pt_job *jobs = batch->jobs.items;
    pt_sort(jobs, batch->jobs.count, sizeof *jobs, compare_places);
    size_t kept = 0;
    for (size_t i = 0; i < batch->jobs.count; i++) {
        if (kept > 0 && pt_equal(jobs[kept - 1].place, jobs[i].place))
            pt_findings_free(jobs[i].findings);
        else
            jobs[kept++] = jobs[i];
    }
    batch->jobs.count = kept;
}

static int compare_paths(const void *left, const void *right)
{
    const struct pt_job *a = left;
    const struct pt_job *b = right;
    return strcmp(a->path ? a->path : "", b->path ? b->path : "");
}

static void find_neighbours(struct pt_batch *batch)
{
    struct pt_job *jobs = batch->jobs.items;
    pt_sort(jobs, batch->jobs.count, sizeof *jobs, compare_paths);
    for (size_t i = 1; i < batch->jobs.count; i++) {
        if (compare_paths(&jobs[i - 1], &jobs[i]) == 0)
            jobs[i - 1].has_neighbours = jobs[i].has_neighbours = true;
    }
}

bool pt_gather_jobs(struct pt_batch *batch)
{
    batch->gathered_all = true;
    bool ok = add_operand(batch, batch->options->operands[0]);
    find_neighbours(batch);
    drop_repeats(batch);
    return ok && batch->jobs.count > 0;
}
