/* Finds a tensor that no rule names. transformers wraps and unwraps a model's parts as it loads them, and
 * from one release to the next, so a trainer's names may have more or fewer of those parts than a
 * checkpoint's. */
#ifndef PT_FORMATS_ADAPTER_SPELLINGS_H
#define PT_FORMATS_ADAPTER_SPELLINGS_H

#include "geometry/pack.h"

/* Start it with only its pack. */
struct pt_spellings {
    const struct pt_pack *pack;
    struct pt_arena arena;
    struct pt_named_tensor *bare; /* made when it is first needed */
    size_t count;
};

/* NULL if there is none, or several. */
const struct pt_tensor *pt_find_respelt(struct pt_spellings *spellings, const char *name);
void pt_spellings_free(struct pt_spellings *spellings);

#endif
