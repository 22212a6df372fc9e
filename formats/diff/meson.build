formats_sources += files('companions.c', 'compare.c', 'diff.c', 'elements.c', 'layers.c', 'settings.c', 'sums.c')
