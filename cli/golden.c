#include "cli/report.h"

static void run(struct pt_outcome *outcome)
{
    pt_report(outcome->findings, PT_USAGE, NULL, NULL, "golden is not built yet");
}

const struct pt_command pt_golden_command = {
    .name = "golden",
    .operands = "PACK OP",
    .output = "FILE",
    .summary = "write known answers for an engine",
    .description = "Not built yet.\n",
    .examples = "  packtool golden --help\n",
    .activity = "working",
    .run = run,
};
