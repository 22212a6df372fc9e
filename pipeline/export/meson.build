pipeline_sources += files(
  'carry.c', 'emitter.c', 'export.c', 'pass.c', 'quantisation.c', 'survey.c', 'types.c')
