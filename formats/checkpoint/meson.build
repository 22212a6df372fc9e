formats_sources += files(
  'conventions/affine.c', 'conventions/bitsandbytes.c', 'conventions/conventions.c', 'conventions/effects.c',
  'conventions/modules.c', 'conventions/scaled.c', 'conventions/stacks.c', 'conventions/tables.c',
  'exl3/layer.c', 'exl3/matrices.c', 'exl3/sizes.c', 'exl3/witnesses.c', 'checkpoint.c', 'index.c',
  'pickled_sides.c', 'prefixes.c', 'shards.c', 'standing.c', 'wrappers.c')
