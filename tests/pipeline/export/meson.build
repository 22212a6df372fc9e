export_support = static_library('export_support', 'exports.c', 'quantising.c', 'toy.c', dependencies: support_dep)

foreach name : ['account', 'carry', 'guesses', 'types', 'tensors', 'to_keys', 'to_config', 'files', 'moves',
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

q4nx_exports = static_library('q4nx_exports', 'q4nx.c', dependencies: [q4nx_builder_dep, support_dep])
foreach name : ['from_q4nx', 'q4nx_chunks', 'q4nx_folder', 'q4nx_stock']
  test('export_' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: [q4nx_exports, export_support, q4nx_fixture],
      dependencies: [quantised_dep, q4nx_builder_dep, npu_builder_dep]),
    suite: ['export', 'q4nx'], kwargs: tap)
endforeach
