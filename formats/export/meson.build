formats_sources += files(
  'account_config.c', 'account_files.c', 'account_keys.c', 'account_tensors.c', 'modules.c',
  'carry.c', 'config.c', 'config_from_gguf.c', 'config_from_npu.c', 'config_tree.c', 'emitter.c', 'export.c',
  'gguf_files.c', 'gguf_targets.c', 'llama3_rope.c', 'metadata.c', 'pass.c', 'plan.c', 'quantisation.c',
  'rope_from_gguf.c', 'rope_from_table.c', 'rope_to_gguf.c', 'safetensors_files.c', 'survey.c', 'to_gguf.c', 'to_safetensors.c',
  'types.c', 'weights.c')
