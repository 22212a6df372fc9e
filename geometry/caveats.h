/* Findings that qualify what a pack's weights mean. Only its source shows them, so a container carries them.
 */
#ifndef PT_GEOMETRY_CAVEATS_H
#define PT_GEOMETRY_CAVEATS_H

#include <stdint.h>

#include "base/memory.h"

enum { PT_MAX_CAVEATS = 7 };

/* The first finding of its code, and how many there were. */
struct pt_caveat {
    enum pt_code code;
    const char *tensor; /* may be NULL */
    const char *text;
    uint64_t count;
};

struct pt_caveats {
    size_t count;
    struct pt_caveat items[PT_MAX_CAVEATS];
};

/* Takes the caveats among the findings from `first` on. */
bool pt_gather_caveats(struct pt_caveats *caveats, const struct pt_finding *first, struct pt_arena *arena);
/* Adds one that a container recorded, and reports it again. A code that is no caveat's is passed over. */
bool pt_recall_caveat(struct pt_caveats *caveats, const char *code_name, struct pt_caveat caveat,
                      const char *file, struct pt_arena *arena);
/* NULL if there is none. */
const struct pt_caveat *pt_find_caveat(const struct pt_caveats *caveats, enum pt_code code);

#endif
