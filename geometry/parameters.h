/* A model's parameters, counted by its rules, so that codes that we do not decode count as their weights. */
#ifndef PT_GEOMETRY_PARAMETERS_H
#define PT_GEOMETRY_PARAMETERS_H

#include "geometry/model.h"

/* Buffers and tables of integers are no parameters, and a tied head counts once. */
struct pt_parameters {
    uint64_t of[PT_PART_COUNT];
    /* Of the trunk: */
    uint64_t embedding, routed, table;
    uint64_t active; /* all but the table and the experts that a token does not choose; 0 if not known */
};

struct pt_parameters pt_model_parameters(const struct pt_model *model);

#endif
