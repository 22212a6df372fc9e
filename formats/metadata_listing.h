/* All that a pack says of its model, whatever its format. docs/metadata.md describes the members. */
#ifndef PT_FORMATS_METADATA_LISTING_H
#define PT_FORMATS_METADATA_LISTING_H

#include "base/json.h"
#include "geometry/pack.h"

/* For the caller to cJSON_Delete(). The pack may have errors: what cannot be read is listed as such, and
 * only a fault of the machine goes to `findings`. A list may be folded, as pt_fold_value() takes it. */
cJSON *pt_list_metadata(const struct pt_pack *pack, struct pt_findings *findings);

#endif
