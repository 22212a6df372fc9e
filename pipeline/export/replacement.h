/* Another tokenizer or chat template for an export. */
#ifndef PT_PIPELINE_EXPORT_REPLACEMENT_H
#define PT_PIPELINE_EXPORT_REPLACEMENT_H

#include "formats/model/edits.h"

/* Leaves `replacement` NULL if the options change no metadata. Free it in either case. */
bool pt_replace_sides(struct pt_replacement **replacement, const struct pt_pack *pack,
                      const struct pt_export_options *options);

#endif
