pipeline_sources += files(
  'choice.c', 'companion_checks.c', 'discover.c', 'folder_choices.c', 'git_clone.c', 'hub_cache.c', 'listing.c',
  'ollama.c', 'open_pack.c', 'origin.c', 'passed_over.c', 'select.c',
  'comparison.c', 'download.c', 'file_digest.c', 'needs.c', 'repair_advice.c', 'token_lists.c', 'traces.c', 'looking_ahead.c', 'model_name.c')
