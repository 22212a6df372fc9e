/* An earlier export's files. With another --split-size, say, the new ones have other names. */
#ifndef PT_CLI_BATCH_SUPERSEDED_H
#define PT_CLI_BATCH_SUPERSEDED_H

#include "cli/batch/record.h"

/* For pt_export_options, from the record of the output of the pack `name`. NULL if memory ran out. */
const char *const *pt_list_superseded(const struct pt_record *record, const char *name, bool to_gguf,
                                      struct pt_arena *arena);

#endif
