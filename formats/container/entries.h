/* A container's entries, as its reader and writer share them: names, fixed bytes, and the manifest. */
#ifndef PT_FORMATS_CONTAINER_ENTRIES_H
#define PT_FORMATS_CONTAINER_ENTRIES_H

#include "formats/container/container.h"

/* The header starts with exactly these bytes, then the version, so any release can tell a newer file. */
#define PT_HEADER_START "{\"__metadata__\":{\"packtool.version\":\""
#define PT_END_MAGIC \
    "packtool\0\x89\r\n\x1A" \
    "end"

#define PT_MANIFEST_ENTRY "packtool.manifest"
#define PT_RESIDUE_MAP_ENTRY "packtool.residue.map"
#define PT_RESIDUE_ENTRY "packtool.residue"
#define PT_PATCHES_ENTRY "packtool.patches"
#define PT_DIGESTS_ENTRY "packtool.digests"
#define PT_PADDING_PREFIX "packtool.pad."

enum {
    PT_PAGE_BYTES = 4096,
    PT_END_MAGIC_BYTES = sizeof PT_END_MAGIC - 1,
    PT_SEAL_DIGESTS = 6,
    /* The seal, the digest of the whole table, and the magic. */
    PT_TRAILER_BYTES = (PT_SEAL_DIGESTS + 1) * PT_DIGEST_BYTES + PT_END_MAGIC_BYTES,
};

/* How a plane appears in the header. Not to be copied: the shape may point into it. */
struct pt_plane_entry {
    const char *name;
    struct pt_shape shape;
    uint64_t dims[2];
};

/* The name may live in `scratch`. */
void pt_plane_entry(const struct pt_tensor *tensor, const struct pt_plane *plane, struct pt_text *scratch,
                    struct pt_plane_entry *entry);

static inline uint64_t pt_digests_entry_bytes(uint64_t planes)
{
    return planes * PT_DIGEST_BYTES + PT_TRAILER_BYTES;
}

void pt_seal_store(const struct pt_seal *seal, uint8_t *bytes);
struct pt_seal pt_seal_load(const uint8_t *bytes);

/* The manifest: a zlib stream of JSON records, one a line, so that its reader never holds more than one. */

/* Appends the deflated manifest to `deflated`. */
bool pt_manifest_write(const struct pt_pack *pack, struct pt_text *deflated);

/* Reads the manifest at `range` into the pack's tensors and ledger, and its container's source. It may
 * inflate to `limit` bytes. */
bool pt_manifest_read(struct pt_pack *pack, struct pt_range range, uint64_t limit);

#endif
