pipeline_sources += files(
  'adapters.c', 'bands.c', 'emitter.c', 'export.c', 'pass.c', 'replacement.c')
