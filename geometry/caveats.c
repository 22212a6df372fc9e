#include "geometry/caveats.h"

#include <inttypes.h>

/* So that all fit one line of a manifest, whatever a pack's names are. */
enum { MAX_TEXT_BYTES = 1024 };

/* Every warning is kept, but those that speak of the run. */
static bool is_kept(enum pt_code code)
{
    enum pt_status status = pt_code_info(code)->status;
    return code == PT_FOREIGN_LAYOUT || (pt_code_can_be_allowed(code) && code != PT_STALE_LOCK &&
                                         (status == PT_STATUS_DAMAGED || status == PT_STATUS_UNSUPPORTED));
}

/* The proving pass looks for these in a container too, and lists each. */
static bool waits_for_pass(enum pt_code code, enum pt_purpose purpose)
{
    return (purpose == PT_PURPOSE_PROVE || purpose == PT_PURPOSE_EXPORT) &&
           (code == PT_NON_FINITE || code == PT_ALL_ZERO || code == PT_ZERO_RUN || code == PT_ODD_CODES ||
            code == PT_TIED_HEAD_DIFFERS);
}

static bool keep(struct pt_caveat *kept, struct pt_caveat caveat, struct pt_arena *arena)
{
    *kept = caveat;
    kept->tensor = caveat.tensor ? pt_arena_format(arena, "%.*s", MAX_TEXT_BYTES, caveat.tensor) : NULL;
    kept->text = pt_arena_format(arena, "%.*s", MAX_TEXT_BYTES, caveat.text);
    return kept->text && (kept->tensor || !caveat.tensor);
}

bool pt_gather_caveats(struct pt_caveats *caveats, struct pt_arena *arena)
{
    struct pt_caveats found = {0};
    for (const struct pt_finding *finding = arena->findings->first; finding; finding = finding->next) {
        struct pt_caveat *caveat = &found.of[finding->code];
        /* The one with the weakest excuse stands for all. */
        if (caveat->count++ == 0 || finding->excuse < caveat->excuse)
            *caveat = (struct pt_caveat){finding->tensor,
                                         finding->tensor ? pt_finding_text(finding) : finding->message,
                                         caveat->count, finding->excuse};
    }
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++) {
        if (!found.of[code].text || !is_kept(code))
            continue;
        if (caveats->of[code].text)
            caveats->of[code].excuse = found.of[code].excuse;
        else if (!keep(&caveats->of[code], found.of[code], arena))
            return false;
    }
    return true;
}

static void repeat(enum pt_code code, const struct pt_caveat *caveat, const char *file,
                   struct pt_findings *findings)
{
    enum pt_excuse own = caveat->excuse == PT_EXCUSE_STRUCTURAL ? caveat->excuse : PT_EXCUSE_NONE;
    if (caveat->count > 1)
        pt_report_in_full(findings, code, own, NULL, file, caveat->tensor,
                          "%s (the first of %" PRIu64 " found at import)", caveat->text, caveat->count);
    else
        pt_report_in_full(findings, code, own, NULL, file, caveat->tensor, "%s (found at import)",
                          caveat->text);
}

bool pt_recall_caveat(struct pt_caveats *caveats, const char *code_name, struct pt_caveat caveat,
                      const char *file, struct pt_arena *arena)
{
    struct pt_findings *findings = arena->findings;
    enum pt_code code = 0;
    if (!pt_code_from_name(code_name, &code) || !is_kept(code) || caveats->of[code].text)
        return true;
    /* Only a finding itself shows whether it follows the model's structure. */
    if (caveat.excuse != PT_EXCUSE_STRUCTURAL)
        findings->standing_excuses[code] = (uint8_t)caveat.excuse;
    if (!waits_for_pass(code, findings->policy.purpose))
        repeat(code, &caveat, file, findings);
    return keep(&caveats->of[code], caveat, arena);
}

void pt_repeat_unseen_caveats(const struct pt_caveats *caveats, const char *file,
                              struct pt_findings *findings)
{
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++) {
        if (caveats->of[code].text && !pt_find_finding(findings, code))
            repeat(code, &caveats->of[code], file, findings);
    }
}
