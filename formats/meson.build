subdir('codecs')

formats_sources = []
formats_uses = [geometry_dep, golden_dep, codecs_dep, zlib]
subdir('source')
subdir('stream')
subdir('tokenizer')
subdir('export')
subdir('diff')
subdir('vectors')

formats_dep = declare_dependency(
  link_with: static_library('formats',
    'npy.c', 'pack_io.c', 'superseded.c',
    'container/entries.c', 'container/manifest_read.c', 'container/manifest_write.c', 'container/patches.c',
    'container/reader.c', 'container/residue.c', 'container/restore.c', 'container/writer.c',
    'conventions/affine.c', 'conventions/bitsandbytes.c', 'conventions/effects.c', 'conventions/conventions.c',
    'conventions/modules.c', 'conventions/scaled.c', 'conventions/stacks.c', 'conventions/tables.c',
    'exl3/layer.c', 'exl3/matrices.c', 'exl3/sizes.c', 'exl3/witnesses.c',
    'gguf/header.c', 'gguf/keys.c', 'gguf/reader.c', 'gguf/tensors.c', 'gguf/type_ids.c',
    'layouts/exl3.c', 'layouts/gguf_order.c', 'layouts/layout.c', 'layouts/nbits.c', 'layouts/npu_tiles.c',
    'layouts/packed_words.c', 'layouts/transpose.c', 'layouts/verbatim.c',
    'npu/copies.c', 'npu/dimensions.c', 'npu/graph_tensors.c', 'npu/initializers.c', 'npu/metadata.c',
    'npu/names.c', 'npu/reader.c', 'npu/scan.c', 'npu/tail.c', 'npu/token.c', 'npu/token_tensors.c',
    'npu/variant.c', 'npu/witnesses.c',
    'onnx/graph.c',
    'safetensors/header.c', 'safetensors/index.c', 'safetensors/reader.c', 'safetensors/shards.c', 'safetensors/wrappers.c',
    'safetensors/usual.c',
    formats_sources,
    dependencies: formats_uses),
  dependencies: formats_uses)
