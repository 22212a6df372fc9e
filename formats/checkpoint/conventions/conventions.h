/* Quantised checkpoints: several stored tensors of one module that together are one weight. The tensors
 * decide which convention a module follows, and the config is a witness. */
#ifndef PT_FORMATS_CHECKPOINT_CONVENTIONS_CONVENTIONS_H
#define PT_FORMATS_CHECKPOINT_CONVENTIONS_CONVENTIONS_H

#include "formats/files/format.h"
#include "geometry/config.h"

/* Replaces the stored tensors of each module that we can decode by its weight, and indexes the pack again.
 * What is left of any other convention stays as it is stored. False only if memory ran out or a config is
 * unreadable. `may_be_padded` tells whether the quantiser pads its tensors. */
bool pt_apply_conventions(struct pt_pack *pack, const struct pt_source *source,
                          const struct pt_config *config, bool *may_be_padded);
/* Whether packtool knows what a quant_method does to a model. */
bool pt_is_known_method(const char *name);

/* effects.c. `own` is the quantiser's own file, and may be empty. */

/* What follows the root of the quantisation settings in a path; NULL for any other path. */
const char *pt_quant_key_of(const char *path);

/* A quantisation setting that is on, and that may change what the codes mean; or NULL. */
const char *pt_find_unknown_quant_key(const struct pt_config *config, const struct pt_config *own,
                                      bool is_mlx);
/* Reports weights that only their producer's runtime runs correctly, as it rotates or shifts them. */
void pt_check_own_runtime(const struct pt_pack *pack, const struct pt_config *config,
                          const struct pt_config *own);
/* The same for a container. Also reports one whose import did not apply a quantisation setting. */
void pt_check_container_reading(const struct pt_pack *pack);

#endif
