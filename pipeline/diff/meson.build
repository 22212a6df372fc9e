pipeline_sources += files(
  'companions.c', 'compare.c', 'diff.c', 'flat_config.c', 'importance.c', 'layers.c', 'settings.c', 'sums.c', 'tokenizers.c')
