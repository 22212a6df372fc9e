/* The partial files that a download of one file may have left. */
#ifndef PT_PIPELINE_OPEN_TRACES_H
#define PT_PIPELINE_OPEN_TRACES_H

#include "pipeline/open/download.h"

/* A folder's files that end in .incomplete. */
struct pt_trace_place {
    const char *folder;
    const char **names;
    size_t count;
};

/* It lists each folder once. Free the items of `places`. */
struct pt_trace_finder {
    const struct pt_download *download;
    struct pt_arena *arena;
    PT_LIST(struct pt_trace_place) places;
};

/* Paths from the download's folder. Free the items. */
typedef PT_LIST(const char *) pt_traces;

bool pt_list_traces(struct pt_trace_finder *finder, const char *name, const char *digest, pt_traces *traces);
/* Only those in `folder` that are named by their digest, as huggingface_hub's and a repair's are. */
bool pt_list_incomplete(struct pt_trace_finder *finder, const char *folder, const char *digest,
                        pt_traces *traces);

#endif
