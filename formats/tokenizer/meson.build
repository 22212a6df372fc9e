formats_sources += files(
  'added_tokens.c', 'base64.c', 'byte_level.c', 'charsmap.c', 'classes.c', 'json_files.c', 'json_writing.c',
  'llama_cpp.c', 'merging.c', 'pipeline.c', 'pre_tokenizers.c', 'ranks.c', 'roles.c', 'scores.c',
  'sentencepiece.c', 'stops.c', 'template_syntax.c', 'unigram.c', 'vocabulary.c', 'wordpiece.c',
  'listing.c', 'reading.c', 'template_file.c')

formats_sources += custom_target('pre_tokenizer_table',
  input: 'pre_tokenizers.json', output: 'pre_tokenizer_table.c',
  command: [import('python').find_installation(), files('../../scripts/lib/embed_pre_tokenizers.py'), '@INPUT@',
            '@OUTPUT@'])
