golden_ops_sources = files(
  'attention_keys.c', 'compressor.c', 'fp8_ds_mla.c', 'linear.c', 'ngram_ids.c', 'ple_conv.c', 'rope.c',
  'tolerance.c')
