/* A config's index, under one spelling of the keys that have several, and with its family's defaults. */
#ifndef PT_PIPELINE_DIFF_FLAT_CONFIG_H
#define PT_PIPELINE_DIFF_FLAT_CONFIG_H

#include "pipeline/diff/diff.h"

/* Of one side's config, or of the keys of its header, which then replace it. Free it in either case. */
bool pt_lay_flat(struct pt_config *flat, struct pt_diff *diff, size_t side, bool as_header_keys);

#endif
