# One run for each level, so that a level the CPU lacks shows as skipped. Another architecture's is not run.
cpu_levels = ['portable']
if host_machine.cpu_family() in vector_levels
  cpu_levels += vector_levels[host_machine.cpu_family()][0]
endif

codec_tests = {'decoders': [], 'encoders': [], 'searches': [], 'screens': [], 'affine': [], 'trellis': [],
               'trellis_vectors': [dependency('libcrypto'), cjson]}

codec_programs = []
foreach name, libraries : codec_tests
  codec_test = executable('test_' + name, 'test_' + name + '.c', 'harness.c',
    c_args: ['-DLEVELS_TESTED=@0@'.format(cpu_levels.length()),
             '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root())],
    dependencies: [codecs_dep, golden_dep, cmocka, libm] + libraries)
  codec_programs += codec_test
  foreach level : cpu_levels
    test(name + '_' + level, codec_test, args: level, kwargs: tap, suite: 'codecs')
  endforeach
endforeach
alias_target('codec-tests', codec_programs)

foreach name : ['bench_decode', 'bench_encode']
  executable(name, name + '.c', dependencies: [codecs_dep, libm, libdl])
endforeach
