#include "formats/model/importance.h"

static bool load_row(struct pt_importance_row *row, const struct pt_plan *plan,
                     const struct pt_target *target, uint64_t matrix)
{
    size_t columns = pt_target_columns(target);
    row->of = (struct pt_importance){0};
    if (!target->importance.entry)
        plan->run->decoders->decode[PT_BF16](target->importance.estimate, row->values, columns);
    else if (pt_read_imatrix(plan->options.imatrix, target->importance.entry, target->shape, matrix,
                             row->values))
        pt_normalise_importance(row->values, columns);
    else
        return false;
    for (size_t i = 0; i < PT_ENCODING_CHUNK; i++)
        row->values[columns + i] = row->values[i];
    row->of = target->importance;
    row->matrix = matrix;
    return true;
}

bool pt_emphasis_at(struct pt_importance_row *row, const struct pt_plan *plan, const struct pt_target *target,
                    uint64_t first, struct pt_emphasis *emphasis)
{
    const struct pt_importance *importance = &target->importance;
    *emphasis = (struct pt_emphasis){0};
    if (!importance->entry && !importance->estimate)
        return true;
    uint64_t matrix = importance->entry ? first / pt_matrix_elements(target) : 0;
    bool is_loaded = row->of.entry == importance->entry && row->of.estimate == importance->estimate &&
                     row->matrix == matrix;
    /* An estimate is rough, and large values hedge against its faults. */
    *emphasis = (struct pt_emphasis){row->values + first % pt_target_columns(target),
                                     .favours_large = !importance->entry};
    return is_loaded || load_row(row, plan, target, matrix);
}

static bool check_imatrix(const struct pt_plan *plan, uint64_t first_draft)
{
    struct pt_findings *findings = plan->pack->findings;
    struct pt_imatrix_tensor *tensors = pt_alloc(findings, plan->targets.count, sizeof *tensors);
    for (size_t i = 0; tensors && i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        tensors[i] = (struct pt_imatrix_tensor){target->gguf_name, target->shape,
                                                pt_imatrix_expects(target->gguf_name, first_draft)};
    }
    bool ok = tensors && pt_check_imatrix(plan->options.imatrix, tensors, plan->targets.count, findings);
    free(tensors);
    return ok;
}

/* Each norm is asked through one of the matrices that it feeds. */
static const struct pt_target *witnessing_norm(const struct pt_plan *plan, struct pt_target *const *ordered,
                                               const struct pt_target *target)
{
    bool stands_for_norm =
        target->role == PT_MATRIX_QUERY || target->role == PT_MATRIX_QKV || target->role == PT_MATRIX_UP;
    return stands_for_norm && target->importance.entry ? pt_input_norm(plan, ordered, target) : NULL;
}

static bool check_against_norms(const struct pt_plan *plan, struct pt_target *const *ordered)
{
    size_t norms = 0;
    size_t against = 0;
    bool ok = true;
    for (struct pt_target *const *each = ordered; ok && each < ordered + plan->targets.count; each++) {
        const struct pt_target *norm = witnessing_norm(plan, ordered, *each);
        if (!norm)
            continue;
        float *gains = pt_alloc(plan->pack->findings, norm->elements, sizeof *gains);
        bool agrees = true;
        ok = gains && pt_read_target(plan, norm, 0, norm->elements, gains) &&
             pt_compare_imatrix_with_norm(plan->options.imatrix, (*each)->importance.entry, (*each)->shape,
                                          gains, &agrees);
        norms++;
        against += !agrees;
        free(gains);
    }
    if (ok && 2 * against > norms)
        pt_report(plan->pack->findings, PT_WRONG_IMATRIX, plan->options.imatrix->name, NULL,
                  "has the model's shapes, but records inputs that %zu of the model's %zu norms cannot give",
                  against, norms);
    return ok;
}

bool pt_choose_importance(struct pt_plan *plan, struct pt_target *const *ordered, uint64_t first_draft,
                          bool has_rms_norms)
{
    const struct pt_imatrix *imatrix = plan->options.imatrix;
    if (imatrix && !check_imatrix(plan, first_draft))
        return false;
    for (size_t i = 0; imatrix && i < plan->targets.count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        bool is_weighed =
            target->role != PT_MATRIX_FLOAT && pt_target_columns(target) <= PT_MOST_WEIGHED_COLUMNS;
        const struct pt_imatrix_entry *entry =
            is_weighed ? pt_imatrix_find(imatrix, target->gguf_name) : NULL;
        if (is_weighed && !entry && target->role == PT_MATRIX_OUTPUT)
            entry = pt_imatrix_find(imatrix, "output.weight");
        if (entry && pt_imatrix_fits(entry, target->shape))
            target->importance = (struct pt_importance){PT_IMPORTANCE_IMATRIX, .entry = entry};
    }
    if (!plan->options.no_estimate)
        pt_choose_estimates(plan, ordered);
    return !imatrix || !has_rms_norms || !pt_findings_ok(plan->pack->findings) ||
           check_against_norms(plan, ordered);
}
