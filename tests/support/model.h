/* Tensors and a config in scratch memory, for the builders to write in any format. */
#ifndef PT_TESTS_SUPPORT_MODEL_H
#define PT_TESTS_SUPPORT_MODEL_H

#include "tests/support/types.h"

/* Row-major. */
struct shape {
    unsigned rank;
    uint64_t dims[9];
};

#define SHAPE(...) ((struct shape){COUNT(((uint64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR ((struct shape){0})

struct tensor {
    const char *name;
    const struct type *type;
    struct shape shape;
    uint8_t *data; /* little-endian; NULL leaves a hole in the file */
    uint64_t size;
};

struct config_entry {
    const char *key, *json;
};

/* Start it zeroed. */
struct model {
    struct tensor *tensors;
    size_t count, capacity;
    bool hollow; /* tensors are added without data */
    struct config_entry config[48];
    size_t config_count;
};

uint64_t shape_elements(struct shape shape);

/* The data is random, and depends on the name, type and size alone. Earlier tensors may move. */
struct tensor *add_tensor(struct model *model, const char *name, const char *type, struct shape shape);
struct tensor *add_tensor_of(struct model *model, const char *name, const struct type *type,
                             struct shape shape);
struct tensor *append_tensor(struct model *model, struct tensor tensor);
/* These need the tensor to be there. */
struct tensor *find_tensor(const struct model *model, const char *name);
void remove_tensor(struct model *model, const char *name);
void reshape_tensor(struct model *model, const char *name, struct shape shape);

/* Run `part` of `parts` nearly equal ones, counted from 0. It shares the tensors. */
struct model model_part(const struct model *model, size_t part, size_t parts);
uint64_t model_bytes(const struct model *model);

/* `json` is the value's text; NULL removes the key. */
void set_config(struct model *model, const char *key, const char *json);
/* Replaces `from` in the text of a config key's value. */
void edit_config(struct model *model, const char *key, const char *from, const char *to);
char *config_text(const struct model *model);

#endif
