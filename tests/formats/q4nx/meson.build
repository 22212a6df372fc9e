q4nx_builder_dep = declare_dependency(
  link_with: static_library('q4nx_builder', 'builder.c', dependencies: [builders_dep, libm]),
  dependencies: [builders_dep, libm])

q4nx_fixture = static_library('q4nx_fixture', 'fixture.c', dependencies: [q4nx_builder_dep, support_dep])
foreach name : ['chunks', 'pack', 'witnesses']
  test('q4nx_' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: q4nx_fixture, dependencies: [q4nx_builder_dep, support_dep]),
    suite: 'q4nx', kwargs: tap)
endforeach
