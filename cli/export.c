#include "cli/report.h"

static void run(struct pt_outcome *outcome)
{
    pt_report(outcome->findings, PT_USAGE, NULL, NULL, "export is not built yet");
}

const struct pt_command pt_export_command = {
    .name = "export",
    .operands = "PACK",
    .output = "OUT",
    .summary = "write it as GGUF or safetensors",
    .description = "Not built yet.\n",
    .examples = "  packtool export --help\n",
    .activity = "working",
    .run = run,
};
