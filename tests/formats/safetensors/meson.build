foreach name : ['header_json', 'published_packs', 'safetensors', 'shards']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: ['formats'] + (name in sweeps ? ['sweeps'] : []), kwargs: tap)
endforeach

subdir('quantised')
