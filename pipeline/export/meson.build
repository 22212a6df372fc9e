pipeline_sources += files(
  'emitter.c', 'export.c', 'pass.c')
