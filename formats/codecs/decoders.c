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
    pt_install_portable_screens(decoders);
    (void)level;
}
