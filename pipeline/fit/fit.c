#include "pipeline/fit/fit.h"

#include "formats/files/companions.h"
#include "geometry/parameters.h"
#include "pipeline/export/export.h"

/* A plan of a copy of the pack, whose findings are an export's and stay out of the report. */
struct trial {
    struct pt_findings findings;
    struct pt_pack pack;
    struct pt_plan plan;
};

static bool begin_trial(struct trial *trial, const struct pt_pack *pack, const struct pt_run *run,
                        const struct pt_fit_request *request, const struct pt_recipe *recipe)
{
    struct pt_policy policy = pack->findings->policy;
    policy.purpose = PT_PURPOSE_EXPORT;
    policy.strict = false;
    pt_findings_init(&trial->findings, &policy);
    memcpy(trial->findings.standing_excuses, pack->findings->standing_excuses,
           sizeof trial->findings.standing_excuses);
    trial->pack = *pack;
    trial->pack.findings = &trial->findings;
    struct pt_export_options options = {.writer = request->writer,
                                        .recipe = recipe,
                                        .sizes_only = true,
                                        .no_estimate = true,
                                        .no_tokenizer = true,
                                        .no_projector = true,
                                        .model_name = "model",
                                        .cpu = request->cpu};
    return pt_plan_export(&trial->plan, &trial->pack, run, options);
}

static bool end_trial(struct trial *trial, const struct pt_pack *pack)
{
    bool ok = pt_pass_on_machine_faults(&trial->findings, pack->findings);
    pt_plan_free(&trial->plan);
    pt_findings_free(&trial->findings);
    return ok;
}

/* The first error, or else the last finding. NULL if there is none. */
static const struct pt_finding *cause_of_failure(const struct pt_findings *findings)
{
    const struct pt_finding *error = pt_first_finding(findings, PT_SEVERITY_ERROR);
    return error ? error : findings->last;
}

/* A warning from opening the pack, which is an error where it is opened for an export. */
static const struct pt_finding *refusal_on_opening(const struct pt_findings *findings)
{
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        enum pt_kind kind = pt_code_info(finding->code)->kind;
        if (finding->excuse < PT_EXCUSE_ALLOWED && (kind == PT_KIND_DOUBT || kind == PT_KIND_BREAK))
            return finding;
    }
    return NULL;
}

static void take_obstacle(struct pt_fit *fit, const struct pt_finding *finding)
{
    const char *advice = finding ? pt_finding_advice(finding) : NULL;
    fit->is_refused = true;
    fit->obstacle = pt_arena_format(&fit->arena, "%s", finding ? finding->message : "it cannot be planned");
    if (finding && finding->severity != PT_SEVERITY_NOTE && pt_code_can_be_allowed(finding->code))
        fit->advice = pt_arena_format(&fit->arena, "With --allow %s it is counted all the same.",
                                      pt_code_info(finding->code)->name);
    else if (advice)
        fit->advice = pt_arena_format(&fit->arena, "%s", advice);
}

static uint64_t longest_context(const struct pt_fit *fit, const struct pt_footprint *footprint,
                                uint64_t weights)
{
    uint64_t fitting = 0;
    uint64_t too_long = PT_MAX(fit->context, fit->own_context) + 1;
    while (fitting + 1 < too_long) {
        uint64_t middle = fitting + (too_long - fitting) / 2;
        if (pt_memory_needed(footprint, weights, middle).total <= fit->request.memory)
            fitting = middle;
        else
            too_long = middle;
    }
    return fitting;
}

static void add_choice(struct pt_fit *fit, const struct pt_footprint *footprint, const struct pt_plan *plan)
{
    struct pt_fit_choice *choice = &fit->choices[fit->choice_count++];
    choice->recipe = plan->options.recipe;
    choice->needs = pt_memory_needed(footprint, pt_loaded_bytes(plan), fit->context);
    choice->fits = choice->needs.total <= fit->request.memory;
    choice->longest_context = longest_context(fit, footprint, choice->needs.weights);
    for (size_t i = 0; i < plan->targets.count; i++)
        choice->requantises |= plan->targets.items[i].is_requantised;
}

/* A recipe must save memory and widen no quantised tensor. A source may also take a plain type of equal size.
 */
static bool is_worth_listing(const struct pt_fit *fit, const struct pt_plan *plan, const struct pt_plan *own)
{
    for (size_t i = 0; i < PT_MIN(plan->targets.count, own->targets.count); i++) {
        const struct pt_target *before = &own->targets.items[i];
        if (pt_is_block_type(before->type) && plan->targets.items[i].bytes > before->bytes)
            return false;
    }
    uint64_t bytes = pt_loaded_bytes(plan);
    return bytes < fit->choices->needs.weights ||
           (bytes == fit->choices->needs.weights && fit->needs_export &&
            !pt_is_block_type(plan->options.recipe->base));
}

static bool add_choices(struct pt_fit *fit, const struct pt_pack *pack, const struct pt_plan *own,
                        const struct pt_footprint *footprint)
{
    fit->own_context = PT_MIN(footprint->own_context, (uint64_t)UINT32_MAX);
    if (!fit->request.context && fit->own_context)
        fit->context = PT_MIN(fit->context, fit->own_context);
    fit->has_tower = pt_model_parameters(&own->weights.model).of[PT_PART_VISION] > 0;
    add_choice(fit, footprint, own);
    bool ok = true;
    for (size_t i = 0; ok && i < PT_USUAL_RECIPE_COUNT; i++) {
        struct trial trial;
        if (begin_trial(&trial, pack, own->run, &fit->request, pt_usual_recipe(i)) &&
            is_worth_listing(fit, &trial.plan, own))
            add_choice(fit, footprint, &trial.plan);
        ok = end_trial(&trial, pack);
    }
    return ok;
}

bool pt_find_fit(struct pt_fit *fit, const struct pt_pack *pack, const struct pt_run *run,
                 struct pt_fit_request request)
{
    *fit = (struct pt_fit){.request = request,
                           .context = request.context ? request.context : PT_USUAL_CONTEXT,
                           .needs_export = pack->reader != request.writer->format,
                           .arena.findings = pack->findings};
    if (pt_is_adapter_pack(pack)) {
        fit->obstacle = "the pack is an adapter";
        fit->advice = "Measure its base, which is as large as the merged model.";
        return true;
    }
    const struct pt_finding *refusal = fit->needs_export ? refusal_on_opening(pack->findings) : NULL;
    if (refusal) {
        take_obstacle(fit, refusal);
        return pt_findings_ok(pack->findings);
    }
    struct trial own;
    struct pt_footprint footprint;
    bool is_planned = begin_trial(&own, pack, run, &request, NULL);
    if (is_planned) {
        fit->main_type = pt_plan_main_type(&own.plan);
        fit->choices->needs.weights = pt_loaded_bytes(&own.plan);
    }
    bool ok = true;
    if (is_planned && pt_find_footprint(&footprint, &own.plan))
        ok = add_choices(fit, pack, &own.plan, &footprint);
    else
        take_obstacle(fit, cause_of_failure(&own.findings));
    return end_trial(&own, pack) && ok && pt_findings_ok(pack->findings);
}

void pt_fit_free(struct pt_fit *fit)
{
    pt_arena_free(&fit->arena);
}

bool pt_fit_is_known(const struct pt_fit *fit)
{
    return !fit->obstacle || fit->choices->needs.weights > fit->request.memory;
}

const struct pt_fit_choice *pt_best_choice(const struct pt_fit *fit)
{
    for (size_t i = 0; i < fit->choice_count; i++) {
        if (fit->choices[i].fits)
            return &fit->choices[i];
    }
    return NULL;
}

const struct pt_fit_choice *pt_roomiest_choice(const struct pt_fit *fit)
{
    enum { LEAST_USEFUL_CONTEXT = 512 };
    uint64_t most = fit->own_context ? fit->own_context : UINT64_MAX;
    uint64_t longest = 0;
    for (size_t i = 0; i < fit->choice_count; i++)
        longest = PT_MAX(longest, PT_MIN(fit->choices[i].longest_context, most));
    /* A quarter less context is a fair price for a better type. */
    uint64_t least = PT_MAX(longest - longest / 4, PT_MIN(most, (uint64_t)LEAST_USEFUL_CONTEXT));
    for (size_t i = 0; i < fit->choice_count; i++) {
        if (fit->choices[i].longest_context >= least)
            return &fit->choices[i];
    }
    return NULL;
}
