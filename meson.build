project('packtool', 'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=release'])

cc = meson.get_compiler('c')

# Contraction would fuse a multiply and an add, and so change decoded bits from one machine to the next.
add_project_arguments('-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', '-ffp-contract=off', language: 'c')
add_project_arguments(
  cc.get_supported_arguments('-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wvla', '-Wformat=2',
                             '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wundef'),
  language: 'c')

root = include_directories('.')
libm = cc.find_library('m', required: false)

# Each folder uses only those before it.
subdir('base')
subdir('geometry')
subdir('golden')
subdir('formats')
subdir('pipeline')
subdir('cli')

version_arg = '-DPT_VERSION="@0@"'.format(meson.project_version())
packtool = executable('packtool', cli_sources,
  c_args: version_arg,
  dependencies: pipeline_dep,
  install: true)

subdir('cli/packaging')

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
endif
