/* The container: a safetensors file that holds a pack's planes, and all that is needed to rebuild its source.
 * docs/container.md specifies it. */
#ifndef PT_FORMATS_CONTAINER_CONTAINER_H
#define PT_FORMATS_CONTAINER_CONTAINER_H

#include "pipeline/prove/prove.h"

#define PT_CONTAINER_VERSION "1"

/* The digests that end the file, in their stored order. */
struct pt_seal {
    struct pt_digest content_id, side_digest;
    struct pt_digest manifest, residue_map, residue, header;
};

struct pt_container {
    const char *source_format, *source_variant;
    uint64_t source_stored_tensor_count;
    struct pt_file_map source; /* its files are only described */
    pt_range_list residue;     /* of the source's files */

    struct pt_digest *plane_digests;
    struct pt_seal seal;
    uint8_t *residue_map;         /* a bit for each page of the residue: set if it is stored */
    struct pt_range stored_pages; /* this and the next two are in the container's file */
    pt_range_list padding;
    struct pt_range patches; /* empty if it has none */
    bool residue_is_checked; /* against its digest */
};

void pt_container_free(struct pt_container *container);

/* Checks the bytes that no plane's digest covers and that opening did not read: residue, patches, padding. */
bool pt_container_check_rest(const struct pt_pack *pack, const struct pt_run *run);
/* Writes the source's files to `sinks`, which start as zeros, checking every digest on the way. */
bool pt_container_restore(const struct pt_pack *pack, const struct pt_run *run, const struct pt_sink *sinks);

/* Writing: begin, give every slab to pt_container_write_slab(), finish. */
struct pt_container_writer *pt_container_begin(const struct pt_pack *pack, const struct pt_sink *sink);
pt_visit_fn pt_container_write_slab;
bool pt_container_finish(struct pt_container_writer *writer, const struct pt_run *run,
                         const struct pt_proof *proof, uint64_t *size);
void pt_container_writer_free(struct pt_container_writer *writer);

#endif
