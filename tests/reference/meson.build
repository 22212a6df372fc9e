reference_tests = {'values': [], 'big_endian': [], 'row_orders': [], 'affine': []}

# Optional, so that this suite cross-builds with cmocka alone. The known answers reach every grid row too.
grid_sha256 = dependency('libcrypto', required: false)
if grid_sha256.found()
  reference_tests += {'iq_grids': [grid_sha256]}
endif

foreach name, libraries : reference_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [golden_dep, cmocka, libm] + libraries),
    kwargs: tap, suite: 'reference')
endforeach
