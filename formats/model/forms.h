/* One group's weights, from the form that a pack holds to another. */
#ifndef PT_FORMATS_MODEL_FORMS_H
#define PT_FORMATS_MODEL_FORMS_H

#include "formats/model/weights.h"
#include "geometry/layer_context.h"

struct pt_reforming {
    struct pt_weights *weights;
    const struct pt_layer_context *context;
    const struct pt_form *held, *wanted;
    const struct pt_prefix *prefix; /* of the wanted names */
    bool drops_unused;
    bool is_uniform; /* one model must give the same weights from any format */
};

/* Whether the pack has every tensor of the form. With `to_move`, each must also have values and its shape. */
bool pt_holds_form(const struct pt_layer_context *context, const struct pt_form *form, bool to_move);
/* What becomes of a term's values on the way between two rules. It is left alone if they are of one side. */
bool pt_find_step(const struct pt_layer_context *context, struct pt_term_place from, struct pt_term_place to,
                  struct pt_value_step *step);
/* These append to the list of weights. */
bool pt_add_reformed(const struct pt_reforming *reforming);
/* For a form that the pack lacks: what the group `holds`, or else zeros. */
bool pt_add_made(const struct pt_reforming *reforming);
/* Whether a tensor has what its group `holds`. */
bool pt_holds_formula(const struct pt_layer_context *context, const struct pt_group *group,
                      const struct pt_tensor *tensor);
/* All of a small tensor that is decodable. */
bool pt_read_all_values(const struct pt_pack *pack, const struct pt_tensor *tensor, float *values);

#endif
