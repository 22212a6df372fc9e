"""Usage: embed_kernels.py FATBIN OUTPUT.c TOOLKIT ARCHITECTURES. Defines the runner's pt_gpu_build."""

import struct
import sys
from pathlib import Path


def main() -> None:
    fatbin, output, toolkit, architectures = sys.argv[1:]
    image = Path(fatbin).read_bytes()
    # Words compile several times faster than bytes, and every host of CUDA is little-endian.
    words = struct.iter_unpack("<Q", image + bytes(-len(image) % 8))
    with Path(output).open("w", encoding="ascii") as source:
        source.write('#include "golden/gpu/runner.h"\n\nstatic const _Alignas(64) uint64_t image[] = {\n')
        source.writelines(f"{word:#x},\n" for (word,) in words)
        source.write(
            f'}};\n\nconst struct pt_gpu_build pt_gpu_build = {{{toolkit}, "{architectures}", image}};\n'
        )


if __name__ == "__main__":
    main()
