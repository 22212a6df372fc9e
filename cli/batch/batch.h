/* A batch: its packs, and what became of each. One pack is open at a time. */
#ifndef PT_CLI_BATCH_BATCH_H
#define PT_CLI_BATCH_BATCH_H

#include "cli/batch/lock_file.h"
#include "cli/command.h"
#include "formats/files/file_names.h"
#include "formats/model/plan.h"
#include "pipeline/open/listing.h"

enum pt_action { PT_NOT_RUN, PT_WRITTEN, PT_SKIPPED, PT_FAILED, PT_VERIFIED, PT_ACTION_COUNT };
enum pt_lock_state { PT_LOCK_UNCHECKED, PT_LOCK_MATCHED, PT_LOCK_ADDED, PT_LOCK_UPDATED, PT_LOCK_DIFFERS };

struct pt_job {
    const char *name;          /* no other job's, even in another case */
    const char *source;        /* as the list has it, or within the folder: the same on every machine */
    const char *within;        /* the folders of `source` that may tell it from a namesake */
    const char *path, *select; /* for pt_open_pack(); `path` is NULL if there is no pack to open */
    bool has_neighbours;       /* other packs have the same path */
    const char *place;         /* absolute, and the same however the pack was named */
    uint64_t bytes;
    unsigned shard; /* counted from 1 */
    struct pt_findings *findings;

    enum pt_action action;
    const char *format, *family; /* may be NULL */
    uint64_t tensor_count;
    bool identified;
    struct pt_locked_pack found;         /* its ids, once identified; and with --lock, its sides */
    const struct pt_locked_pack *locked; /* may be NULL */
    enum pt_lock_state lock_state;
    const char *on_hub;    /* as its pack has it */
    const char *origin;    /* the status of its last origin check; may be NULL */
    const char *reference; /* NULL unless values were compared in this run */
    uint64_t values_compared, values_total;
    const char *output; /* its first file or its folder; NULL unless it is there and good */
    uint64_t output_bytes;
    double seconds;
};

/* A file or folder of the output folder that is, or holds, a job's source. */
struct pt_held_entry {
    const char *name;
    const struct pt_job *job;
};

struct pt_batch {
    const struct pt_options *options;
    struct pt_findings *findings; /* that are no one pack's */
    struct pt_arena arena;
    const char *folder;             /* of the outputs, absolute */
    PT_LIST(struct pt_job) jobs;    /* of every shard, sorted by name */
    PT_LIST(struct pt_job *) share; /* those of this run */
    bool gathered_all;              /* no source was unreadable, so no name is missing */
    bool is_swept;                  /* no killed run left anything among the outputs or their records */
    struct pt_digest partition;     /* equal for shards that split the packs alike */
    PT_LIST(struct pt_held_entry) held;
    pt_locked_packs locked;
    struct pt_gpu *gpu;
    struct pt_listing listing;
    double seconds;
};

/* The steps, in their order. */

/* Makes a job of each pack that the operand leads to. False if there is none. */
bool pt_gather_jobs(struct pt_batch *batch);
bool pt_name_jobs(struct pt_batch *batch);
bool pt_take_share(struct pt_batch *batch);
bool pt_find_held_entries(struct pt_batch *batch);
bool pt_load_lock(struct pt_batch *batch);
/* `number` counts the share's jobs from 1. */
void pt_run_job(struct pt_batch *batch, struct pt_job *job, size_t number);
void pt_save_lock(struct pt_batch *batch);

/* Fails if the job's output would replace another job's source, in any shard. */
bool pt_check_other_sources(const struct pt_batch *batch, const struct pt_job *job, struct pt_arena *arena);
/* Holds a job that was just identified against the lock, if there is one. */
bool pt_check_lock(struct pt_batch *batch, struct pt_job *job, const struct pt_outcome *outcome);

/* `verify` of several packs is a batch with no outputs. */
static inline bool pt_only_verifies(const struct pt_batch *batch)
{
    return batch->options->command == &pt_verify_command;
}

static inline const struct pt_command *pt_batch_step(const struct pt_batch *batch)
{
    return pt_only_verifies(batch) ? &pt_verify_command
           : batch->options->to    ? &pt_export_command
                                   : &pt_import_command;
}

/* "FOLDER/NAME.pack", or what else -o would be for this pack alone. NULL if memory ran out. */
const char *pt_job_output(const struct pt_batch *batch, const struct pt_job *job, const char *folder,
                          struct pt_arena *arena);

#endif
