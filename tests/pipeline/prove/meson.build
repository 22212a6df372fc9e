prove_tests = {'proofs': {'link_args': '-Wl,--wrap=pt_slab_load'}, 'zero_runs': {}}
foreach name, extras : prove_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: downloads_dep, kwargs: extras),
    suite: 'prove', kwargs: tap)
endforeach
