formats_sources += files(
  'added_tokens.c', 'json_files.c', 'llama_cpp.c', 'pipeline.c', 'pre_tokenizers.c', 'roles.c', 'scores.c',
  'sentencepiece.c', 'template_syntax.c', 'vocabulary.c')
