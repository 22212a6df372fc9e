#include "cli/report.h"
#include "cli/terminal.h"
#include "formats/container/container.h"

enum { LISTED_FILES = 16 };

static void run(struct pt_outcome *outcome)
{
    outcome->wrote =
        pt_restore_pack(&outcome->pack, outcome->run, outcome->options->output, outcome->options->force);
    if (outcome->wrote)
        outcome->output_bytes = pt_file_map_bytes(&outcome->pack.container->source);
}

static void print_sections(const struct pt_outcome *outcome)
{
    if (!outcome->wrote)
        return;
    const struct pt_file_map *source = &outcome->pack.container->source;
    pt_print_heading("Restored, with every digest checked");
    for (size_t i = 0; i < PT_MIN(source->files.count, (size_t)LISTED_FILES); i++) {
        printf("  %9s  ", pt_short_bytes(source->files.items[i].size).text);
        pt_print_escaped(stdout, source->files.items[i].name, 0);
        printf("\n");
    }
    if (source->files.count > LISTED_FILES)
        printf("  and %zu more that --json lists\n", source->files.count - LISTED_FILES);
}

const struct pt_command pt_restore_command = {
    .name = "restore",
    .operands = "IN.pack",
    .output = "DIR",
    .option_groups = PT_OPTIONS_OUTPUT,
    .purpose = PT_PURPOSE_RESTORE,
    .summary = "write the source files again, byte for byte",
    .description = "Rebuilds the files that a container was imported from. DIR must be new or empty.\n"
                   "With --force it may hold files: those with the same names are replaced, and the\n"
                   "others stay, unless they are another model's weights, config or tokenizer.\n",
    .examples = "  packtool restore smol.pack -o SmolLM2-135M-Instruct/\n",
    .activity = "restoring",
    .run = run,
    .print_sections = print_sections,
    .print_success = pt_print_written,
};
