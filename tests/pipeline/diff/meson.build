diff_tests = {'values': {}, 'models': {}, 'report': {}, 'importance': {}, 'faults': failing_allocations}

diff_fixtures = static_library('diff_fixtures', 'fixtures.c', dependencies: quantised_dep)
foreach name, extras : diff_tests
  test('diff_' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: diff_fixtures, dependencies: quantised_dep,
      kwargs: extras),
    suite: 'diff', kwargs: tap)
endforeach
