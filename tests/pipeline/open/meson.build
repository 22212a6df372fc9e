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

# LeakSanitizer misjudges where this program's dynamic thread-local storage lies, and crashes on reading it.
walk_environment = environment(tap['env'])
walk_environment.append('ASAN_OPTIONS', 'intercept_tls_get_addr=0', separator: ':')
test('remote_walk',
  executable('test_remote_walk', 'test_remote_walk.c', link_with: remote_support, dependencies: downloads_dep),
  suite: 'open', kwargs: tap + {'env': walk_environment})
