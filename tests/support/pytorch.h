/* Writes the files of torch.save from the format's description. It shares no code with formats/. */
#ifndef PT_TESTS_SUPPORT_PYTORCH_H
#define PT_TESTS_SUPPORT_PYTORCH_H

#include "tests/support/model.h"

/* Start it zeroed. */
struct torch {
    struct bytes pickle;   /* between its protocol and its end */
    struct model storages; /* each one's key is its index */
    bool no_crcs, no_storage_crcs;
    const char *byte_order;   /* "little" if NULL */
    const char *extra_member; /* may be NULL */
    const char *lacking;      /* a member to leave out; may be NULL */
};

/* Gives its key. The data is random. */
unsigned add_storage(struct torch *torch, const char *type, uint64_t elements);

/* These add to the pickle. */

#define pickle_raw(torch, literal) add_bytes(&(torch)->pickle, literal, sizeof(literal) - 1)
#define open_dict(torch) pickle_raw(torch, "}(")
#define close_dict(torch) pickle_raw(torch, "u")
void pickle_text(struct torch *torch, const char *string);
/* A dict's key, and its value. */
void pickle_view(struct torch *torch, const char *name, unsigned storage, uint64_t first, struct shape shape,
                 struct shape strides);
/* The same for each tensor, with a storage of its own. */
void pickle_tensors(struct torch *torch, const struct model *model);

/* A dict of the model's tensors. */
struct torch torch_of(const struct model *model);
/* A small matrix, and every kind of view of it. */
struct torch torch_of_views(void);

void write_torch_zip(const char *path, const struct torch *torch);
void write_torch_legacy(const char *path, const struct torch *torch);

#endif
