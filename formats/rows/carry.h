/* Carrying quantised codes into other blocks, with no second quantisation. docs/export.md has the table. */
#ifndef PT_FORMATS_ROWS_CARRY_H
#define PT_FORMATS_ROWS_CARRY_H

#include "formats/rows/piece.h"

enum { PT_CARRY_BLOCK = 32 };

/* A set of element types. */
typedef uint64_t pt_types;
#define PT_TYPE_BIT(type) ((pt_types)1 << (type))
_Static_assert(PT_TYPE_COUNT <= 64, "a set of types is one word");

/* Smallest first. Ends with PT_TYPE_COUNT. */
extern const enum pt_type pt_carrying_types[];

/* The types, of ggml's or of q4nx's, that the tensor's codec and shape allow; its values may rule some out.
 */
pt_types pt_carry_candidates(const struct pt_tensor *tensor, bool for_chunks);

/* Those of the `asked` candidates that hold the piece's codes. Sets `rounds` if a scale or an offset would
 * change. For ggml's types only a tiny one may, and any other rules them all out. Ask for one type of q4nx's.
 */
pt_types pt_carry_survey(const struct pt_piece *piece, const struct pt_decoders *decoders, pt_types asked,
                         bool *rounds);
/* Whole blocks, from the piece's element `first`, as a type that the survey found to hold them. */
void pt_carry(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first, size_t count,
              enum pt_type type, uint8_t *target);

#endif
