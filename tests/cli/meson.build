foreach name : ['dump', 'keeping', 'outputs', 'reports', 'usage']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'cli', kwargs: tap)
endforeach

subdir('batch')
