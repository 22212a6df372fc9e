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
#if defined(__x86_64__)
    if (level == PT_CPU_AVX2) {
        pt_install_avx2_plain(decoders);
        pt_install_avx2_legacy(decoders);
        pt_install_avx2_k(decoders);
        pt_install_avx2_iq(decoders);
        pt_install_avx2_ternary_fp4(decoders);
        pt_install_avx2_affine(decoders);
        pt_install_avx2_states(decoders);
        pt_install_avx2_trellis(decoders);
        pt_install_avx2_screens(decoders);
    }
#else
    (void)level;
#endif
}
