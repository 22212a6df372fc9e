/* A temporary file, for an archive's members that cannot be read in place, or for fetched bytes that must
 * wait. It has no name, so not even SIGKILL leaves it behind. */
#ifndef PT_BASE_SPOOL_H
#define PT_BASE_SPOOL_H

#include "base/memory.h"
#include "base/output.h"

/* Start it as {.sink.fd = -1}. */
struct pt_spool {
    struct pt_sink sink;
    uint64_t size;
};

/* Makes the file if there is none yet, and fails unless its disk has room for `bytes` more. */
bool pt_spool_check_room(struct pt_spool *spool, uint64_t bytes, struct pt_arena *arena);
/* Adds `bytes` zeros, to be written over. */
bool pt_spool_grow(struct pt_spool *spool, uint64_t bytes, struct pt_arena *arena);
void pt_spool_close(struct pt_spool *spool);

#endif
