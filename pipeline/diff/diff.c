#include "pipeline/diff/diff.h"

#include <inttypes.h>
#include <math.h>

#include "formats/files/sides.h"
#include "formats/model/account.h"
#include "formats/model/config.h"
#include "pipeline/diff/importance.h"
#include "pipeline/prove/pack_proof.h"

static const struct pt_weight *end_of(const struct pt_weights *weights, enum pt_tensor_role role)
{
    const char *name = role == PT_FOR_HEAD ? weights->pack->tied_head : weights->pack->tied_embedding;
    return weights->family ? pt_weight_for(weights, role) : name ? pt_weight_named(weights, name) : NULL;
}

/* What `side`, which lacks `head`, computes its logits with; or NULL. */
static const struct pt_weight *tied_stand_in(const struct pt_diff *diff, size_t side,
                                             const struct pt_weight *head, const struct pt_weight *other_head)
{
    if (head != other_head ||
        cJSON_IsFalse(pt_config_value(pt_text_config(diff->configs[side]), "tie_word_embeddings")))
        return NULL;
    const struct pt_weight *embedding = end_of(&diff->weights[!side], PT_FOR_EMBEDDING);
    embedding = embedding ? pt_weight_named(&diff->weights[side], embedding->name) : NULL;
    return embedding && pt_shape_equal(embedding->shape, head->shape) ? embedding : NULL;
}

static bool are_of_one_kind(const struct pt_diff *diff)
{
    return pt_has_config_in_header(diff->weights[0].pack) == pt_has_config_in_header(diff->weights[1].pack);
}

/* A converter crops RoBERTa's positions, and its file is then read as a family with no unused rows. */
static bool crop_unused_rows(struct pt_weights *weights, const struct pt_weights *others)
{
    for (size_t i = 0; i < weights->list.count; i++) {
        struct pt_weight *own = &weights->list.items[i];
        const struct pt_weight *other = own->group && own->group->unused && own->part_count == 1
                                            ? pt_weight_named(others, own->name)
                                            : NULL;
        if (!other || own->parts->copy.pattern || own->parts->copy.count != other->elements ||
            pt_shape_equal(own->shape, other->shape))
            continue;
        struct pt_placement part = *own->parts;
        part.copy.to = 0;
        own->shape = other->shape;
        own->elements = other->elements;
        own->parts = pt_arena_copy(&weights->arena, &part, 1, sizeof part);
        if (!own->parts)
            return false;
    }
    return true;
}

static bool pair_weights(struct pt_diff *diff)
{
    const struct pt_weight *heads[] = {end_of(&diff->weights[0], PT_FOR_HEAD),
                                       end_of(&diff->weights[1], PT_FOR_HEAD)};
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < diff->weights[side].list.count; i++) {
            const struct pt_weight *own = &diff->weights[side].list.items[i];
            const struct pt_weight *other = pt_weight_named(&diff->weights[!side], own->name);
            if (other ? side == 1 : pt_is_buffer(own->name) || (own->is_implied && !are_of_one_kind(diff)))
                continue;
            struct pt_pair *pair = PT_APPEND(&diff->pairs, diff->arena.findings);
            if (!pair)
                return false;
            *pair = (struct pt_pair){.name = own->name,
                                     .relative_rms = NAN,
                                     .largest_error = NAN,
                                     .cosine = NAN,
                                     .weighted_rms = NAN};
            if (!other) {
                other = tied_stand_in(diff, !side, own, heads[side]);
                pair->is_tied = other != NULL;
            }
            pair->weights[side] = own;
            pair->weights[!side] = other;
            pair->likeness = !other                                     ? side ? PT_ONLY_IN_B : PT_ONLY_IN_A
                             : pt_shape_equal(own->shape, other->shape) ? PT_NOT_COMPARED
                                                                        : PT_SHAPES_DIFFER;
        }
    }
    return true;
}

/* These tensors stand for settings that a config file states, so a list of weights leaves them out. */
static bool add_rope_tables(struct pt_weights *weights)
{
    size_t count = 0;
    const struct pt_named_tensor *tables = pt_pack_find_prefix(weights->pack, "rope_", &count);
    size_t listed = weights->list.count;
    for (size_t i = 0; i < count; i++) {
        const struct pt_tensor *table = tables[i].tensor;
        if (pt_search(&table->name, weights->list.items, listed, sizeof(struct pt_weight), pt_compare_names))
            continue;
        struct pt_weight weight = pt_whole_weight(table, &weights->arena);
        if (!weight.parts || !PT_PUSH(&weights->list, weights->pack->findings, weight))
            return false;
    }
    pt_sort(weights->list.items, weights->list.count, sizeof(struct pt_weight), pt_compare_names);
    return true;
}

/* The comparison reads no digests, so a container is proved first. */
static bool check_container(const struct pt_pack *pack, const struct pt_run *run)
{
    struct pt_proof proof = {0};
    bool ok = !pack->container || pt_verify_pack(pack, run, NULL, &proof);
    pt_proof_free(&proof);
    return ok;
}

/* A container's proof has said so already, and a stand-in has its own pair. */
static void report_nonfinite(const struct pt_diff *diff, const struct pt_pair *pair)
{
    for (size_t side = 0; side < 2; side++) {
        const struct pt_pack *pack = diff->weights[side].pack;
        const struct pt_weight *weight = pair->weights[side];
        if (pair->sums.nonfinite[side] && !pack->container && pt_equal(weight->name, pair->name))
            pt_report(pack->findings, PT_NON_FINITE,
                      pt_pack_file_of(pack, weight->part_count ? weight->parts->source : pack->tensors.items),
                      pair->name, "is NaN or infinite in %" PRIu64 " of its %" PRIu64 " values",
                      pair->sums.nonfinite[side], weight->elements);
    }
}

static int worst_first(const void *first, const void *second)
{
    const struct pt_pair *a = first;
    const struct pt_pair *b = second;
    if (a->likeness != b->likeness)
        return a->likeness < b->likeness ? -1 : 1;
    if (a->likeness == PT_VALUES_DIFFER && a->weighted_rms != b->weighted_rms)
        return a->weighted_rms > b->weighted_rms ? -1 : 1;
    return strverscmp(a->name, b->name);
}

bool pt_diff_packs(struct pt_diff *diff, const struct pt_pack *a, const struct pt_pack *b,
                   const struct pt_imatrix *imatrix, const struct pt_run *run)
{
    *diff = (struct pt_diff){.arena.findings = a->findings, .imatrix = imatrix};
    const struct pt_pack *packs[] = {a, b};
    /* To rename the weights of one side alone would part names that are the same. */
    enum pt_weights_form form = !a->family_rules || !b->family_rules ? PT_WEIGHTS_AS_STORED
                                : pt_has_config_in_header(a) == pt_has_config_in_header(b)
                                    ? PT_WEIGHTS_UNIFORM
                                    : PT_WEIGHTS_KEPT_BY_ALL;
    if (a->family_rules != b->family_rules && (a->family_rules ? a : b)->rules->is_supplied)
        pt_report(a->findings, PT_SUPPLIED_FAMILY, NULL, NULL,
                  "only one pack follows %s, so their names may differ; give it with --family",
                  (a->family_rules ? a : b)->rules->sources->name);
    bool both_have_tables = pt_has_config_in_header(a) && pt_has_config_in_header(b);
    bool ok = true;
    for (size_t side = 0; side < 2 && a->findings->status != PT_STATUS_ERROR; side++) {
        if (check_container(packs[side], run) &&
            (imatrix ? pt_list_imatrix_weights(&diff->weights[side], packs[side])
                     : pt_list_weights(&diff->weights[side], packs[side], form)) &&
            pt_list_modules(diff, side, form == PT_WEIGHTS_KEPT_BY_ALL) &&
            (!both_have_tables || add_rope_tables(&diff->weights[side])))
            diff->configs[side] = pt_model_config(&diff->weights[side], false);
        ok &= diff->configs[side] != NULL;
    }
    for (size_t side = 0; ok && diff->configs[1] && form == PT_WEIGHTS_KEPT_BY_ALL && side < 2; side++)
        ok = crop_unused_rows(&diff->weights[side], &diff->weights[!side]);
    if (!ok || !diff->configs[1] || !pair_weights(diff) || (imatrix && !pt_assign_entries(diff)) ||
        !pt_compare_pairs(diff, run) || !pt_check_sources_unchanged(a) || !pt_check_sources_unchanged(b) ||
        (imatrix && !pt_file_check_unchanged(&imatrix->file, imatrix->findings)))
        return false;
    for (size_t i = 0; i < diff->pairs.count; i++) {
        report_nonfinite(diff, &diff->pairs.items[i]);
        diff->counts[diff->pairs.items[i].likeness]++;
    }
    pt_sum_up_importance(diff);
    pt_sort(diff->pairs.items, diff->pairs.count, sizeof *diff->pairs.items, worst_first);
    return pt_list_layers(diff) && pt_compare_settings(diff) && pt_compare_companions(diff) &&
           !a->findings->out_of_memory.message && !b->findings->out_of_memory.message;
}

bool pt_add_deciding(struct pt_diff *diff, const char *what)
{
    return what && PT_PUSH(&diff->deciding, diff->arena.findings, what);
}

void pt_diff_free(struct pt_diff *diff)
{
    for (size_t side = 0; side < 2; side++) {
        pt_weights_free(&diff->weights[side]);
        cJSON_Delete(diff->configs[side]);
    }
    free(diff->pairs.items);
    free(diff->layers.items);
    free(diff->settings.items);
    free(diff->deciding.items);
    pt_arena_free(&diff->arena);
}

bool pt_pair_passes(const struct pt_pair *pair, double tolerance)
{
    return pair->likeness >= PT_VALUES_EQUAL ||
           (pair->likeness == PT_VALUES_DIFFER && tolerance > 0 && pair->weighted_rms <= tolerance);
}

static void describe_values(const struct pt_pair *pair, double tolerance, struct pt_text *text)
{
    const char *figure = pair->entry ? "weighted" : "relative";
    if (pair->sums.unmeasured)
        pt_text_format(text, "differs at %" PRIu64 " place%s where a side is NaN or infinite",
                       pair->sums.unmeasured, pt_plural(pair->sums.unmeasured));
    else if (!pair->sums.differing)
        pt_text_add(text, "differs in its bytes, which packtool cannot decode");
    else if (isinf(pair->relative_rms) && pair->sums.aa == 0)
        pt_text_add(text, "is all zero in A, and not in B");
    else if (tolerance > 0)
        pt_text_format(text, "differs by a %s RMS of %.6g, and the tolerance is %g", figure,
                       pair->weighted_rms, tolerance);
    else
        pt_text_format(text, "differs by a %s RMS of %.6g", figure, pair->weighted_rms);
}

/* One finding for the worst of `count` pairs that fail alike: the report lists them all. */
static void report_failure(const struct pt_pair *pair, size_t count, double tolerance,
                           struct pt_findings *findings)
{
    struct pt_text text = {.findings = findings};
    if (pair->likeness == PT_SHAPES_DIFFER)
        pt_text_format(&text, "is %s in A and %s in B", pt_shape_text(pair->weights[0]->shape).text,
                       pt_shape_text(pair->weights[1]->shape).text);
    else if (pair->likeness == PT_VALUES_DIFFER)
        describe_values(pair, tolerance, &text);
    else if (pair->likeness == PT_NOT_COMPARED)
        pt_text_format(&text, "is %s in A and %s in B, which packtool cannot compare",
                       pt_tensor_type_name(pair->weights[0]->parts->source),
                       pt_tensor_type_name(pair->weights[1]->parts->source));
    else
        pt_text_format(&text, "is only in %s", pair->weights[0] ? "A" : "B");
    if (count > 1)
        pt_text_format(&text, "; %zu more fail%s in this way", count - 1, count == 2 ? "s" : "");
    /* One difference settles that the packs differ, whatever else could not be compared. */
    bool is_open = pair->likeness == PT_NOT_COMPARED && pt_findings_ok(findings);
    bool is_measured = pair->likeness == PT_VALUES_DIFFER && isfinite(pair->relative_rms) &&
                       pair->sums.differing && !pair->sums.unmeasured;
    const char *advice = is_open ? NULL
                         : !is_measured
                             ? "No --tolerance allows this. Check that both packs are of one model."
                         : pair->relative_rms >= 1
                             ? "No rounding gives so much. Check that both packs are whole, and of one model."
                             : NULL;
    pt_report_advised(findings, is_open ? PT_UNDECODABLE : PT_DIFFERENT, advice, NULL, pair->name, "%s",
                      pt_text_string(&text));
    pt_text_free(&text);
}

static void report_deciding(const struct pt_diff *diff, struct pt_findings *findings)
{
    enum { MOST_NAMED = 6 };
    struct pt_text text = {.findings = findings};
    for (size_t i = 0; i < PT_MIN(diff->deciding.count, (size_t)MOST_NAMED); i++)
        pt_text_format(&text, "%s%s", i ? ", " : "", diff->deciding.items[i]);
    if (diff->deciding.count > MOST_NAMED)
        pt_text_format(&text, " and %zu more", diff->deciding.count - MOST_NAMED);
    pt_report(findings, PT_DIFFERENT_SETTING, NULL, NULL,
              "the packs differ in %s, which may change the results", pt_text_string(&text));
    pt_text_free(&text);
}

void pt_judge_diff(const struct pt_diff *diff, double tolerance, struct pt_findings *findings)
{
    if (findings->policy.strict && diff->settings.count)
        pt_report_advised(findings, PT_DIFFERENT, "If that is expected, leave out --strict.", NULL, NULL,
                          "the configs differ in %zu setting%s, such as %s", diff->settings.count,
                          pt_plural(diff->settings.count), diff->settings.items[0].key);
    size_t first = 0;
    for (size_t likeness = 0; likeness < PT_LIKENESS_COUNT; first += diff->counts[likeness++]) {
        size_t failing = 0;
        while (failing < diff->counts[likeness] &&
               !pt_pair_passes(&diff->pairs.items[first + failing], tolerance))
            failing++;
        if (failing)
            report_failure(&diff->pairs.items[first], failing, tolerance, findings);
    }
    if (diff->deciding.count)
        report_deciding(diff, findings);
}
