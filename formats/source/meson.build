formats_sources += files(
  'choice.c', 'discover.c', 'file_names.c', 'folder_choices.c', 'glimpse.c', 'hub_cache.c', 'open_model.c',
  'open_pack.c', 'part_name.c', 'paths.c', 'routing.c', 'side_files.c', 'sides.c')
