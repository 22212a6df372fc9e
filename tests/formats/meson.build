subdir('codecs')
subdir('layouts')
subdir('tokenizer')
subdir('safetensors')
subdir('pytorch')
subdir('gguf')
subdir('npu')
subdir('q4nx')
subdir('container')

test('public_files', executable('test_public_files', 'test_public_files.c', dependencies: support_dep),
  suite: 'formats', kwargs: tap)
