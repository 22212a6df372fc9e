formats_sources += files(
  'checks.c', 'digests.c', 'piece.c', 'prove.c', 'slab.c', 'tied_head.c', 'values.c', 'walk.c')
