foreach name : ['config', 'families', 'gguf_metadata', 'ledger', 'quantised']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'geometry', kwargs: tap)
endforeach
