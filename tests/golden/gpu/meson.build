# The builders again, apart from the library that needs cmocka.
gpu_samples_uses = [builders_dep, npu_builder_dep, q4nx_builder_dep, pipeline_dep]
gpu_samples_dep = declare_dependency(
  link_with: static_library('gpu_samples', 'samples.c',
    quantised_builders,
    dependencies: gpu_samples_uses),
  dependencies: gpu_samples_uses)
gpu_check = executable('gpu-check', 'check/main.c', 'check/rates.c', dependencies: gpu_samples_dep)

gpu_check_script = find_program('../../../scripts/gpu-check')
gpu_check_arguments = ['--build', meson.project_build_root()]
test('gpu_device', gpu_check_script, args: gpu_check_arguments + ['--quick'], depends: [packtool, gpu_check],
  suite: 'gpu', timeout: 300, is_parallel: false)

ptx_path = '-DPTX_PATH="@0@"'.format(have_cuda ? cuda_ptx.full_path() : '')
test('gpu_kernels',
  executable('test_kernels', 'test_kernels.c', c_args: [ptx_path, '-DWHY_NO_CUDA="@0@"'.format(why_no_cuda)],
    dependencies: support_dep),
  suite: 'gpu', kwargs: tap)

# These are built even without the kernels, so that they stay correct and the linters know their flags.
subdir('double')
gpu_fixture = static_library('gpu_fixture', 'fixture.c',
  c_args: '-DDOUBLE_FOLDER="@0@"'.format(meson.current_build_dir() / 'double'), dependencies: support_dep)
gpu_tests = {
  'gpu_check_script': [find_program('test_gpu_check.sh'), gpu_check_arguments, [packtool, gpu_check, cuda_double]]}
foreach name : ['double', 'pass', 'failures', 'choice']
  gpu_tests += {'gpu_' + name: [
    executable('test_' + name, 'test_' + name + '.c', link_with: [gpu_fixture, cuda_double],
      dependencies: [gpu_samples_dep, support_dep]),
    [], packtool]}
endforeach

foreach name, how : gpu_tests
  if have_cuda
    test(name, how[0], args: how[1], depends: how[2], env: tap['env'], timeout: tap['timeout'],
      suite: ['gpu'] + (name in sweeps ? ['sweeps'] : []))
  else
    test(name, find_program('sh'), args: ['-c', 'echo "$0"; exit 77', why_no_cuda], suite: 'gpu')
  endif
endforeach
