/* Slabs between files and memory. */
#ifndef PT_FORMATS_ROWS_SLAB_H
#define PT_FORMATS_ROWS_SLAB_H

#include "base/output.h"
#include "formats/layouts/layout.h"

/* Aims a slab, which starts zeroed and is reused, at the steps from `first_step`. */
void pt_slab_outline(struct pt_slab *slab, const struct pt_pack *pack, const struct pt_segment *segment,
                     const struct pt_stepping *stepping, uint64_t first_step);
bool pt_slab_give_memory(struct pt_slab *slab, struct pt_findings *findings);

static inline bool pt_slab_aim(struct pt_slab *slab, const struct pt_pack *pack,
                               const struct pt_segment *segment, const struct pt_stepping *stepping,
                               uint64_t first_step)
{
    pt_slab_outline(slab, pack, segment, stepping, first_step);
    return pt_slab_give_memory(slab, pack->findings);
}

void pt_slab_free(struct pt_slab *slab);

/* Reads the slab's parts from the pack's files and unpacks them. */
bool pt_slab_load(const struct pt_slab *slab, const struct pt_pack *pack);
/* A slab that crosses its codes by columns has a little of each of their rows, so fetching it means fetching
 * the matrix. As a sample, it may hold only the first group of each row; the others then have scales of zero,
 * as dead groups do. This gives how many runs of a part it needs for that, which is 0 where there are no such
 * groups. */
uint64_t pt_thin_runs(const struct pt_tensor *tensor, const struct pt_stepping *stepping, unsigned part);
/* For a slab of a container's source: reads its planes from the container. */
bool pt_slab_load_planes(const struct pt_slab *slab, const struct pt_pack *pack);
/* The same, and packs them into its parts. */
bool pt_slab_rebuild(const struct pt_slab *slab, const struct pt_pack *pack);
/* Writes the slab's parts; `sinks` has one for each file. */
bool pt_slab_store(const struct pt_slab *slab, const struct pt_sink *sinks, struct pt_findings *findings);
/* Where byte `at` of a part in memory lies in its file. */
uint64_t pt_slab_file_offset(const struct pt_slab *slab, unsigned part, uint64_t at);

#endif
