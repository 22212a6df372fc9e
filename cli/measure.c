#include <stdio.h>

#include "cli/report.h"

static void print_sections(const struct pt_outcome *outcome)
{
    const struct pt_pack *pack = &outcome->pack;
    pt_print_facts(pack);
    pt_print_block_map(pack);
    if (outcome->options->tensors)
        pt_print_all_tensors(pack);
    else
        pt_print_folded_tensors(pack);
    if (pack->by_name)
        pt_print_account(pack);
    pt_print_left_out(pack);
}

static void print_success(const struct pt_outcome *outcome)
{
    (void)outcome;
    printf("the headers agree; `packtool verify` reads the weights");
}

const struct pt_command pt_measure_command = {
    .name = "measure",
    .operands = "PACK",
    .option_groups = PT_OPTIONS_LISTING | PT_OPTIONS_FILES | PT_OPTIONS_RULES,
    .summary = "say what it holds, from its headers",
    .description = "Reads the headers and shows the witnesses of each fact, the tensors, and where\n"
                   "the bytes go. It finds cut, missing and mismatched files without reading the\n"
                   "weights, so it takes moments at any size.\n",
    .examples = "  packtool measure Qwen3-0.6B/\n"
                "  packtool measure model-00002-of-00003.gguf --tensors\n"
                "  packtool measure quants/ --select Q4_K_M --json\n",
    .print_sections = print_sections,
    .print_success = print_success,
};
