formats_sources += files(
  'graph.c')
