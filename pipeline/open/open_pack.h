/* From a path to one pack, read by its format's reader. */
#ifndef PT_PIPELINE_OPEN_OPEN_PACK_H
#define PT_PIPELINE_OPEN_OPEN_PACK_H

#include "geometry/pack.h"

struct pt_open_options {
    const char *select; /* which of a folder's packs; may be NULL */
    bool keep_all;      /* every file of the folder belongs to the pack */
    bool no_family_rules;
    bool for_output; /* what it leaves out would be missing from an output */
    bool no_origin;  /* the proofs leave out the origin check */
    bool survey;     /* several packs are no fault: each is measured, and listed in the pack's `survey` */
    bool select_if_several; /* a path of one pack ignores `select` */
};

/* Reads the headers of whatever `path` is and cross-checks them. False if the pack has errors; it then still
 * holds all that could be measured. End with pt_pack_free() in either case. */
bool pt_open_pack(struct pt_pack *pack, const char *path, struct pt_open_options options,
                  struct pt_findings *findings);

#endif
