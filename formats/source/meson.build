formats_sources += files('choice.c', 'glimpse.c', 'open_model.c', 'part_name.c', 'routing.c', 'side_files.c', 'sides.c')
