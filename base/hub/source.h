/* The byte source of a repository on the Hub. */
#ifndef PT_BASE_HUB_SOURCE_H
#define PT_BASE_HUB_SOURCE_H

#include "base/folder.h"
#include "base/hub/name.h"

/* For pt_folder_open(): makes `folder` the one that the name means, or that holds the file that it means. */
bool pt_enter_hub(struct pt_folder *folder, const char *text, struct pt_arena *arena);
/* The name of an entry of such a folder, or with "" of the folder, at the commit that is being read. */
const char *pt_pinned_hub_name(const struct pt_folder *folder, const char *name, struct pt_arena *arena);

#endif
