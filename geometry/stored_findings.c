#include "geometry/stored_findings.h"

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
           (code == PT_NON_FINITE || code == PT_HUGE_VALUE || code == PT_ALL_ZERO || code == PT_ZERO_RUN ||
            code == PT_ODD_CODES || code == PT_TIED_HEAD_DIFFERS);
}

static bool keep(struct pt_stored_finding *kept, struct pt_stored_finding stored_finding,
                 struct pt_arena *arena)
{
    *kept = stored_finding;
    kept->tensor =
        stored_finding.tensor ? pt_arena_format(arena, "%.*s", MAX_TEXT_BYTES, stored_finding.tensor) : NULL;
    kept->text = pt_arena_format(arena, "%.*s", MAX_TEXT_BYTES, stored_finding.text);
    return kept->text && (kept->tensor || !stored_finding.tensor);
}

bool pt_gather_stored_findings(struct pt_stored_findings *stored_findings, struct pt_arena *arena)
{
    struct pt_stored_findings found = {0};
    for (const struct pt_finding *finding = arena->findings->first; finding; finding = finding->next) {
        struct pt_stored_finding *stored_finding = &found.of[finding->code];
        /* The one with the weakest excuse stands for all. */
        if (stored_finding->count++ == 0 || finding->excuse < stored_finding->excuse)
            *stored_finding = (struct pt_stored_finding){
                finding->tensor, finding->tensor ? pt_finding_text(finding) : finding->message,
                stored_finding->count, finding->excuse};
    }
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++) {
        if (!found.of[code].text || !is_kept(code))
            continue;
        if (stored_findings->of[code].text)
            stored_findings->of[code].excuse = found.of[code].excuse;
        else if (!keep(&stored_findings->of[code], found.of[code], arena))
            return false;
    }
    return true;
}

static void repeat(enum pt_code code, const struct pt_stored_finding *stored_finding, const char *file,
                   struct pt_findings *findings)
{
    /* This one speaks of what a runtime makes of the source's own file. */
    if (code == PT_FOREIGN_CODEC && findings->policy.purpose == PT_PURPOSE_EXPORT)
        return;
    enum pt_excuse own =
        stored_finding->excuse == PT_EXCUSE_STRUCTURAL ? stored_finding->excuse : PT_EXCUSE_NONE;
    if (stored_finding->count > 1)
        pt_report_in_full(findings, code, own, NULL, file, stored_finding->tensor,
                          "%s (the first of %" PRIu64 " found at import)", stored_finding->text,
                          stored_finding->count);
    else
        pt_report_in_full(findings, code, own, NULL, file, stored_finding->tensor, "%s (found at import)",
                          stored_finding->text);
}

bool pt_recall_stored_finding(struct pt_stored_findings *stored_findings, const char *code_name,
                              struct pt_stored_finding stored_finding, const char *file,
                              struct pt_arena *arena)
{
    struct pt_findings *findings = arena->findings;
    enum pt_code code = 0;
    if (!pt_code_from_name(code_name, &code) || !is_kept(code) || stored_findings->of[code].text)
        return true;
    /* Only a finding itself shows whether it follows the model's structure. */
    if (stored_finding.excuse != PT_EXCUSE_STRUCTURAL)
        findings->standing_excuses[code] = (uint8_t)stored_finding.excuse;
    if (!waits_for_pass(code, findings->policy.purpose))
        repeat(code, &stored_finding, file, findings);
    return keep(&stored_findings->of[code], stored_finding, arena);
}

void pt_repeat_unseen_stored_findings(const struct pt_stored_findings *stored_findings, const char *file,
                                      struct pt_findings *findings)
{
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++) {
        if (stored_findings->of[code].text && !pt_find_finding(findings, code))
            repeat(code, &stored_findings->of[code], file, findings);
    }
}
