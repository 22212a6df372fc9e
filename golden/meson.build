subdir('ops')

golden_dep = declare_dependency(
  link_with: static_library('golden', 'reference.c', golden_ops_sources, dependencies: [types_dep, libm]),
  dependencies: types_dep)
