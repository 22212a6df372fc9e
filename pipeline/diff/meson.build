pipeline_sources += files(
  'companions.c', 'compare.c', 'diff.c', 'elements.c', 'flat_config.c', 'layers.c', 'settings.c', 'sums.c',
  'tokenizers.c')
