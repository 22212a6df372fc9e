npu_builder_dep = declare_dependency(
  link_with: static_library('npu_builder',
    'builder/builder.c', 'builder/checkpoint.c', 'builder/fconst.c', 'builder/files.c', 'builder/graph.c',
    'builder/onnx.c', 'builder/protobuf.c', 'builder/sides.c', 'builder/weights.c',
    dependencies: [pipeline_dep, libm]),
  dependencies: [pipeline_dep, libm])

make_npu_pack = executable('make-npu-pack', 'make_npu_pack.c', dependencies: npu_builder_dep)

npu_fixture = static_library('npu_fixture', 'fixture.c', dependencies: [npu_builder_dep, support_dep])
foreach name : ['builder', 'variants', 'stride', 'tail', 'folder', 'graph', 'sanity', 'restore', 'real_packs']
  test('npu_' + name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: npu_fixture, dependencies: [npu_builder_dep, support_dep]),
    suite: 'npu', kwargs: tap)
endforeach

test('npu_reads',
  executable('test_reads', 'test_reads.c', link_with: npu_fixture, dependencies: [npu_builder_dep, support_dep],
    kwargs: counted_reads),
  suite: 'npu', kwargs: tap)
