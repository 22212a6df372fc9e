/* What a format's reader provides, and what it may use. A reader turns files into the pack model; it neither
 * prints nor writes, and it goes on after a fault to find the others. */
#ifndef PT_FORMATS_FILES_FORMAT_H
#define PT_FORMATS_FILES_FORMAT_H

#include "base/folder.h"
#include "geometry/pack.h"

#define PT_LFS_POINTER_START "version https://git-lfs"
#define PT_DANGLING "is a link that leads nowhere"

/* The two ends of a file, padded with zeros. */
struct pt_glimpse {
    uint64_t size;
    uint8_t head[64];
    uint8_t tail[16];
};

struct pt_source {
    const struct pt_folder *folder;
    const char *file;  /* any one file of the pack */
    bool whole_folder; /* the folder's other files belong to the pack; a reader may find that they do */
    bool keep_all;     /* even second copies and training state */
};

enum pt_claim { PT_CLAIM_NONE, PT_CLAIM_WEAK, PT_CLAIM_FIRM };

struct pt_format {
    const char *name;
    const char *extension; /* decides only where no format recognises the content */
    /* By the magic alone, so that a damaged file gets its own format's errors. */
    bool (*recognises)(const struct pt_glimpse *glimpse);
    /* Instead of those two, for a format whose files have no magic and whose pack is its whole folder. A weak
     * claim gives way to any other pack there. */
    enum pt_claim (*claims)(const char *name);
    /* Leaves the pack indexed. */
    void (*read)(struct pt_pack *pack, struct pt_source *source);
};

extern const struct pt_format pt_container_format, pt_gguf_format, pt_npu_format, pt_safetensors_format;

/* Makes a new pack of the tensors in one open file, as they are stored. */
bool pt_read_lone_safetensors(struct pt_pack *pack, const struct pt_file *file);

bool pt_glimpse(const struct pt_file *file, struct pt_glimpse *glimpse, struct pt_findings *findings);
/* "a Git LFS pointer" and so on, for what a failed download leaves in a file's place; else NULL. */
const char *pt_stand_in(const struct pt_glimpse *glimpse);
/* Reports such a file, or one of another format, and returns true. */
bool pt_report_impostor(const char *name, const struct pt_glimpse *glimpse, struct pt_findings *findings);
/* For a JSON file that is about to be parsed: a stand-in is reported under `code`. */
bool pt_check_not_stand_in(const struct pt_file *file, enum pt_code code, struct pt_findings *findings);

/* Whether the file is there and no downloader is at work on it. If not, reports which; `why_needed` ends the
 * sentence for a missing file. */
bool pt_need_file(const struct pt_folder *folder, const char *name, const char *why_needed,
                  struct pt_arena *arena);
/* A file that huggingface_hub began to download for the folder, by its path from there; or NULL. */
const char *pt_find_incomplete(const struct pt_folder *folder, struct pt_arena *arena);

/* Opens a weight file as the pack's next file and checks that it is of `format`. On failure the cause is
 * reported and the pack is marked incomplete. */
bool pt_open_weights(struct pt_pack *pack, const struct pt_source *source, const struct pt_format *format,
                     const char *name, const char *why_needed, uint32_t *index);

/* Adds the folder's other files that belong to the model, and lists the rest as left out. `is_second_copy`
 * may be NULL. */
bool pt_add_side_files(struct pt_pack *pack, const struct pt_source *source,
                       bool (*is_second_copy)(const char *name));

#endif
