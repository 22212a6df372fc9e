batch_fixture = static_library('batch_fixture', 'fixture.c', dependencies: support_dep)
foreach name : ['sources', 'resume', 'lock', 'shards', 'reports']
  test('batch_' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: batch_fixture,
      dependencies: support_dep),
    suite: 'batch', kwargs: tap)
endforeach

test('batch_verify', executable('test_verify', 'test_verify.c', dependencies: [downloads_dep, archive_builder_dep]),
  suite: 'batch', kwargs: tap)

batch_gpu = executable('test_gpu', 'test_gpu.c', link_with: [batch_fixture, gpu_fixture, cuda_double],
  dependencies: [gpu_samples_dep, support_dep])
if have_cuda
  test('batch_gpu', batch_gpu, suite: 'batch', kwargs: tap)
else
  test('batch_gpu', find_program('sh'), args: ['-c', 'echo "$0"; exit 77', why_no_cuda], suite: 'batch')
endif
