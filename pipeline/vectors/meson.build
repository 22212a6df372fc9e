pipeline_sources += files(
  'compare.c', 'declare.c', 'inputs.c', 'layers.c', 'op_attention_keys.c', 'op_compressor.c',
  'op_fp8_ds_mla.c', 'op_linear.c', 'op_ngram_ids.c', 'op_ple_conv.c', 'outputs.c', 'pages.c', 'projection.c',
  'vectors.c', 'weights.c')
