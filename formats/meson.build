subdir('codecs')

formats_sources = files('formats.c', 'metadata_listing.c', 'tokenizer_diff.c', 'vector_file.c')
subdir('layouts')
subdir('rows')
subdir('files')
subdir('tokenizer')
subdir('model')
subdir('adapter')
subdir('onnx')
subdir('checkpoint')
subdir('safetensors')
subdir('pytorch')
subdir('gguf')
subdir('npu')
subdir('q4nx')
subdir('container')

formats_uses = [geometry_dep, golden_dep, codecs_dep, zlib]
