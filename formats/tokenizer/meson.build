formats_sources += files(
  'added_tokens.c', 'bulk_json.c', 'chat_templates.c', 'json_files.c', 'llama_cpp.c', 'pipeline.c',
  'pre_tokenizers.c', 'rebuilt_files.c', 'roles.c', 'scores.c', 'sentencepiece.c', 'template_syntax.c',
  'vocabulary.c')
