foreach name : ['published_packs', 'safetensors', 'shards']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'formats', kwargs: tap)
endforeach

subdir('quantised')
