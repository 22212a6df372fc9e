/* A LoRA adapter, as the changes that it makes to the weights of a base. It is PEFT's folder, or llama.cpp's
 * file. */
#ifndef PT_FORMATS_ADAPTER_ADAPTER_H
#define PT_FORMATS_ADAPTER_ADAPTER_H

#include "base/json.h"
#include "formats/files/companions.h"

/* A or B. Its lines are the inputs of the module, or its outputs; these are the steps between its elements.
 */
struct pt_lora_factor {
    const struct pt_tensor *tensor;
    int64_t by_matrix, by_line, by_rank;
};

enum pt_module_kind { PT_MODULE_LINEAR, PT_MODULE_EMBEDDING, PT_MODULE_STACK };

/* All that the adapter does to one weight. Any of its tensors may be NULL. */
struct pt_change {
    const char *name;              /* of the weight, as the trainer's model had it */
    const struct pt_tensor *saved; /* in place of the base's */
    bool is_own_copy;              /* `saved` was trained apart, so a tied weight does not share it */
    const struct pt_tensor *new_rows;
    const uint64_t *new_places; /* the tokens that those rows replace */

    enum pt_module_kind kind;
    struct pt_lora_factor a, b;
    const struct pt_tensor *magnitudes; /* DoRA's, one for each output */
    uint64_t matrices, inputs, outputs, rank;
    double scale;
};

/* Start it zeroed. */
struct pt_adapter {
    const struct pt_pack *pack;
    struct pt_arena arena;
    cJSON *config;                     /* NULL for llama.cpp's file, whose names are GGUF's */
    const char *architecture;          /* of such a file */
    const char *base_name;             /* that it was trained on; may be NULL */
    bool has_local_base;               /* that name is a path here, so it is not published */
    double alpha;                      /* that gives the usual scale when it is divided by the usual rank */
    PT_LIST(struct pt_change) changes; /* sorted by name */
};

/* In either form. */
bool pt_is_adapter(const struct pt_pack *pack);
/* It reports every fault, and keeps the changes that have none, so that those can be held against a base too.
 * False if there is nothing to go on with. */
bool pt_read_adapter(struct pt_adapter *adapter, const struct pt_pack *pack);
void pt_adapter_free(struct pt_adapter *adapter);

/* For a message: one of its tensors. */
const char *pt_change_label(const struct pt_change *change);

/* base_name.c */

/* ORG/NAME, if the adapter names its base so; NULL for a path, which is no one else's business. */
const char *pt_base_repository(const struct pt_adapter *adapter);
/* Refuses a base whose name shows that it is another model than the adapter's. `is_published` says that the
 * name is a repository's, and not one that a user chose. */
void pt_check_base_name(const struct pt_adapter *adapter, const char *name, bool is_published);

#endif
