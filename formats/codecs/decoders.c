#include "formats/codecs/decoders.h"

#include "formats/codecs/kernels.h"

/* Portable C fills the table, then a CPU level overwrites what it improves. */
void pt_decoders_init(struct pt_decoders *decoders, enum pt_cpu_level level)
{
    *decoders = (struct pt_decoders){.add_product = pt_portable_add_product,
                                     .trellis = pt_portable_trellis,
                                     .trellis_states = pt_portable_states,
                                     .trellis_pack = pt_portable_pack_states,
                                     .affine = pt_portable_affine};
    pt_install_portable_plain(decoders);
    pt_install_portable_legacy(decoders);
    pt_install_portable_k(decoders);
    pt_install_portable_iq(decoders);
    pt_install_portable_ternary_fp4(decoders);
    pt_install_portable_screens(decoders);
#if PT_CPU_HAS_VECTOR_LEVEL
    if (level != PT_CPU_PORTABLE) {
        decoders->add_product = pt_vector_add_product;
        decoders->trellis = pt_vector_trellis;
        decoders->trellis_states = pt_vector_states;
        decoders->trellis_pack = pt_vector_pack_states;
        decoders->affine = pt_vector_affine;
        pt_install_vector_plain(decoders);
        pt_install_vector_legacy(decoders);
        pt_install_vector_k(decoders);
        pt_install_vector_iq(decoders);
        pt_install_vector_ternary_fp4(decoders);
        pt_install_vector_screens(decoders);
    }
#else
    (void)level;
#endif
}
