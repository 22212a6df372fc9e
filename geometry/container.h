/* What a container records of the pack that it was imported from. docs/container.md specifies it. */
#ifndef PT_GEOMETRY_CONTAINER_H
#define PT_GEOMETRY_CONTAINER_H

#include "base/hash.h"
#include "geometry/file_map.h"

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

#endif
