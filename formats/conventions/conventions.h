/* Quantised safetensors: several stored tensors of one module that together are one weight. The tensors
 * decide which convention a module follows, and the config is a witness. */
#ifndef PT_FORMATS_CONVENTIONS_CONVENTIONS_H
#define PT_FORMATS_CONVENTIONS_CONVENTIONS_H

#include "formats/source/format.h"
#include "geometry/settings.h"

/* Replaces the stored tensors of each module that we can decode by its weight, and indexes the pack again.
 * What is left of any other convention stays as it is stored. False only if memory ran out or a config is
 * unreadable. */
bool pt_apply_conventions(struct pt_pack *pack, const struct pt_source *source,
                          const struct pt_settings *config);
/* Whether packtool knows what a quant_method does to a model. */
bool pt_is_known_method(const char *name);

#endif
