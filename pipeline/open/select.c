/* --select: which of a folder's packs a part of a name means. */
#include <ctype.h>

#include "formats/files/companions.h"
#include "pipeline/open/choice.h"
#include "pipeline/open/hub_cache.h"

/* So "f16" tells m-F16 from m-BF16. */
static bool has_word(const char *label, const char *word)
{
    for (const char *at = label; *word && (at = strcasestr(at, word)); at++) {
        if ((at == label || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[strlen(word)]))
            return true;
    }
    return false;
}

/* The higher, the better `select` fits; 0 rules the choice out. */
static int fit(const struct pt_choice *choice, const char *select)
{
    if (pt_equal(choice->label, select))
        return 8;
    /* As in PEFT, that name stands for the adapter in either form. */
    if (pt_equal(select, PT_ADAPTER_WEIGHTS) && pt_equal(choice->label, PT_PICKLED_ADAPTER_WEIGHTS))
        return 7;
    const char *rest = pt_after_prefix(choice->label, select);
    if (rest && *select && choice->best && pt_equal(rest + (*rest == '/'), choice->file) &&
        (*rest == '/' || pt_ends_with(select, "/")))
        return 7; /* its folder */
    if (!pt_is_in_path(select, choice->label))
        return 0;
    if (choice->is_secondary)
        return 1;
    bool is_pickle = choice->rank == PT_RANK_USUAL_PICKLE || choice->rank == PT_RANK_OTHER_PICKLE;
    return choice->format || choice->is_archive ? (is_pickle ? 3 : 5) + has_word(choice->label, select) : 2;
}

static void list_labels(const pt_choices *choices, bool all, struct pt_text *labels)
{
    for (size_t i = 0; i < choices->count; i++) {
        if (all || choices->items[i].offered)
            pt_text_format(labels, "%s%s", labels->size ? ", " : "", choices->items[i].label);
    }
}

bool pt_select_choices(pt_choices *choices, const char *path, const char *select,
                       struct pt_findings *findings)
{
    int best = 0;
    for (size_t i = 0; i < choices->count; i++)
        best = PT_MAX(best, fit(&choices->items[i], select));
    for (size_t i = 0; i < choices->count; i++)
        choices->items[i].offered = best > 0 && fit(&choices->items[i], select) == best;
    if (best > 0)
        return true;
    struct pt_text labels = {.findings = findings};
    list_labels(choices, true, &labels);
    pt_report(findings, PT_USAGE, path, NULL, "--select %s matches none of its packs: %s", select,
              pt_text_string(&labels));
    pt_text_free(&labels);
    return false;
}

void pt_report_several(const pt_choices *choices, const char *path, const char *select, const char *advice,
                       struct pt_findings *findings)
{
    struct pt_text labels = {.findings = findings};
    list_labels(choices, false, &labels);
    pt_report_advised(findings, PT_SEVERAL_PACKS, advice, path, NULL, "holds %zu packs%s: %s",
                      pt_count_offered(choices), select ? " that match --select" : "",
                      pt_text_string(&labels));
    pt_text_free(&labels);
}
