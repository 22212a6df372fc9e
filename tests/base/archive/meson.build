archive_builder_dep = declare_dependency(
  link_with: static_library('archive_builder', 'builder.c', dependencies: [builders_dep, zlib, libarchive]),
  dependencies: [builders_dep, zlib, libarchive])

foreach name : ['archive_damage', 'archive_names', 'archive_packs']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [support_dep, archive_builder_dep]),
    suite: 'archives', kwargs: tap)
endforeach
