types_dep = declare_dependency(
  link_with: static_library('types', 'types.c', include_directories: root),
  include_directories: root)

geometry_dep = declare_dependency(
  link_with: static_library('geometry',
    'stored_findings.c', 'config.c', 'family.c', 'file_map.c', 'formula.c', 'ledger.c', 'model_config.c', 'model_dimensions.c', 'model_gguf.c',
    'gguf_names.c', 'model_settings.c', 'model_shapes.c',
    'layers.c', 'ngram.c', 'ngram_witnesses.c', 'padding.c', 'parameters.c', 'layer_context.c',
    'layer_count.c', 'npu_block.c', 'pack.c', 'quantised.c', 'tensor.c',
    'codecs/affine.c', 'codecs/codec.c', 'codecs/scaled.c', 'codecs/single_plane.c', 'codecs/table.c',
    'codecs/trellis.c',
    'families/decoder.c', 'families/gpt2.c', 'families/llama.c', 'families/mistral.c', 'families/qwen2.c',
    'families/qwen3.c', 'families/gemma.c', 'families/mixtral.c', 'families/phi3.c', 'families/qwen_moe.c',
    'families/common_checks.c', 'families/deepseek_v3.c', 'families/deepseek_v4.c', 'families/gpt_oss.c',
    'families/qwen4_exp.c', 'families/qwen4_exp_gguf.c',
    dependencies: [base_dep, types_dep]),
  dependencies: [base_dep, types_dep])
