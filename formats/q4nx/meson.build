formats_sources += files(
  'config.c', 'families.c', 'matrices.c', 'new_config.c', 'new_tokenizer.c', 'reader.c', 'reports.c', 'samples.c',
  'stock.c', 'stock_guard.c', 'targets.c', 'witnesses.c', 'writer.c')
