/* The warnings that a container keeps of its source, with their excuses. */
#ifndef PT_GEOMETRY_STORED_FINDINGS_H
#define PT_GEOMETRY_STORED_FINDINGS_H

#include <stdint.h>

#include "base/memory.h"

/* Of one code: the first finding with the weakest excuse, and how many there were in all. */
struct pt_stored_finding {
    const char *tensor; /* may be NULL */
    const char *text;   /* NULL if there was none */
    uint64_t count;
    enum pt_excuse excuse;
};

struct pt_stored_findings {
    struct pt_stored_finding of[PT_CODE_COUNT];
};

/* Adds the arena's findings to those that were recalled. */
bool pt_gather_stored_findings(struct pt_stored_findings *stored_findings, struct pt_arena *arena);
/* Adds one that a container recorded, and reports it again. A code of a later release is passed over. */
bool pt_recall_stored_finding(struct pt_stored_findings *stored_findings, const char *code_name,
                              struct pt_stored_finding stored_finding, const char *file,
                              struct pt_arena *arena);
/* After the proving pass: reports those that were left for it to find, and that it did not. */
void pt_repeat_unseen_stored_findings(const struct pt_stored_findings *stored_findings, const char *file,
                                      struct pt_findings *findings);

#endif
