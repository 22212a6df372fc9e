foreach name : ['basics', 'json', 'output']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'base', kwargs: tap)
endforeach

test('window', executable('test_window', 'test_window.c', dependencies: support_dep, kwargs: counted_reads),
  suite: 'base', kwargs: tap)

test('fetcher', executable('test_fetcher', 'test_fetcher.c', dependencies: support_dep, kwargs: failing_allocations),
  suite: 'base', kwargs: tap)

subdir('archive')
