/* Which jobs are this run's. Every shard works the same split out for itself, from names and sizes alone. */

#include "base/bytes.h"
#include "cli/batch/batch.h"
#include "pipeline/open/hub_cache.h"

static int compare_sizes(const void *left, const void *right)
{
    const struct pt_job *a = *(struct pt_job *const *)left;
    const struct pt_job *b = *(struct pt_job *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : strcmp(a->name, b->name);
}

/* As for one pack, verify's --select also goes by the weight file's name. */
static bool is_selected(struct pt_batch *batch, const struct pt_job *job)
{
    const char *select = batch->options->select;
    if (!select || strcasestr(job->name, select) || pt_is_in_path(select, job->source))
        return true;
    const char *label = pt_only_verifies(batch) && job->select
                            ? pt_arena_format(&batch->arena, "%s/%s", job->source, job->select)
                            : NULL;
    return label && pt_is_in_path(select, label);
}

/* Largest first, each to the shard that has least so far: no shard gets over 4/3 of the least possible. */
static bool deal(struct pt_batch *batch, size_t shard_count)
{
    uint64_t *loads = pt_alloc(batch->findings, shard_count, sizeof *loads);
    struct pt_text split = {.findings = batch->findings};
    pt_sort(batch->share.items, batch->share.count, sizeof(struct pt_job *), compare_sizes);
    for (size_t i = 0; loads && i < batch->share.count; i++) {
        struct pt_job *job = batch->share.items[i];
        size_t least = 0;
        for (size_t shard = 1; shard < shard_count; shard++)
            least = loads[shard] < loads[least] ? shard : least;
        if (!pt_add(loads[least], PT_MAX(job->bytes, (uint64_t)1), &loads[least]))
            loads[least] = UINT64_MAX;
        job->shard = (unsigned)least + 1;
        pt_text_clear(&split);
        pt_text_format(&split, "%u %s", job->shard, job->name);
        pt_digest_add(&batch->partition, pt_hash(pt_text_string(&split), split.size));
    }
    bool ok = loads && !split.failed;
    free(loads);
    pt_text_free(&split);
    return ok;
}

bool pt_take_share(struct pt_batch *batch)
{
    const struct pt_options *options = batch->options;
    batch->share.items = pt_alloc(batch->findings, batch->jobs.count, sizeof(struct pt_job *));
    if (!batch->share.items)
        return false;
    for (size_t i = 0; i < batch->jobs.count; i++) {
        if (is_selected(batch, &batch->jobs.items[i]))
            batch->share.items[batch->share.count++] = &batch->jobs.items[i];
    }
    if (batch->share.count == 0)
        return pt_fail(batch->findings, PT_USAGE, options->operands[0], NULL,
                       "--select %s matches none of its packs%s", options->select,
                       pt_only_verifies(batch) ? "" : "; --dry-run lists them");
    bool ok = deal(batch, PT_MAX(options->shard_count, 1U));
    batch->share.count = 0;
    for (size_t i = 0; ok && i < batch->jobs.count; i++) {
        if (batch->jobs.items[i].shard == PT_MAX(options->shard, 1U))
            batch->share.items[batch->share.count++] = &batch->jobs.items[i];
    }
    return ok;
}
