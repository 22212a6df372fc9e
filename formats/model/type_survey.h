/* A read of the weights before an export, for those whose type depends on their values. */
#ifndef PT_FORMATS_MODEL_TYPE_SURVEY_H
#define PT_FORMATS_MODEL_TYPE_SURVEY_H

#include "formats/model/plan.h"
#include "formats/rows/carry.h"

/* One for each of the pack's tensors. */
struct pt_type_survey {
    pt_types
        holding; /* In: candidate types. Out: those that store every value exactly, but for small scales. */
    bool rounds_scales;
    bool overflows_f16; /* found only if F16 was tried */
};

/* Tries the types by carrying codes, or else by encoding values. A plan that guesses reads only samples. */
bool pt_survey_weights(const struct pt_plan *plan, bool by_carrying, struct pt_type_survey *surveys);

#endif
