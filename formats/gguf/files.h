/* Where a GGUF export's tensors lie: one file, or the parts of a split one. */
#ifndef PT_FORMATS_GGUF_FILES_H
#define PT_FORMATS_GGUF_FILES_H

#include "formats/gguf/keys.h"
#include "formats/model/plan.h"

/* For targets that have their types. Adds the keys that depend on those, and the files with their headers. */
bool pt_lay_out_gguf(struct pt_plan *plan, struct pt_gguf_keys *keys);

#endif
