#include <stdio.h>

#include "cli/report.h"

static bool check_options(const struct pt_options *options, struct pt_findings *findings)
{
    return !options->against || !options->no_origin ||
           pt_fail(findings, PT_USAGE, NULL, NULL, "--against gives digests, and --no-origin skips them");
}

static void run(struct pt_outcome *outcome)
{
    pt_verify_pack(&outcome->pack, outcome->run, NULL, &outcome->proof);
}

static void print_success(const struct pt_outcome *outcome)
{
    printf("verified in %.2f s", outcome->seconds);
}

const struct pt_command pt_verify_command = {
    .name = "verify",
    .operands = "PACK",
    .option_groups =
        PT_OPTIONS_PROOF | PT_OPTIONS_ORIGIN | PT_OPTIONS_AGAINST | PT_OPTIONS_FILES | PT_OPTIONS_RULES,
    .summary = "run every proof, and write nothing",
    .description = "Reads every weight. It checks that re-laid bytes encode back to the source, that\n"
                   "decoded values equal an independent reference, and that none is NaN or infinite.\n"
                   "In a container it also checks every byte against the recorded digests.\n"
                   "With an NVIDIA GPU every value is compared; on the CPU a sample is, by default.\n"
                   "--against compares the pack's files with the Hub's, and names the missing ones.\n",
    .examples = "  packtool verify smol.pack\n"
                "  packtool verify Qwen3-0.6B/ --against hf://Qwen/Qwen3-0.6B\n"
                "  packtool verify model-Q4_K_M.gguf --verify full --strict\n"
                "  packtool verify model-Q4_K_M.gguf --reference cuda --device 1\n",
    .activity = "verifying",
    .check_options = check_options,
    .run = run,
    .write_json = pt_write_comparison,
    .print_sections = pt_print_proofs,
    .print_success = print_success,
};
