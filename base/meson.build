# The decoders need only this part of base/, and no third-party library, so that they cross-build alone.
cpu_dep = declare_dependency(
  link_with: static_library('cpu', 'cpu.c', include_directories: root),
  include_directories: root)

cjson = dependency('libcjson', include_type: 'system')
xxhash = dependency('libxxhash')
zlib = dependency('zlib')
libarchive = dependency('libarchive')
# It is loaded at run time, by the commands that need it.
libcurl_headers = dependency('libcurl', version: '>=7.62').partial_dependency(compile_args: true, includes: true)
libdl = cc.find_library('dl', required: false)
threads = dependency('threads')

# The run-time dispatcher doubles XXH3's speed. It is x86 only, and not in every build of the library.
base_args = []
if cc.has_function('XXH3_128bits_withSeed_dispatch', prefix: '#include <xxh_x86dispatch.h>', dependencies: xxhash)
  base_args += '-DPT_HAVE_XXH_DISPATCH'
endif

base_uses = [cpu_dep, cjson, xxhash, zlib, libarchive, dependency('libcrypto'), libcurl_headers, libdl, threads, libm]
base_dep = declare_dependency(
  link_with: static_library('base',
    'archive/kind.c', 'archive/members.c', 'archive/stream.c', 'archive/tree.c',
    'archive/zip_record.c',
    'hub/blocks.c', 'hub/curl.c', 'hub/fetcher.c', 'hub/files.c', 'hub/http.c', 'hub/name.c', 'hub/ranges.c', 'hub/refusals.c',
    'hub/repository.c', 'hub/request.c', 'hub/settings.c', 'hub/source.c',
    'correlation.c', 'cursor.c', 'disk.c', 'protobuf.c', 'file.c', 'findings.c', 'folder.c', 'hash.c',
    'json.c', 'json_scanner.c', 'json_writer.c', 'memory.c', 'name_sort.c',
    'output_access.c', 'output_aside.c', 'output_file.c', 'output_folder.c', 'output_merge.c', 'output_steps.c',
    'sha.c', 'signals.c', 'spelling.c', 'spool.c', 'text.c', 'text_file.c', 'window.c',
    c_args: base_args, dependencies: base_uses),
  dependencies: base_uses)
