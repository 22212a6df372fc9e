/* A pack's weights in the form that an importance matrix describes. */
#ifndef PT_FORMATS_MODEL_IMATRIX_WEIGHTS_H
#define PT_FORMATS_MODEL_IMATRIX_WEIGHTS_H

#include "formats/model/imatrix.h"
#include "formats/model/weights.h"

/* Lists those that the pack stores as llama.cpp loads them, sorted by name. For a pack without errors. Free
 * the weights in either case. */
bool pt_list_imatrix_weights(struct pt_weights *weights, const struct pt_pack *pack);
/* The side whose names those weights have. */
#define PT_FORM_OF_IMATRIX PT_FORM_GGUF

/* pt_check_imatrix() for such a list. Its findings are the imatrix's. */
bool pt_check_imatrix_weights(const struct pt_imatrix *imatrix, const struct pt_weights *weights);

/* NULL if there is none that fits. An embedding that is also the output takes the output's. */
const struct pt_imatrix_entry *pt_imatrix_entry_of(const struct pt_imatrix *imatrix,
                                                   const struct pt_weights *weights,
                                                   const struct pt_weight *weight);

#endif
