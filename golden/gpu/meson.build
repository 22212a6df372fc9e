gpu_sources = [files('batch.c', 'device.c', 'driver.c', 'lanes.c', 'probes.c', 'self_test.c')]
gpu_uses = [threads, libdl]

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
have_cuda = nvcc.found()
why_no_cuda = get_option('cuda').disabled() ? 'CUDA was turned off with -Dcuda=disabled' : 'nvcc was not found'

# An nvcc that is too old, or that refuses the host's compiler, must not stop a build that did not ask for it.
if have_cuda
  nvcc_chips = run_command(nvcc, '--list-gpu-code', check: false).stdout().split()
  nvcc_trial = run_command(nvcc, '-E', '-arch=compute_75', '-x', 'cu', '/dev/null', '-o', '/dev/null', check: false)
  have_cuda = 'sm_75' in nvcc_chips and nvcc_trial.returncode() == 0
  why_no_cuda = 'nvcc cannot compile for sm_75'
  if not have_cuda and get_option('cuda').enabled()
    error(why_no_cuda + ': ' + nvcc_trial.stderr())
  elif not have_cuda
    warning(why_no_cuda + ', so the kernels are left out: ' + nvcc_trial.stderr())
  endif
endif

if not have_cuda
  gpu_sources += files('no_kernels.c')
  summary('CUDA kernels', 'none: ' + why_no_cuda)
  subdir_done()
endif

cuda_targets = []
foreach chip : nvcc_chips
  number = chip.split('_')[1]
  if number.version_compare('>=75') and (get_option('gpu_architectures') == ['all']
                                         or number in get_option('gpu_architectures'))
    cuda_targets += chip
  endif
endforeach
foreach number : get_option('gpu_architectures')
  if get_option('gpu_architectures') != ['all'] and 'sm_' + number not in cuda_targets
    error('gpu_architectures: @0@ is not a chip from 75 up that this nvcc knows'.format(number))
  endif
endforeach
cuda_targets += 'compute_75'
summary('CUDA kernels', ' '.join(cuda_targets))

nvcc_release = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0].split('.')
cuda_toolkit = 1000 * nvcc_release[0].to_int() + 10 * nvcc_release[1].to_int()

# Exact floats: nothing fused, subnormals kept, division rounded.
nvcc_command = [nvcc, '--fmad=false', '--ftz=false', '--prec-div=true', '-I', meson.project_source_root()]
if get_option('werror')
  nvcc_command += ['-Werror', 'all-warnings']
endif
nvcc_files = ['-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@']

cuda_declarations = custom_target('driver_check', input: 'driver_check.h', output: 'driver_check.o',
  depfile: 'driver_check.d', command: nvcc_command + ['-x', 'c', '-c'] + nvcc_files)

# Every chip's code is assembled from this one PTX, which is also what the tests examine.
cuda_ptx = custom_target('kernels_ptx', input: 'kernels.cu', output: 'kernels.ptx', depfile: 'kernels.d',
  command: nvcc_command + ['--ptx', '-arch=compute_75'] + nvcc_files)
cuda_fatbin = custom_target('kernels_fatbin', input: cuda_ptx, output: 'kernels.fatbin', depends: cuda_declarations,
  command: nvcc_command + ['--fatbin', '-gencode', 'arch=compute_75,code=[@0@]'.format(','.join(cuda_targets)),
                           '-Xptxas', '--warn-on-local-memory-usage,--warn-on-spills', '@INPUT@', '-o', '@OUTPUT@'])
gpu_sources += custom_target('kernels_image', input: cuda_fatbin, output: 'kernels_image.c',
  command: [import('python').find_installation(), files('../../scripts/lib/embed_kernels.py'), '@INPUT@', '@OUTPUT@',
            cuda_toolkit.to_string(), ' '.join(cuda_targets)])
