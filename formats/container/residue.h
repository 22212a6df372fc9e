/* The residue: all of the source's bytes that no segment holds, end to end. A container stores it in pages,
 * leaving out those that are all zeros. */
#ifndef PT_FORMATS_CONTAINER_RESIDUE_H
#define PT_FORMATS_CONTAINER_RESIDUE_H

#include "formats/container/container.h"
#include "formats/container/entries.h"

uint64_t pt_ranges_bytes(const pt_range_list *ranges);

static inline uint64_t pt_residue_map_bytes(uint64_t residue_size)
{
    return pt_divide_up(pt_divide_up(residue_size, PT_PAGE_BYTES), 8);
}

/* The bytes of the pages that `map` marks as stored, or UINT64_MAX if it marks one that cannot exist. */
uint64_t pt_residue_stored_bytes(const uint8_t *map, uint64_t residue_size);

/* Gets the residue's bytes from `offset` on. Each call but the last has whole pages. */
typedef bool pt_residue_fn(void *context, uint64_t offset, const uint8_t *bytes, size_t size);

/* Gives every page of the residue that is not all zeros to `take`, in order, from a source's `ranges` or from
 * a container, whose digest of them is checked at the end. `take` may be NULL. */
bool pt_residue_read(const struct pt_pack *pack, const pt_range_list *ranges, const struct pt_run *run,
                     pt_residue_fn *take, void *context);

/* Writes a container's residue back into `count` of its source's files, from `first_file` on: one sink each.
 */
bool pt_residue_write(const struct pt_pack *pack, const struct pt_run *run, uint32_t first_file, size_t count,
                      const struct pt_sink *sinks);

/* Whether a container's residue has its digest. Damage is left for the pass to report, among any other. */
bool pt_residue_is_intact(const struct pt_pack *pack);

/* patches.c */

/* Writes the patches entry at `offset`. `size` is 0 if there is nothing to patch. */
bool pt_patches_write(const struct pt_pack *pack, const struct pt_run *run,
                      const struct pt_container_contents *contents, const struct pt_sink *sink,
                      uint64_t offset, uint64_t *size);

/* `range` is in the source's files. */
typedef bool pt_patch_fn(void *context, struct pt_range range, const uint8_t *bytes);

/* Checks a container's patches, and gives each to `take`, which may be NULL. */
bool pt_patches_read(const struct pt_pack *pack, pt_patch_fn *take, void *context);

#endif
