/* What a batch remembers of one output, so that a later run can tell whether it is still good. */
#ifndef PT_CLI_BATCH_RECORD_H
#define PT_CLI_BATCH_RECORD_H

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"

/* The proofs that a run may leave out. */
enum pt_check { PT_CHECK_ALL_VALUES = 1 << 0, PT_CHECK_ON_GPU = 1 << 1 };

/* Equal for two packs whose files are equal, and for a container and its source. */
struct pt_identity {
    struct pt_digest content_id, side_digest;
    struct pt_digest rest; /* of the files' names and sizes, and the residue */
    bool padded;           /* padding that is not zero is in none of these */
};

struct pt_recorded_file {
    const char *name;        /* within the output folder */
    struct pt_digest digest; /* zero for a container, which holds its own */
};

struct pt_recorded_finding {
    enum pt_code code;
    const char *file, *tensor, *text;
    const char *advice; /* NULL for the code's own. A replayed finding keeps the pointer */
    enum pt_excuse excuse;
};

/* Start it zeroed. */
struct pt_record {
    /* Whose output it is: the source's path from the output folder, and from the root. */
    const char *source;
    struct pt_digest relative_place, absolute_place;
    PT_LIST(struct pt_recorded_file) files; /* until it is complete, those that an export has planned */

    bool complete; /* else the output was about to be named, and nothing below is set */
    const char *options;
    uint64_t checks;
    const char *origin;            /* the origin check's status; NULL if the source can have none */
    struct pt_digest origin_stamp; /* of what the download had recorded */
    struct pt_identity identity;
    struct pt_digest source_stamp, output_stamp; /* see pt_stamp */
    uint64_t output_bytes;
    PT_LIST(struct pt_recorded_finding) findings; /* of the pass */
};

/* Its strings go to `arena`. Nothing but a lack of memory is reported: a bad record is as good as none. Free
 * it in either case. */
bool pt_parse_record(const struct pt_file *file, struct pt_record *record, struct pt_arena *arena);
void pt_format_record(const struct pt_record *record, struct pt_text *text);
void pt_record_free(struct pt_record *record);

/* The finding as it was given to pt_report(). */
struct pt_recorded_finding pt_record_finding(const struct pt_finding *finding);
void pt_replay_finding(struct pt_findings *findings, struct pt_recorded_finding finding);

#endif
