/* Outputs that appear whole or not at all: written aside, synced, and only then named. */
#ifndef PT_BASE_OUTPUT_H
#define PT_BASE_OUTPUT_H

#include "base/file.h"
#include "base/output_aside.h"

/* Where an output goes, and what it may replace. */
struct pt_destination {
    const char *path;
    bool force;
    const struct pt_file *inputs; /* never replaced, even with `force` */
    size_t input_count;
    bool among_others; /* a folder that holds files of other names needs no `force` */
    bool is_swept;     /* pt_is_swept() held for the folder that `path` is in, so it is not listed again */
    /* Files of the older model that go when the output is named; within the folder, or beside the file. NULL,
     * or ends with NULL. */
    const char *const *superseded;
};

/* Fails if the disk that `path` is or would be on has less than `bytes` free. */
bool pt_output_check_space(const char *path, uint64_t bytes, struct pt_arena *arena);

/* A file being written. */
struct pt_sink {
    const char *name; /* for messages */
    int fd;
    const char *parked_at; /* if set, `fd` is -1, and each write opens this path */
};

/* Safe on any thread. */
bool pt_sink_write(const struct pt_sink *sink, uint64_t offset, const void *bytes, size_t size,
                   struct pt_findings *findings);

/* Fails unless the sink's disk has `bytes` free. */
bool pt_sink_check_space(const struct pt_sink *sink, uint64_t bytes, struct pt_findings *findings);

struct pt_output_file {
    struct pt_sink sink;
    struct pt_destination destination;
    const char *target; /* the destination's path, or where its link leads */
    struct pt_arena arena;
    struct pt_aside aside;
};

/* Fails at once if the destination may not be replaced. The output takes the permissions of a file that it
 * replaces. Always end with pt_output_file_close(), which removes a file that was not committed. */
bool pt_output_file_open(struct pt_output_file *output, struct pt_destination destination,
                         struct pt_findings *findings);
bool pt_output_file_commit(struct pt_output_file *output);
void pt_output_file_close(struct pt_output_file *output);

/* A set of files for a folder. A folder that is not empty needs `force`, and then loses only the files that
 * have the new ones' names or are superseded. A link among those is replaced, not written through: in a Hub
 * cache it leads to a blob that other revisions share. */
struct pt_output_folder {
    struct pt_sink *sinks; /* one for each file, already of its size and all zeros */
    const struct pt_file *files;
    size_t count;
    struct pt_destination destination;
    struct pt_arena arena;
    struct pt_aside aside;
    bool existed;
};

/* Only the names, which must be safe, and the sizes of `files` are used. Fails if the disk lacks room for
 * them. */
bool pt_output_folder_open(struct pt_output_folder *output, struct pt_destination destination,
                           const struct pt_file *files, size_t count, struct pt_findings *findings);
bool pt_output_folder_commit(struct pt_output_folder *output);
void pt_output_folder_close(struct pt_output_folder *output);

#endif
