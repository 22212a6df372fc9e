pipeline_sources += files(
  'checks.c', 'checksums.c', 'gpu_values.c', 'origin_check.c', 'pack_proof.c', 'prove.c', 'routing.c', 'sanity.c',
  'value_digest.c', 'zero_runs.c')
