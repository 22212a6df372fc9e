/* Whether a file differs from the Hub's by damage, or may hold its user's work. */
#ifndef PT_PIPELINE_REPAIR_DIFFERENCE_H
#define PT_PIPELINE_REPAIR_DIFFERENCE_H

#include "pipeline/repair/zeros.h"

struct pt_suspect {
    const struct pt_file *file;
    const char *path;          /* on disk */
    const char *hub_name;      /* says what kind of file it is */
    const pt_range_list *runs; /* its zeros */
    enum { PT_AS_DOWNLOADED, PT_OF_UNKNOWN_AGE, PT_WRITTEN_SINCE } age;
};

/* Whether a failed download left something else in the place of the file that the Hub calls `hub_name`. */
bool pt_is_stand_in(const struct pt_file *file, const char *hub_name, struct pt_findings *findings);

/* Compares all that the two files both have, or with `samples` only a few KiB of a large file. `*doubt` is
 * NULL if nothing but damage was seen, and else continues a sentence that starts with the file's name. */
bool pt_weigh_difference(const struct pt_suspect *suspect, const struct pt_file *truth, bool samples,
                         const struct pt_run *run, const char **doubt, struct pt_findings *findings);

#endif
