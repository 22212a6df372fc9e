formats_sources += files(
  'companions.c', 'file_ends.c', 'file_names.c', 'listed_parts.c', 'part_name.c', 'paths.c', 'side_files.c',
  'sides.c', 'superseded.c', 'unfinished.c',
  'card.c')
