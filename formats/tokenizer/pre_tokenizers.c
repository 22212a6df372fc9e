#include "formats/tokenizer/pre_tokenizers.h"

#include "base/memory.h"
#include "base/text.h"

const struct pt_pre_tokenizer *pt_pre_tokenizer_named(const char *name)
{
    for (const struct pt_pre_tokenizer *row = pt_pre_tokenizers; row->name; row++) {
        if (pt_equal(name, row->name) || pt_is_one_of(name, row->aliases))
            return row;
    }
    return NULL;
}

static bool same_regex(const char *known, const char *found)
{
    while (*found) {
        const struct pt_regex_spelling *spelling = pt_regex_spellings;
        while (spelling->other &&
               !(pt_after_prefix(found, spelling->other) && pt_after_prefix(known, spelling->ours)))
            spelling++;
        if (spelling->other) {
            found += strlen(spelling->other);
            known += strlen(spelling->ours);
        } else if (*found++ != *known++) {
            return false;
        }
    }
    return *known == '\0';
}

static bool same_step(const struct pt_split_step *known, const struct pt_split_step *found)
{
    return pt_equal(known->type, found->type) && known->flag == found->flag &&
           (!known->behavior || (found->behavior && pt_equal(known->behavior, found->behavior))) &&
           (!known->regex || (found->regex && same_regex(known->regex, found->regex)));
}

bool pt_same_splitting(struct pt_splitting known, struct pt_splitting found)
{
    bool same = known.count == found.count;
    for (size_t i = 0; same && i < known.count; i++)
        same = same_step(&known.steps[i], &found.steps[i]);
    return same;
}

const struct pt_pre_tokenizer *pt_pre_tokenizer_for(struct pt_splitting splitting, bool ignores_merges)
{
    const struct pt_pre_tokenizer *other = NULL;
    for (const struct pt_pre_tokenizer *row = pt_pre_tokenizers; row->name; row++) {
        if (!pt_same_splitting(row->splitting, splitting))
            continue;
        if (row->ignores_merges == ignores_merges)
            return row;
        other = other ? other : row;
    }
    return other;
}

const struct pt_pre_tokenizer *pt_pre_tokenizer_for_regex(const char *regex)
{
    const struct pt_split_step steps[] = {{"Split", regex, "Isolated", false}, {.type = "ByteLevel"}};
    return pt_pre_tokenizer_for((struct pt_splitting){PT_COUNT(steps), steps}, true);
}

void pt_check_given_pre(const char *given, const struct pt_pre_tokenizer *found, const char *file,
                        struct pt_findings *findings)
{
    const struct pt_pre_tokenizer *named = pt_pre_tokenizer_named(given);
    const char *doubt =
        named ? "the files do not show that they split so"
              : "packtool does not know the name, and llama.cpp loads no file with one that it lacks";
    if (!found)
        pt_report(findings, PT_ASSUMED_SETTING, file, NULL, "--pre %s is written unchecked: %s", given,
                  doubt);
    else if (!named || named->ignores_merges != found->ignores_merges ||
             !pt_same_splitting(named->splitting, found->splitting))
        pt_report_advised(
            findings, PT_IGNORED_SETTING, "Name no pre-tokenizer, unless you know the source to be wrong.",
            file, NULL,
            "its pre-tokenizer is %s, but --pre, or --set of its key, makes llama.cpp split as %s%s%s",
            found->name, given, named ? "" : "; ", named ? "" : doubt);
}
