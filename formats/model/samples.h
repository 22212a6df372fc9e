/* The error that types would give a target, from a sample of its rows. */
#ifndef PT_FORMATS_MODEL_SAMPLES_H
#define PT_FORMATS_MODEL_SAMPLES_H

#include "formats/model/importance.h"

/* The values that a sample of it has. */
uint64_t pt_sample_size(const struct pt_target *target);
/* Each type's block must divide the rows. Adds to one error for each. */
bool pt_sample_errors(const struct pt_plan *plan, const struct pt_target *target, const enum pt_type *types,
                      size_t count, struct pt_encoding_error *errors);

/* Marks the targets that the export quantises, and samples the error of those that were quantised before. */
bool pt_mark_quantised(struct pt_plan *plan);

/* mix.c */

/* For targets that have the types that suit them: gives them the smaller ones that lose the least within the
 * plan's size. */
bool pt_mix_types(struct pt_plan *plan);

#endif
