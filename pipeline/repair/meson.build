pipeline_sources += files('difference.c', 'draft.c', 'keeping.c', 'repair.c', 'zeros.c')
