prove_tests = {'proofs': {'link_args': '-Wl,--wrap=pt_slab_load'}, 'zero_runs': {}}
foreach name, extras : prove_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: downloads_dep, kwargs: extras),
    suite: 'prove', kwargs: tap)
endforeach

test('reads',
  executable('test_reads', 'test_reads.c', dependencies: [downloads_dep, quantised_dep, archive_builder_dep],
    kwargs: counted_reads),
  suite: 'prove', kwargs: tap)
