#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>

#include "cli/help.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "formats/stream/gpu_values.h"

const struct pt_command *const pt_commands[] = {&pt_measure_command, &pt_import_command, &pt_verify_command,
                                                &pt_restore_command, &pt_export_command, &pt_diff_command,
                                                &pt_dump_command,    &pt_golden_command, NULL};

/* Every shard stays open, and the usual soft limit is 1024 files. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool check_hardware(const struct pt_options *options, struct pt_findings *findings)
{
    if (!pt_cpu_supports(options->cpu))
        pt_report(findings, PT_NO_DEVICE, NULL, NULL, "--cpu %s was demanded, and this processor lacks it",
                  pt_cpu_level_name(options->cpu));
    return pt_findings_ok(findings);
}

/* NULL, with the reason, if the reference is to run on the CPU. That is an error only if CUDA was demanded.
 */
static struct pt_gpu *choose_gpu(const struct pt_outcome *outcome, struct pt_gpu_reason *reason)
{
    const struct pt_options *options = outcome->options;
    bool demanded = options->reference == PT_CHOOSE_CUDA;
    if (!(options->command->option_groups & PT_OPTIONS_PROOF) || (options->dry_run && !demanded))
        return NULL;
    if (options->reference == PT_CHOOSE_CPU || (options->verify_sample && !demanded)) {
        reason->obstacle = PT_GPU_NOT_WANTED;
        snprintf(reason->text, sizeof reason->text, "%s was given",
                 options->reference == PT_CHOOSE_CPU ? "--reference cpu" : "--verify sample");
        return NULL;
    }
    struct pt_gpu *gpu = pt_gpu_open(options->device_given ? (int)options->device : PT_GPU_ANY_DEVICE,
                                     pt_gpu_needs_of(&outcome->pack, options->threads), reason);
    if (!gpu && demanded)
        pt_report(outcome->findings, PT_NO_DEVICE, NULL, NULL, "--reference cuda was demanded, but %s",
                  reason->text);
    else if (reason->obstacle == PT_GPU_DISTRUSTED)
        pt_report(outcome->findings, PT_DISTRUSTED_DEVICE, NULL, NULL, "%s", reason->text);
    return gpu;
}

static void run_command(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    double started = pt_seconds_now();
    allow_many_files();
    struct pt_open_options how = {options->select, options->keep_all, options->no_family_rules,
                                  options->no_origin, .survey = options->command == &pt_measure_command};
    if (!pt_open_pack(&outcome->pack, options->operands[0], how, outcome->findings) || !options->command->run)
        return;

    /* Signals are not caught yet, so one ends a driver that is slow to start, and there is no output to
     * remove. */
    struct pt_gpu_reason why_no_gpu = {0};
    struct pt_gpu *gpu = choose_gpu(outcome, &why_no_gpu);
    if (!gpu && !pt_findings_ok(outcome->findings))
        return;

    struct pt_decoders decoders;
    pt_decoders_init(&decoders, options->cpu);
    struct pt_progress progress;
    pt_progress_start(&progress, options->command->activity, options->quiet, outcome->findings);
    struct pt_run run = {options->threads, &decoders,  options->verify_full,     pt_progress_update,
                         &progress,        .gpu = gpu, .why_no_gpu = &why_no_gpu};
    pt_catch_signals();
    outcome->run = &run;
    options->command->run(outcome);
    outcome->run = NULL;
    pt_progress_end(&progress);
    pt_gpu_close(gpu);
    outcome->seconds = pt_seconds_now() - started;
}

int main(int argc, char **argv)
{
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* whole lines, so that parallel jobs do not mix theirs */
    struct pt_findings findings;
    pt_findings_init(&findings, false);
    struct pt_options options;
    struct pt_outcome outcome = {.options = &options, .findings = &findings};
    pt_pack_init(&outcome.pack, &findings);

    bool parsed = pt_parse_options(argc, argv, &options, &findings);
    findings.strict = options.strict;
    if (parsed && options.help) {
        pt_print_help(options.command);
    } else if (parsed && options.version) {
        pt_print_version(options.json, &findings);
    } else {
        if (parsed && check_hardware(&options, &findings))
            run_command(&outcome);
        (options.json ? pt_print_json_report : pt_print_text_report)(&outcome);
    }

    enum pt_status status = findings.status;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "error[io-error]: cannot write the report: %s\n", strerror(errno));
        status = PT_STATUS_ERROR;
    }
    if (outcome.result)
        options.command->free_result(outcome.result);
    pt_proof_free(&outcome.proof);
    pt_close_pack(&outcome.pack);
    pt_findings_free(&findings);
    pt_die_by_caught_signal();
    return (int)status;
}
