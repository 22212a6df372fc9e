pipeline_sources = []
subdir('open')
subdir('prove')
subdir('repair')
subdir('export')
subdir('fit')
subdir('diff')
subdir('vectors')

pipeline_dep = declare_dependency(
  link_with: static_library('pipeline', formats_sources, pipeline_sources, dependencies: formats_uses),
  dependencies: formats_uses)
