cli_sources = files(
  'diff.c', 'dump.c', 'export.c', 'golden.c', 'help.c', 'import.c', 'main.c', 'measure.c', 'options.c',
  'option_table.c', 'other_words.c', 'pass.c', 'progress.c', 'projector.c',
  'report_account.c', 'report_adapter.c', 'report_diff.c', 'report_export.c', 'report_facts.c',
  'report_findings.c', 'report_fit.c', 'report_json.c', 'report_model.c', 'report_proofs.c',
  'report_quantising.c', 'report_summary.c', 'report_tensors.c', 'report_metadata.c', 'report_text.c',
  'repair.c', 'restore.c', 'terminal.c', 'verify.c')
subdir('batch')
