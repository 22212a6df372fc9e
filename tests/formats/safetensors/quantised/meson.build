quantised_builders = files('builder/affine.c', 'builder/numbers.c', 'builder/scaled.c', 'builder/trellis.c')
quantised_uses = [support_dep, golden_dep, libm]
quantised_dep = declare_dependency(
  link_with: static_library('quantised_support',
    quantised_builders, 'checks.c', 'vectors.c',
    c_args: '-DVECTORS_FOLDER="@0@"'.format(meson.current_source_dir() / 'vectors'),
    dependencies: quantised_uses),
  dependencies: quantised_uses)

foreach name : ['reference', 'affine', 'scaled', 'exl3', 'affine_faults', 'scaled_faults', 'exl3_faults', 'producers']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: quantised_dep),
    suite: 'quantised', kwargs: tap)
endforeach
