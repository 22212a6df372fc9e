/* Opening a pack looks at both ends of many files. On the Hub each look is a request, which takes time and
 * counts against a quota. So they are fetched together, and names are believed where they can be. Other
 * folders need none of this. */
#ifndef PT_PIPELINE_OPEN_LOOKING_AHEAD_H
#define PT_PIPELINE_OPEN_LOOKING_AHEAD_H

#include "base/folder.h"

/* Whether the search for packs takes the file for what its name says, whatever it holds. */
bool pt_is_known_by_name(const struct pt_folder *folder, const char *name);
/* For that search. */
void pt_look_ahead_for_packs(const struct pt_folder *folder);
/* For reading the pack that `file` stands for. */
void pt_look_ahead_for_pack(const struct pt_folder *folder, const char *file);

#endif
