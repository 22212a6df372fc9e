/* A read of the weights before an export, for those whose type depends on their values. */
#ifndef PT_FORMATS_MODEL_SURVEY_H
#define PT_FORMATS_MODEL_SURVEY_H

#include "formats/model/plan.h"
#include "formats/rows/carry.h"

/* One for each of the pack's tensors. Start `holding` as the types to try, and the rest as false. */
struct pt_survey {
    pt_types holding; /* every value exactly, but for small scales */
    bool small_scales;
    bool overflows_f16; /* found only if F16 was tried */
};

/* Tries the types by carrying codes, or else by encoding values. */
bool pt_survey_weights(const struct pt_plan *plan, bool by_carrying, struct pt_survey *surveys);

/* The largest change that reading `count` of a piece's elements as the float32 `values` made. */
float pt_narrowing_error(const struct pt_piece *piece, uint64_t first, size_t count, const float *values);

#endif
