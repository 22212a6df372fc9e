foreach name : ['basics', 'json', 'output']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'base', kwargs: tap)
endforeach

subdir('archive')
