formats_sources += files(
  'choice.c', 'discover.c', 'file_names.c', 'folder_choices.c', 'git_clone.c', 'glimpse.c', 'hub_cache.c',
  'ollama.c', 'open_model.c', 'open_pack.c', 'origin.c', 'part_name.c', 'passed_over.c', 'paths.c', 'routing.c',
  'select.c', 'sha.c', 'side_files.c',
  'companions.c', 'companion_checks.c', 'layer_count.c', 'listed_parts.c', 'sides.c', 'token_lists.c', 'unfinished.c')
formats_uses += dependency('libcrypto')
