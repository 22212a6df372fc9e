formats_sources += files(
  'config.c', 'copies.c', 'dimensions.c', 'graph_tensors.c', 'initializers.c', 'metadata.c', 'names.c',
  'reader.c', 'rope_from_table.c', 'scan.c', 'tail.c', 'token.c', 'token_tensors.c', 'variant.c',
  'witnesses.c')
