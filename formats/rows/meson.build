formats_sources += files(
  'affine.c', 'carry.c', 'carry_groups.c', 'codec.c', 'digests.c', 'encoding.c', 'gather.c', 'jobs.c', 'nested.c',
  'npy.c', 'part_window.c', 'piece.c', 'scaled.c', 'slab.c', 'strided.c', 'table.c', 'tied_head.c', 'trellis.c',
  'update.c', 'values.c', 'walk.c')
