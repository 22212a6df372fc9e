formats_sources += files('edits.c', 'files.c', 'header.c', 'limits.c', 'reader.c', 'side_files.c', 'writer.c')
