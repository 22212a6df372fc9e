/* Where two packs differ beside their weights and configs: in the tokenizer, the chat templates, an adapter
 * or a module. */
#ifndef PT_PIPELINE_DIFF_COMPANIONS_H
#define PT_PIPELINE_DIFF_COMPANIONS_H

#include "formats/files/sides.h"
#include "pipeline/diff/diff.h"

typedef bool pt_wants_fn(const struct pt_pack *const packs[2], const char *name);
/* The first wanted companion that the other pack lacks, or has with other bytes; or NULL. */
const char *pt_find_other_file(struct pt_diff *diff, const struct pt_pack *const packs[2],
                               pt_wants_fn *wants);

bool pt_compare_tokenizers(struct pt_diff *diff, const struct pt_pack *const packs[2]);

#endif
