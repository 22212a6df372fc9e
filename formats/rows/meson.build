formats_sources += files(
  'carry.c', 'digests.c', 'npy.c', 'part_window.c', 'piece.c', 'slab.c', 'tied_head.c', 'values.c', 'walk.c')
