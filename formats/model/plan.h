/* An export's plan: every tensor of the output, its type and place, and which weights go into it. All of that
 * is settled before the first byte, so the proving pass can write slabs in any order. */
#ifndef PT_FORMATS_MODEL_PLAN_H
#define PT_FORMATS_MODEL_PLAN_H

#include "formats/model/imatrix.h"
#include "formats/model/modules.h"
#include "formats/model/recipes.h"
#include "formats/model/weights.h"
#include "formats/rows/encoding.h"
#include "formats/rows/walk.h"
#include "formats/tokenizer/tokenizer.h"

struct pt_adapter;
struct pt_plan;
struct pt_target;

/* The half of a format that export uses. Of its pointers, only `extension` and `write_band` may be NULL. */
struct pt_writer {
    const struct pt_format *format;
    const char *title;     /* for a sentence */
    const char *runtime;   /* the program that runs the output */
    const char *extension; /* of the one file that it writes, or of its parts; NULL if it writes a folder */
    const char *output, *naming_advice; /* for a user who gives -o another format's name */
    bool stores_blocks;                 /* of ggml's types, beside plain ones */
    bool has_own_types;                 /* of blocks, which follow from the model, so the user chooses none */
    bool reads_tokenizer;               /* as files, even those of a source that has it in its header */
    /* Makes the whole plan: targets, their types, and the files. */
    bool (*plan)(struct pt_plan *plan);
    /* For a target whose blocks are rearranged: writes one band of rows, in any order and on any thread. */
    bool (*write_band)(const struct pt_plan *plan, const struct pt_target *target, uint64_t first_row,
                       uint64_t rows, const uint8_t *blocks);
};

struct pt_export_options {
    const struct pt_writer *writer;
    const struct pt_recipe *recipe; /* NULL if each tensor gets the type that suits it */
    const struct pt_type_override *overrides;
    size_t override_count;
    uint64_t size; /* not 0, or else `bits` a weight, for the best mix of types within that */
    double bits;
    const struct pt_imatrix *imatrix; /* may be NULL */
    bool no_estimate;
    bool exact, no_tokenizer;
    /* Only the targets' sizes are wanted. No side file is checked, no error is sampled, and where the values
     * decide a type, one tensor stands for all of its kind. Such a plan cannot be written. */
    bool sizes_only;
    const char *stock; /* the folder of a published model whose kernels are to run this one; may be NULL */
    bool float32_chunks;
    bool no_projector;       /* a vision tower is left out of GGUF */
    enum pt_pooling pooling; /* in place of the pack's own, unless it is PT_POOLING_NONE */
    const char *pre;         /* may be NULL */
    uint64_t split_size;     /* 0 for the format's usual */
    const char *model_name;
    const char *tokenizer, *chat_template; /* the paths of others than the pack's own; may be NULL */
    const char *const *edits;              /* KEY=VALUE sets a key, and KEY removes one */
    size_t edit_count;
    const char *shared_name;         /* of several outputs, without their types; may be NULL */
    const struct pt_pack *projector; /* to join to the model; may be NULL */
    /* The adapter that was merged into the pack, with its own pack; or the one that the pack is, with its
     * base. Both may be NULL. */
    const struct pt_adapter *adapter;
    const struct pt_pack *second_pack;
    const char *path; /* NULL only for a dry run */
    bool force, dry_run;
    /* Files of an earlier export to `path`, which go if they are not replaced. NULL, or ends with NULL. */
    const char *const *superseded;
    bool spares_unlisted; /* no other file goes */
    bool keeps_template;  /* the pack's own, if `tokenizer` has none */
    enum pt_cpu_level cpu;
    /* A further output of the same pass, which differs only in its recipe and its path. May be NULL. */
    const struct pt_export_options *next;
};

static inline bool pt_is_mixed(const struct pt_export_options *options)
{
    return options->size > 0 || options->bits > 0;
}

static inline bool pt_is_dry(const struct pt_export_options *options)
{
    return !options->path || options->dry_run;
}

/* Whether it asks for a type whose encoder searches. */
bool pt_may_search(const struct pt_export_options *options);

static inline bool pt_may_quantise(const struct pt_export_options *options)
{
    return pt_may_search(options) || options->override_count > 0 || options->imatrix ||
           (options->recipe && options->recipe->base == PT_Q8_0);
}

enum pt_fidelity { PT_EXACT, PT_ROUNDED, PT_MAY_ROUND };

/* How much each column of a matrix counts. */
struct pt_importance {
    enum pt_importance_source { PT_IMPORTANCE_NONE, PT_IMPORTANCE_ESTIMATE, PT_IMPORTANCE_IMATRIX } source;
    const struct pt_imatrix_entry *entry;
    const uint8_t *estimate; /* as BF16; NULL until it is made */
};

struct pt_target {
    const char *name;
    const char *gguf_name; /* by which its importance is found; `name` unless the writer sets another */
    struct pt_shape shape;
    uint64_t elements;
    enum pt_type fixed_type; /* whatever type was asked for; else PT_TYPE_COUNT */
    size_t first_placement, placement_count;
    const void *made; /* the elements of one without placements; NULL if they are zeros */

    enum pt_matrix_role role;
    enum pt_type wanted_type;                /* by the user or the recipe; else PT_TYPE_COUNT */
    const struct pt_type_override *override; /* that gave it; may be NULL */
    struct pt_importance importance;

    enum pt_type type;
    bool carried;
    bool is_gathered;   /* its parts are not in whole blocks, so it is read in its own order, apart from the
                           pass */
    bool is_guessed;    /* its type was chosen by a sample of its values */
    uint64_t band_rows; /* if not 0, the writer rearranges its blocks, so many rows at a time */
    enum pt_fidelity fidelity;
    const char *remark;                  /* why it has this type or is rounded; may be NULL */
    bool is_substituted;                 /* it has another type than the wanted one, which holds it exactly */
    bool is_quantised;                   /* by this export, which encodes its values as blocks */
    bool is_requantised;                 /* and they were quantised before */
    struct pt_error_sums expected_error; /* of such a one, in a sample */
    struct pt_encoding_error error;      /* as written; the sums are only of what was encoded as blocks */

    const char *own_file; /* of a module, whose targets come after the model's; else NULL */
    size_t file;
    uint64_t offset, bytes;
};

/* `head` is all that lies before the file's tensors. */
struct pt_planned_file {
    const char *name;
    struct pt_text head;
    /* Bytes that were cut out of `head` at `at`, as an earlier plan's file has them too. */
    struct {
        const char *bytes;
        size_t at, size;
    } borrowed;
    uint64_t size;
    const struct pt_file *copy_of; /* a file of the source, in place of all that; may be NULL */
};

struct pt_omission {
    enum pt_omitted { PT_OMITTED_TENSOR, PT_OMITTED_FILE, PT_OMITTED_SETTING } kind;
    const char *name;
    const struct pt_reason *reason;
};

struct pt_plan {
    const struct pt_pack *pack;
    const struct pt_run *run;
    struct pt_export_options options;
    struct pt_replacement *replacement; /* the first plan's own; NULL if no metadata is changed */
    struct pt_encoders encoders;
    struct pt_arena arena;
    struct pt_weights weights;
    struct pt_modules modules; /* empty unless they change their form */
    PT_LIST(struct pt_target) targets;
    PT_LIST(struct pt_placement) placements; /* those of one target follow each other */
    PT_LIST(struct pt_planned_file) files;
    PT_LIST(struct pt_omission) omissions;
    cJSON *keys;           /* of the output's header, but for its tokenizer; NULL if it has none */
    uint64_t header_bytes; /* at most; known to a writer that stores blocks before the types are */
    uint64_t draft_layers; /* MTP blocks. Like `is_encoder`, it is set only for quantising */
    bool is_encoder;
    bool has_estimates;
    bool has_tokenizer;
    bool lacks_chat_template; /* though it has a tokenizer, and writes text */
    bool keeps_quantisation;  /* its settings, whose method we do not know and whose weights are plain */
    bool complete;
    bool may_guess;     /* types, so that the weights are read only once */
    bool guessed_wrong; /* so it must be planned again */
    bool is_written;
    bool was_revised; /* while it was written */
    const struct pt_finding *last_earlier_finding;
    const struct pt_sink *sinks; /* one for each file, while they are written */
    /* May be NULL. In a complete plan, its targets and any file of its own are the last of this one's. */
    struct pt_plan *projector;
    /* The plans of the pass's other outputs, whose targets differ only in their types, and in that
     * they may leave the projector to an earlier one. */
    const struct pt_plan *previous;
    struct pt_plan *next;
};

/* With the plans that follow it. */
void pt_plan_free(struct pt_plan *plan);
uint64_t pt_plan_bytes(const struct pt_plan *plan);
uint64_t pt_plan_weights(const struct pt_plan *plan);
double pt_bits_per_weight(const struct pt_plan *plan, uint64_t bytes);
/* Of a complete plan, less its projector. */
double pt_model_bits_per_weight(const struct pt_plan *plan);
/* The type that holds the most weights. */
enum pt_type pt_plan_main_type(const struct pt_plan *plan);

/* The shape is copied. Earlier targets may move. */
struct pt_target *pt_plan_add_target(struct pt_plan *plan, const char *name, struct pt_shape shape);
/* The same for a weight, with its parts and the type that its rules demand. */
struct pt_target *pt_plan_add_weight(struct pt_plan *plan, const struct pt_weight *weight);
/* Refuses a name that two targets have, as a user's description may give it. */
bool pt_check_target_names(const struct pt_plan *plan);
/* Takes `head` over, even if it fails. */
struct pt_planned_file *pt_plan_add_file(struct pt_plan *plan, const char *name, struct pt_text *head);
/* A file that holds the tree, printed as a config is. */
bool pt_plan_add_json(struct pt_plan *plan, const char *name, const cJSON *tree);

/* Whether a target's name matches one of the patterns. */
bool pt_has_target(const struct pt_plan *plan, const char *const *patterns);

/* The name is copied. */
bool pt_plan_omit(struct pt_plan *plan, enum pt_omitted kind, const char *name,
                  const struct pt_reason *reason);

static inline uint64_t pt_target_columns(const struct pt_target *target)
{
    return target->shape.rank < 2 ? target->elements : target->shape.dims[target->shape.rank - 1];
}

/* Those of one matrix, of a target that may stack several. */
static inline uint64_t pt_matrix_elements(const struct pt_target *target)
{
    return pt_target_columns(target) *
           (target->shape.rank < 2 ? 1 : target->shape.dims[target->shape.rank - 2]);
}

/* The steps of planning. */

/* Whether the decoded weights are the whole model. */
bool pt_check_quantisation(struct pt_plan *plan);
/* Gives each target its type and size, reading the weights where that depends on them. */
bool pt_choose_types(struct pt_plan *plan);
/* For a guessed target, in which writing `piece` changed a value by `error`. Sets `rounds_scales` if it
 * stands, but as rounded for the reason below. */
bool pt_guess_stands(const struct pt_plan *plan, const struct pt_target *target, const struct pt_piece *piece,
                     float error, bool *rounds_scales);
const char *pt_why_scales_round(enum pt_type type);

#endif
