#include "geometry/caveats.h"

#include <inttypes.h>

#include "base/text.h"

/* So that all fit one line of a manifest, whatever a pack's names are. */
enum { MAX_TEXT_BYTES = 2048 };

static const enum pt_code codes[PT_MAX_CAVEATS] = {
    PT_AMBIGUOUS_ZEROS,    PT_CODEBOOK_DIFFERS, PT_SIZE_UNCONFIRMED, PT_SECOND_COPY_DIFFERS,
    PT_UNKNOWN_CONVENTION, PT_FOREIGN_LAYOUT,   PT_UNMERGED_ADAPTER};

static bool add(struct pt_caveats *caveats, struct pt_caveat caveat, struct pt_arena *arena)
{
    const char *tensor = caveat.tensor ? pt_arena_format(arena, "%.*s", MAX_TEXT_BYTES, caveat.tensor) : NULL;
    const char *text = pt_arena_format(arena, "%.*s", MAX_TEXT_BYTES, caveat.text);
    if (!text || (caveat.tensor && !tensor))
        return false;
    caveats->items[caveats->count++] = (struct pt_caveat){caveat.code, tensor, text, caveat.count};
    return true;
}

bool pt_gather_caveats(struct pt_caveats *caveats, const struct pt_finding *first, struct pt_arena *arena)
{
    for (size_t i = 0; i < PT_COUNT(codes); i++) {
        struct pt_caveat caveat = {.code = codes[i]};
        for (const struct pt_finding *finding = first; finding; finding = finding->next) {
            if (finding->code == caveat.code && caveat.count++ == 0) {
                caveat.tensor = finding->tensor;
                caveat.text = pt_finding_text(finding);
            }
        }
        if (caveat.text && !add(caveats, caveat, arena))
            return false;
    }
    return true;
}

bool pt_recall_caveat(struct pt_caveats *caveats, const char *code_name, struct pt_caveat caveat,
                      const char *file, struct pt_arena *arena)
{
    size_t i = 0;
    while (i < PT_COUNT(codes) && !pt_equal(pt_code_info(codes[i])->name, code_name))
        i++;
    if (i == PT_COUNT(codes) || pt_find_caveat(caveats, codes[i]))
        return true;
    caveat.code = codes[i];
    if (caveat.count > 1)
        pt_report(arena->findings, caveat.code, file, caveat.tensor,
                  "%s (the first of %" PRIu64 " found at import)", caveat.text, caveat.count);
    else
        pt_report(arena->findings, caveat.code, file, caveat.tensor, "%s (found at import)", caveat.text);
    return add(caveats, caveat, arena);
}

const struct pt_caveat *pt_find_caveat(const struct pt_caveats *caveats, enum pt_code code)
{
    for (size_t i = 0; i < caveats->count; i++) {
        if (caveats->items[i].code == code)
            return &caveats->items[i];
    }
    return NULL;
}
