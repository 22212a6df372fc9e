formats_sources += files(
  'config.c', 'families.c', 'matrices.c', 'new_config.c', 'new_tokenizer.c', 'reader.c', 'samples.c', 'stock.c',
  'targets.c', 'witnesses.c', 'writer.c')
