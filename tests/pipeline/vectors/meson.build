ops_dep = declare_dependency(
  link_with: static_library('ops_support', 'arrays.c', 'models.c', dependencies: quantised_dep),
  dependencies: quantised_dep)

ops_tests = {
  'codec': {}, 'deepseek': {}, 'linear': {}, 'qwen4exp': {}, 'vector_files': {}, 'faults': failing_allocations}
foreach name, extras : ops_tests
  test('golden_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [ops_dep, npu_builder_dep], kwargs: extras),
    suite: 'vectors', kwargs: tap)
endforeach
