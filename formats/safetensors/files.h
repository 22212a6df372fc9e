/* Where a safetensors export's tensors lie: one file, or shards and their index. */
#ifndef PT_FORMATS_SAFETENSORS_FILES_H
#define PT_FORMATS_SAFETENSORS_FILES_H

#include "formats/model/plan.h"

/* For targets that have their types. */
bool pt_lay_out_safetensors(struct pt_plan *plan);

#endif
