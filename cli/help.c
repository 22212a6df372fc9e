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

static void print_options(unsigned groups)
{
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (!pt_option_applies(option, groups))
            continue;
        char usage[2 * sizeof(struct pt_option_words)];
        int width = snprintf(usage, sizeof usage, "%s%s%s %s", option->short_name ? option->short_name : "",
                             option->short_name ? ", " : "", option->name, pt_option_value(option).text);
        if (width < USAGE_COLUMNS)
            printf("  %-*s%s\n", USAGE_COLUMNS, usage, option->help);
        else
            printf("  %s\n  %*s%s\n", usage, USAGE_COLUMNS, "", option->help);
    }
}

static void print_overview(void)
{
    printf("packtool says what a model pack holds and whether it is intact, and imports it\n"
           "into one container, with proof that nothing changed.\n\n"
           "Usage: packtool COMMAND [OPTIONS]\n\n");
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        printf("  ");
        int width = print_synopsis(*command);
        printf("%*s%s\n", 32 - width, "", (*command)->summary);
    }
    printf("\n%s\nOptions (`packtool COMMAND --help` shows those that apply):\n", what_a_pack_is);
    print_options(~0U);
    printf("\nExamples:\n"
           "  packtool measure SmolLM2-135M-Instruct/\n"
           "  packtool import SmolLM2-135M-Instruct/ -o smol.pack\n"
           "  packtool export hf://ORG/NAME --type q4_k_m -o model.gguf\n"
           "  packtool verify model-Q4_K_M.gguf --verify full --json\n"
           "  packtool repair HuggingFaceTB/SmolLM2-135M-Instruct\n"
           "  packtool restore smol.pack -o again/\n"
           "  packtool dump smol.pack model.norm.weight -o norm.npy\n"
           "  packtool batch models/ -o packs/ --lock packs.lock --junit report.xml\n");
}

void pt_print_help(const struct pt_command *command)
{
    if (command) {
        printf("Usage: packtool ");
        print_synopsis(command);
        bool takes_any = pt_after_prefix(command->operands, "PACK") && !command->run_unopened;
        printf(" [OPTIONS]\n\n%s\n%s%sOptions:\n", command->description, takes_any ? what_a_pack_is : "",
               takes_any ? "\n" : "");
        print_options(command->option_groups);
        printf("\nExamples:\n%s", command->examples);
    } else {
        print_overview();
    }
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
