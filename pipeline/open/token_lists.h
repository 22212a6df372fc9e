/* merges.txt and vocab.txt have no mark at their end, so only another file can show that one was cut. */
#ifndef PT_PIPELINE_OPEN_TOKEN_LISTS_H
#define PT_PIPELINE_OPEN_TOKEN_LISTS_H

#include "geometry/pack.h"

/* Reports a file of either name that is too short. Other files pass. */
void pt_check_token_list(const struct pt_pack *pack, const char *name);

#endif
