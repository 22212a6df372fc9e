#include "formats/codecs/decoders.h"

#include "formats/codecs/kernels.h"

/* Portable C fills the table, then a CPU level overwrites what it improves. */
void pt_decoders_init(struct pt_decoders *decoders, enum pt_cpu_level level)
{
    *decoders = (struct pt_decoders){0};
    pt_install_portable_plain(decoders);
    pt_install_portable_legacy(decoders);
    pt_install_portable_k(decoders);
    pt_install_portable_iq(decoders);
    pt_install_portable_ternary_fp4(decoders);
    pt_install_portable_affine(decoders);
    pt_install_portable_states(decoders);
    pt_install_portable_trellis(decoders);
    pt_install_portable_screens(decoders);
#if PT_CPU_HAS_VECTOR_LEVEL
    if (level != PT_CPU_PORTABLE) {
        pt_install_vector_plain(decoders);
        pt_install_vector_legacy(decoders);
        pt_install_vector_k(decoders);
        pt_install_vector_iq(decoders);
        pt_install_vector_ternary_fp4(decoders);
        pt_install_vector_affine(decoders);
        pt_install_vector_states(decoders);
        pt_install_vector_trellis(decoders);
        pt_install_vector_screens(decoders);
    }
#else
    (void)level;
#endif
}
