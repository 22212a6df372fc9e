/* A checkpoint as transformers loads it: one file of named tensors or a set of shards, with the config beside
 * it. A format says how one file is read, and what follows from the tensors and the config is done here. */
#ifndef PT_FORMATS_CHECKPOINT_CHECKPOINT_H
#define PT_FORMATS_CHECKPOINT_CHECKPOINT_H

#include "formats/checkpoint/index.h"
#include "formats/model/plan.h"

/* Sums over the files that were read. */
struct pt_checkpoint_totals {
    uint64_t by_shapes, by_offsets; /* tensor bytes */
    uint64_t described, on_disk;    /* file bytes */
};

struct pt_checkpoint_kind {
    struct pt_file_naming naming;
    /* Adds the tensors of an open file of the pack, each with a segment of its own. False if they are not all
     * known. */
    bool (*read_file)(struct pt_pack *pack, uint32_t file, const struct pt_source *source,
                      struct pt_checkpoint_totals *totals);
    /* Refuses files that pass a limit, before any of their tensors is kept. May be NULL. */
    bool (*check_limits)(const struct pt_folder *folder, const pt_name_list *names,
                         struct pt_findings *findings);
};

/* A format's `read` and `read_lone_file`. For the second, `source` is NULL in `read_file`. */
void pt_read_checkpoint(struct pt_pack *pack, struct pt_source *source,
                        const struct pt_checkpoint_kind *kind);
bool pt_read_lone_checkpoint(struct pt_pack *pack, const struct pt_file *file,
                             const struct pt_checkpoint_kind *kind);
bool pt_check_name_length(const char *file, const char *tensor, struct pt_findings *findings);
/* Adds a tensor with a segment of its own, whose one part is `range`. */
bool pt_add_stored_tensor(struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_range range);

/* standing.c: a format's `is_indexed` and `standing`. */

bool pt_checkpoint_is_indexed(const struct pt_file_naming *naming, const struct pt_folder *folder,
                              const char *name, struct pt_arena *arena);
struct pt_standing pt_checkpoint_standing(const struct pt_file_naming *naming, const struct pt_folder *folder,
                                          const char *name, struct pt_arena *arena);

/* pickled_sides.c */

/* Whether an export may copy a file that lies beside the weights. If not, the plan has it as left out. */
bool pt_judge_pickled_side(struct pt_plan *plan, const char *name, bool *is_copied);

/* prefixes.c. These take an indexed pack. */

/* What a trainer surely put before the names of a pickled model; else NULL. */
const char *pt_find_trainers_prefix(struct pt_pack *pack, const struct pt_config *config);
/* Whether a tensor is named as one in a layer of the pack's family, under whatever prefix. */
bool pt_has_layers(const struct pt_pack *pack);
/* Refuses names that may still have a trainer's prefix. */
void pt_check_no_prefix_remains(const struct pt_pack *pack, const struct pt_config *config);

/* wrappers.c */

/* Gives the tensors the names of the bare model, and indexes them again. */
bool pt_strip_wrappers(struct pt_pack *pack, const struct pt_config *config);
/* Refuses names under which transformers would not load the weights. */
void pt_check_names_load(const struct pt_plan *plan);

#endif
