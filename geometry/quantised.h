/* Modules in a quantised convention that we do not decode. Their stored tensors are codes and
 * scales, which must never be taken for the weight. */
#ifndef PT_GEOMETRY_QUANTISED_H
#define PT_GEOMETRY_QUANTISED_H

#include "geometry/config.h"
#include "geometry/pack.h"

/* Where config.json may keep its quantisation settings. Ends with NULL. */
extern const char *const pt_quantisation_roots[];
/* The quantisation method that config.json declares, or NULL. It is freed with the config. */
const char *pt_declared_method(const struct pt_config *config);

/* Makes opaque each tensor of codes that needs another's scales, and names the convention in a warning. */
void pt_mark_quantised_weights(struct pt_pack *pack, const char *method, bool unknown_method);
/* The same for each X.weight of a GGUF pack that has an X.scale. The pack must be indexed. */
void pt_mark_scaled_gguf_weights(struct pt_pack *pack);
/* The same for a tensor that the family's rules take for a weight, if it holds integers. */
void pt_mark_integer_weight(struct pt_pack *pack, const struct pt_tensor *tensor);

/* Whether the module, given with its final dot, holds its weight as codes. Ask this only after
 * pt_mark_quantised_weights(). */
bool pt_module_is_packed(const struct pt_pack *pack, const char *module);
/* A tensor of codes that were never joined with their scales, or NULL. */
const struct pt_tensor *pt_find_undecoded(const struct pt_pack *pack, bool declares_method);

#endif
