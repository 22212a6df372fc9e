/* EXL3 pads both sides of a matrix to multiples of 128. Its reader knows the true sizes of Llama's matrices;
 * a family's rules know those of all the others. Both come from the config, so a wrong one cuts real weights.
 */
#ifndef PT_GEOMETRY_PADDING_H
#define PT_GEOMETRY_PADDING_H

#include "geometry/pack.h"

/* Gives a weight or bias of an EXL3 pack the shape `own` if it has that with padding, and warns if that cuts
 * rows that hold data. False if it has not. */
bool pt_cut_padding(struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_shape own);
/* Warns, and is false, unless the bytes that are cut from a plain tensor are zeros. */
bool pt_check_cut_bytes(const struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_range cut);
/* Once all is cut: warns of each trellis whose output scales show that its padding starts later. */
void pt_check_cut_outputs(const struct pt_pack *pack);

#endif
