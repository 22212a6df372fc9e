ops_dep = declare_dependency(
  link_with: static_library('ops_support', 'arrays.c', dependencies: quantised_dep),
  dependencies: quantised_dep)

foreach name : ['codec', 'linear', 'vector_files']
  test('golden_' + name, executable('test_' + name, 'test_' + name + '.c', dependencies: ops_dep),
    suite: 'ops', kwargs: tap)
endforeach
