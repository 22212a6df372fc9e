samples_uses = [quantised_dep, npu_builder_dep, q4nx_builder_dep, archive_builder_dep, downloads_dep]
samples_dep = declare_dependency(
  link_with: static_library('samples', 'download_samples.c', 'samples.c', dependencies: samples_uses),
  dependencies: samples_uses)

wrapped = ['main', 'open64', 'pread64', 'pwrite64', 'ftruncate64', 'fsync', 'close', 'rename', 'renameat2', 'linkat',
           'mkdir', 'remove', 'statvfs64', 'fstatvfs64', 'openat64', 'stat64', 'lstat64', 'fstat64', 'fstatat64',
           'readlinkat', 'opendir', 'fdopendir', 'readdir64', 'malloc', 'calloc', 'realloc', 'reallocarray',
           'aligned_alloc', 'vasprintf', 'deflateInit_', 'inflateInit_', 'pthread_create', 'pt_compile_family']
injector = static_library('injector', 'inject.c', 'writers.c', dependencies: samples_dep)
repairs = static_library('repairs', 'repairs.c', dependencies: downloads_dep)
foreach name : ['io_failures', 'out_of_memory', 'signals', 'other_programs', 'readers', 'archive_faults',
                'batch_faults', 'repair_downloads']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      objects: packtool.extract_all_objects(recursive: false),
      link_with: [injector, repairs], link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
      dependencies: samples_dep),
    suite: ['faults'] + (name in sweeps ? ['sweeps'] : []), kwargs: tap)
endforeach

foreach name : ['limits', 'properties', 'threads']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: samples_dep), suite: 'faults', kwargs: tap)
endforeach

foreach name : ['against', 'repair', 'repair_edits']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: repairs, dependencies: downloads_dep),
    suite: 'faults', kwargs: tap)
endforeach
