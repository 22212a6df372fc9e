npu_builder_dep = declare_dependency(
  link_with: static_library('npu_builder',
    'builder/builder.c', 'builder/checkpoint.c', 'builder/fconst.c', 'builder/files.c', 'builder/graph.c',
    'builder/onnx.c', 'builder/protobuf.c', 'builder/sides.c', 'builder/weights.c',
    dependencies: [formats_dep, libm]),
  dependencies: [formats_dep, libm])

make_npu_pack = executable('make-npu-pack', 'make_npu_pack.c', dependencies: npu_builder_dep)
