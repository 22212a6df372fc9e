/* Holding packs against the lock file, and adding to it while other shards do too. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "cli/batch/batch.h"
#include "cli/batch/files.h"
#include "formats/files/companions.h"
#include "pipeline/open/open_pack.h"

#define GGUF_METADATA "GGUF metadata"

static bool read_lock(const char *path, pt_locked_packs *packs, struct pt_arena *arena)
{
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    struct pt_file file;
    bool ok = pt_file_open(&file, AT_FDCWD, path, arena->findings) && pt_parse_lock(&file, packs, arena);
    pt_file_close(&file);
    return ok;
}

static struct pt_locked_pack *find_locked(const pt_locked_packs *packs, size_t sorted, const char *name)
{
    return pt_search(&name, packs->items, sorted, sizeof *packs->items, pt_compare_names);
}

static struct pt_job *find_job(const struct pt_batch *batch, const char *name)
{
    return pt_search(&name, batch->jobs.items, batch->jobs.count, sizeof *batch->jobs.items,
                     pt_compare_names);
}

/* A pack's name changes when a namesake comes or goes, and that must not free it from its entry: so the
 * source counts for more than the name. */
static const struct pt_locked_pack *entry_for(const pt_locked_packs *packs, const struct pt_job *job)
{
    const struct pt_locked_pack *named = find_locked(packs, packs->count, job->name);
    if (named && pt_equal(named->source, job->source))
        return named;
    for (size_t i = 0; i < packs->count; i++) {
        if (pt_equal(packs->items[i].source, job->source))
            return &packs->items[i];
    }
    return named;
}

/* The job that is held against the entry of this name, under another name of its own. */
static const struct pt_job *find_renamed(const struct pt_batch *batch, const char *name)
{
    for (const struct pt_job *job = batch->jobs.items; job < batch->jobs.items + batch->jobs.count; job++) {
        if (job->locked && pt_equal(job->locked->name, name))
            return job;
    }
    return NULL;
}

bool pt_load_lock(struct pt_batch *batch)
{
    const struct pt_options *options = batch->options;
    const pt_locked_packs *packs = &batch->locked;
    if (!options->lock)
        return true;
    const char *folder = pt_output_parent(options->lock, &batch->arena);
    if (!folder || !pt_make_folders(folder, &batch->arena) ||
        !read_lock(options->lock, &batch->locked, &batch->arena))
        return false;
    for (size_t i = 0; i < batch->jobs.count; i++)
        batch->jobs.items[i].locked = entry_for(packs, &batch->jobs.items[i]);
    for (size_t i = 0; i < packs->count; i++) {
        const struct pt_locked_pack *locked = &packs->items[i];
        const struct pt_job *job = find_job(batch, locked->name);
        if (!(job && job->locked == locked) && !find_renamed(batch, locked->name) && batch->gathered_all &&
            !options->update_lock)
            pt_report(batch->findings, PT_STALE_LOCK, options->lock, NULL,
                      "has the pack \"%s\", which is not in this batch", locked->name);
    }
    return true;
}

/* A model card changes often, and no runtime reads it. */
static bool is_for_people(const char *name)
{
    static const char *const papers[] = {"readme*", "license*",        "licence*",
                                         "notice*", ".gitattributes*", NULL};
    return pt_matches_any(name, papers) || pt_ends_with(name, ".md");
}

static bool add_side(const struct pt_pack *pack, struct pt_side side, struct pt_locked_pack *found,
                     struct pt_arena *arena)
{
    struct pt_locked_side *added = &found->sides[found->side_count++];
    added->name = *side.name ? pt_arena_string(arena, side.name) : GGUF_METADATA;
    return added->name && pt_file_leaf_sum(&pack->map.files.items[side.range.file], side.range.offset,
                                           side.range.size, &added->digest, pack->findings);
}

/* An adapter's weights, a head, or a module's files. */
static bool is_further_part(const char *name)
{
    return !pt_is_side_name(name) && pt_companion_kind(name) >= PT_COMPANION_CODE;
}

static bool digest_sides(const struct pt_pack *pack, struct pt_locked_pack *found, struct pt_arena *arena)
{
    const bool *companions = pt_find_companions(pack, arena);
    found->side_count = 0;
    found->whole_folder = pack->reader->is_checkpoint;
    found->sides = pt_arena_alloc(arena, pack->sides.count + pack->map.files.count, sizeof *found->sides);
    bool ok = companions && found->sides;
    for (size_t i = 0; ok && i < pack->sides.count; i++)
        ok = is_for_people(pack->sides.items[i].name) || add_side(pack, pack->sides.items[i], found, arena);
    for (uint32_t i = 0; ok && found->whole_folder && i < pack->map.files.count; i++) {
        const struct pt_file *file = &pack->map.files.items[i];
        if (companions[i] && is_further_part(file->name))
            ok = add_side(pack, (struct pt_side){file->name, {i, 0, file->size}}, found, arena);
    }
    pt_sort(found->sides, found->side_count, sizeof *found->sides, pt_compare_names);
    return ok;
}

static const struct pt_locked_side *find_side(const struct pt_locked_pack *pack, const char *name)
{
    return pt_search(&name, pack->sides, pack->side_count, sizeof *pack->sides, pt_compare_names);
}

static bool compare_digests(const char *lock, const char *file, const char *what, struct pt_digest found,
                            struct pt_digest locked, struct pt_findings *findings)
{
    char found_text[PT_DIGEST_TEXT_SIZE];
    char locked_text[PT_DIGEST_TEXT_SIZE];
    return pt_digest_equal(found, locked) ||
           pt_fail(findings, PT_LOCK_MISMATCH, file, NULL, "%s is %s, but %s has %s", what,
                   pt_digest_text(found, found_text), lock, pt_digest_text(locked, locked_text));
}

/* Rules rename tensors and give quantised ones their true shapes, and the content id covers both. So the pack
 * is read once more, without them. */
static bool was_locked_without_rules(const struct pt_outcome *outcome, struct pt_digest locked)
{
    const struct pt_pack *pack = &outcome->pack;
    bool rules_matter = false;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        rules_matter |= tensor->stored_name || tensor->plus_one || tensor->codec != PT_CODEC_PLAIN;
    }
    if (!rules_matter || !pack->family_rules || pack->container)
        return false;
    struct pt_findings quiet;
    pt_findings_init(&quiet, &(struct pt_policy){.purpose = PT_PURPOSE_LOOK});
    struct pt_open_options how = {outcome->options->select, .no_family_rules = true, .no_origin = true,
                                  .is_one_of_many = true, .state_dict = outcome->options->state_dict};
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, outcome->options->cpu);
    /* A pack that is skipped has no run. */
    const struct pt_run *run = outcome->run ? outcome->run : &(struct pt_run){0};
    struct pt_run plain = {.threads = outcome->options->threads,
                           .decoders = &decoders,
                           .progress = run->progress,
                           .progress_context = run->progress_context};
    struct pt_pack bare;
    struct pt_proof proof = {0};
    bool was = pt_open_pack(&bare, outcome->options->operands[0], how, &quiet) &&
               pt_verify_pack(&bare, &plain, NULL, &proof) && pt_digest_equal(proof.content_id, locked);
    pt_proof_free(&proof);
    pt_pack_free(&bare);
    pt_findings_free(&quiet);
    return was;
}

/* Reports each difference. `family` is set if the content id differs only as that has gained rules. */
static bool compare(const char *lock, const struct pt_locked_pack *found, const struct pt_locked_pack *locked,
                    const char *family, struct pt_findings *findings)
{
    if (family)
        pt_report_advised(
            findings, PT_LOCK_MISMATCH, "Record the new content id with --update-lock.", NULL, NULL,
            "the weights are as %s has them, but their content id has changed: it was taken without "
            "the %s rules, which give the tensors their canonical names",
            lock, family);
    bool same = !family && compare_digests(lock, NULL, "the weights have changed: their content id",
                                           found->content_id, locked->content_id, findings);
    if (!found->sides || !locked->sides)
        return compare_digests(lock, NULL,
                               "the config, the tokenizer or another side file has changed: their digest",
                               found->side_digest, locked->side_digest, findings) &&
               same;
    for (const struct pt_locked_side *side = found->sides; side < found->sides + found->side_count; side++) {
        const struct pt_locked_side *before = find_side(locked, side->name);
        if (!before && !locked->whole_folder && is_further_part(side->name))
            continue;
        same &= before ? compare_digests(lock, side->name, "has changed: its digest", side->digest,
                                         before->digest, findings)
                       : pt_fail(findings, PT_LOCK_MISMATCH, side->name, NULL, "is new: %s does not have it",
                                 lock);
    }
    for (const struct pt_locked_side *side = locked->sides; side < locked->sides + locked->side_count;
         side++) {
        if (!find_side(found, side->name))
            same = pt_fail(findings, PT_LOCK_MISMATCH, side->name, NULL, "is gone, but %s has it", lock);
    }
    return same;
}

bool pt_check_lock(struct pt_batch *batch, struct pt_job *job, const struct pt_outcome *outcome)
{
    const struct pt_options *options = batch->options;
    const struct pt_pack *pack = &outcome->pack;
    if (!options->lock)
        return true;
    job->found.name = job->name;
    job->found.source = job->source;
    if (!pack->container && !digest_sides(pack, &job->found, &batch->arena)) {
        if (pt_findings_ok(job->findings))
            pt_report_no_memory(job->findings);
        return false;
    }
    struct pt_findings accepted = PT_FINDINGS_INIT;
    bool gained_rules = job->locked && !options->update_lock &&
                        !pt_digest_equal(job->found.content_id, job->locked->content_id) &&
                        was_locked_without_rules(outcome, job->locked->content_id);
    if (!job->locked)
        job->lock_state = PT_LOCK_ADDED;
    else if (compare(options->lock, &job->found, job->locked, gained_rules ? pack->family : NULL,
                     options->update_lock ? &accepted : job->findings))
        job->lock_state = PT_LOCK_MATCHED;
    else
        job->lock_state = options->update_lock ? PT_LOCK_UPDATED : PT_LOCK_DIFFERS;
    pt_findings_free(&accepted);
    return job->lock_state != PT_LOCK_DIFFERS;
}

static bool is_to_be_saved(const struct pt_batch *batch, const struct pt_job *job)
{
    return (job->action == PT_WRITTEN || job->action == PT_SKIPPED) &&
           (job->lock_state == PT_LOCK_ADDED || batch->options->update_lock);
}

/* A renamed pack keeps its old entry until it has a new one, whichever shard writes that. */
static bool is_obsolete(const struct pt_batch *batch, const pt_locked_packs *packs, const char *name)
{
    if (find_job(batch, name))
        return false;
    const struct pt_job *renamed = find_renamed(batch, name);
    if (!renamed)
        return batch->gathered_all;
    const struct pt_locked_pack *successor = find_locked(packs, packs->count, renamed->name);
    return successor && pt_equal(successor->source, renamed->source);
}

static bool drop_obsolete(const struct pt_batch *batch, pt_locked_packs *packs)
{
    pt_locked_packs kept = {pt_alloc(batch->findings, packs->count, sizeof *kept.items), 0, packs->count};
    if (!kept.items)
        return false;
    for (size_t i = 0; i < packs->count; i++) {
        if (!is_obsolete(batch, packs, packs->items[i].name))
            kept.items[kept.count++] = packs->items[i];
    }
    free(packs->items);
    *packs = kept;
    return true;
}

static bool merge(const struct pt_batch *batch, pt_locked_packs *packs)
{
    const struct pt_options *options = batch->options;
    size_t sorted = packs->count;
    for (size_t i = 0; i < batch->share.count; i++) {
        struct pt_job *job = batch->share.items[i];
        if (!is_to_be_saved(batch, job))
            continue;
        struct pt_locked_pack *entry = find_locked(packs, sorted, job->name);
        if (entry && !options->update_lock) { /* another run recorded it in the meantime */
            if (!compare(options->lock, &job->found, entry, NULL, job->findings)) {
                job->lock_state = PT_LOCK_DIFFERS;
                job->action = PT_FAILED;
            }
            continue;
        }
        entry = entry ? entry : PT_APPEND(packs, batch->findings);
        if (!entry)
            return false;
        *entry = job->found;
    }
    pt_sort(packs->items, packs->count, sizeof *packs->items, pt_compare_names);
    return !options->update_lock || drop_obsolete(batch, packs);
}

/* The file is read again under the guard: it may have gained other shards' packs. */
static void rewrite(const struct pt_batch *batch, const char *path, struct pt_arena *arena)
{
    pt_locked_packs packs = {0};
    struct pt_text before = {.findings = batch->findings};
    struct pt_text after = {.findings = batch->findings};
    if (read_lock(path, &packs, arena)) {
        pt_format_lock(&packs, &before);
        if (merge(batch, &packs))
            pt_format_lock(&packs, &after);
        if (after.size > 0 && !pt_equal(pt_text_string(&before), after.data))
            pt_replace_file(path, false, &after);
    }
    pt_text_free(&before);
    pt_text_free(&after);
    free(packs.items);
}

void pt_save_lock(struct pt_batch *batch)
{
    const struct pt_options *options = batch->options;
    bool needed = options->update_lock;
    for (size_t i = 0; i < batch->share.count; i++)
        needed |= is_to_be_saved(batch, batch->share.items[i]);
    if (!needed)
        return;
    struct pt_arena scratch = {.findings = batch->findings};
    char *target = realpath(options->lock, NULL); /* a link stays one */
    const char *path = target ? target : options->lock;
    struct pt_guard guard;
    if (pt_guard_take(&guard, path, false, &scratch))
        rewrite(batch, path, &scratch);
    else
        pt_report_errno(batch->findings, options->lock, "lock it for writing");
    pt_guard_release(&guard);
    free(target);
    pt_arena_free(&scratch);
}
