# A CPU level is a library of its own, so that its flags reach no code that runs before the CPU is checked.
codec_levels = []
if host_machine.cpu_family() == 'x86_64'
  codec_levels += static_library('codecs_avx2',
    'avx2/affine.c', 'avx2/encode.c', 'avx2/states.c', 'avx2/trellis.c',
    'avx2/iq.c', 'avx2/k.c', 'avx2/legacy.c', 'avx2/plain.c', 'avx2/screens.c', 'avx2/ternary_fp4.c',
    c_args: ['-mavx2', '-mfma', '-mf16c', '-mbmi2'],
    include_directories: root)
endif

# No third-party library, so that the decoders and their tests cross-build alone.
codecs_dep = declare_dependency(
  link_with: static_library('codecs',
    'decoders.c', 'grids.c', 'portable/encode.c',
    'portable/iq.c', 'portable/k.c', 'portable/legacy.c', 'portable/plain.c', 'portable/screens.c',
    'portable/affine.c', 'portable/states.c', 'portable/trellis.c', 'portable/ternary_fp4.c',
    link_whole: codec_levels,
    dependencies: [cpu_dep, types_dep]),
  dependencies: [cpu_dep, types_dep])
