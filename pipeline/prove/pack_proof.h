/* What the commands do with a pack. Each function reports its faults to the pack's findings. */
#ifndef PT_PIPELINE_PROVE_PACK_PROOF_H
#define PT_PIPELINE_PROVE_PACK_PROOF_H

#include "pipeline/open/open_pack.h"
#include "pipeline/prove/prove.h"

/* All need a pack without errors. Start the proof zeroed and free it afterwards. */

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
/* Nor may it replace these. The arena must outlive the destination. */
bool pt_add_inputs(struct pt_destination *destination, const struct pt_file *files, size_t count,
                   struct pt_arena *arena);
/* Fails if a file of the pack was written since it was opened. */
bool pt_check_sources_unchanged(const struct pt_pack *pack);

#endif
