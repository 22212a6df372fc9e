reference_tests = {'values': [], 'big_endian': [], 'row_orders': [], 'affine': []}

# Optional, so that this suite needs cmocka alone. The known answers reach every grid row too.
grid_sha256 = dependency('libcrypto', required: false)
if grid_sha256.found()
  reference_tests += {'iq_grids': [grid_sha256], 'q4nx': [grid_sha256, q4nx_builder_dep]}
endif

reference_programs = []
foreach name, libraries : reference_tests
  reference_test = executable('test_' + name, 'test_' + name + '.c', dependencies: [golden_dep, cmocka, libm] + libraries)
  reference_programs += reference_test
  test(name, reference_test, kwargs: tap, suite: 'reference')
endforeach
alias_target('reference-tests', reference_programs)
