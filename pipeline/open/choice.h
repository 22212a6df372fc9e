/* Which pack a path means, and which reader takes it. */
#ifndef PT_PIPELINE_OPEN_CHOICE_H
#define PT_PIPELINE_OPEN_CHOICE_H

#include "formats/formats.h"
#include "pipeline/open/passed_over.h"

#define PT_IS_STRAY "has a name that no loader looks for, and gives way to another pack"

struct pt_choice {
    const char *folder; /* within the one that was searched: empty, or ending with a slash */
    const char *file;   /* within that */
    const char *label;  /* for --select: the two together, less a Hub cache entry's current snapshot */
    const struct pt_format *format; /* NULL for an archive, and for what cannot be read */
    uint64_t bytes;
    enum pt_rank rank;
    bool is_archive;
    bool is_tagged;                 /* its label ends with Ollama's MODEL:TAG, not with its file */
    const struct pt_alias *aliases; /* under which that tag shows its blobs; may be NULL */
    size_t alias_count;
    bool has_adapter, has_projector; /* among the layers of that tag */
    bool is_secondary;               /* in a subfolder of a model, or in an older snapshot */
    bool is_older;                   /* in such a snapshot */
    bool best;                       /* nothing in its folder outranks it */
    bool offered;                    /* it is one of the packs of the folder that was searched */
    bool is_spare_archive;           /* an archive that is skipped because an unpacked pack exists */
};

typedef PT_LIST(struct pt_choice) pt_choices;

/* The reader for the file that the user named, or NULL with the cause reported. */
const struct pt_format *pt_format_of_file(const struct pt_folder *folder, const char *name,
                                          struct pt_findings *findings);
/* Appends the packs at the folder's top level, with their file, format, size and rank. */
bool pt_add_folder_choices(const struct pt_folder *folder, pt_choices *choices, struct pt_arena *arena);
/* With the size of the set of weight files that `name` is one of, or the index of. */
struct pt_standing pt_standing_of(const struct pt_folder *folder, const char *name, struct pt_arena *arena);

/* The packs at any depth, and with `all` also the secondary ones. `path` is for messages. Free the items
 * even if this fails. */
bool pt_list_choices(const struct pt_folder *folder, const char *path, bool all, pt_choices *choices,
                     struct pt_arena *arena);
/* The same with `all`, for a batch: weights without a config hide no subfolder, and batches' outputs are left
 * out. `with_outputs` is for a check of everything. It offers those, an older snapshot's other weights,
 * Ollama's projectors and adapters, and the stores in a home's hidden folders. */
bool pt_search_for_many(const struct pt_folder *folder, const char *path, bool with_outputs,
                        pt_choices *choices, pt_passed_over_list *passed, struct pt_arena *arena);
/* That search, after which all that is not offered is in `passed`. `with_outputs` also offers every
 * container. */
bool pt_list_batch_choices(const struct pt_folder *folder, const char *path, bool with_outputs,
                           pt_choices *choices, pt_passed_over_list *passed, struct pt_arena *arena);
/* Whether a search `with_outputs` finds more than one model, those without weights included; or finds one
 * where the usual search, by `has_one`, did not. Containers and archives in a model's own folder do not
 * count. */
bool pt_holds_more(const struct pt_folder *folder, const char *path, bool has_one, struct pt_arena *arena);
/* Of a cache entry's choices, from `first` on, offers the older ones that have a blob of their own, and drops
 * those that have none. What is not a model that can be compared stays as it is. */
bool pt_offer_older_weights(const struct pt_folder *root, pt_choices *choices, size_t first,
                            struct pt_arena *arena);
/* Whether it is a home folder with a Hub cache or an Ollama store. */
bool pt_has_hidden_store(const struct pt_folder *folder);
size_t pt_count_offered(const pt_choices *choices);

/* Leaves offered just the choices that fit `select` best. False, with the choices reported, if none fits. */
bool pt_select_choices(pt_choices *choices, const char *path, const char *select,
                       struct pt_findings *findings);
void pt_report_several(const pt_choices *choices, const char *path, const char *select, const char *advice,
                       struct pt_findings *findings);

#endif
