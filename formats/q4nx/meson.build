formats_sources += files('config.c', 'families.c', 'matrices.c', 'reader.c', 'samples.c', 'witnesses.c')
