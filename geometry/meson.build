types_dep = declare_dependency(
  link_with: static_library('types', 'types.c', include_directories: root),
  include_directories: root)
