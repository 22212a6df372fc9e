formats_sources += files('compare.c', 'diff.c', 'elements.c', 'layers.c', 'settings.c', 'sums.c')
