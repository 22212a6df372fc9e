subdir('ops')
subdir('gpu')

golden_dep = declare_dependency(
  link_with: static_library('golden', 'reference.c', golden_ops_sources, gpu_sources,
    dependencies: [types_dep, libm] + gpu_uses),
  dependencies: [types_dep] + gpu_uses)
