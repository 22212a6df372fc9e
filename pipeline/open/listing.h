/* A folder or an archive that is searched once, so that opening each of its n packs does not cost n again. */
#ifndef PT_PIPELINE_OPEN_LISTING_H
#define PT_PIPELINE_OPEN_LISTING_H

#include "pipeline/open/choice.h"

/* Start it zeroed, and keep it in its place. A pack that was opened through it must be freed before the next.
 */
struct pt_listing {
    struct pt_findings findings;
    struct pt_arena arena;
    const char *path; /* NULL until one was searched */
    struct pt_folder root;
    pt_choices choices; /* sorted by label; none if the search had findings */

    /* The folder that the last pack lay in. */
    const char *place;
    struct pt_folder inner;
    PT_LIST(struct pt_entry) shared; /* its entries, less the lone files */
    PT_LIST(struct pt_entry) shown;
};

/* Finds the pack that has exactly this label, and gives the folder to read it from, which the listing owns.
 * NULL if only a search of its own can say what the label means; nothing is reported. Unless `shows_all`, a
 * pack that is one file does not see the others of that kind in its folder, which it would only list as left
 * out. */
const struct pt_choice *pt_find_listed(struct pt_listing *listing, const char *path, const char *label,
                                       bool shows_all, struct pt_folder *folder);
void pt_listing_free(struct pt_listing *listing);

#endif
