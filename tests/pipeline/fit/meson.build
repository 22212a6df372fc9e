test('fit',
  executable('test_fit', 'test_fit.c', link_with: [export_support, inventories], dependencies: quantised_dep),
  suite: 'export', kwargs: tap)
