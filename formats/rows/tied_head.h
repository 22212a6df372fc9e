#ifndef PT_FORMATS_ROWS_TIED_HEAD_H
#define PT_FORMATS_ROWS_TIED_HEAD_H

#include "base/correlation.h"
#include "formats/codecs/decoders.h"
#include "geometry/pack.h"

/* Pairs evenly spaced samples of two tensors, x and y; none if they cannot be compared. False only if they
 * could not be read. */
bool pt_correlate_tensors(const struct pt_pack *pack, const struct pt_tensor *x, const struct pt_tensor *y,
                          const struct pt_decoders *decoders, struct pt_correlation *sums);

/* If the pack stores a head that its config ties to the embedding, warns if the two differ by more than
 * quantisation would. False only if they could not be read. */
bool pt_check_tied_head(const struct pt_pack *pack, const struct pt_decoders *decoders, bool *compared,
                        double *correlation);

#endif
