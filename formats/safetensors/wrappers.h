/* torch.compile, DDP, FSDP and PEFT wrap a model's modules, and a checkpoint that was saved through them has
 * the wrappers in its names. transformers finds no weight under those, and starts from random ones. */
#ifndef PT_FORMATS_SAFETENSORS_WRAPPERS_H
#define PT_FORMATS_SAFETENSORS_WRAPPERS_H

#include "geometry/config.h"
#include "geometry/pack.h"

/* The first wrapper in the pack's names, such as "_orig_mod."; or NULL. */
const char *pt_find_wrapper(const struct pt_pack *pack, const struct pt_config *config);
/* Gives the tensors the names of the bare model, and indexes them again. */
bool pt_strip_wrappers(struct pt_pack *pack, const struct pt_config *config);

#endif
