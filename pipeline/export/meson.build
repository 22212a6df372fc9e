pipeline_sources += files(
  'bands.c', 'emitter.c', 'export.c', 'pass.c', 'replacement.c')
