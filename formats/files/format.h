/* The seam of formats: what each provides, and the helpers that its reader may use. A reader turns files into
 * the pack model; it neither prints nor writes, and it goes on after a fault to find the others. */
#ifndef PT_FORMATS_FILES_FORMAT_H
#define PT_FORMATS_FILES_FORMAT_H

#include "base/folder.h"
#include "geometry/config.h"
#include "geometry/pack.h"

#define PT_LFS_POINTER_START "version https://git-lfs"
#define PT_DANGLING "is a link that leads nowhere"

/* The two ends of a file, padded with zeros. */
struct pt_file_ends {
    uint64_t size;
    uint8_t head[64];
    uint8_t tail[16];
};

struct pt_source {
    const struct pt_folder *folder;
    const char *file;       /* any one file of the pack */
    bool whole_folder;      /* the folder's other files belong to the pack; a reader may find that they do */
    bool keep_all;          /* even second copies and training state */
    const char *state_dict; /* which of a file's nested dicts holds the model; may be NULL */
    bool is_guessed;        /* the user named only the folder */
};

enum pt_claim { PT_CLAIM_NONE, PT_CLAIM_WEAK, PT_CLAIM_FIRM };

/* How likely it is that the user means a pack, among those of one folder. */
enum pt_rank {
    PT_RANK_UNREADABLE = 1, /* in another format */
    PT_RANK_OTHER_PICKLE,   /* under a name that no loader looks for, so it may hold anything */
    PT_RANK_UNFINISHED,
    PT_RANK_CONTAINER,    /* probably an earlier import's output */
    PT_RANK_EXTRA,        /* an adapter, a head, or a weak claim */
    PT_RANK_USUAL_PICKLE, /* it gives way to the same model in any other format */
    PT_RANK_PLAIN,
    PT_RANK_USUAL_PARTS, /* from here on: under the names that loaders look for */
    PT_RANK_USUAL_INDEX,
    PT_RANK_USUAL_FILE, /* it comes before an index whose shards are gone */
};

/* How a file stands for a pack among the others of its folder. */
struct pt_standing {
    enum pt_rank rank; /* 0 for a file that is no pack, such as an optimiser's state */
    uint64_t bytes;    /* of the files that it stands for; 0 to go by its name's numbered parts, or itself */
};

enum pt_config_place {
    PT_CONFIG_IN_FILE,   /* config.json */
    PT_CONFIG_IN_HEADER, /* keys of the weight file, which holds the tokenizer too */
    PT_CONFIG_INFERRED,  /* from witnesses, so a setting that none shows is unknown, and not its default */
};

struct pt_modules;
struct pt_made_files;
struct pt_plan;
struct pt_rebuild;
struct pt_run;
struct pt_sink;

/* Only `name`, `read` and one way to recognise a file are needed. */
struct pt_format {
    const char *name;
    const char *other_name; /* that its reader may give a pack */

    /* By the magic alone, so that a damaged file gets its own format's errors. */
    bool (*recognises)(const struct pt_file_ends *ends);
    /* These three decide only where no format recognises the content. */
    const char *extension;
    bool (*has_name)(const char *name); /* for a format with no one extension */
    bool (*is_index)(const char *name);
    /* The format whose content its files have, so that only the extension tells the two apart; else NULL. */
    const struct pt_format *dialect_of;
    /* Instead of those, for a format whose files have no magic and whose pack is its whole folder. A weak
     * claim gives way to any other pack there. */
    enum pt_claim (*claims)(const char *name);
    const char *ollama_layer; /* the end of the media type under which Ollama stores it */

    /* Whether an index in the folder stands for the file. */
    bool (*is_indexed)(const struct pt_folder *folder, const char *name, struct pt_arena *arena);
    struct pt_standing (*standing)(const struct pt_folder *folder, const char *name, struct pt_arena *arena);
    bool is_own_output; /* packtool writes it, so any other pack beside it is more likely meant */

    bool has_state_dicts; /* it takes a source's `state_dict` */

    /* Leaves the pack indexed. */
    void (*read)(struct pt_pack *pack, struct pt_source *source);
    /* Reads the tensors of one open file as they are stored, for weights that lie beside a model's own. */
    bool (*read_lone_file)(struct pt_pack *pack, const struct pt_file *file);
    /* For a pack that holds other files: writes the one at `index` of its source's map, less its tensors. */
    bool (*copy_source_file)(const struct pt_pack *pack, const struct pt_run *run, size_t index,
                             const struct pt_sink *sink);

    /* The rest describe a model that was saved in this format, and so get its containers too. */

    bool is_checkpoint; /* its folder is what transformers loads, so every file there may change the model */
    enum pt_config_place config_place;
    /* These four are for PT_CONFIG_IN_HEADER. */
    bool (*load_config)(const struct pt_pack *pack, struct pt_config *config);
    /* Adds each key of the header to `object`, for two such packs to be compared key by key. */
    bool (*describe_keys)(const struct pt_pack *pack, cJSON *object, struct pt_arena *arena);
    /* Whether one of those keys only labels the file. */
    bool (*is_label)(const cJSON *object, const char *key, const cJSON *value);
    /* The pooling and the labels that the header states. */
    void (*read_modules)(const struct pt_pack *pack, struct pt_modules *modules, struct pt_arena *arena);
    /* Adds to a config what the format states in its own way. */
    void (*rebuild_config)(const struct pt_rebuild *rebuild);
    bool (*knows_quantisation)(const char *method);
    /* Reports what an earlier release's import passed over. */
    void (*check_import)(const struct pt_pack *pack);
    /* Refuses a pack whose tensors may not be what their names say. */
    bool (*check_exportable)(const struct pt_pack *pack);
    /* For an export that transformers is to load: refuses weights that its class would not take, */
    void (*check_loadable)(const struct pt_plan *plan);
    /* and adds the tokenizer's files if the source has it in another form. */
    bool (*add_tokenizer_files)(struct pt_plan *plan);
    /* Those files alone, for the caller to free. */
    bool (*make_tokenizer_files)(const struct pt_pack *pack, struct pt_made_files *files);
    /* For a format that has projectors: accounts for the keys of the plan's, and gives the config the ids of
     * the tokens that stand for a picture. */
    void (*read_projector_keys)(const struct pt_plan *plan, cJSON *config);
};

bool pt_read_file_ends(const struct pt_file *file, struct pt_file_ends *ends, struct pt_findings *findings);
/* "a Git LFS pointer" and so on, for what a failed download leaves in a file's place; else NULL. */
const char *pt_stand_in(const struct pt_file_ends *ends);
/* Reports such a file, or one of another format, and returns true. */
bool pt_report_wrong_format(const char *name, const struct pt_file_ends *ends, struct pt_findings *findings);
/* For a JSON file that is about to be parsed: a stand-in is reported under `code`. */
bool pt_check_not_stand_in(const struct pt_file *file, enum pt_code code, struct pt_findings *findings);

/* Whether the file is there and no downloader is at work on it. If not, reports which; `why_needed` ends the
 * sentence for a missing file. */
bool pt_need_file(const struct pt_folder *folder, const char *name, const char *why_needed,
                  struct pt_arena *arena);
/* Where a --local-dir download keeps PATH.metadata and its partial files, now and formerly. Ends with NULL.
 */
extern const char *const pt_download_folders[];

/* Whether `prefix` leads to an entry of the Hub's cache. It is empty or ends with a slash. */
bool pt_is_hub_entry(const struct pt_folder *folder, const char *prefix, struct pt_arena *arena);
/* A file that huggingface_hub began to download for the folder, by its path from there; or NULL. */
const char *pt_find_incomplete(const struct pt_folder *folder, struct pt_arena *arena);

/* Whether the format recognises the file. If not, reports what the file is instead. */
bool pt_check_format(const struct pt_file *file, const struct pt_format *format,
                     struct pt_findings *findings);
/* Opens a weight file as the pack's next file and checks that it is of `format`. On failure the cause is
 * reported and the pack is marked incomplete. */
bool pt_open_weights(struct pt_pack *pack, const struct pt_source *source, const struct pt_format *format,
                     const char *name, const char *why_needed, uint32_t *index);

/* Adds the folder's other files that belong to the model, and lists the rest as left out. `is_second_copy`
 * may be NULL. */
bool pt_add_side_files(struct pt_pack *pack, const struct pt_source *source,
                       bool (*is_second_copy)(const char *name));

#endif
