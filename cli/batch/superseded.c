#include "cli/batch/superseded.h"

#include <stdio.h>

/* Anyone may edit a record, so only what an export of this name can write counts. */
static const char *as_planned(const char *file, const char *name, bool to_gguf)
{
    const char *rest = pt_after_prefix(file, name);
    if (!rest || !to_gguf)
        return rest && *rest == '/' ? rest + 1 : NULL;
    int length = 0;
    sscanf(rest, "-%*5[0-9]-of-%*5[0-9]%n", &length);
    return pt_equal(rest + length, ".gguf") ? file : NULL;
}

const char *const *pt_list_superseded(const struct pt_record *record, const char *name, bool to_gguf,
                                      struct pt_arena *arena)
{
    const char **files = pt_arena_alloc(arena, record->files.count + 1, sizeof *files);
    for (size_t i = 0, count = 0; files && i < record->files.count; i++) {
        files[count] = as_planned(record->files.items[i].name, name, to_gguf);
        count += files[count] != NULL;
    }
    return files;
}
