pytorch_tests = {'files': counted_reads, 'pickles': {}, 'folders': {}, 'tensors': {}}
pytorch_fixture = static_library('pytorch_fixture', 'fixture.c', dependencies: support_dep)
foreach name, extras : pytorch_tests
  test('pytorch_' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: pytorch_fixture,
      dependencies: [quantised_dep, archive_builder_dep], kwargs: extras),
    suite: 'formats', kwargs: tap)
endforeach
