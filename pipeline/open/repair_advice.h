/* Gives the command `packtool repair` to each finding that it would mend. */
#ifndef PT_PIPELINE_OPEN_REPAIR_ADVICE_H
#define PT_PIPELINE_OPEN_REPAIR_ADVICE_H

#include "geometry/pack.h"

#define PT_REPAIR_COMMAND "packtool repair"

/* As the user gave them. All but `path` may be NULL. */
struct pt_repair_words {
    const char *path, *select, *against, *state_dict;
};

/* `option`, which may be empty, ends the command. */
const char *pt_spell_repair(struct pt_repair_words words, const char *option, struct pt_arena *arena);

/* For the findings of `pack`, once all are in. Where those of two packs are joined, call it for each before
 * that: a finding is advised only once. `intact`, unless it is NULL, tells the files that have their recorded
 * digests. The arena must outlive the findings. */
void pt_advise_repair(const struct pt_pack *pack, struct pt_repair_words words,
                      enum pt_vouching (*intact)(const void *context, const char *file), const void *context,
                      struct pt_arena *arena);

#endif
