pipeline_sources += files('fit.c')
