#include "cli/pass.h"

#include <stdio.h>

#include "pipeline/open/comparison.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/repair_advice.h"
#include "pipeline/prove/gpu_values.h"

enum { SMALL_PACK_MIB = 64 };

static bool demands_gpu(const struct pt_options *options)
{
    return options->reference == PT_CHOOSE_CUDA || options->device.given;
}

static bool has_origin_record(const struct pt_pack *pack)
{
    for (size_t i = 0; pack->origin && i < pack->map.files.count; i++) {
        if (pack->origin->records[i].kind)
            return true;
    }
    return false;
}

void pt_check_origin_of_damaged(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    if (!(options->command->option_groups & PT_OPTIONS_ORIGIN) || options->dry_run || outcome->pack.on_hub ||
        outcome->findings->status != PT_STATUS_DAMAGED || !has_origin_record(&outcome->pack))
        return;
    struct pt_progress progress;
    pt_progress_start(&progress, "checking the origin", options->quiet, outcome->findings);
    struct pt_run run = {
        .threads = options->threads, .progress = pt_progress_update, .progress_context = &progress};
    pt_catch_signals();
    outcome->has_origin_alone =
        pt_walk_with_origin_check(&outcome->proof.origin, &outcome->pack, &run, (struct pt_walk){0});
    pt_progress_end(&progress);
    if (outcome->has_origin_alone)
        pt_settle_signs(outcome->findings, pt_origin_vouches, &outcome->proof.origin);
}

bool pt_open_operand(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    struct pt_open_options how = {options->select,
                                  options->keep_all,
                                  options->no_family_rules,
                                  options->output && options->policy.purpose <= PT_PURPOSE_EXPORT,
                                  options->no_origin,
                                  .survey = options->command == &pt_measure_command,
                                  .counts_all = options->command->run_several && !options->against &&
                                                !options->is_for_job,
                                  .select_if_several = options->command == &pt_diff_command,
                                  .is_one_of_many = options->is_for_job || options->operands[1],
                                  .descriptions = options->descriptions,
                                  .listing = options->listing,
                                  .state_dict = options->state_dict};
    if (!options->against)
        return pt_open_pack(&outcome->pack, options->operands[0], how, outcome->findings);
    how.against = outcome->comparison = pt_compare_with_hub(options->operands[0], options->select,
                                                            options->against, false, outcome->findings);
    if (!how.against)
        return false;
    pt_open_pack(&outcome->pack, options->operands[0], how, outcome->findings);
    if (outcome->findings->status != PT_STATUS_USAGE)
        pt_report_comparison(how.against, outcome->findings);
    return pt_findings_ok(outcome->findings);
}

void pt_advise_on_repair(const struct pt_outcome *outcome, struct pt_arena *arena)
{
    const struct pt_options *options = outcome->options;
    /* A job's own --select is needed only to tell it from its neighbours. */
    const char *select = options->is_for_job && !options->listing ? NULL : options->select;
    const char *path = options->is_for_job && outcome->findings->first
                           ? pt_shorten_entry_path(options->operands[0], arena)
                           : options->operands[0];
    pt_advise_repair(&outcome->pack,
                     (struct pt_repair_words){path, select, options->against, options->state_dict},
                     pt_origin_vouches, &outcome->proof.origin, arena);
}

void pt_close_outcome(struct pt_outcome *outcome)
{
    if (outcome->result)
        outcome->options->command->free_result(outcome->result);
    pt_proof_free(&outcome->proof);
    pt_pack_free(&outcome->pack);
    pt_comparison_free(outcome->comparison);
}

/* False, with the reason, if the reference is to run on the CPU. That is an error only if CUDA was demanded.
 */
static bool choose_gpu(const struct pt_outcome *outcome, struct pt_gpu **gpu, struct pt_gpu_reason *reason)
{
    const struct pt_options *options = outcome->options;
    bool demanded = demands_gpu(options);
    if (!(options->command->option_groups & PT_OPTIONS_PROOF) || (options->dry_run && !demanded))
        return false;
    if (options->reference == PT_CHOOSE_CPU || (options->verify_sample && !demanded)) {
        reason->obstacle = PT_GPU_NOT_WANTED;
        snprintf(reason->text, sizeof reason->text, "%s was given",
                 options->reference == PT_CHOOSE_CPU ? "--reference cpu" : "--verify sample");
        return false;
    }
    if (!demanded && pt_gpu_build.toolkit &&
        pt_file_map_bytes(&outcome->pack.map) < SMALL_PACK_MIB * PT_MIB) {
        reason->obstacle = PT_GPU_SMALL_PACK;
        snprintf(reason->text, sizeof reason->text, "a pack under %d MiB is not worth starting a GPU",
                 SMALL_PACK_MIB);
        return false;
    }
    struct pt_gpu_needs needs = pt_gpu_needs_of(&outcome->pack, options->threads);
    if (*gpu && !pt_gpu_failure(*gpu) && pt_gpu_reserve(*gpu, needs))
        return true;
    pt_gpu_close(*gpu);
    int any = demanded ? PT_GPU_ANY_DEVICE : PT_GPU_ANY_SHARED_DEVICE;
    *gpu = pt_gpu_open(options->device.given ? (int)options->device.value : any, needs, reason);
    if (!*gpu && demanded)
        pt_report(outcome->findings, PT_NO_DEVICE, NULL, NULL, "%s was demanded, but %s",
                  options->device.given ? "a GPU" : "--reference cuda", reason->text);
    else if (reason->obstacle == PT_GPU_DISTRUSTED)
        pt_report(outcome->findings, PT_DISTRUSTED_DEVICE, NULL, NULL, "%s", reason->text);
    return *gpu != NULL;
}

bool pt_begin_pass(struct pt_pass *pass, struct pt_outcome *outcome, struct pt_gpu **gpu,
                   const char *activity, bool quiet)
{
    const struct pt_options *options = outcome->options;
    /* Signals are caught only afterwards, so one ends a driver that is slow to start, and there is no output
     * to remove. */
    pass->why_no_gpu = (struct pt_gpu_reason){0};
    bool on_gpu = choose_gpu(outcome, gpu, &pass->why_no_gpu);
    if (!on_gpu && !pt_findings_ok(outcome->findings))
        return false;

    pt_decoders_init(&pass->decoders, options->cpu);
    pt_progress_start(&pass->progress, activity, quiet, outcome->findings);
    pass->run = (struct pt_run){.threads = options->threads,
                                .decoders = &pass->decoders,
                                .compare_all = options->verify_full,
                                .progress = pt_progress_update,
                                .progress_context = &pass->progress,
                                .gpu = on_gpu ? *gpu : NULL,
                                .gpu_is_optional = !demands_gpu(options),
                                .why_no_gpu = &pass->why_no_gpu};
    pt_catch_signals();
    outcome->run = &pass->run;
    return true;
}

void pt_end_pass(struct pt_pass *pass, struct pt_outcome *outcome)
{
    outcome->run = NULL;
    pt_progress_end(&pass->progress);
}
