/* What a search for many packs saw and did not take. Nobody watches a batch, so it has to say. */
#ifndef PT_PIPELINE_OPEN_PASSED_OVER_H
#define PT_PIPELINE_OPEN_PASSED_OVER_H

#include "base/folder.h"

struct pt_passed_over {
    const char *label; /* its path within the folder that was searched */
    const char *why;   /* continues a sentence that starts with the path */
    /* PT_LEFT_OUT for another form of a model; PT_PASSED_OVER for what may be one; an error for a model whose
     * weights never arrived. */
    enum pt_code code;
    const char *name;    /* for an error, what the pack would be called */
    bool may_be_another; /* a model of its own, not a leftover of one that was found */
};

typedef PT_LIST(struct pt_passed_over) pt_passed_over_list;

static inline bool pt_is_lost_model(const struct pt_passed_over *item)
{
    return pt_code_info(item->code)->kind == PT_KIND_ERROR;
}

/* PT_UNFINISHED_DOWNLOAD, unless the file `name` was left behind beside its finished form. */
enum pt_code pt_judge_unfinished(const struct pt_folder *folder, const char *name, struct pt_arena *arena);
/* The label may be NULL, after a failed allocation. */
bool pt_pass_over(pt_passed_over_list *list, const char *label, const char *why, enum pt_code code,
                  struct pt_findings *findings);
/* The same, for what may be a model of its own. */
bool pt_pass_over_another(pt_passed_over_list *list, const char *label, const char *why, enum pt_code code,
                          struct pt_findings *findings);
/* The folder's archives that are unfinished or of a kind that is not read. `prefix` starts their labels. */
bool pt_pass_over_archives(const struct pt_folder *folder, const char *prefix, pt_passed_over_list *list,
                           struct pt_arena *arena);
/* Whichever folder on the way to `path` is a link to nothing. */
bool pt_pass_over_lost_link(const struct pt_folder *folder, const char *prefix, const char *path,
                            pt_passed_over_list *list, struct pt_arena *arena);
/* Its links to nothing, and unless `follows` those to folders. */
bool pt_pass_over_links(const struct pt_folder *folder, const char *prefix, bool follows,
                        pt_passed_over_list *list, struct pt_arena *arena);
/* What a pull left unfinished in an Ollama store. */
bool pt_pass_over_partial_blobs(const struct pt_folder *store, const char *prefix, pt_passed_over_list *list,
                                struct pt_arena *arena);
/* Many programs have a config.json, so it must name a model's class, or have a tokenizer's file or a
 * generation config beside it. */
bool pt_has_model_sides(const struct pt_folder *folder);

#endif
