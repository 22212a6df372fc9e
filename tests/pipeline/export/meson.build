export_support = static_library('export_support', 'exports.c', 'quantising.c', 'toy.c', dependencies: support_dep)

foreach name : ['account', 'bands', 'carry', 'guesses', 'types', 'tensors', 'to_keys', 'to_config', 'files', 'moves',
                'heads', 'metadata', 'own_family', 'recipes', 'importance', 'estimate', 'mix', 'adapters', 'adapter_files',
                'merging', 'projector']
  test('export_' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: [export_support, inventories],
      dependencies: quantised_dep),
    suite: 'export', kwargs: tap)
endforeach

test('export_quantise',
  executable('test_quantise', 'test_quantise.c', link_with: export_support, dependencies: quantised_dep,
    kwargs: counted_reads),
  suite: 'export', kwargs: tap)

test('export_npu',
  executable('test_npu', 'test_npu.c',
    link_with: [export_support, npu_fixture], dependencies: [npu_builder_dep, support_dep]),
  suite: 'export', kwargs: tap)
