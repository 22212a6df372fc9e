reference_tests = {'values': [], 'big_endian': [], 'row_orders': [], 'affine': [],
                   'iq_grids': [dependency('libcrypto')], 'q4nx': [dependency('libcrypto'), q4nx_builder_dep]}

reference_programs = []
foreach name, libraries : reference_tests
  reference_test = executable('test_' + name, 'test_' + name + '.c', dependencies: [golden_dep, cmocka, libm] + libraries)
  reference_programs += reference_test
  test(name, reference_test, kwargs: tap, suite: 'reference')
endforeach
alias_target('reference-tests', reference_programs)
