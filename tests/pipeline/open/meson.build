downloads_dep = declare_dependency(
  link_with: static_library('downloads', 'downloads.c', dependencies: support_dep),
  dependencies: support_dep)

foreach name : ['choice', 'companions', 'discover', 'downloads', 'hub_cache', 'origin']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: downloads_dep),
    suite: 'open', kwargs: tap)
endforeach

remote_support = static_library('remote_support', 'remote.c', link_with: export_support, dependencies: downloads_dep)
foreach name : ['remote', 'remote_faults', 'remote_runs']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: remote_support, dependencies: downloads_dep),
    suite: 'open', kwargs: tap)
endforeach
