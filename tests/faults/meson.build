samples_uses = [quantised_dep, npu_builder_dep]
samples_dep = declare_dependency(
  link_with: static_library('samples', 'samples.c', dependencies: samples_uses),
  dependencies: samples_uses)
