# These need only base/, so a fuzzer can link them alone.
batch_parser_sources = files('list.c', 'lock_file.c', 'record.c')

cli_sources += batch_parser_sources + files(
  'command.c', 'files.c', 'gather.c', 'job.c', 'lock.c', 'names.c', 'other_sources.c', 'report.c', 'report_json.c',
  'report_junit.c', 'report_markdown.c', 'report_table.c', 'resume.c', 'shard.c', 'ownership.c')
