test('transpose', executable('test_transpose', 'test_transpose.c', dependencies: support_dep),
  suite: 'formats', kwargs: tap)
