/* Safetensors' rows in the tables of formats, and the steps of its writer. */
#ifndef PT_FORMATS_SAFETENSORS_SAFETENSORS_H
#define PT_FORMATS_SAFETENSORS_SAFETENSORS_H

#include "formats/model/plan.h"
#include "geometry/config.h"
#include "geometry/pack.h"

extern const struct pt_format pt_safetensors_format;
extern const struct pt_writer pt_safetensors_writer;

/* files.c */

/* For targets that have their types. */
bool pt_lay_out_safetensors(struct pt_plan *plan);

#endif
