/* Which type each tensor of an export gets. A target may join several tensors, and its type must hold them
 * all. */
#include <math.h>

#include "formats/model/samples.h"
#include "formats/model/type_survey.h"
#include "formats/rows/update.h"

#define HALF_TYPES (PT_TYPE_BIT(PT_F16) | PT_TYPE_BIT(PT_BF16))

struct chooser {
    struct pt_plan *plan;
    struct pt_type_survey *surveys; /* by tensor */
    pt_types *asked;                /* by target; 0 for one that this round leaves alone */
};

struct sources {
    const struct pt_tensor *first;
    bool alike;      /* plain or blocks, all of one type */
    bool moved;      /* single values move or change, so blocks cannot stay whole */
    bool is_stepped; /* a value step is applied or undone, which may round */
    bool is_merged;  /* an adapter changes it, which may round too */
    enum pt_step_kind step;
    bool all_floats, any_f64;
    pt_types carrying;
};

static bool is_usual_float(enum pt_type type)
{
    return type == PT_F32 || type == PT_F16 || type == PT_BF16;
}

static uint64_t block_of(const struct pt_tensor *tensor)
{
    return pt_is_stored_as_type(tensor) ? pt_type_info(tensor->type)->block_elements : 1;
}

static struct sources describe_sources(const struct pt_plan *plan, const struct pt_target *target)
{
    const struct pt_placement *placements = plan->placements.items + target->first_placement;
    struct sources sources = {placements->source, .alike = true, .all_floats = true,
                              .carrying = ~(pt_types)0};
    for (const struct pt_placement *each = placements; each < placements + target->placement_count; each++) {
        const struct pt_tensor *tensor = each->source;
        sources.alike &= pt_is_stored_as_type(tensor) && tensor->type == sources.first->type;
        uint64_t grain = pt_copy_grain(&each->copy);
        bool is_stepped = pt_placement_changes_values(each) && each->step.kind != PT_STEP_NONE;
        sources.moved |= pt_placement_changes_values(each) || pt_splits_blocks(each, block_of(tensor));
        sources.is_stepped |= is_stepped;
        sources.is_merged |= tensor->update != NULL;
        sources.step = is_stepped ? each->step.kind : sources.step;
        sources.all_floats &= pt_holds_reals(tensor);
        sources.any_f64 |= tensor->type == PT_F64;
        sources.carrying &= sources.moved || grain % PT_CARRY_BLOCK != 0
                                ? 0
                                : pt_carry_candidates(tensor, plan->options.writer->has_own_types);
    }
    return sources;
}

/* A dry run that guesses lets one expert stand for its stack. A real one would pay for a wrong guess. */
static size_t surveyed_parts(const struct pt_plan *plan, const struct pt_target *target)
{
    return plan->may_guess && pt_is_dry(&plan->options) ? 1 : target->placement_count;
}

static void ask(struct chooser *chooser, const struct pt_target *target, pt_types types)
{
    const struct pt_plan *plan = chooser->plan;
    chooser->asked[target - plan->targets.items] = types;
    for (size_t i = 0; i < surveyed_parts(plan, target); i++) {
        const struct pt_tensor *source = plan->placements.items[target->first_placement + i].source;
        chooser->surveys[pt_pack_index_of(plan->pack, source)].holding |= types;
    }
}

static struct pt_type_survey answer(const struct chooser *chooser, const struct pt_target *target)
{
    const struct pt_plan *plan = chooser->plan;
    struct pt_type_survey all = {.holding = chooser->asked[target - plan->targets.items]};
    for (size_t i = 0; i < surveyed_parts(plan, target); i++) {
        const struct pt_tensor *source = plan->placements.items[target->first_placement + i].source;
        const struct pt_type_survey *each = &chooser->surveys[pt_pack_index_of(plan->pack, source)];
        all.holding &= each->holding;
        all.rounds_scales |= each->rounds_scales;
        all.overflows_f16 |= each->overflows_f16;
    }
    return all;
}

static void decide(struct pt_target *target, enum pt_type type, enum pt_fidelity fidelity, const char *remark)
{
    target->type = type;
    target->fidelity = fidelity;
    target->remark = remark;
}

/* A weight's value is its float32 decode, so F32 holds everything but an F64. */
static void convert_to(struct pt_target *target, const struct sources *sources, enum pt_type type,
                       const char *remark)
{
    bool holds = (type == PT_F32 && !sources->any_f64) ||
                 (sources->alike && sources->first->type == type && !sources->first->plus_one &&
                  (is_usual_float(type) || !sources->moved));
    if (sources->is_merged)
        decide(target, type, PT_MAY_ROUND, remark ? remark : "the adapter is merged in float32");
    else if (sources->is_stepped)
        decide(target, type, PT_MAY_ROUND,
               sources->step == PT_STEP_PLUS_ONE ? "1 is added or taken away in float32, as transformers does"
               : sources->step == PT_STEP_TIMES  ? "a factor is folded in, or taken out"
                                                 : "GGUF holds its exponential");
    else
        decide(target, type, holds ? PT_EXACT : PT_MAY_ROUND, remark);
}

static bool may_keep(const struct chooser *chooser, const struct pt_target *target,
                     const struct sources *sources)
{
    enum pt_type type = sources->first->type;
    if (!sources->alike || sources->is_stepped || sources->is_merged ||
        (sources->moved && (!is_usual_float(type) || sources->first->plus_one)))
        return false;
    if (!chooser->plan->options.writer->stores_blocks)
        return pt_is_unquantised(sources->first);
    return chooser->plan->pack->source_reader == chooser->plan->options.writer->format ||
           (is_usual_float(type) && target->fixed_type != PT_F32);
}

static bool is_no_larger(enum pt_type type, enum pt_type other)
{
    const struct pt_type_info *a = pt_type_info(type);
    const struct pt_type_info *b = pt_type_info(other);
    return a->block_bytes * b->block_elements <= b->block_bytes * a->block_elements;
}

/* The block types that the target may take in place of `type`, if they hold it exactly. A recipe that
 * searches allows any that is no larger. The user's own choice, and a recipe that only rounds, allow no other
 * type. */
static pt_types exact_substitutes(const struct pt_plan *plan, const struct pt_target *target,
                                  enum pt_type type)
{
    if (target->override || pt_is_chunk_group(type))
        return PT_TYPE_BIT(type);
    bool searches = plan->options.recipe && pt_is_searched(plan->options.recipe->base);
    pt_types types = 0;
    for (enum pt_type each = 0; searches && each < PT_TYPE_COUNT; each++) {
        if (pt_type_info(each)->type_class == PT_CLASS_GGML_BLOCK && is_no_larger(each, type))
            types |= PT_TYPE_BIT(each);
    }
    return types;
}

static void decide_as_wanted(struct chooser *chooser, struct pt_target *target, const struct sources *sources)
{
    enum pt_type type = pt_fit_type_to_rows(target->wanted_type, pt_target_columns(target));
    pt_types substitutes = exact_substitutes(chooser->plan, target, type);
    if (may_keep(chooser, target, sources) && substitutes & PT_TYPE_BIT(sources->first->type)) {
        decide(target, sources->first->type, PT_EXACT, NULL);
        return;
    }
    convert_to(target, sources, type,
               type == target->wanted_type ? NULL
               : type == PT_F16            ? "rows are no multiple of 32"
                                           : "rows are no multiple of 256");
    ask(chooser, target, sources->carrying & substitutes);
}

/* Decides what needs no values. The rest is left with the type PT_TYPE_COUNT. */
static void decide_by_header(struct chooser *chooser, struct pt_target *target)
{
    const struct pt_export_options *options = &chooser->plan->options;
    bool is_typed = target->wanted_type != PT_TYPE_COUNT;
    if (target->placement_count == 0) {
        decide(target,
               target->fixed_type != PT_TYPE_COUNT ? target->fixed_type
               : is_typed ? pt_fit_type_to_rows(target->wanted_type, pt_target_columns(target))
                          : PT_F32,
               PT_EXACT, NULL);
        return;
    }
    struct sources sources = describe_sources(chooser->plan, target);
    if (target->fixed_type == PT_I32 || target->fixed_type == PT_I64) {
        if (!sources.alike || sources.moved ||
            (sources.first->type != PT_I32 && sources.first->type != PT_I64))
            pt_report(chooser->plan->pack->findings, PT_UNDECODABLE, NULL, sources.first->name,
                      "is %s, and the model needs it as integers of 32 or 64 bits",
                      pt_tensor_type_name(sources.first));
        decide(target, target->fixed_type, PT_EXACT, NULL);
        return;
    }
    bool keeps = may_keep(chooser, target, &sources);
    if (!sources.all_floats && !keeps)
        pt_report(chooser->plan->pack->findings, PT_UNDECODABLE, NULL, sources.first->name,
                  "is %s, and the model needs it as floats", pt_tensor_type_name(sources.first));
    if (!sources.all_floats || (keeps && !is_typed))
        decide(target, sources.first->type, PT_EXACT, NULL);
    else if (target->fixed_type == PT_F32)
        convert_to(target, &sources, PT_F32,
                   sources.first->type == PT_F32 && !is_typed ? NULL : "llama.cpp needs F32 here");
    else if (is_typed)
        decide_as_wanted(chooser, target, &sources);
    else if (sources.any_f64 || sources.first->plus_one || sources.is_stepped ||
             (sources.is_merged && options->exact))
        convert_to(target, &sources, PT_F32, NULL);
    else if (sources.is_merged)
        convert_to(target, &sources,
                   sources.alike && is_usual_float(sources.first->type) ? sources.first->type : PT_F16, NULL);
    else
        target->type = PT_TYPE_COUNT;
    if (target->type == PT_TYPE_COUNT && options->writer->stores_blocks)
        ask(chooser, target, sources.carrying);
}

const char *pt_why_scales_round(enum pt_type type)
{
    return !pt_is_chunk_group(type)   ? "a scale is too small for f16"
           : type == PT_FLOAT32_GROUP ? "the codes are kept, and an offset rounds to float32"
                                      : "the codes are kept, and their scales round to bf16";
}

static void decide_by_codes(struct chooser *chooser, struct pt_target *target)
{
    struct pt_type_survey survey = answer(chooser, target);
    const enum pt_type *type = pt_carrying_types;
    while (*type != PT_TYPE_COUNT && !(survey.holding & PT_TYPE_BIT(*type)))
        type++;
    if (*type == PT_TYPE_COUNT)
        return;
    target->carried = !survey.rounds_scales || !chooser->plan->options.exact;
    if (target->carried)
        decide(target, *type, survey.rounds_scales ? PT_ROUNDED : PT_EXACT,
               survey.rounds_scales ? pt_why_scales_round(*type) : NULL);
    else if (target->wanted_type == PT_TYPE_COUNT)
        decide(target, PT_F32, PT_EXACT, pt_why_scales_round(*type));
}

static const char *no_block_type(const struct pt_plan *plan)
{
    return plan->options.writer->stores_blocks ? "no block type holds it" : NULL;
}

/* A value step or a merge is done in float32, as transformers does it, so only F32 is sure to keep its
 * result. */
static void ask_if_exact(struct chooser *chooser, const struct pt_target *target)
{
    struct sources sources = describe_sources(chooser->plan, target);
    if (pt_is_chunk_group(target->type))
        pt_report_advised(chooser->plan->pack->findings, PT_WOULD_ROUND,
                          sources.carrying && target->type != PT_FLOAT32_GROUP
                              ? "Leave --exact out, or add --float32-chunks, which rounds no scale."
                              : "Leave --exact out.",
                          NULL, target->name, "would change in %s chunks, and --exact was given",
                          pt_type_info(target->type)->name);
    else if (pt_is_searched(target->type))
        pt_report(chooser->plan->pack->findings, PT_WOULD_ROUND, NULL, target->name,
                  "would be quantised to %s, and --exact was given", pt_type_info(target->type)->name);
    else if (!sources.is_stepped && !sources.is_merged)
        ask(chooser, target, PT_TYPE_BIT(target->type));
    else if (target->type != PT_F32)
        pt_report(chooser->plan->pack->findings, PT_WOULD_ROUND, NULL, target->name,
                  "is computed in float32, which %s would round, and --exact was given",
                  pt_type_info(target->type)->name);
}

static void ask_about_values(struct chooser *chooser, struct pt_target *target)
{
    const struct pt_plan *plan = chooser->plan;
    if (target->type == PT_TYPE_COUNT && plan->options.exact)
        decide(target, PT_F32, PT_EXACT, no_block_type(plan));
    else if (target->type == PT_TYPE_COUNT)
        ask(chooser, target, HALF_TYPES);
    else if (target->fidelity == PT_MAY_ROUND && plan->options.exact)
        ask_if_exact(chooser, target);
}

static bool must_be_gathered(const struct pt_plan *plan, const struct pt_target *target)
{
    bool must = pt_target_splits_blocks(plan, target, pt_type_info(target->type)->block_elements);
    for (size_t i = 0; i < target->placement_count; i++)
        must |= pt_is_merged_apart(plan->placements.items[target->first_placement + i].source);
    return must;
}

static void decide_by_values(struct chooser *chooser, struct pt_target *target)
{
    const struct pt_plan *plan = chooser->plan;
    struct pt_type_survey survey = answer(chooser, target);
    if (target->type != PT_TYPE_COUNT) {
        /* The survey's blocks run along the stored rows. */
        bool holds = survey.holding && (target->type != PT_Q8_0 || !must_be_gathered(plan, target));
        target->fidelity = holds ? PT_EXACT : PT_ROUNDED;
        if (!holds)
            pt_report(plan->pack->findings, PT_WOULD_ROUND, NULL, target->name,
                      "has values that %s would round, and --exact was given",
                      pt_type_info(target->type)->name);
    } else if (survey.holding) {
        decide(target, survey.holding & PT_TYPE_BIT(PT_F16) ? PT_F16 : PT_BF16, PT_EXACT,
               no_block_type(plan));
    } else if (survey.overflows_f16) {
        decide(target, PT_BF16, PT_ROUNDED, "F16 would overflow");
    } else {
        decide(target, PT_F16, PT_ROUNDED, no_block_type(plan));
    }
}

typedef void step_fn(struct chooser *chooser, struct pt_target *target);

static bool run_round(struct chooser *chooser, step_fn *prepare, bool by_carrying, step_fn *conclude)
{
    struct pt_plan *plan = chooser->plan;
    memset(chooser->surveys, 0, plan->pack->tensors.count * sizeof *chooser->surveys);
    memset(chooser->asked, 0, plan->targets.count * sizeof *chooser->asked);
    for (size_t i = 0; i < plan->targets.count; i++)
        prepare(chooser, &plan->targets.items[i]);
    if (!pt_findings_ok(plan->pack->findings) || !pt_survey_weights(plan, by_carrying, chooser->surveys))
        return false;
    for (size_t i = 0; i < plan->targets.count; i++) {
        if (!chooser->asked[i])
            continue;
        conclude(chooser, &plan->targets.items[i]);
        plan->targets.items[i].is_guessed = plan->may_guess;
    }
    return pt_findings_ok(plan->pack->findings);
}

/* A sample rules out the types that come before the guess, so what is left to confirm is the guess itself. */
bool pt_guess_stands(const struct pt_plan *plan, const struct pt_target *target, const struct pt_piece *piece,
                     float error, bool *rounds_scales)
{
    if (!target->carried)
        return error == 0 || (target->fidelity != PT_EXACT && !isinf(error));
    return pt_carry_survey(piece, plan->run->decoders, PT_TYPE_BIT(target->type), rounds_scales) &&
           !(*rounds_scales && plan->options.exact);
}

static bool is_substituted(const struct pt_target *target)
{
    return target->wanted_type != PT_TYPE_COUNT && pt_type_info(target->type)->block_elements > 1 &&
           target->type != pt_fit_type_to_rows(target->wanted_type, pt_target_columns(target));
}

/* A dry run only says that it would estimate, unless the types depend on it. */
static bool needs_estimates(const struct pt_plan *plan)
{
    bool is_mixed = pt_is_mixed(&plan->options);
    bool needs = false;
    for (size_t i = 0; (is_mixed || !pt_is_dry(&plan->options)) && i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        needs |= target->importance.source == PT_IMPORTANCE_ESTIMATE &&
                 (is_mixed || (pt_is_searched(target->type) && target->fidelity == PT_MAY_ROUND));
    }
    return needs;
}

bool pt_choose_types(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    /* No refusal may rest on a guess: not one of a type that would round, nor of a part's name. */
    const struct pt_export_options *options = &plan->options;
    plan->may_guess &= !((options->recipe || options->override_count) && options->exact) &&
                       !(options->split_size && options->writer->stores_blocks);
    struct chooser chooser = {plan, pt_alloc(pack->findings, pack->tensors.count, sizeof *chooser.surveys),
                              pt_alloc(pack->findings, plan->targets.count, sizeof *chooser.asked)};
    bool ok = chooser.surveys && chooser.asked &&
              run_round(&chooser, decide_by_header, true, decide_by_codes) &&
              run_round(&chooser, ask_about_values, false, decide_by_values) &&
              (!needs_estimates(plan) || pt_make_estimates(plan)) &&
              (!pt_is_mixed(options) || pt_mix_types(plan)) && pt_mark_quantised(plan);
    for (size_t i = 0; ok && i < plan->targets.count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        target->is_gathered = must_be_gathered(plan, target);
        target->is_substituted = is_substituted(target);
        if (target->is_substituted && !target->remark)
            target->remark = "kept, as it is no larger than the recipe's type";
        pt_type_bytes(target->type, target->elements, &target->bytes);
    }
    free(chooser.surveys);
    free(chooser.asked);
    return ok;
}
