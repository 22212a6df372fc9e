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

static void describe_success(const struct pt_outcome *outcome, struct pt_text *text)
{
    bool has_doubts = pt_first_finding(outcome->findings, PT_SEVERITY_WARNING) != NULL;
    pt_text_format(text, "read every weight%s (%.2f s)", has_doubts ? "" : " and found no damage",
                   outcome->seconds);
}

const struct pt_command pt_verify_command = {
    .name = "verify",
    .operands = "PACK",
    .option_groups =
        PT_OPTIONS_PROOF | PT_OPTIONS_ORIGIN | PT_OPTIONS_AGAINST | PT_OPTIONS_FILES | PT_OPTIONS_RULES,
    .summary = "check a pack, or all in a folder, for damage",
    .description = "Reads every weight, and writes nothing. It finds cut and missing files, holes,\n"
                   "NaN and infinity, and any file that differs from the checksum that its download\n"
                   "or its container recorded. --against takes the checksums from the Hub instead.\n"
                   "A folder of several packs, a Hub cache or an Ollama store gets one table, and\n"
                   "the commands that mend what is damaged.\n",
    .examples = "  packtool verify Qwen3-0.6B/\n"
                "  packtool verify Qwen3-0.6B/ --against hf://Qwen/Qwen3-0.6B\n"
                "  packtool verify ~/.cache/huggingface/hub\n"
                "  packtool verify model-Q4_K_M.gguf --verify full --strict\n",
    .activity = "verifying",
    .check_options = check_options,
    .run = run,
    .write_json = pt_write_comparison,
    .run_several = pt_run_batch,
    .describe_success = describe_success,
    .print_answer = pt_print_what_was_checked,
    .print_details = pt_print_proofs,
};
