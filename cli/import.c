#include "cli/report.h"

static bool check_options(const struct pt_options *options, struct pt_findings *findings)
{
    return !options->output || !pt_matches_any(options->output, PT_PATTERNS("*.gguf")) ||
           pt_fail_advised(
               findings, PT_USAGE,
               "For a file that llama.cpp runs, use `packtool export`. For a container, end the name "
               "with .pack.",
               options->output, NULL, "is a GGUF file's name, and import writes a container");
}

static void run(struct pt_outcome *outcome)
{
    outcome->wrote = pt_import_pack(&outcome->pack, outcome->run, outcome->options->output,
                                    outcome->options->force, &outcome->proof, &outcome->output_bytes);
}

const struct pt_command pt_import_command = {
    .name = "import",
    .operands = "PACK",
    .output = "OUT.pack",
    .option_groups =
        PT_OPTIONS_OUTPUT | PT_OPTIONS_PROOF | PT_OPTIONS_ORIGIN | PT_OPTIONS_FILES | PT_OPTIONS_RULES,
    .summary = "check it, and keep it as one checksummed file",
    .description = "Runs every proof of verify and writes the container, in one pass. The container\n"
                   "is a safetensors file with canonical names; it appears whole or not at all.\n",
    .examples = "  packtool import SmolLM2-135M-Instruct/ -o smol.pack\n"
                "  packtool import model-Q4_K_M.gguf -o model.pack --strict --force\n",
    .activity = "importing",
    .check_options = check_options,
    .run = run,
    .describe_success = pt_describe_written,
    .print_answer = pt_print_what_was_checked,
    .print_details = pt_print_proofs,
};
