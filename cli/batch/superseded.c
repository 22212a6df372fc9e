#include "cli/batch/superseded.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "formats/pack_io.h"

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

static bool is_planned(const struct pt_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->files.count; i++) {
        if (pt_equal(plan->files.items[i].name, name))
            return true;
    }
    return false;
}

static bool remove_file(const struct pt_plan *plan, const char *folder, const char *name,
                        struct pt_arena *arena)
{
    const char *path = pt_output_join(folder, name, arena);
    struct pt_destination destination = pt_destination_for(plan->pack, path, true);
    return path && pt_output_subfolders(folder, name, false, arena) &&
           pt_output_check_replaceable(&destination, path, arena->findings) &&
           (unlink(path) == 0 || errno == ENOENT || pt_fail_errno(arena->findings, path, "remove it"));
}

bool pt_remove_superseded(const struct pt_plan *plan, const char *folder, struct pt_arena *arena)
{
    bool ok = true;
    for (const char *const *name = plan->options.superseded; ok && name && *name; name++)
        ok = is_planned(plan, *name) || remove_file(plan, folder, *name, arena);
    return ok;
}
