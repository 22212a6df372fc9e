/* Whether an output is whole, and is what its source would give now. */
#ifndef PT_CLI_BATCH_RESUME_H
#define PT_CLI_BATCH_RESUME_H

#include "cli/batch/record.h"
#include "pipeline/prove/pack_proof.h"

/* The names, sizes, inodes and both times of some files. No program can set a file's change time, so a file
 * that was written has another stamp; unless that was within one tick of the clock, which `newest` shows. */
struct pt_stamp {
    struct pt_digest digest;
    struct timespec newest;
};

bool pt_stamp_pack(const struct pt_pack *pack, struct pt_stamp *stamp);
/* Of the digests that the download recorded. Zero if they were not looked for. */
struct pt_digest pt_stamp_origin(const struct pt_pack *pack);
/* False, with nothing reported, if one of the files is not there. */
bool pt_stamp_outputs(const char *folder, const struct pt_record *record, struct pt_stamp *stamp,
                      struct pt_arena *arena);
/* Whether the files are as they were when `recorded` was written down, at `written`. */
bool pt_stamp_holds(const struct pt_stamp *stamp, struct pt_digest recorded, struct timespec written);

/* Says whose output it is. `place` and the output folder are absolute. */
bool pt_record_source(struct pt_record *record, const char *place, const char *folder,
                      struct pt_arena *arena);

/* Whether `earlier` is a record of the source that `record` has. */
bool pt_is_same_source(const struct pt_record *earlier, const struct pt_record *record,
                       struct pt_arena *arena);

/* The `rest` of a pack's identity. */
bool pt_digest_rest(const struct pt_pack *pack, const struct pt_run *run, struct pt_digest *rest);
bool pt_digest_output(const char *path, const struct pt_run *run, struct pt_digest *digest,
                      struct pt_findings *findings);

/* These report nothing: whatever is wrong, the answer is to write the output again. */

/* Checks every byte of the container at `path`, and gives its source's identity if that may be `source`'s. */
bool pt_identify_container(const char *path, const struct pt_pack *source, const struct pt_run *run,
                           struct pt_identity *identity, uint64_t *bytes);
/* Whether the file at `path` is the record's file of that index. */
bool pt_is_as_recorded(const char *path, const struct pt_record *record, size_t index,
                       const struct pt_run *run, struct pt_findings *findings);

#endif
