#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "cli/command.h"
#include "cli/pass.h"
#include "cli/report.h"
#include "geometry/description/catalogue.h"

const struct pt_command *const pt_commands[] = {&pt_measure_command,
                                                &pt_verify_command,
                                                &pt_repair_command,
                                                &pt_export_command,
                                                &pt_diff_command,
                                                &pt_import_command,
                                                &pt_restore_command,
                                                &pt_batch_command,
                                                &pt_dump_command,
                                                &pt_golden_command,
                                                NULL};

/* The usual soft limit is 1024 files, and a file that cannot stay open is opened again for each read. */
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

static bool read_descriptions(struct pt_options *options, struct pt_arena *arena)
{
    if (*options->family_files && options->no_family_rules)
        return pt_fail(arena->findings, PT_USAGE, NULL, NULL,
                       "--family gives rules, and --no-family-rules turns them off");
    const struct pt_description **end = &options->descriptions;
    for (const char *const *path = options->family_files; *path; path++) {
        struct pt_description *description = pt_read_description(*path, arena);
        *end = description;
        end = description ? &description->next : end;
    }
    return pt_findings_ok(arena->findings);
}

static void run_command(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    if (!pt_open_operand(outcome)) {
        pt_check_origin_of_damaged(outcome);
        return;
    }
    struct pt_gpu *gpu = NULL;
    struct pt_pass pass;
    if (pt_begin_pass(&pass, outcome, &gpu, options->command->activity, options->quiet)) {
        options->command->run(outcome);
        pt_end_pass(&pass, outcome);
    }
    pt_gpu_close(gpu);
}

/* Nobody means to fetch every quantisation of a repository. */
static bool takes_several(const struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    return options->command->run_several && !options->against && !outcome->pack.on_hub &&
           outcome->findings->status != PT_STATUS_ERROR && !outcome->pack.reader &&
           pt_find_finding(outcome->findings, PT_SEVERAL_PACKS);
}

static enum pt_status run_several(const struct pt_options *options)
{
    struct pt_findings findings;
    pt_findings_init(&findings, &options->policy);
    enum pt_status status = options->command->run_several(options, &findings);
    pt_findings_free(&findings);
    return status;
}

/* Runs the command if it is `ready`, and reports in any case. */
static enum pt_status run_and_report(struct pt_outcome *outcome, bool ready)
{
    const struct pt_options *options = outcome->options;
    allow_many_files();
    if (ready && options->command->run_many)
        return options->command->run_many(options, outcome->findings);
    double started = pt_seconds_now();
    if (ready && options->command->run_unopened) {
        options->command->run_unopened(outcome);
    } else if (ready) {
        run_command(outcome);
        if (takes_several(outcome))
            return run_several(options);
        pt_advise_on_repair(outcome, &outcome->pack.arena);
    }
    outcome->seconds = pt_seconds_now() - started;
    if (options->command)
        pt_point_to_own_help(options->command, outcome->findings);
    (options->json ? pt_print_json_report : pt_print_text_report)(outcome);
    return outcome->findings->status;
}

/* A reader that has gone ends the process only once the outputs and the report files are written. */
static void hold_broken_pipe(int how)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(how, &signals, NULL);
}

int main(int argc, char **argv)
{
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* whole lines, so that parallel jobs do not mix theirs */
    hold_broken_pipe(SIG_BLOCK);
    struct pt_findings findings = PT_FINDINGS_INIT;
    struct pt_options options;
    struct pt_arena arena = {.findings = &findings};
    struct pt_outcome outcome = {.options = &options, .findings = &findings};
    pt_pack_init(&outcome.pack, &findings);

    bool parsed = pt_parse_options(argc, argv, &options, &findings);
    findings.policy = options.policy;
    enum pt_status status = PT_STATUS_OK;
    if (parsed && options.help) {
        pt_print_help(options.command);
    } else if (argc == 1) {
        pt_print_help(NULL);
        status = PT_STATUS_USAGE;
    } else if (parsed && options.version) {
        pt_print_version(options.json, &findings);
        status = findings.status;
    } else {
        status = run_and_report(&outcome, parsed && check_hardware(&options, &findings) &&
                                              read_descriptions(&options, &arena));
    }

    hold_broken_pipe(SIG_UNBLOCK);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "error[io-error]: cannot write the report: %s\n", strerror(errno));
        status = PT_STATUS_ERROR;
    }
    pt_close_outcome(&outcome);
    pt_arena_free(&arena);
    pt_findings_free(&findings);
    pt_die_by_caught_signal();
    return (int)status;
}
