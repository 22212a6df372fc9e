test('pytorch',
  executable('test_pytorch', 'test_pytorch.c', dependencies: [quantised_dep, archive_builder_dep],
    kwargs: counted_reads),
  suite: 'formats', kwargs: tap)
