#include "formats/model/imatrix_weights.h"

#include "formats/files/sides.h"
#include "geometry/matrix_roles.h"

/* Only the canonical list tells whether a tensor holds what the settings give. */
static bool find_implied(const struct pt_pack *pack, bool *is_implied)
{
    struct pt_weights canonical;
    bool ok = pt_list_weights(&canonical, pack, PT_WEIGHTS_KEPT_BY_ALL);
    for (size_t i = 0; ok && i < canonical.list.count; i++) {
        const struct pt_weight *weight = &canonical.list.items[i];
        if (weight->is_implied && weight->part_count)
            is_implied[pt_pack_index_of(pack, weight->parts->source)] = true;
    }
    pt_weights_free(&canonical);
    return ok;
}

bool pt_list_imatrix_weights(struct pt_weights *weights, const struct pt_pack *pack)
{
    *weights = (struct pt_weights){0};
    if (!pt_has_config_in_header(pack) && !pt_converts(pt_applied_family(pack)))
        return pt_fail_advised(
            pack->findings, PT_NOT_EXPORTABLE, "Compare two GGUF files, or leave --imatrix out.", NULL, NULL,
            "an imatrix goes by GGUF's names, and no family's rules give them for this pack");
    bool *is_implied = pt_alloc(pack->findings, pack->tensors.count, sizeof *is_implied);
    bool ok =
        is_implied && find_implied(pack, is_implied) && pt_list_weights(weights, pack, PT_WEIGHTS_FOR_GGUF);
    size_t kept = 0;
    for (size_t i = 0; ok && i < weights->list.count; i++) {
        struct pt_weight weight = weights->list.items[i];
        if (weight.part_count == 0)
            continue;
        weight.is_implied = is_implied[pt_pack_index_of(pack, weight.parts->source)];
        weights->list.items[kept++] = weight;
    }
    weights->list.count = kept;
    pt_sort(weights->list.items, kept, sizeof(struct pt_weight), pt_compare_names);
    free(is_implied);
    return ok;
}

static uint64_t layers_that_run(const struct pt_weights *weights)
{
    uint64_t layers = weights->family ? weights->model.layers : PT_NO_LAYER;
    for (size_t i = 0; i < weights->list.count; i++) {
        struct pt_layered_name split = pt_split_layer(weights->list.items[i].name);
        if (pt_after_prefix(split.rest, "nextn."))
            layers = PT_MIN(layers, split.layer);
    }
    return layers;
}

bool pt_check_imatrix_weights(const struct pt_imatrix *imatrix, const struct pt_weights *weights)
{
    struct pt_imatrix_tensor *tensors = pt_alloc(imatrix->findings, weights->list.count, sizeof *tensors);
    uint64_t layers = layers_that_run(weights);
    for (size_t i = 0; tensors && i < weights->list.count; i++) {
        const struct pt_weight *weight = &weights->list.items[i];
        tensors[i] =
            (struct pt_imatrix_tensor){weight->name, weight->shape, pt_imatrix_expects(weight->name, layers)};
    }
    bool ok = tensors && pt_check_imatrix(imatrix, tensors, weights->list.count, imatrix->findings);
    free(tensors);
    return ok;
}

const struct pt_imatrix_entry *pt_imatrix_entry_of(const struct pt_imatrix *imatrix,
                                                   const struct pt_weights *weights,
                                                   const struct pt_weight *weight)
{
    const struct pt_imatrix_entry *entry = pt_imatrix_find(imatrix, weight->name);
    if (!entry && pt_equal(weight->name, "token_embd.weight") && !pt_weight_named(weights, "output.weight"))
        entry = pt_imatrix_find(imatrix, "output.weight");
    return entry && pt_imatrix_fits(entry, weight->shape) ? entry : NULL;
}
