#include <stdio.h>

#include "cli/command.h"
#include "cli/option_table.h"
#include "cli/terminal.h"
#include "formats/container/container.h"

enum { USAGE_COLUMNS = 27 };

static const char what_a_pack_is[] =
    "PACK is a model's folder (safetensors, PyTorch, GGUF, EXL3, q4nx or Ryzen AI\n"
    "NPU), any one of its weight files, a tar or zip archive of it, a container that\n"
    "import wrote, or an ORG/NAME in the Hub's cache. hf://ORG/NAME[@REVISION][/PATH]\n"
    "or the address of a model's page is read straight from the Hub.\n";

static int print_synopsis(const struct pt_command *command)
{
    int width = printf("%s %s", command->name, command->operands);
    if (command->output)
        width += printf(command->output_optional ? " [-o %s]" : " -o %s", command->output);
    return width;
}

/* Those that say how a pack is opened and checked, and how the report looks. */
static bool is_shared(const struct pt_option *option)
{
    return !(option->groups & ~(unsigned)(PT_OPTIONS_PROOF | PT_OPTIONS_RULES | PT_OPTIONS_ORIGIN));
}

static void print_options(const char *heading, unsigned groups, bool shared)
{
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (!pt_option_applies(option, groups) || is_shared(option) != shared)
            continue;
        if (heading)
            printf("\n%s\n", heading);
        heading = NULL;
        char usage[2 * sizeof(struct pt_option_words)];
        int width = snprintf(usage, sizeof usage, "%s%s%s %s", option->short_name ? option->short_name : "",
                             option->short_name ? ", " : "", option->name, pt_option_value(option).text);
        if (width < USAGE_COLUMNS)
            printf("  %-*s%s\n", USAGE_COLUMNS, usage, option->help);
        else
            printf("  %s\n  %*s%s\n", usage, USAGE_COLUMNS, "", option->help);
    }
}

/* It leaves a line of 24 for the prompt. */
static void print_overview(void)
{
    printf("packtool checks, converts and quantises LLM model packs.\n\n"
           "Usage: packtool COMMAND [OPTIONS]\n\n");
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        printf("  ");
        int width = print_synopsis(*command);
        printf("%*s%s\n", 32 - width, "", (*command)->summary);
    }
    printf("\nPACK is a model's folder, file or archive, a cached ORG/NAME, or hf://ORG/NAME.\n\n"
           "Examples:\n"
           "  packtool verify ~/.cache/huggingface/hub\n"
           "  packtool measure SmolLM2-135M-Instruct/ --fit 8G --context 8k\n"
           "  packtool export SmolLM2-135M-Instruct/ --type q4_k_m -o smol.gguf\n\n"
           "`packtool COMMAND --help` gives a command's options, and more examples.\n");
}

void pt_print_help(const struct pt_command *command)
{
    if (!command) {
        print_overview();
        return;
    }
    printf("Usage: packtool ");
    print_synopsis(command);
    printf(" [OPTIONS]\n\n%s\nExamples:\n%s", command->description, command->examples);
    print_options("Options:", command->option_groups, false);
    print_options("Options that other commands share:", command->option_groups, true);
    if (pt_after_prefix(command->operands, "PACK") && !command->run_unopened)
        printf("\n%s", what_a_pack_is);
    printf("\nExit status: 0 ok, 1 damaged, 2 usage, 3 unsupported, 4 an error of the\n"
           "environment (I/O, the network, memory, an existing output, a GPU that fails).\n");
}

void pt_print_version(bool json, struct pt_findings *findings)
{
    const char *cpu = pt_cpu_level_name(pt_cpu_best_level());
    const struct pt_gpu_build *cuda = &pt_gpu_build;
    if (!json) {
        printf("packtool " PT_VERSION "\ncontainer version " PT_CONTAINER_VERSION
               "; decoders: %s; reference: cpu",
               cpu);
        if (cuda->image) {
            int at = printf(", cuda\nkernels from CUDA %s for ", pt_cuda_version(cuda->toolkit).text);
            pt_print_wrapped(stdout, cuda->architectures, (size_t)at - strlen(", cuda\n"), 2);
        } else {
            printf(" (built without CUDA)\n");
        }
        return;
    }
    struct pt_json_writer writer = {.text.findings = findings};
    pt_json_open_object(&writer, NULL);
    pt_json_put_count(&writer, "schema", 1);
    pt_json_put_string(&writer, "version", PT_VERSION);
    pt_json_put_string(&writer, "container_version", PT_CONTAINER_VERSION);
    pt_json_put_string(&writer, "cpu", cpu);
    pt_json_put_bool(&writer, "cuda", cuda->image != NULL);
    pt_json_put_string(&writer, "cuda_toolkit", cuda->image ? pt_cuda_version(cuda->toolkit).text : NULL);
    pt_json_put_string(&writer, "cuda_architectures", cuda->image ? cuda->architectures : NULL);
    pt_json_close_object(&writer);
    puts(pt_text_string(&writer.text));
    pt_text_free(&writer.text);
}

void pt_point_to_own_help(const struct pt_command *command, struct pt_findings *findings)
{
    static char advice[64];
    snprintf(advice, sizeof advice, "See `packtool %s --help`.", command->name);
    for (struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->code == PT_USAGE && !finding->advice)
            finding->advice = advice;
    }
}
