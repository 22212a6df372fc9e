/* EXL3 pads both sides of a matrix to multiples of 128. Its reader knows the true sizes of Llama's matrices;
 * a family's rules know those of all the others. */
#ifndef PT_GEOMETRY_PADDING_H
#define PT_GEOMETRY_PADDING_H

#include "geometry/pack.h"

/* Gives a trellis, or the bias of one, the shape `own` if it has that with padding. False if it has not. */
bool pt_cut_padding(struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_shape own);

#endif
