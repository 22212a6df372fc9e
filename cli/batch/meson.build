cli_sources += files(
  'command.c', 'files.c', 'gather.c', 'job.c', 'list.c', 'lock.c', 'lock_file.c', 'names.c', 'other_sources.c',
  'ownership.c', 'record.c', 'report.c', 'report_json.c', 'report_junit.c', 'report_markdown.c', 'report_table.c',
  'resume.c', 'shard.c')
