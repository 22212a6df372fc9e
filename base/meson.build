# The decoders need only this part of base/, and no third-party library, so that they cross-build alone.
cpu_dep = declare_dependency(
  link_with: static_library('cpu', 'cpu.c', include_directories: root),
  include_directories: root)
