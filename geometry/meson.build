types_dep = declare_dependency(
  link_with: static_library('types', 'types.c', include_directories: root),
  include_directories: root)

built_in_families = custom_target('built_in_families', output: 'built_in_families.c', depfile: 'built_in_families.d',
  command: [import('python').find_installation(), files('../scripts/lib/embed_families.py'),
            meson.current_source_dir() / 'families', '@OUTPUT@', '@DEPFILE@'])

geometry_dep = declare_dependency(
  link_with: static_library('geometry',
    'stored_findings.c', 'config.c', 'family.c', 'file_map.c', 'formula.c', 'results.c', 'ledger.c', 'moves.c',
    'model_config.c', 'model_dimensions.c', 'model_drafts.c', 'model_formulas.c', 'model_gguf.c', 'gguf_names.c',
    'model_likeness.c', 'model_requirements.c', 'model_settings.c', 'model_shapes.c',
    'layers.c', 'matrix_roles.c', 'ngram.c', 'ngram_witnesses.c', 'padding.c', 'parameters.c', 'layer_context.c',
    'layer_count.c', 'npu_block.c', 'pack.c', 'quantised.c', 'rope.c', 'tensor.c',
    'codecs/affine.c', 'codecs/codec.c', 'codecs/nested.c',
    'codecs/scaled.c', 'codecs/single_plane.c', 'codecs/table.c',
    'codecs/trellis.c',
    'description/catalogue.c', 'description/compiler.c', 'description/members.c', 'description/notation.c',
    'description/rules.c', 'description/settings.c', 'description/tree.c', 'description/undoing.c',
    built_in_families,
    dependencies: [base_dep, types_dep, libm]),
  dependencies: [base_dep, types_dep, libm])
