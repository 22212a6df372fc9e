golden_dep = declare_dependency(
  link_with: static_library('golden', 'reference.c', dependencies: types_dep),
  dependencies: types_dep)
