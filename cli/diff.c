#include "cli/report.h"

static void run(struct pt_outcome *outcome)
{
    pt_report(outcome->findings, PT_USAGE, NULL, NULL, "diff is not built yet");
}

const struct pt_command pt_diff_command = {
    .name = "diff",
    .operands = "PACK PACK",
    .output = NULL,
    .summary = "compare two packs, tensor by tensor",
    .description = "Not built yet.\n",
    .examples = "  packtool diff --help\n",
    .activity = "working",
    .run = run,
};
