/* Which family describes a pack: the user's, or else one that was embedded at build time. Each function sets
 * the pack's `rules`, to NULL if there are none. A family lasts as long as the pack's arena. */
#ifndef PT_GEOMETRY_DESCRIPTION_CATALOGUE_H
#define PT_GEOMETRY_DESCRIPTION_CATALOGUE_H

#include "geometry/family.h"

enum { PT_MAX_DESCRIPTION_BYTES = 128 << 10 };

/* These choose among the projectors if the pack has `as_projector`, and else among the other families. The
 * `model_type` and the `config` may be NULL. */
void pt_choose_family(struct pt_pack *pack, const char *model_type, const struct pt_config *config);
void pt_choose_gguf_family(struct pt_pack *pack, const struct pt_config *metadata);

/* Each of the user's files is a family of its own, and the first that serves a pack is chosen. */
bool pt_supply_families(struct pt_pack *pack, const struct pt_description *files);

/* These give NULL after a fault, or if there is none. */

const struct pt_family *pt_built_in_family(const char *name, struct pt_arena *arena);
/* The first whose own file gives a tensor the role. */
const struct pt_family *pt_family_with(enum pt_tensor_role role, struct pt_arena *arena);
/* From the first of the files, which must outlive it. The others come before built-in ones of their names. */
const struct pt_family *pt_compile_family(const struct pt_description *files, struct pt_arena *arena);
/* Reads a file of the user's, and checks that it compiles. The path must outlive it. */
struct pt_description *pt_read_description(const char *path, struct pt_arena *arena);

/* What scripts/lib/embed_families.py writes. Each list of words has a space before and after every word. */
struct pt_built_in {
    const char *name, *text;
    const char *model_types, *architectures; /* empty for a block or a projector */
    const char *projects;                    /* the types and the architecture of a projector */
};
extern const struct pt_built_in pt_built_ins[]; /* ends with a NULL name */

#endif
