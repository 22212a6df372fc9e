/* The origin check: each file against the digest that its download recorded. */
#ifndef PT_PIPELINE_PROVE_ORIGIN_CHECK_H
#define PT_PIPELINE_PROVE_ORIGIN_CHECK_H

#include "base/sha.h"
#include "formats/rows/walk.h"
#include "pipeline/open/origin.h"

/* From best to worst. Only a text file counts as changed; any other that differs is a mismatch. */
enum pt_origin_status {
    PT_FILE_MATCHED,
    PT_FILE_NO_RECORD,
    PT_FILE_SKIPPED,
    PT_FILE_CHANGED,
    PT_FILE_MISMATCH
};

struct pt_file_origin {
    enum pt_origin_status status;
    struct pt_sha_text sha256, blob_id; /* empty unless it was computed */
};

struct pt_origin_check {
    const struct pt_pack *pack;
    struct pt_file_origin *files; /* by the pack's; NULL if there was no check. Free it */
};

/* Makes the walk, and from its reads the check, if the pack has an origin. False if the walk was stopped. A
 * pack that is too damaged for the proving pass gets a walk of no segments. */
bool pt_walk_with_origin_check(struct pt_origin_check *check, const struct pt_pack *pack,
                               const struct pt_run *run, struct pt_walk walk);
/* For pt_settle_signs(), with a check that may not have been made. */
enum pt_vouching pt_origin_vouches(const void *context, const char *file);

/* Of the weight files together; but any file's mismatch is the pack's. */
enum pt_origin_status pt_origin_verdict(const struct pt_origin_check *check);
const char *pt_origin_status_name(enum pt_origin_status status);

#endif
