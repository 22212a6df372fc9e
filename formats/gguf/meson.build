formats_sources += files(
  'account_keys.c', 'adapter.c', 'chat_templates.c', 'config.c', 'files.c', 'header.c', 'imatrix_file.c', 'keys.c',
  'head_keys.c', 'rerank_prompt.c', 'metadata.c', 'projector.c', 'reader.c',
  'rope_from_keys.c', 'rope_to_keys.c', 'source_keys.c', 'targets.c', 'tensors.c', 'tokenizer_files.c',
  'tokenizer_from_keys.c', 'tokenizer_to_keys.c', 'type_ids.c', 'wanted_types.c', 'writer.c',
  'card_keys.c', 'edits.c', 'key_values.c', 'known_keys.c', 'new_tokenizer.c')
