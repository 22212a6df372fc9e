test('frozen',
  executable('test_frozen', 'test_frozen.c', 'record.c',
    c_args: '-DGOLDEN_FOLDER="@0@"'.format(meson.project_source_root() / 'golden'),
    dependencies: support_dep),
  suite: 'formats', kwargs: tap)

executable('freeze', 'freeze.c', 'record.c', link_with: [inventories, export_support],
  dependencies: [gpu_samples_dep, support_dep])
