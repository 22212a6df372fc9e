/* `repair`: gives each file that a download should have the Hub's content, and fetches as little as it can.
 */
#ifndef PT_PIPELINE_REPAIR_REPAIR_H
#define PT_PIPELINE_REPAIR_REPAIR_H

#include "pipeline/open/comparison.h"
#include "pipeline/repair/zeros.h"

enum pt_damage {
    PT_DAMAGE_NONE,
    PT_DAMAGE_MISSING,
    PT_DAMAGE_UNFINISHED, /* it is absent or empty, and a partial file has some of it */
    PT_DAMAGE_STAND_IN,
    PT_DAMAGE_CUT,
    PT_DAMAGE_EXTRA_BYTES,
    PT_DAMAGE_ZEROS,
    PT_DAMAGE_LINE_ENDS,
    PT_DAMAGE_CHANGED,
};

enum pt_treatment {
    PT_TREATMENT_NONE, /* it is intact, or the run did not get to it */
    PT_TREATMENT_MENDED,
    PT_TREATMENT_PLANNED, /* by a dry run */
    PT_TREATMENT_KEPT,    /* it may be the user's work, or belongs with such a file */
};

struct pt_repaired_file {
    const struct pt_compared_file *file;
    struct pt_file found; /* as it was hashed; closed */
    struct pt_scan scan;
    enum pt_damage damage;
    enum pt_treatment treatment;
    bool is_users;    /* it was kept for what it holds */
    uint64_t fetched; /* in a dry run, the least that would be */
};

struct pt_repair {
    struct pt_comparison *comparison;
    bool force, dry_run;
    PT_LIST(struct pt_repaired_file) files;
};

/* Set the first three members, and leave the rest zero. These two report what they find as the comparison's
 * findings, and are false if the run cannot go on. */

/* Hashes the files that the pack needs or its user chose. */
bool pt_examine_download(struct pt_repair *repair, const struct pt_run *run);
bool pt_mend_download(struct pt_repair *repair, const struct pt_run *run);
void pt_repair_free(struct pt_repair *repair);

/* As the folder has it, or will. */
const char *pt_repaired_name(const struct pt_repaired_file *item);
/* For JSON, and for a sentence that starts with the file's name and "is" or "was". */
const char *pt_damage_name(enum pt_damage damage);
const char *pt_damage_text(enum pt_damage damage);

#endif
