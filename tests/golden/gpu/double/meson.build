# In a folder of its own, so that only a test which names that folder finds it. Never installed.
cuda_double = shared_library('cuda', 'driver.c', 'image.c', 'kernels.c', 'memory.c',
  soversion: '1', c_args: ptx_path, include_directories: root, dependencies: threads)
