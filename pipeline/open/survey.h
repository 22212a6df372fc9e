/* What measuring finds where a path holds several packs. */
#ifndef PT_PIPELINE_OPEN_SURVEY_H
#define PT_PIPELINE_OPEN_SURVEY_H

#include "geometry/pack.h"

struct pt_surveyed {
    const char *select;
    const char *format, *family; /* either may be NULL */
    uint64_t bytes, tensors, weights;
    enum pt_status status;
};

struct pt_survey {
    size_t count;
    struct pt_surveyed packs[];
};

#endif
