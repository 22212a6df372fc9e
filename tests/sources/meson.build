downloads_dep = declare_dependency(
  link_with: static_library('downloads', 'downloads.c', dependencies: support_dep),
  dependencies: support_dep)

foreach name : ['companions', 'discover', 'downloads', 'hub_cache', 'origin', 'zero_runs']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: downloads_dep),
    suite: 'sources', kwargs: tap)
endforeach
