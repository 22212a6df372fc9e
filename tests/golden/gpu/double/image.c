/* What nvcc really made: the entries of the PTX, and the chips of the fatbin. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "tests/golden/gpu/double/parts.h"

static unsigned number_after(const char *line, const char *word)
{
    const char *at = strstr(line, word);
    return at ? (unsigned)strtoul(at + strlen(word), NULL, 10) : 0;
}

/*     .visible .entry NAME(
 *         .param .align 8 .b8 NAME_param_0[224]
 *     )
 *     .maxntid 128, 1, 1
 *     {                                                                                                    */
bool find_entry(const char *name, struct entry *entry)
{
    char opening[128];
    char line[256];
    snprintf(opening, sizeof opening, ".visible .entry %s(", name);
    FILE *ptx = fopen(PTX_PATH, "r");
    if (!ptx)
        misuse("cannot read " PTX_PATH);
    bool found = false;
    *entry = (struct entry){0};
    while (fgets(line, sizeof line, ptx) && !(found && line[0] == '{')) {
        found |= strncmp(line, opening, strlen(opening)) == 0;
        if (found && strstr(line, ".param ")) {
            entry->parameters++;
            entry->parameter_alignment = number_after(line, ".align ");
            entry->parameter_bytes = number_after(line, "[");
        } else if (found) {
            entry->most_threads += number_after(line, ".maxntid ");
        }
    }
    fclose(ptx);
    return found;
}

/* A fatbin has its magic@0, its header's size@6 and its members' size@8. A member has its kind@0 (1 for PTX,
 * 2 for machine code), its header's size@4, its payload's size@8 and its chip@28. Machine code runs on the
 * later chips of its major version, and PTX on all later chips. */
enum image_code code_for_chip(const void *image, unsigned chip)
{
    const uint8_t *at = image;
    if ((uintptr_t)image % 8 != 0 || pt_load_le(at, 4) != 0xBA55ED50)
        misuse("the image is not an aligned fatbin");
    const uint8_t *end = at + pt_load_le(at + 6, 2) + pt_load_le(at + 8, 8);
    enum image_code best = NO_CODE;
    for (at += pt_load_le(at + 6, 2); at < end; at += pt_load_le(at + 4, 4) + pt_load_le(at + 8, 8)) {
        uint64_t kind = pt_load_le(at, 2);
        uint64_t target = pt_load_le(at + 28, 4);
        if (kind == 2 && target <= chip && target / 10 == chip / 10)
            best = MACHINE_CODE;
        else if (kind == 1 && target <= chip && best == NO_CODE)
            best = PTX_ONLY;
    }
    return best;
}
