/* The kernels of each CPU level. A file with kernels for many types exports one function, which enters them
 * in the table. */
#ifndef PT_FORMATS_CODECS_KERNELS_H
#define PT_FORMATS_CODECS_KERNELS_H

#include "formats/codecs/decoders.h"

void pt_install_portable_plain(struct pt_decoders *decoders);
void pt_install_portable_legacy(struct pt_decoders *decoders);
void pt_install_portable_k(struct pt_decoders *decoders);
void pt_install_portable_iq(struct pt_decoders *decoders);
void pt_install_portable_ternary_fp4(struct pt_decoders *decoders);
void pt_install_portable_screens(struct pt_decoders *decoders);
pt_add_product_fn pt_portable_add_product;
pt_affine_fn pt_portable_affine;
pt_trellis_fn pt_portable_trellis;
pt_states_fn pt_portable_states;
pt_pack_states_fn pt_portable_pack_states;

/* AVX2 or NEON, whichever the architecture has. */
void pt_install_vector_plain(struct pt_decoders *decoders);
void pt_install_vector_legacy(struct pt_decoders *decoders);
void pt_install_vector_k(struct pt_decoders *decoders);
void pt_install_vector_iq(struct pt_decoders *decoders);
void pt_install_vector_ternary_fp4(struct pt_decoders *decoders);
void pt_install_vector_screens(struct pt_decoders *decoders);
pt_add_product_fn pt_vector_add_product;
pt_affine_fn pt_vector_affine;
pt_trellis_fn pt_vector_trellis;
pt_states_fn pt_vector_states;
pt_pack_states_fn pt_vector_pack_states;

#endif
