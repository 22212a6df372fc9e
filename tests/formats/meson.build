formats_tests = {
  'choice': {}, 'gguf_header': {}, 'gguf_order': {}, 'gguf_split': {}, 'gguf_types': {}, 'public_files': {},
  'published_packs': {}, 'safetensors': {}, 'shards': {}, 'transpose': {},
  'container': {'sources': 'containers.c'},
  'container_damage': {'sources': 'containers.c'},
  'container_refusals': {'sources': 'containers.c'},
  'proofs': {'link_args': '-Wl,--wrap=pt_slab_load'},
}

foreach name, extras : formats_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep, kwargs: extras),
    suite: 'formats', kwargs: tap)
endforeach
