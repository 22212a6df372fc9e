#ifndef PT_PIPELINE_PROVE_ROUTING_H
#define PT_PIPELINE_PROVE_ROUTING_H

#include "formats/rows/walk.h"

/* Some families have tables that map a token to its experts, so each value must be an expert's number. A
 * pruned pack whose tables were not renumbered has every shape right. Reads them, or `only` if that is one.
 */
void pt_check_routing(const struct pt_pack *pack, const struct pt_run *run, const struct pt_tensor *only);

#endif
