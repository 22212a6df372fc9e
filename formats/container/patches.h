/* Patches: the source's bytes wherever a segment's padding is not what its layout would write. They are rare,
 * so the pass only notes which segments have any, and those are read once more. */
#ifndef PT_FORMATS_CONTAINER_PATCHES_H
#define PT_FORMATS_CONTAINER_PATCHES_H

#include "formats/container/container.h"

/* Writes the patches entry at `offset`. `size` is 0 if there is nothing to patch. */
bool pt_patches_write(const struct pt_pack *pack, const struct pt_run *run,
                      const struct pt_container_contents *contents, const struct pt_sink *sink,
                      uint64_t offset, uint64_t *size);

/* `range` is in the source's files. */
typedef bool pt_patch_fn(void *context, struct pt_range range, const uint8_t *bytes);

/* Checks a container's patches, and gives each to `take`, which may be NULL. */
bool pt_patches_read(const struct pt_pack *pack, pt_patch_fn *take, void *context);

#endif
