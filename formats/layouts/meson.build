formats_sources += files(
  'exl3.c', 'gguf_order.c', 'layout.c', 'nbits.c', 'npu_tiles.c', 'packed_words.c', 'transpose.c',
  'verbatim.c')
