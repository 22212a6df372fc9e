/* A pickle is a program for a stack machine. This reader calls nothing that one names: it knows a few
 * globals, and builds records of its own in their place. */
#ifndef PT_FORMATS_PYTORCH_PICKLE_H
#define PT_FORMATS_PYTORCH_PICKLE_H

#include "base/cursor.h"
#include "geometry/pack.h"

#define PT_MAX_PICKLE_BYTES ((uint64_t)100000000)
#define PT_MAX_PICKLE_MEMORY (128 * PT_MIB)

enum pt_global_role {
    PT_GLOBAL_UNKNOWN,
    PT_GLOBAL_INERT, /* of training state that holds no weights */
    PT_GLOBAL_ARRAY, /* NumPy's, which might */
    PT_GLOBAL_DICT,
    PT_GLOBAL_STORAGE,
    PT_GLOBAL_DTYPE,
    PT_GLOBAL_TENSOR_CLASS,
    PT_GLOBAL_REBUILD_V1,
    PT_GLOBAL_REBUILD_V2,
    PT_GLOBAL_REBUILD_V3,
    PT_GLOBAL_REBUILD_PARAMETER,
    PT_GLOBAL_REBUILD_FROM_TYPE,
    PT_GLOBAL_REBUILD_OTHER, /* a kind of tensor that is not read */
};

struct pt_global {
    const char *name; /* MODULE.NAME */
    enum pt_global_role role;
    unsigned width;   /* of an element of a storage or a dtype */
    const char *text; /* the name of its type, if it has one; what another kind of tensor is */
};

struct pt_storage {
    const char *key;
    const struct pt_global *class;
    uint64_t size;   /* in bytes */
    uint64_t offset; /* in the file, once it has been found */
    bool holds_weights;
};

struct pt_pickled_tensor {
    const char *refusal; /* such as "a sparse tensor"; the rest is then unset */
    struct pt_storage *storage;
    const struct pt_global *dtype;
    uint64_t first; /* in elements, as the strides are */
    struct pt_shape shape;
    const uint64_t *strides;
};

enum pt_object_kind {
    PT_OBJECT_NONE,
    PT_OBJECT_BOOL,
    PT_OBJECT_INTEGER,
    PT_OBJECT_STRING, /* UTF-8 with no NUL, and short enough for a name */
    PT_OBJECT_DATA,   /* any other number or text, bytes or a set */
    PT_OBJECT_TUPLE,
    PT_OBJECT_LIST,
    PT_OBJECT_DICT, /* its items are keys and values in turn */
    PT_OBJECT_GLOBAL,
    PT_OBJECT_RESULT, /* of calling `global`, where no record stands for that */
    PT_OBJECT_STORAGE,
    PT_OBJECT_TENSOR,
};

struct pt_object {
    enum pt_object_kind kind;
    union {
        int64_t integer;
        const char *text;
        struct pt_objects *items; /* shared by all references, which may form cycles */
        const struct pt_global *global;
        struct pt_storage *storage;
        const struct pt_pickled_tensor *tensor;
    };
};

struct pt_objects {
    struct pt_object *at;
    size_t count, capacity;
};

/* The pickles of one file. Start it with its name and its arena's findings. */
struct pt_pickle {
    const char *file;
    struct pt_arena arena;
    uint64_t memory;
    PT_LIST(struct pt_storage *) storages; /* one for each mention */
    PT_LIST(const char *) unknown;         /* the first few globals that are not on the list */
    const char *layer_class;               /* one of torch.nn's, which shows a whole model */
};

/* Reads one pickle, and leaves the cursor after it. */
bool pt_read_pickle(struct pt_pickle *pickle, struct pt_cursor *cursor, struct pt_object *root);
void pt_pickle_free(struct pt_pickle *pickle);
/* Counts memory against the limit. */
bool pt_pickle_charge(struct pt_pickle *pickle, uint64_t count, size_t size);
/* Zeroed memory of the arena's, within the limit. */
void *pt_pickle_alloc(struct pt_pickle *pickle, uint64_t count, size_t size);
bool pt_pickle_append(struct pt_pickle *pickle, struct pt_objects *to, const struct pt_object *items,
                      size_t count);

/* globals.c. Each is false after it has reported why. */

bool pt_find_global(struct pt_pickle *pickle, const char *module, const char *name, struct pt_object *result);
/* What Python would get by calling the global. */
bool pt_apply_global(struct pt_pickle *pickle, const struct pt_global *global,
                     const struct pt_objects *arguments, struct pt_object *result);
bool pt_resolve_persistent_id(struct pt_pickle *pickle, struct pt_object id, struct pt_object *result);
void pt_report_unknown_globals(const struct pt_pickle *pickle);
/* Refuses a whole pickled model, and else reports those. False for the first. */
bool pt_judge_globals(const struct pt_pickle *pickle, struct pt_object root);

#endif
