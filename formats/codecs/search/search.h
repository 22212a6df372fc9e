/* The search for the types whose codes stand each for one value. docs/encoders.md describes the method. */
#ifndef PT_FORMATS_CODECS_SEARCH_SEARCH_H
#define PT_FORMATS_CODECS_SEARCH_SEARCH_H

#include "formats/codecs/encoders.h"
#include "formats/codecs/search/block_types.h"
#include "formats/codecs/search/lanes.h"

/* A pt_search_fn for any of those types. */
bool AT_LEVEL(search)(const struct pt_block_type *type, const float *values, struct pt_emphasis emphasis,
                      uint8_t *target, size_t blocks);

#endif
