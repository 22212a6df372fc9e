formats_sources += files('edits.c', 'files.c', 'header.c', 'reader.c', 'writer.c')
