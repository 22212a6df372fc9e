/* A batch replaces only what its record shows that it wrote. */
#ifndef PT_CLI_BATCH_OWNERSHIP_H
#define PT_CLI_BATCH_OWNERSHIP_H

#include "cli/batch/batch.h"
#include "cli/batch/resume.h"
#include "cli/pass.h"
#include "formats/model/plan.h"

/* One job, while it runs. */
struct pt_work {
    struct pt_batch *batch;
    struct pt_job *job;
    const char *folder; /* of the outputs, as the user gave it */
    bool exporting;
    struct pt_arena arena;
    struct pt_options options; /* as if the command had been run on this pack alone */
    struct pt_outcome outcome;
    struct pt_pass pass;
    const char *record_path;
    struct pt_stamp source_stamp;

    struct pt_record earlier; /* has no `source` if there is none */
    struct timespec recorded_at;
    bool owns_output;     /* the earlier record is this source's, so the output may be replaced */
    bool claimed;         /* there was none, and an incomplete one has been written */
    bool reopened;        /* there was one, and it has been marked incomplete */
    size_t listed_before; /* the files that it had then */
    struct pt_record record;
};

/* Fails if something that is not the batch's own is in the way. Otherwise gives the options leave to replace
 * it. */
bool pt_may_write_output(struct pt_work *work);
/* Records the files that are about to be named, so that a run that is killed leaves them to the next. */
bool pt_claim_output(struct pt_work *work);
/* After a run that wrote nothing. */
void pt_withdraw_claim(struct pt_work *work);

/* Whether no file of the earlier record was written since. */
bool pt_is_output_untouched(struct pt_work *work);
bool pt_save_record(struct pt_work *work, const struct pt_record *record);
bool pt_record_file(struct pt_work *work, struct pt_record *record, const char *name);
/* A planned file's name within the output folder. */
const char *pt_recorded_name(struct pt_work *work, const struct pt_plan *plan, size_t index);

#endif
