# One row for each fuzz_NAME.c, with what else its program needs. scripts/fuzz finds them by their files.
fuzz_entries = {
  'archive': {},
  'batch': {
    'sources': '../../cli/main.c', # for its table of commands
    'c_args': ['-Dmain=packtool_main', '-Wno-missing-prototypes'],
    'link_with': static_library('commands', objects: packtool.extract_all_objects(recursive: false))},
  'container': {'sources': container_samples, 'link_args': '-Wl,--wrap=pt_digest_equal'},
  'export': {},
  'gguf': {},
  'npu': {},
  'safetensors': {},
  'sources': {},
  'tokenizer': {},
  'vectors': {},
}

with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
fuzz_dep = declare_dependency(
  link_whole: static_library('fuzz_driver', with_libfuzzer ? 'libfuzzer.c' : 'run_seeds.c', dependencies: samples_dep),
  link_with: static_library('fuzz', 'harness.c', 'input.c', dependencies: samples_dep),
  link_args: with_libfuzzer ? '-fsanitize=fuzzer' : [],
  dependencies: samples_dep)

foreach name, extras : fuzz_entries
  program = executable('fuzz_' + name, 'fuzz_' + name + '.c', dependencies: fuzz_dep, kwargs: extras)
  if not with_libfuzzer
    test('seeds_' + name, program, suite: 'fuzz', kwargs: tap)
  endif
endforeach
