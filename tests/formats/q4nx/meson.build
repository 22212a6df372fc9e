q4nx_builder_dep = declare_dependency(
  link_with: static_library('q4nx_builder', 'builder.c', dependencies: [builders_dep, libm]),
  dependencies: [builders_dep, libm])
