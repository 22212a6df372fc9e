/* What a download recorded of its files, so that their content can be checked offline. */
#ifndef PT_PIPELINE_OPEN_ORIGIN_H
#define PT_PIPELINE_OPEN_ORIGIN_H

#include "geometry/pack.h"

enum pt_record_kind {
    PT_RECORD_NONE,
    PT_RECORD_SHA256,
    PT_RECORD_BLOB_ID,   /* Git's, of the content; the Hub has no more for a small file */
    PT_RECORD_GIT_ENTRY, /* Git's id of the content's LFS pointer, or else of the content */
};

enum pt_keeper { PT_KEEPER_HUB_CACHE, PT_KEEPER_LOCAL_DIR, PT_KEEPER_GIT, PT_KEEPER_OLLAMA, PT_KEEPER_HUB };

struct pt_origin_record {
    enum pt_record_kind kind;
    enum pt_keeper keeper;
    const char *id;     /* in lower-case hex; several are joined by " or " */
    bool written_since; /* the file is younger than the record */
};

struct pt_origin {
    bool skipped;                           /* by the user's wish, so there are no records */
    const struct pt_origin_record *records; /* one for each file of the pack's map */
    const char *repository;                 /* ORG/NAME@COMMIT, if the user named it to compare with */
};

/* The Hub's ETag is a large file's SHA-256, and a small one's Git id. It may be NULL. */
struct pt_origin_record pt_record_of_etag(const char *etag, enum pt_keeper keeper);

/* What a --local-dir download writes of each file, as three lines. A member that it lacks is NULL or 0. */
#define PT_METADATA_SUFFIX ".metadata"
struct pt_local_dir_record {
    const char *commit, *etag;
    double seconds; /* when it was downloaded */
};
struct pt_local_dir_record pt_read_local_dir_record(const struct pt_folder *folder, const char *name,
                                                    struct pt_arena *arena);

/* By huggingface_hub's rule, which allows a second. */
static inline bool pt_was_written_after(const struct pt_file *file, double seconds)
{
    return seconds > 0 && (double)file->modified.tv_sec + (double)file->modified.tv_nsec / 1e9 > seconds + 1;
}

/* A download's records lie in a pack's folder or in one above it. This is one of those folders. */
struct pt_ancestor {
    /* The way there from the pack's folder, and the way back. Each is empty or ends with a slash. */
    const char *up, *down;
    const char *whole; /* the way down from the top, of which `down` is the end */
};

/* Starts at the folder `where` itself; see pt_find_origin(). False if memory ran out. */
bool pt_first_ancestor(struct pt_ancestor *ancestor, const char *where, struct pt_arena *arena);
/* Goes one folder up. False at the top, or if memory ran out. */
bool pt_next_ancestor(struct pt_ancestor *ancestor, struct pt_arena *arena);

/* Sets the origin of a pack that was read from `folder`. `where` is that folder's path without links, from
 * the root or from the top of its archive: the records may lie in a folder above it. */
void pt_find_origin(struct pt_pack *pack, const struct pt_folder *folder, const char *where, bool skip);

/* The files whose digests speak for a finding about `file`: that one, or all if it is NULL or in a container.
 */
void pt_files_at_issue(const struct pt_pack *pack, const char *file, size_t *first, size_t *end);
/* Makes an error of each sign of damage that no record could excuse. */
void pt_settle_unrecorded_signs(const struct pt_pack *pack);

/* For JSON, and for a sentence. */
const char *pt_keeper_name(enum pt_keeper keeper);
const char *pt_keeper_text(enum pt_keeper keeper);

#endif
