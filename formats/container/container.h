/* The container: a safetensors file that holds a pack's planes, and all that is needed to rebuild its source.
 * docs/container.md specifies it. */
#ifndef PT_FORMATS_CONTAINER_CONTAINER_H
#define PT_FORMATS_CONTAINER_CONTAINER_H

#include "formats/files/format.h"
#include "formats/rows/walk.h"

#define PT_CONTAINER_VERSION "1"

extern const struct pt_format pt_container_format;

/* Checks the bytes that no plane's digest covers and that opening did not read: residue, patches, padding. */
bool pt_container_check_rest(const struct pt_pack *pack, const struct pt_run *run);
/* Writes the source's files to `sinks`, which start as zeros, checking every digest on the way. */
bool pt_container_restore(const struct pt_pack *pack, const struct pt_run *run, const struct pt_sink *sinks);

/* What the proving pass found out. */
struct pt_container_contents {
    struct pt_digest content_id, side_digest;
    const struct pt_digest *plane_digests;
    const size_t *patched; /* indexes of the segments whose padding is not what their layout writes */
    size_t patched_count;
};

/* Writing: begin, give every slab to pt_container_write_slab(), finish. */
struct pt_container_writer *pt_container_begin(const struct pt_pack *pack, const struct pt_sink *sink);
pt_visit_fn pt_container_write_slab;
bool pt_container_finish(struct pt_container_writer *writer, const struct pt_run *run,
                         const struct pt_container_contents *contents, uint64_t *size);
void pt_container_writer_free(struct pt_container_writer *writer);

#endif
