/* A batch's list: text with one path a line. docs/batch.md has the rules. */
#ifndef PT_CLI_BATCH_LIST_H
#define PT_CLI_BATCH_LIST_H

#include "base/memory.h"

enum { PT_MAX_LIST_BYTES = 16 << 20, PT_MAX_BATCH_PACKS = 100000 };

typedef PT_LIST(const char *) pt_paths;

/* Appends the paths, whose text goes to `arena`; `file` is for messages. Free the items in either case. */
bool pt_parse_list(const char *bytes, size_t size, const char *file, pt_paths *paths, struct pt_arena *arena);

#endif
