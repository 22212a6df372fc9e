#include "formats/files/part_name.h"

#include <ctype.h>
#include <inttypes.h>

#include "geometry/pack.h"

bool pt_parse_part_name(const char *name, struct pt_part_name *part)
{
    const char *of = NULL;
    for (const char *found = strstr(name, "-of-"); found; found = strstr(found + 1, "-of-"))
        of = found;
    if (!of)
        return false;
    const char *number = of;
    while (number > name && isdigit((unsigned char)number[-1]))
        number--;
    *part = (struct pt_part_name){name, (int)(number - name), (int)(of - number), of, 0, 0};
    const char *extension = pt_parse_digits(of + strlen("-of-"), &part->total);
    return number > name && number[-1] == '-' && pt_parse_digits(number, &part->number) && extension &&
           *extension == '.' && !strchr(extension, '/') && part->total > 0;
}

bool pt_check_part_count(const struct pt_part_name *part, struct pt_findings *findings)
{
    return part->total <= PT_MAX_FILES ||
           pt_fail(findings, PT_LIMIT_EXCEEDED, part->name, NULL,
                   "is named as one of %" PRIu64 " parts, and the limit is %d files in a pack", part->total,
                   PT_MAX_FILES);
}

bool pt_is_sibling_part(const struct pt_part_name *part, const char *name, uint64_t *number)
{
    struct pt_part_name other;
    if (!pt_parse_part_name(name, &other) || other.prefix_length != part->prefix_length ||
        strncmp(name, part->name, (size_t)part->prefix_length) != 0 || !pt_equal(other.rest, part->rest))
        return false;
    if (number)
        *number = other.number;
    return true;
}

const char *pt_sibling_part(const struct pt_part_name *part, uint64_t number, struct pt_arena *arena)
{
    /* Only a leading zero shows that the numbers are padded. */
    bool padded = part->name[part->prefix_length] == '0';
    return pt_arena_format(arena, "%.*s%0*" PRIu64 "%s", part->prefix_length, part->name,
                           padded ? part->digits : 1, number, part->rest);
}
