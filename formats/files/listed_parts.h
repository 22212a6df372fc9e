/* The parts that a pack says it has beside its weights: sentence-transformers' modules, and an adapter. */
#ifndef PT_FORMATS_FILES_LISTED_PARTS_H
#define PT_FORMATS_FILES_LISTED_PARTS_H

#include "formats/files/sides.h"

#define PT_MODULES_FILE "modules.json"

/* The list in modules.json, for the caller to cJSON_Delete(); NULL if the pack has none. */
cJSON *pt_parse_modules(const struct pt_pack *pack);
/* NULL for a module that has no files of its own. */
const char *pt_module_folder(const cJSON *module);
bool pt_folder_was_left_out(const struct pt_pack *pack, const char *path);

void pt_check_modules_arrived(const struct pt_pack *pack);
void pt_check_adapter_arrived(const struct pt_pack *pack);

/* Whether the file is that list, holds its settings, or lies in a module's folder. `modules` may be NULL. */
bool pt_is_file_of_modules(const cJSON *modules, const char *name);

#endif
