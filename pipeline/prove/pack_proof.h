/* What the commands do with a pack. Each function reports its faults to the pack's findings. */
#ifndef PT_PIPELINE_PROVE_PACK_PROOF_H
#define PT_PIPELINE_PROVE_PACK_PROOF_H

#include "pipeline/prove/prove.h"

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
 * holds all that could be measured. End with pt_close_pack() in either case. */
bool pt_open_pack(struct pt_pack *pack, const char *path, struct pt_open_options options,
                  struct pt_findings *findings);
void pt_close_pack(struct pt_pack *pack);

/* The rest need a pack without errors. Start the proof zeroed and free it afterwards. */

/* The proving pass with a sink of the caller's, and for a container the checks of its other bytes. */
bool pt_prove_pack(const struct pt_pack *pack, const struct pt_run *run, struct pt_proof_request request,
                   struct pt_proof *proof);
/* All proofs, for the whole pack or for `only` one tensor. */
bool pt_verify_pack(const struct pt_pack *pack, const struct pt_run *run, const struct pt_tensor *only,
                    struct pt_proof *proof);
/* All proofs, and the container, whose size goes to `size`. */
bool pt_import_pack(const struct pt_pack *pack, const struct pt_run *run, const char *path, bool force,
                    struct pt_proof *proof, uint64_t *size);
/* A container's source files. */
bool pt_restore_pack(const struct pt_pack *pack, const struct pt_run *run, const char *path, bool force);

/* A destination that may not replace any of the pack's files. */
struct pt_destination pt_destination_for(const struct pt_pack *pack, const char *path, bool force);
/* Fails if a file of the pack was written since it was opened. */
bool pt_check_sources_unchanged(const struct pt_pack *pack);

#endif
