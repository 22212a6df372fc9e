#include "pipeline/prove/sanity.h"

#include <inttypes.h>

#include "geometry/family.h"

/* Quantised weights are bell-shaped around their zero points: the mean distance is under 3, and 5 or more if
 * the codes are really signed. Zero points follow their groups' mean codes, unless the nibbles are mispaired.
 */
static void report_codes(const struct pt_pack *pack, const struct pt_tensor *tensor,
                         const struct pt_observations *seen)
{
    const float most_distance = 4;
    const float least_correlation = 0.5F;
    if (seen->codes.distance > most_distance)
        pt_report(pack->findings, PT_ODD_CODES, pt_pack_file_of(pack, tensor), tensor->name,
                  "has codes that lie more than %.0f from their zero points on average, as signed or random "
                  "codes do",
                  (double)most_distance);
    else if (seen->codes.zero_correlation != 0 && seen->codes.zero_correlation < least_correlation)
        pt_report(pack->findings, PT_ODD_CODES, pt_pack_file_of(pack, tensor), tensor->name,
                  "has zero points that correlate less than %.1f with their groups' mean codes, as those of "
                  "other rows would",
                  (double)least_correlation);
}

/* A vector may well be zero, however many axes of 1 it has: DINOv2's mask token is. */
static bool is_matrix(const struct pt_tensor *tensor)
{
    unsigned long_axes = 0;
    for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
        long_axes += tensor->shape.dims[axis] > 1;
    return long_axes >= 2 && tensor->elements > 0;
}

bool pt_is_matrix_of_weights(const struct pt_tensor *tensor)
{
    return pt_type_info(tensor->type)->type_class != PT_CLASS_INTEGER && is_matrix(tensor);
}

/* Only a family's rules say whether a norm multiplies by its weight, or by 1 plus that. */
static bool is_gain(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    const struct pt_family *family = pt_applied_family(pack);
    if (!pt_converts(family) || tensor->shape.rank != 1 || tensor->elements == 0 ||
        !pt_ends_with(tensor->name, ".weight") ||
        !(strstr(tensor->name, "norm") || strstr(tensor->name, "ln_")))
        return false;
    const struct pt_rule *rule = NULL;
    for (const struct pt_prefix *prefix = family->trunk.prefixes; prefix && !rule; prefix = prefix->next)
        rule = pt_family_match(family, prefix, tensor->name).rule;
    return rule && pt_converts_unchanged(rule->group);
}

/* A mask is zeros and infinities, a bias may shut an output off with minus infinity, and a clamp may be open.
 * A double may only be too large for float32. */
static bool has_honest_infinities(const struct pt_tensor *tensor, const struct pt_observations *seen)
{
    if (seen->nan || !pt_is_unquantised(tensor))
        return false;
    if (tensor->type == PT_F64)
        return true;
    if (pt_ends_with(tensor->name, "weight") || (seen->plus_infinity && pt_ends_with(tensor->name, "bias")))
        return false;
    return !is_matrix(tensor) || !seen->ordinary;
}

/* Masks and clamps hold such values on purpose, and have other names. So does a rope's vector of divisors. */
static void report_huge_values(const struct pt_pack *pack, const struct pt_tensor *tensor,
                               const struct pt_observations *seen)
{
    if (seen->huge && !seen->nonfinite && pt_is_unquantised(tensor) && is_matrix(tensor) &&
        (tensor->type == PT_BF16 || tensor->type == PT_F32) && pt_ends_with(tensor->name, ".weight"))
        pt_report(pack->findings, PT_HUGE_VALUE, pt_pack_file_of(pack, tensor), tensor->name,
                  "is beyond 1e29 in %" PRIu64 " of its %" PRIu64 " values, which no trained weight is",
                  seen->huge, tensor->elements);
}

/* This factor of a LoRA pair stays zero wherever no gradient reached it, as in a tower that saw no picture.
 */
static bool starts_as_zeros(const struct pt_tensor *tensor)
{
    return pt_ends_with(tensor->name, ".lora_B.weight") || pt_ends_with(tensor->name, ".lora_embedding_A");
}

void pt_report_untrained(const struct pt_pack *pack, const struct pt_proof *proof)
{
    if (proof->untrained_factors > 0 && proof->trained_factors == 0)
        pt_report_advised(pack->findings, PT_ALL_ZERO,
                          "It was saved before it was trained, or without its trained values.",
                          pack->map.files.items[0].name, NULL,
                          "is an adapter in which every B is nothing but zeros, so its products add nothing");
}

void pt_report_sanity(const struct pt_pack *pack, const struct pt_tensor *tensor,
                      const struct pt_observations *seen, struct pt_proof *proof)
{
    const char *file = pt_pack_file_of(pack, tensor);
    if (!pt_tensor_is_decodable(tensor)) {
        proof->undecoded_tensors++;
        if (pt_is_unquantised(tensor))
            pt_report(pack->findings, PT_NO_FLOAT32, file, tensor->name,
                      "is %s, which has no float32 reading; it is kept, and its values are not checked",
                      pt_tensor_type_name(tensor));
        return;
    }
    report_codes(pack, tensor, seen);
    report_huge_values(pack, tensor, seen);
    if (seen->nonfinite) {
        bool is_honest = has_honest_infinities(tensor, seen);
        proof->nonfinite_values += seen->nonfinite;
        proof->nonfinite_tensors++;
        pt_report_in_full(pack->findings, PT_NON_FINITE, is_honest ? PT_EXCUSE_STRUCTURAL : PT_EXCUSE_NONE,
                          NULL, file, tensor->name,
                          "is %s as float32 in %" PRIu64 " of its %" PRIu64 " values%s",
                          is_honest ? "infinite" : "NaN or infinite", seen->nonfinite, tensor->elements,
                          is_honest ? ", as a mask or a clamp may be" : "");
    }
    if (starts_as_zeros(tensor)) {
        proof->zero_matrices += !seen->nonzero;
        *(seen->nonzero ? &proof->trained_factors : &proof->untrained_factors) += 1;
    } else if (!seen->nonzero && pt_is_matrix_of_weights(tensor)) {
        proof->zero_matrices++;
        pt_report(pack->findings, PT_ALL_ZERO, file, tensor->name, "is a %s matrix of nothing but zeros",
                  pt_shape_text(tensor->shape).text);
    } else if (!seen->nonzero && is_gain(pack, tensor)) {
        pt_report(pack->findings, PT_ALL_ZERO, file, tensor->name,
                  "is a norm's gain of nothing but zeros, so nothing passes it");
    }
}
