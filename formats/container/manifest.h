/* The manifest: a zlib stream of JSON records, one a line, so that its reader never holds more than one. */
#ifndef PT_FORMATS_CONTAINER_MANIFEST_H
#define PT_FORMATS_CONTAINER_MANIFEST_H

#include "formats/container/container.h"

/* Appends the deflated manifest to `deflated`. */
bool pt_manifest_write(const struct pt_pack *pack, struct pt_text *deflated);

/* Reads the manifest at `range` into the pack's tensors and ledger, and its container's source. It may
 * inflate to `limit` bytes. */
bool pt_manifest_read(struct pt_pack *pack, struct pt_range range, uint64_t limit);

#endif
