/* The lock file: JSON with one value a line and everything sorted, so that its diffs can be reviewed. */
#ifndef PT_CLI_BATCH_LOCK_FILE_H
#define PT_CLI_BATCH_LOCK_FILE_H

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"

struct pt_locked_side {
    const char *name;
    struct pt_digest digest;
};

struct pt_locked_pack {
    const char *name;
    const char *source;
    struct pt_digest content_id, side_digest;
    struct pt_locked_side *sides; /* sorted; NULL for a container, which has only the one digest of them */
    size_t side_count;
    bool whole_folder; /* `sides` lists adapters, heads and modules too, as release 0.1.0 did not */
};

typedef PT_LIST(struct pt_locked_pack) pt_locked_packs;

/* Fills an empty list, sorted by name; all that it points to goes to `arena`. Free the items in either case.
 */
bool pt_parse_lock(const struct pt_file *file, pt_locked_packs *packs, struct pt_arena *arena);
void pt_format_lock(const pt_locked_packs *packs, struct pt_text *text);

#endif
