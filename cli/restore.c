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

static void print_answer(const struct pt_outcome *outcome)
{
    size_t count = outcome->wrote ? outcome->pack.container->source.files.count : 0;
    struct pt_text text = {.findings = outcome->findings};
    if (outcome->wrote)
        pt_text_format(&text, "%s file%s, with every checksum matched", pt_grouped(count).text,
                       pt_plural(count));
    pt_print_labelled("restored", &text);
    pt_text_free(&text);
}

static void print_details(const struct pt_outcome *outcome)
{
    if (!outcome->wrote)
        return;
    const struct pt_file_map *source = &outcome->pack.container->source;
    pt_print_heading("Files");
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
    .describe_success = pt_describe_written,
    .print_answer = print_answer,
    .print_details = print_details,
};
