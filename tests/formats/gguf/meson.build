foreach name : ['gguf_header', 'gguf_order', 'gguf_split', 'gguf_types', 'imatrix']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'formats', kwargs: tap)
endforeach
