#ifndef PT_FORMATS_STREAM_TIED_HEAD_H
#define PT_FORMATS_STREAM_TIED_HEAD_H

#include "formats/codecs/decoders.h"
#include "geometry/pack.h"

/* If the pack stores a head that its config ties to the embedding, correlates evenly spaced rows of the two,
 * and warns if they differ by more than quantisation would. False only if they could not be read. */
bool pt_check_tied_head(const struct pt_pack *pack, const struct pt_decoders *decoders, bool *compared,
                        double *correlation);

#endif
