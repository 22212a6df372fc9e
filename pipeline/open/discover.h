/* Every pack under a path, for commands that take many. */
#ifndef PT_PIPELINE_OPEN_DISCOVER_H
#define PT_PIPELINE_OPEN_DISCOVER_H

#include <stdint.h>

#include "pipeline/open/passed_over.h"

struct pt_found_pack {
    const char *path, *select; /* for pt_open_pack(); `select` may be NULL */
    /* For its output: one path component with no extension, after its folder, file, archive or Hub
     * repository. Two packs may have the same. */
    const char *name;
    uint64_t bytes; /* of its weight files */
};

typedef PT_LIST(struct pt_found_pack) pt_found_packs;

/* Appends the packs of `path`, which is anything that pt_open_pack() takes, in an order that depends on names
 * alone. No pack is opened, and one that is damaged or of an unsupported format is listed too, so that it can
 * fail by name. What lies beside a model's own weights, such as an adapter or a copy in a subfolder, is not
 * listed, nor, unless `with_outputs`, are the outputs of batches and containers beside anything else; what a
 * user may miss goes to `passed`. False, with the cause reported, if there is neither a pack nor a lost
 * model, or a folder cannot be read; the packs found until then are still appended. The strings go to
 * `arena`; free both lists' items.
 */
bool pt_discover_packs(const char *path, bool with_outputs, pt_found_packs *found,
                       pt_passed_over_list *passed, struct pt_arena *arena);

#endif
