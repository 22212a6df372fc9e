# No third-party library, so that the decoders and their tests cross-build alone.
codecs_dep = declare_dependency(
  link_with: static_library('codecs',
    'decoders.c', 'grids.c',
    'portable/iq.c', 'portable/k.c', 'portable/legacy.c', 'portable/plain.c', 'portable/screens.c',
    'portable/ternary_fp4.c',
    dependencies: [cpu_dep, types_dep]),
  dependencies: [cpu_dep, types_dep])
