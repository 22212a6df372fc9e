formats_sources += files(
  'digests.c', 'npy.c', 'part_window.c', 'piece.c', 'slab.c', 'tied_head.c', 'values.c', 'walk.c')
