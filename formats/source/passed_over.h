/* What a search for many packs saw and did not take. Nobody watches a batch, so it has to say. */
#ifndef PT_FORMATS_SOURCE_PASSED_OVER_H
#define PT_FORMATS_SOURCE_PASSED_OVER_H

#include "base/folder.h"

struct pt_passed_over {
    const char *label; /* its path within the folder that was searched */
    const char *why;   /* continues a sentence that starts with the path */
    bool may_be_lost;  /* it may be a model that the user expects, and is not just another form of one */
};

typedef PT_LIST(struct pt_passed_over) pt_passed_over_list;

/* The label may be NULL, after a failed allocation. */
bool pt_pass_over(pt_passed_over_list *list, struct pt_passed_over item, struct pt_findings *findings);
/* The folder's archives that are unfinished or of a kind that is not read. `prefix` starts their labels. */
bool pt_pass_over_archives(const struct pt_folder *folder, const char *prefix, pt_passed_over_list *list,
                           struct pt_arena *arena);
/* Many programs have a config.json, so it takes a tokenizer's or a generation config too. */
bool pt_has_model_sides(const struct pt_folder *folder);

#endif
