/* The second pack of an export: an adapter to merge into the first, or the base of an adapter. */
#ifndef PT_PIPELINE_EXPORT_ADAPTERS_H
#define PT_PIPELINE_EXPORT_ADAPTERS_H

#include "formats/adapter/merge.h"
#include "formats/model/plan.h"
#include "pipeline/open/open_pack.h"

struct pt_adapting_request {
    const char *path;           /* of the first pack */
    const char *adapter, *base; /* as the user gave them; either may be NULL */
    struct pt_open_options how; /* for the second pack */
    bool is_selected;           /* the user chose the first among those of its path */
};

/* Start it zeroed. It must stay where it is until it is freed. */
struct pt_adapting {
    struct pt_pack other;
    const char *path;   /* of that; NULL if the export has no second pack */
    const char *folder; /* the same, unless that names a file within an adapter's folder */
    struct pt_adapter adapter;
    struct pt_merged merge;
    bool is_merged, takes_tokenizer;
    struct pt_arena arena;
};

/* Returns the pack to export, and adds to the array of options what the second pack gives; NULL after a
 * fault. Without `adapter`, the base is opened only if `pack` is an adapter that the output cannot hold as it
 * is. */
const struct pt_pack *pt_begin_adapting(struct pt_adapting *adapting, const struct pt_pack *pack,
                                        const struct pt_run *run, struct pt_adapting_request request,
                                        struct pt_export_options *options);
void pt_adapting_free(struct pt_adapting *adapting);

#endif
