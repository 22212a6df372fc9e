ops_dep = declare_dependency(
  link_with: static_library('ops_support', 'arrays.c', 'models.c', dependencies: quantised_dep),
  dependencies: quantised_dep)

ops_tests = {
  'codec': {}, 'deepseek': {}, 'linear': {}, 'qwen4exp': {}, 'vector_files': {},
  'faults': {
    'sources': files('../support/allocations.c'),
    'link_args': '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=aligned_alloc'},
}

foreach name, extras : ops_tests
  test('golden_' + name, executable('test_' + name, 'test_' + name + '.c', dependencies: [ops_dep, npu_builder_dep], kwargs: extras),
    suite: 'ops', kwargs: tap)
endforeach
