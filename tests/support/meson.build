# The builders use nothing of packtool, so that its readers are checked against the formats, not against itself.
builders_dep = declare_dependency(
  link_with: static_library('builders',
    'families.c', 'files.c', 'gguf.c', 'imatrix.c', 'lora.c', 'model.c', 'pytorch.c', 'safetensors.c', 'scratch.c', 'types.c',
    dependencies: libm, include_directories: root),
  include_directories: root)

support_uses = [builders_dep, pipeline_dep, cmocka]
# Test programs spend their time in packtool and in the builders, so optimising them costs more than it saves.
# lld links them four times as fast.
support_dep = declare_dependency(
  compile_args: '-O0',
  link_args: cc.get_supported_link_arguments('-fuse-ld=lld'),
  link_with: static_library('support', 'command.c', 'digest.c', 'hub.c', 'offline.c', 'packs.c', 'test.c',
    c_args: ['-DPACKTOOL_PATH="@0@"'.format(packtool.full_path()),
             '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root())],
    dependencies: support_uses),
  dependencies: support_uses)

# For test(), as `kwargs: tap`. The exit code decides: cmocka 1.1.5 prints a skip as "not ok", which meson's
# own reader of TAP counts as a failure.
# The ordinary tests keep off a developer's GPU.
tap = {'env': {'CMOCKA_MESSAGE_OUTPUT': 'TAP', 'CUDA_VISIBLE_DEVICES': '-1'}, 'depends': packtool, 'timeout': 300}

# These long tests are also in the suite `sweeps`, which CI runs only under the sanitizers. out_of_memory is not
# among them, since an arena allocates differently there.
sweeps = ['io_failures', 'signals', 'other_programs', 'readers', 'archive_faults', 'batch_faults', 'gpu_failures',
          'large_families', 'published_packs']

failing_allocations = {
  'sources': files('allocations.c'),
  'link_args': '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=aligned_alloc',
}
