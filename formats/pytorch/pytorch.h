/* The files of torch.save: a pickle that describes tensors as views of storages, and the storages' bytes. */
#ifndef PT_FORMATS_PYTORCH_PYTORCH_H
#define PT_FORMATS_PYTORCH_PYTORCH_H

#include "formats/checkpoint/checkpoint.h"
#include "formats/pytorch/pickle.h"

extern const struct pt_format pt_pytorch_format;

/* One file, while it is read. */
struct pt_torch_file {
    struct pt_pack *pack;
    struct pt_findings *findings;
    const struct pt_file *file;
    uint32_t index; /* among the pack's files */
    struct pt_pickle pickle;
    struct pt_object root;
    uint64_t described_size; /* of the file */
};

/* zip.c and legacy.c. Reading sets the root, and finds each storage's offset. */

bool pt_is_torch_zip(const struct pt_file_ends *ends);
bool pt_read_torch_zip(struct pt_torch_file *torch);
bool pt_is_torch_legacy(const struct pt_file_ends *ends);
bool pt_read_torch_legacy(struct pt_torch_file *torch);

/* storages.c */

/* Sorts the pickle's storages by key, and checks that all mentions of one agree. */
bool pt_settle_storages(struct pt_torch_file *torch);
/* The mentions of a key, which follow each other; NULL if there is none. */
struct pt_storage *const *pt_find_storage(const struct pt_torch_file *torch, const char *key, size_t *count);
/* Sets the offset in every mention of the key. */
void pt_place_storage(const struct pt_torch_file *torch, const char *key, uint64_t offset);
/* Fails on the first storage that has no offset. */
bool pt_check_storages_placed(const struct pt_torch_file *torch);
/* The name under which the file's root has a tensor in that storage; else NULL. */
const char *pt_tensor_in_storage(const struct pt_torch_file *torch, const char *key);

/* state_dict.c */

/* Finds the model's dict, or the one at the path `wanted`, and adds its tensors to the pack. If the last part
 * of that path ends with a dot, it is the start of the names to take, and is removed from them. */
bool pt_add_state_dict(struct pt_torch_file *torch, const char *wanted);

/* views.c */

bool pt_add_pickled_tensor(const struct pt_torch_file *torch, const char *name,
                           const struct pt_pickled_tensor *pickled);
/* Of the segments from `first` on, leaves each byte to one, and makes the others views. */
bool pt_mark_views(struct pt_pack *pack, size_t first);

/* ties.c */

/* Takes away the further names of a weight that transformers ties. */
bool pt_drop_tied_names(struct pt_pack *pack);

/* slices.c */

/* Whether the name is that of a slice for which an earlier file of the folder stands. */
bool pt_is_later_slice(const struct pt_folder *folder, const char *name);
bool pt_is_named_as_slice(const struct pt_folder *folder, const char *name);
/* These report a file that holds one slice of a model, as its name or its tensors' shapes show. */
void pt_check_slice_name(const struct pt_folder *folder, const char *name, struct pt_findings *findings);
void pt_check_slice_shapes(const struct pt_pack *pack);

#endif
