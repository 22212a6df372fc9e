formats_sources += files(
  'adapter.c', 'base_name.c', 'factors.c', 'gains.c', 'merge.c', 'merged_sides.c', 'peft_config.c', 'placing.c',
  'spellings.c')
