subdir('support')
executable('make-sample', 'make_sample.c', dependencies: builders_dep)

subdir('reference')
subdir('codecs')
subdir('npu')
subdir('base')
subdir('geometry')
subdir('formats')
