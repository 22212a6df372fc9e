formats_sources += files(
  'chunks.c', 'exl3.c', 'gguf_order.c', 'layout.c', 'nbits.c', 'npu_tiles.c', 'packed_words.c', 'q4nx.c',
  'transpose.c', 'verbatim.c')
