pipeline_sources += files(
  'batch_choices.c', 'choice.c', 'companion_checks.c', 'comparison.c', 'discover.c', 'download.c', 'file_digest.c',
  'folder_choices.c', 'git_clone.c', 'hub_cache.c', 'listing.c', 'looking_ahead.c', 'model_name.c', 'needs.c',
  'older_snapshots.c', 'ollama.c', 'open_pack.c', 'origin.c', 'passed_over.c', 'repair_advice.c', 'select.c',
  'token_lists.c', 'traces.c')
