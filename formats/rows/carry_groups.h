/* Carrying codes of up to 4 bits into the groups of q4nx. docs/formats/q4nx.md has the table. These are the
 * functions of carry.h, for those types. */
#ifndef PT_FORMATS_ROWS_CARRY_GROUPS_H
#define PT_FORMATS_ROWS_CARRY_GROUPS_H

#include "formats/rows/carry.h"

#define PT_CHUNK_GROUP_TYPES \
    (PT_TYPE_BIT(PT_SIGNED_GROUP) | PT_TYPE_BIT(PT_AFFINE_GROUP) | PT_TYPE_BIT(PT_FLOAT32_GROUP))

pt_types pt_group_candidates(const struct pt_tensor *tensor);
bool pt_groups_hold(const struct pt_piece *piece, const struct pt_decoders *decoders, enum pt_type type,
                    bool *rounds);
void pt_carry_to_groups(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                        size_t count, enum pt_type type, uint8_t *target);

#endif
