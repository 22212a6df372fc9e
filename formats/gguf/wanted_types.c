/* The role of each tensor of a GGUF export, and the type that the recipe or the user wants for it. */
#include "base/expression.h"
#include "formats/gguf/gguf.h"
#include "formats/model/importance.h"

struct architecture {
    char name[128];
};

static struct architecture architecture_in(const struct pt_gguf_keys *keys)
{
    struct pt_gguf_string stated;
    struct architecture architecture = {""};
    if (pt_gguf_get_string(keys, "general.architecture", &stated) && stated.size < sizeof architecture.name)
        memcpy(architecture.name, stated.data, stated.size);
    return architecture;
}

/* A key under the architecture. Of one that goes by layer, llama-quantize takes the first. */
static uint64_t count_in(const struct pt_gguf_keys *keys, const char *key, uint64_t absent)
{
    struct pt_gguf_value value;
    double number = 0;
    return pt_gguf_find(keys, pt_architecture_key(architecture_in(keys).name, key).text, &value) &&
                   pt_gguf_next_number(&value, &number) && number >= 0 && number <= UINT32_MAX
               ? (uint64_t)number
               : absent;
}

static unsigned circumstances_of_model(const struct pt_plan *plan, const struct pt_gguf_keys *keys)
{
    uint64_t heads = count_in(keys, "attention.head_count", 0);
    uint64_t key_heads = count_in(keys, "attention.head_count_kv", heads);
    unsigned circumstances = (plan->options.imatrix ? PT_IF_IMATRIX : PT_IF_NO_IMATRIX) |
                             (key_heads > 0 && heads / key_heads >= 4 ? PT_IF_GROUPED : 0) |
                             (count_in(keys, "expert_count", 0) == 8 ? PT_IF_EIGHT_EXPERTS : 0);
    const struct pt_family *family = plan->weights.family;
    if (!family || !family->recipes)
        return circumstances;
    struct pt_result kind = pt_model_evaluate(&plan->weights.model, family->recipes);
    if (pt_is_word(kind, "large") || pt_is_word(kind, "falcon"))
        return circumstances | (pt_is_word(kind, "large") ? PT_IF_LARGE : PT_IF_FALCON);
    if (kind.kind && kind.kind != PT_NULL)
        pt_report(plan->pack->findings, PT_BAD_DESCRIPTION, family->sources->name, NULL,
                  "must give 'large', 'falcon' or null for \"recipes\"");
    return circumstances;
}

static bool holds_integers(const struct pt_plan *plan, const struct pt_target *target)
{
    bool holds = false;
    for (size_t i = 0; i < target->placement_count; i++)
        holds |= !pt_holds_reals(plan->placements.items[target->first_placement + i].source);
    return holds;
}

static bool give_roles(struct pt_plan *plan, const char *architecture)
{
    const cJSON *usual = pt_usual_matrix_roles(&plan->arena);
    struct pt_target *end = plan->targets.items + plan->targets.count;
    bool is_tied = true;
    for (struct pt_target *target = plan->targets.items; usual && target < end; target++) {
        enum pt_matrix_role role = pt_matrix_role(plan->weights.family, usual, architecture, target->name);
        is_tied &= role != PT_MATRIX_OUTPUT;
        /* To ggml, one row is a vector. */
        if (target->fixed_type == PT_TYPE_COUNT && target->elements > pt_target_columns(target) &&
            !holds_integers(plan, target))
            target->role = role;
    }
    for (struct pt_target *target = plan->targets.items; is_tied && target < end; target++)
        target->role = target->role == PT_MATRIX_EMBEDDING ? PT_MATRIX_OUTPUT : target->role;
    return usual != NULL;
}

static enum pt_matrix_role counted_as(const struct pt_target *target)
{
    return target->role == PT_MATRIX_QKV ? PT_MATRIX_VALUE : target->role;
}

/* Values are counted among themselves. The matrices of the MLP are counted against the layers, and with
 * experts, of which a layer may have several stacks, each takes its layer's place. */
static void follow_recipe(struct pt_plan *plan, struct pt_target *const *ordered,
                          const struct pt_gguf_keys *keys)
{
    unsigned of_model = circumstances_of_model(plan, keys);
    bool has_experts = count_in(keys, "expert_count", 0) > 1;
    uint64_t layers = count_in(keys, "block_count", 0);
    uint64_t values = 0;
    for (size_t i = 0; i < plan->targets.count; i++)
        values += counted_as(ordered[i]) == PT_MATRIX_VALUE;
    uint64_t seen[PT_MATRIX_ROLE_COUNT] = {0};
    for (size_t i = 0; i < plan->targets.count; i++) {
        struct pt_target *target = ordered[i];
        uint64_t place = seen[counted_as(target)]++;
        unsigned circumstances =
            of_model | (pt_target_columns(target) % PT_MAX_BLOCK_ELEMENTS ? PT_IF_SHORT_ROWS : 0) |
            (counted_as(target) == PT_MATRIX_VALUE
                 ? pt_circumstances_of_place(place, values)
                 : pt_circumstances_of_place(has_experts ? pt_split_layer(target->name).layer : place,
                                             layers));
        if (target->role != PT_MATRIX_FLOAT)
            target->wanted_type = pt_recipe_type(plan->options.recipe, target->role, circumstances);
        else if (target->fixed_type == PT_TYPE_COUNT && pt_type_info(target->wanted_type)->block_elements > 1)
            target->wanted_type = PT_TYPE_COUNT;
    }
}

static bool has_own_head(const struct pt_plan *plan)
{
    bool has = false;
    for (size_t i = 0; i < plan->targets.count; i++)
        has |= pt_equal(plan->targets.items[i].name, "output.weight");
    return has;
}

/* A pattern that changes nothing is a mistake, and would go unnoticed. */
static void apply_override(struct pt_plan *plan, const struct pt_type_override *override)
{
    struct pt_findings *findings = plan->pack->findings;
    regex_t pattern;
    if (!pt_compile_override(override, &pattern)) {
        pt_report_no_memory(findings);
        return;
    }
    const char *problem = "matches no tensor's name";
    for (size_t i = 0; i < plan->targets.count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        if (!pt_expression_matches(&pattern, target->name, findings))
            continue;
        if (target->role != PT_MATRIX_FLOAT && !target->override) {
            target->wanted_type = override->type;
            target->override = override;
            problem = NULL;
        } else if (problem) {
            problem = "matches only tensors that must stay in float, or that an earlier pattern took";
        }
    }
    if (problem && pt_expression_matches(&pattern, "output.weight", findings) && !has_own_head(plan))
        problem = "finds no output.weight; a tied head is named token_embd.weight";
    regfree(&pattern);
    if (problem)
        pt_report_advised(findings, PT_NO_SUCH_TENSOR,
                          "A pattern is an extended regular expression for GGUF's names, such as attn_v or "
                          "'blk\\.[0-3]\\.ffn_down'. --dry-run --json lists the names.",
                          NULL, NULL, "--tensor-type %s %s", override->text, problem);
}

bool pt_want_types(struct pt_plan *plan, const struct pt_gguf_keys *keys)
{
    const struct pt_export_options *options = &plan->options;
    if (!pt_may_quantise(options))
        return true;
    struct pt_gguf_string kind;
    if (pt_may_search(options) && pt_gguf_get_string(keys, "general.type", &kind) &&
        pt_gguf_string_is(kind, "imatrix"))
        return pt_fail_advised(
            plan->pack->findings, PT_NOT_EXPORTABLE,
            "Name the model as PACK, or choose it with --select, and give this file to --imatrix.", NULL,
            NULL, "the pack is an importance matrix, and has no weights to quantise");
    struct pt_target **ordered = give_roles(plan, architecture_in(keys).name) ? pt_order_targets(plan) : NULL;
    if (!ordered)
        return false;
    if (options->recipe)
        follow_recipe(plan, ordered, keys);
    for (size_t i = 0; i < options->override_count; i++)
        apply_override(plan, &options->overrides[i]);
    plan->is_encoder = count_in(keys, "attention.causal", 1) == 0;
    plan->draft_layers = count_in(keys, "nextn_predict_layers", 0);
    uint64_t first_draft = count_in(keys, "block_count", 0) - plan->draft_layers;
    bool ok =
        !(pt_may_search(options) || options->imatrix) ||
        pt_choose_importance(plan, ordered, first_draft,
                             count_in(keys, "attention.layer_norm_rms_epsilon", UINT64_MAX) != UINT64_MAX);
    free(ordered);
    return ok && pt_findings_ok(plan->pack->findings);
}
