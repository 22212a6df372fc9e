/* Each job's name. They are settled for all shards at once, and depend on the set of sources alone. */
#include <strings.h>

#include "base/output_steps.h"
#include "cli/batch/batch.h"
#include "formats/files/part_name.h"

/* With a digest, a part's number and a record's or a guard's additions, a name stays within 255 bytes. */
enum { MAX_NAME_BYTES = 160, SHORT_DIGEST = 8 };

struct candidate {
    const char *name;
    struct pt_job *job;
    const char *plain;     /* before any of the changes below */
    const char *qualified; /* with the folders so far in front, and not yet cleaned */
    size_t folders_left;   /* bytes of the job's `within` */
    int digest_digits;
};

/* One visible file's name in plain UTF-8, which no part of a split GGUF file can have. */
static const char *clean(const char *name, struct pt_arena *arena)
{
    char *cleaned = pt_arena_format(arena, "%s", *name ? name : "model");
    if (!cleaned)
        return NULL;
    size_t size = strlen(cleaned);
    size_t at = 0;
    while (at < size) {
        size_t length = pt_utf8_length((const uint8_t *)cleaned + at, size - at);
        if (at + PT_MAX(length, (size_t)1) > MAX_NAME_BYTES)
            break;
        if (length == 0 || (uint8_t)cleaned[at] < ' ' || cleaned[at] == 0x7F || cleaned[at] == '/' ||
            (at == 0 && cleaned[at] == '.'))
            cleaned[at] = '_';
        at += PT_MAX(length, (size_t)1);
    }
    cleaned[at] = '\0';
    const char *as_file = pt_arena_format(arena, "%s.", cleaned); /* with any extension */
    struct pt_part_name part;
    if (as_file && pt_parse_part_name(as_file, &part))
        cleaned[part.rest - as_file] = '_';
    return as_file ? cleaned : NULL;
}

/* Takes the innermost folder that is left, unless it says nothing new. */
static bool next_folder(struct candidate *candidate, const char **folder, int *length)
{
    const char *within = candidate->job->within;
    while (candidate->folders_left > 0) {
        size_t end = candidate->folders_left;
        size_t start = end;
        while (start > 0 && within[start - 1] != '/')
            start--;
        candidate->folders_left = start > 0 ? start - 1 : 0;
        *folder = within + start;
        *length = (int)(end - start);
        bool is_name = strncmp(*folder, candidate->qualified, end - start) == 0 &&
                       candidate->qualified[end - start] == '\0';
        if (strspn(*folder, ".~") < end - start && !is_name)
            return true;
    }
    return false;
}

static bool add_folder(struct candidate *candidate, struct pt_arena *arena)
{
    const char *folder = NULL;
    int length = 0;
    if (candidate->digest_digits || !next_folder(candidate, &folder, &length))
        return false;
    candidate->qualified = pt_arena_format(arena, "%.*s-%s", length, folder, candidate->qualified);
    candidate->name = candidate->qualified ? clean(candidate->qualified, arena) : NULL;
    return true;
}

static void add_digest(struct candidate *candidate, struct pt_arena *arena)
{
    /* Two sources are written alike only if a list names one file twice, in two folders. */
    const char *key = candidate->digest_digits ? candidate->job->place : candidate->job->source;
    char digest[PT_DIGEST_TEXT_SIZE];
    candidate->digest_digits = candidate->digest_digits ? PT_DIGEST_TEXT_SIZE - 1 : SHORT_DIGEST;
    candidate->name = pt_arena_format(arena, "%s-%.*s", candidate->plain, candidate->digest_digits,
                                      pt_digest_text(pt_hash(key, strlen(key)), digest));
}

static bool tell_apart(struct candidate *namesakes, size_t count, struct pt_arena *arena)
{
    bool changed = false;
    for (size_t i = 0; i < count; i++)
        changed |= add_folder(&namesakes[i], arena);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        if (!changed)
            add_digest(&namesakes[i], arena);
        ok &= namesakes[i].name != NULL;
    }
    return ok;
}

/* Case is ignored, as it is by the disks and archives that outputs may end up in. */
static int compare_candidates(const void *left, const void *right)
{
    return strcasecmp(((const struct candidate *)left)->name, ((const struct candidate *)right)->name);
}

static bool settle(struct candidate *candidates, size_t count, struct pt_arena *arena)
{
    for (bool settled = false; !settled;) {
        settled = true;
        pt_sort(candidates, count, sizeof *candidates, compare_candidates);
        for (size_t first = 0, end = 0; first < count; first = end) {
            while (end < count && compare_candidates(&candidates[first], &candidates[end]) == 0)
                end++;
            settled &= end - first == 1;
            if (end - first > 1 && !tell_apart(candidates + first, end - first, arena))
                return false;
        }
    }
    return true;
}

bool pt_name_jobs(struct pt_batch *batch)
{
    size_t count = batch->jobs.count;
    struct pt_arena scratch = {.findings = batch->findings};
    struct candidate *candidates = pt_arena_alloc(&scratch, count, sizeof *candidates);
    bool ok = candidates != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        struct pt_job *job = &batch->jobs.items[i];
        const char *plain = clean(job->name, &scratch);
        candidates[i] = (struct candidate){plain, job, plain, job->name, strlen(job->within), 0};
        ok = plain != NULL;
    }
    ok = ok && settle(candidates, count, &scratch);
    for (size_t i = 0; ok && i < count; i++) {
        struct pt_job *job = candidates[i].job;
        if (!pt_equal(job->name, candidates[i].name))
            job->name = pt_arena_string(&batch->arena, candidates[i].name);
        ok = job->name != NULL;
    }
    pt_arena_free(&scratch);
    if (ok)
        pt_sort(batch->jobs.items, count, sizeof *batch->jobs.items, pt_compare_names);
    return ok;
}

const char *pt_job_output(const struct pt_batch *batch, const struct pt_job *job, const char *folder,
                          struct pt_arena *arena)
{
    const struct pt_writer *to = batch->options->to;
    const char *extension = to ? to->extension : ".pack";
    const char *name = pt_arena_format(arena, "%s%s", job->name, extension ? extension : "");
    return name && folder ? pt_output_join(folder, name, arena) : name;
}
