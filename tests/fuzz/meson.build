# One row for each fuzz_NAME.c, with what else its program needs. scripts/fuzz finds them by their files.
fuzz_entries = {
  'adapter': {},
  'archive': {},
  'batch': {
    'sources': '../../cli/main.c', # for its table of commands
    'c_args': ['-Dmain=packtool_main', '-Wno-missing-prototypes'],
    'link_with': static_library('commands', objects: packtool.extract_all_objects(recursive: false))},
  'container': {'sources': container_samples, 'link_args': '-Wl,--wrap=pt_digest_equal'},
  'description': {},
  'export': {},
  'gguf': {},
  'metadata': {},
  'npu': {},
  'pytorch': {},
  'q4nx': {},
  'safetensors': {},
  'sources': {},
  'tokenizer': {},
  'vectors': {},
}

fuzz_harness = static_library('fuzz', 'harness.c', 'input.c', dependencies: samples_dep)
seeds_dep = declare_dependency(
  link_whole: static_library('run_seeds', 'run_seeds.c', dependencies: samples_dep),
  link_with: fuzz_harness,
  dependencies: samples_dep)
foreach name, extras : fuzz_entries
  test('seeds_' + name, executable('seeds_' + name, 'fuzz_' + name + '.c', dependencies: seeds_dep, kwargs: extras),
    suite: 'fuzz', kwargs: tap)
endforeach

if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  libfuzzer_dep = declare_dependency(
    link_whole: static_library('libfuzzer', 'libfuzzer.c', dependencies: samples_dep),
    link_with: fuzz_harness,
    link_args: '-fsanitize=fuzzer',
    dependencies: samples_dep)
  foreach name, extras : fuzz_entries
    executable('fuzz_' + name, 'fuzz_' + name + '.c', dependencies: libfuzzer_dep, kwargs: extras)
  endforeach
endif
