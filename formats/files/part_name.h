/* The names of shards and split parts: PREFIX-00002-of-00005.EXTENSION */
#ifndef PT_FORMATS_FILES_PART_NAME_H
#define PT_FORMATS_FILES_PART_NAME_H

#include <stdint.h>

#include "base/memory.h"

struct pt_part_name {
    const char *name;
    int prefix_length; /* up to the number, with its dash */
    int digits;
    const char *rest; /* from "-of-" */
    uint64_t number, total;
};

bool pt_parse_part_name(const char *name, struct pt_part_name *part);
/* Call it before going through the parts that the name counts. */
bool pt_check_part_count(const struct pt_part_name *part, struct pt_findings *findings);
/* Whether `name` is a part of the same set; its number goes to `number`, if that is not NULL. */
bool pt_is_sibling_part(const struct pt_part_name *part, const char *name, uint64_t *number);
const char *pt_sibling_part(const struct pt_part_name *part, uint64_t number, struct pt_arena *arena);

#endif
