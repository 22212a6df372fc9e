formats_sources += files(
  'globals.c', 'legacy.c', 'pickle.c', 'reader.c', 'slices.c', 'state_dict.c', 'storages.c', 'ties.c', 'views.c',
  'zip.c')
