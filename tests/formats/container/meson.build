container_samples = files('containers.c')
foreach name : ['container', 'container_damage', 'container_refusals']
  test(name, executable('test_' + name, 'test_' + name + '.c', container_samples, dependencies: support_dep),
    suite: 'formats', kwargs: tap)
endforeach
