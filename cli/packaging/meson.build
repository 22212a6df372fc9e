# The man page and the completions are written from the program's own tables of commands and options.
if not meson.can_run_host_binaries()
  warning('This cross build cannot run what it builds, so the man page and the completions are left out')
  alias_target('installed-files', packtool)
  subdir_done()
endif

# It is packtool with another entry point.
fill = executable('fill', 'fill.c', 'man_page.c', 'completions.c',
  objects: packtool.extract_all_objects(recursive: false),
  c_args: version_arg,
  link_args: '-Wl,--wrap=main',
  dependencies: pipeline_dep)

data = get_option('datadir')
installed = [packtool]
foreach row : [
  ['packtool.1.in', 'packtool.1', get_option('mandir') / 'man1'],
  ['packtool.bash.in', 'packtool', data / 'bash-completion/completions'],
  ['packtool.zsh.in', '_packtool', data / 'zsh/site-functions'],
  ['packtool.fish.in', 'packtool.fish', data / 'fish/vendor_completions.d'],
]
  installed += custom_target(row[0].underscorify(), input: row[0], output: row[1],
    command: fill, feed: true, capture: true, install: true, install_dir: row[2])
endforeach
alias_target('installed-files', installed)

install_data('../../README.md', '../../CHANGELOG.md', '../../CONTRIBUTING.md', install_dir: data / 'doc/packtool')
install_subdir('../../docs', install_dir: data / 'doc/packtool')
install_subdir('../../geometry/families', install_dir: data / 'doc/packtool/geometry')
