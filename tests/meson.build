subdir('support')
counted_reads = {'sources': files('support/reads.c'), 'link_args': '-Wl,--wrap=pread64'}
subdir('base')
subdir('formats')
subdir('geometry')
subdir('golden')
subdir('pipeline')
subdir('cli')
subdir('faults')
subdir('fuzz')
subdir('frozen')

executable('make-sample', 'make_sample.c', dependencies: npu_builder_dep)
