# A CPU level is a library of its own, so that its flags reach no code that runs before the CPU is checked.
# On Arm, gcc's scheduling before register allocation hoists whole blocks' work, and then spills it.
vector_levels = {
  'x86_64': ['avx2', ['-mavx2', '-mfma', '-mf16c', '-mbmi2']],
  'aarch64': ['neon', cc.get_id() == 'gcc' ? ['-fno-schedule-insns'] : []],
}
# These are compiled for the portable level too.
search_sources = files('product.c', 'search/compare.c', 'search/iq3.c', 'search/search.c', 'search/table.c')
codec_levels = []
if host_machine.cpu_family() in vector_levels
  level = vector_levels[host_machine.cpu_family()]
  codec_levels += static_library('codecs_' + level[0],
    level[0] / 'affine.c', level[0] / 'encode.c', level[0] / 'states.c', level[0] / 'trellis.c',
    'vector/iq.c', 'vector/k.c', 'vector/legacy.c', 'vector/plain.c', 'vector/screens.c', 'vector/ternary_fp4.c',
    search_sources,
    c_args: level[1] + ['-DPT_VECTOR_LEVEL'],
    include_directories: root)
endif

# No third-party library, so that the decoders and their tests cross-build alone.
codecs_dep = declare_dependency(
  link_with: static_library('codecs',
    'decoders.c', 'grids.c', 'portable/encode.c', 'search/block_types.c', 'search/neighbours.c',
    'portable/iq.c', 'portable/k.c', 'portable/legacy.c', 'portable/plain.c', 'portable/screens.c',
    'portable/affine.c', 'portable/states.c', 'portable/trellis.c', 'portable/ternary_fp4.c',
    search_sources,
    link_whole: codec_levels,
    dependencies: [cpu_dep, types_dep, libm, threads]),
  dependencies: [cpu_dep, types_dep, libm, threads])
