formats_sources += files(
  'entries.c', 'manifest_read.c', 'manifest_write.c', 'patches.c', 'reader.c', 'residue.c', 'restore.c',
  'writer.c')
