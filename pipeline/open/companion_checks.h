/* Whether the files beside the weights arrived whole. */
#ifndef PT_PIPELINE_OPEN_COMPANION_CHECKS_H
#define PT_PIPELINE_OPEN_COMPANION_CHECKS_H

#include "geometry/pack.h"

/* Reports the companions that are broken: by their two ends alone, or else parsed in full. */
enum pt_companion_check { PT_CHECK_ENDS, PT_CHECK_ALL, PT_CHECK_ALL_BUT_TOKENIZER };
void pt_check_companions(const struct pt_pack *pack, enum pt_companion_check check);

/* The parse in full, as a job of the proving pass: a tokenizer takes as long as a tenth of a small model's
 * import. */
struct pt_companion_parse {
    struct pt_pack view;
    struct pt_findings findings;
};

void pt_begin_companion_parse(struct pt_companion_parse *parse, const struct pt_pack *pack);
void pt_run_companion_parse(void *parse);
/* Reports what it found. */
void pt_end_companion_parse(struct pt_companion_parse *parse, const struct pt_pack *pack);

/* Reports a merges.txt, vocab.txt or tiktoken.model that is too short. Other files pass. */
void pt_check_token_list(const struct pt_pack *pack, const char *name);

#endif
