/* Modules in a quantised convention that we do not decode. Their stored tensors are codes and
 * scales, which must never be taken for the weight. */
#ifndef PT_GEOMETRY_QUANTISED_H
#define PT_GEOMETRY_QUANTISED_H

#include "geometry/pack.h"
#include "geometry/settings.h"

/* Makes opaque each tensor of codes that needs another's scales, and names the convention in a warning. */
void pt_mark_quantised_weights(struct pt_pack *pack, const char *method, bool unknown_method);

/* The quantisation method that config.json declares, or NULL. */
const char *pt_declared_method(const struct pt_settings *config);
/* The same for each X.weight of a GGUF pack that has an X.scale. The pack must be indexed. */
void pt_mark_scaled_gguf_weights(struct pt_pack *pack);

/* After the first: whether the module, given with its final dot, holds its weight as codes. */
bool pt_module_is_packed(const struct pt_pack *pack, const char *module);
/* Codes that the family's rules took in place of a weight, or NULL. */
const struct pt_tensor *pt_find_stand_in_codes(const struct pt_pack *pack);

#endif
