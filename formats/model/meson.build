formats_sources += files(
  'account_config.c', 'account_files.c', 'account_tensors.c', 'config.c', 'config_tree.c', 'llama3_rope.c',
  'heads.c', 'module_files.c',
  'modules.c', 'plan.c', 'quantisation.c', 'type_survey.c', 'types.c', 'forms.c', 'weights.c',
  'estimate.c', 'imatrix.c', 'imatrix_weights.c', 'importance.c', 'mix.c', 'recipes.c', 'samples.c', 'target_values.c',
  'edits.c', 'folding.c', 'footprint.c', 'projector.c', 'projector_joining.c')
