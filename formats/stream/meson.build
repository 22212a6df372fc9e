formats_sources += files(
  'checks.c', 'digests.c', 'gpu_values.c', 'origin_check.c', 'part_window.c', 'piece.c', 'prove.c',
  'sanity.c', 'slab.c', 'tied_head.c', 'value_digest.c', 'values.c', 'walk.c', 'zero_runs.c')
