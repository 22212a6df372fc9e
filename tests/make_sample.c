/* Writes a small Ryzen AI 1.9 pack with random weights, for trying packtool without a download. */
#include <unistd.h>

#include "tests/formats/npu/builder/builder.h"
#include "tests/formats/npu/builder/files.h"

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-' || argv[1][0] == '\0') {
        fputs("usage: make-sample DIR\n", stderr);
        return 2;
    }
    if (access(argv[1], F_OK) == 0)
        npu_die("%s exists; name a new folder", argv[1]);

    struct npu_spec spec = npu_small_spec();
    spec.dims = (struct npu_dimensions){.hidden = 384,
                                        .heads = 6,
                                        .kv_heads = 2,
                                        .head_dim = 64,
                                        .intermediate = 1024,
                                        .layers = 8,
                                        .vocab = 4000};
    spec.tied = true;
    spec.positions = 2048;
    npu_build(&spec, argv[1]);
    return 0;
}
