foreach name : ['config', 'descriptions', 'families', 'formulas', 'gguf_metadata', 'ledger', 'quantised']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    suite: 'geometry', kwargs: tap)
endforeach

inventories = static_library('inventories', 'inventories.c', dependencies: support_dep)
foreach name : ['deepseek_v4', 'derived', 'large_families', 'qwen4_exp']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: inventories, dependencies: support_dep),
    suite: ['geometry'] + (name in sweeps ? ['sweeps'] : []), kwargs: tap)
endforeach

test('quantised_families',
  executable('test_quantised_families', 'test_quantised_families.c', link_with: inventories,
    dependencies: quantised_dep),
  suite: 'geometry', kwargs: tap)
