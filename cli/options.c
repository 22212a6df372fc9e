#include "cli/options.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <strings.h>

#include "base/threads.h"
#include "cli/command.h"
#include "cli/spelling.h"

enum { USAGE_COLUMNS = 27 };

#define OTHER_TYPES "For another GGUF type, export as f16 and run llama-quantize on that file."

static bool read_whole(const char *value, uint64_t *number)
{
    const char *rest = pt_parse_digits(value, number);
    return rest && *rest == '\0';
}

static bool read_threads(struct pt_options *options, const char *value)
{
    uint64_t threads = 0;
    bool whole = read_whole(value, &threads);
    options->threads = (unsigned)PT_MIN(threads, (uint64_t)PT_MAX_THREADS);
    return whole && threads > 0;
}

static bool read_verify(struct pt_options *options, const char *value)
{
    options->verify_full = pt_equal(value, "full");
    options->verify_sample = pt_equal(value, "sample");
    return options->verify_full || options->verify_sample;
}

static bool read_reference(struct pt_options *options, const char *value)
{
    options->reference = pt_equal(value, "cuda")  ? PT_CHOOSE_CUDA
                         : pt_equal(value, "cpu") ? PT_CHOOSE_CPU
                                                  : PT_CHOOSE_AUTO;
    return options->reference != PT_CHOOSE_AUTO || pt_equal(value, "auto");
}

static bool read_device(struct pt_options *options, const char *value)
{
    uint64_t device = 0;
    options->device_given = read_whole(value, &device) && device <= INT32_MAX;
    options->device = (unsigned)device;
    return options->device_given;
}

static bool read_context(struct pt_options *options, const char *value)
{
    return read_whole(value, &options->context) && options->context > 0 && options->context <= UINT32_MAX;
}

/* Reports spell formats and types in capitals, so any case is taken. */
static const char *word_among(const char *value, const char *const *words)
{
    while (*words && strcasecmp(value, *words) != 0)
        words++;
    return *words;
}

static bool read_to(struct pt_options *options, const char *value)
{
    options->to = word_among(value, (const char *const[]){"gguf", "safetensors", NULL});
    return options->to != NULL;
}

static bool read_type(struct pt_options *options, const char *value)
{
    options->type = word_among(value, (const char *const[]){"auto", "f32", "f16", "bf16", "q8_0", NULL});
    return options->type != NULL;
}

/* Powers of 1000, as llama-gguf-split and huggingface_hub count them. */
static bool read_split_size(struct pt_options *options, const char *value)
{
    static const char units[] = "KMGT";
    char *rest = NULL;
    double size = strtod(value, &rest);
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (!unit || value + strspn(value, "0123456789.") != rest || (rest[1] && !pt_equal(rest + 1, "B")))
        return false;
    size = round(size * pow(1000, (double)(unit - units + 1)));
    options->split_size = size < 0x1p53 ? (uint64_t)size : 0;
    return options->split_size > 0;
}

static bool read_tolerance(struct pt_options *options, const char *value)
{
    char *rest = NULL;
    options->tolerance = strtod(value, &rest);
    options->tolerance_given = true;
    return *rest == '\0' && isfinite(options->tolerance) && options->tolerance >= 0;
}

static bool read_count(struct pt_given_count *count, const char *value, uint64_t least, uint64_t most)
{
    count->given = read_whole(value, &count->value) && count->value >= least && count->value <= most;
    return count->given;
}

static bool read_layer(struct pt_options *options, const char *value)
{
    return read_count(&options->golden.layer, value, 0, UINT64_MAX);
}

static bool read_expert(struct pt_options *options, const char *value)
{
    return read_count(&options->golden.expert, value, 0, UINT64_MAX);
}

static bool read_seed(struct pt_options *options, const char *value)
{
    return read_count(&options->golden.seed, value, 0, UINT64_MAX);
}

static bool read_length(struct pt_options *options, const char *value)
{
    return read_count(&options->golden.length, value, 1, PT_MAX_VECTOR_LENGTH);
}

static bool read_page_entries(struct pt_options *options, const char *value)
{
    return read_count(&options->golden.page_entries, value, 1, PT_MAX_PAGE_ENTRIES);
}

static bool read_shard(struct pt_options *options, const char *value)
{
    uint64_t shard = 0;
    uint64_t count = 0;
    const char *rest = pt_parse_digits(value, &shard);
    if (!rest || *rest != '/' || !read_whole(rest + 1, &count) || shard < 1 || shard > count ||
        count > PT_MAX_BATCH_SHARDS)
        return false;
    options->shard = (unsigned)shard;
    options->shard_count = (unsigned)count;
    return true;
}

static bool read_cpu(struct pt_options *options, const char *value)
{
    options->cpu = pt_cpu_best_level();
    for (enum pt_cpu_level level = 0; level < PT_CPU_LEVEL_COUNT; level++) {
        if (pt_equal(value, pt_cpu_level_name(level))) {
            options->cpu = level;
            return true;
        }
    }
    return pt_equal(value, "auto");
}

#define FIELD(name) offsetof(struct pt_options, name), NULL

/* clang-format off */
static const struct pt_option known[] = {
    {"--output", "-o", "PATH", PT_OPTIONS_OUTPUT, FIELD(output), "where to write"},
    {"--force", NULL, NULL, PT_OPTIONS_OUTPUT, FIELD(force), "replace an output, once the new one is whole"},
    {"--tensors", NULL, NULL, PT_OPTIONS_LISTING, FIELD(tensors), "list every tensor"},
    {"--keep-all", NULL, NULL, PT_OPTIONS_FILES, FIELD(keep_all), "take every file of the folder into the pack"},
    {"--context", NULL, "N", PT_OPTIONS_LISTING, 0, read_context, "give the cache's size for this many tokens"},
    {"--no-family-rules", NULL, NULL, PT_OPTIONS_RULES, FIELD(no_family_rules), "do not check shapes against the family's rules"},
    {"--to", NULL, "gguf|safetensors", PT_OPTIONS_EXPORT, 0, read_to, "the format to write"},
    {"--type", NULL, "TYPE", PT_OPTIONS_EXPORT, 0, read_type, "auto (the default), f32, f16, bf16 or q8_0"},
    {"--exact", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(exact), "round no value: use F32, or refuse"},
    {"--dry-run", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(dry_run), "show the plan, and write nothing"},
    {"--split-size", NULL, "SIZE", PT_OPTIONS_EXPORT, 0, read_split_size, "the largest file, such as 500M or 4G"},
    {"--pre", NULL, "NAME", PT_OPTIONS_EXPORT, FIELD(pre), "llama.cpp's name for the pre-tokenizer"},
    {"--no-tokenizer", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(no_tokenizer), "leave it out; the model then runs on token ids"},
    {"--shard", NULL, "I/N", PT_OPTIONS_BATCH, 0, read_shard, "take share I of N, counted from 1"},
    {"--lock", NULL, "FILE", PT_OPTIONS_BATCH, FIELD(lock), "record each pack there, and fail if it changes"},
    {"--update-lock", NULL, NULL, PT_OPTIONS_BATCH, FIELD(update_lock), "accept changes, and record them"},
    {"--junit", NULL, "FILE", PT_OPTIONS_BATCH, FIELD(junit), "also write a JUnit XML report"},
    {"--markdown", NULL, "FILE", PT_OPTIONS_BATCH, FIELD(markdown), "also write a Markdown summary"},
    {"--check", NULL, "FILE", PT_OPTIONS_GOLDEN, FIELD(golden.check), "compare an engine's outputs with the answers"},
    {"--input", NULL, "FILE", PT_OPTIONS_GOLDEN, FIELD(golden.input), "take the inputs from a safetensors file"},
    {"--tensor", NULL, "NAME", PT_OPTIONS_GOLDEN, FIELD(golden.tensor), "linear: the weight, or its module"},
    {"--expert", NULL, "N", PT_OPTIONS_GOLDEN, 0, read_expert, "linear: which matrix of a stack (default 0)"},
    {"--layer", NULL, "N", PT_OPTIONS_GOLDEN, 0, read_layer, "which layer, counted from 0"},
    {"--indexer", NULL, NULL, PT_OPTIONS_GOLDEN, FIELD(golden.indexer), "compressor: the indexer's own"},
    {"--tokens", NULL, "ID,ID,...", PT_OPTIONS_GOLDEN, FIELD(golden.tokens), "ngram-ids: the tokens to hash"},
    {"--length", NULL, "N", PT_OPTIONS_GOLDEN, 0, read_length, "how many positions"},
    {"--seed", NULL, "N", PT_OPTIONS_GOLDEN, 0, read_seed, "of the inputs (default 0)"},
    {"--page-entries", NULL, "N", PT_OPTIONS_GOLDEN, 0, read_page_entries, "how many entries a cache page holds"},
    {"--precision", NULL, "f32|f16|bf16", PT_OPTIONS_GOLDEN, FIELD(golden.precision), "the engine's, which sets the tolerance"},
    {"--tolerance", NULL, "ERROR", PT_OPTIONS_DIFF | PT_OPTIONS_GOLDEN, 0, read_tolerance, "the relative error that still passes"},
    {"--verify", NULL, "sample|full", PT_OPTIONS_PROOF, 0, read_verify, "values to compare (default: full on a GPU)"},
    {"--no-origin", NULL, NULL, PT_OPTIONS_PROOF, FIELD(no_origin), "skip the SHA-256 that the download recorded"},
    {"--reference", NULL, "auto|cpu|cuda", PT_OPTIONS_PROOF, 0, read_reference, "where the reference decoder runs"},
    {"--device", NULL, "N", PT_OPTIONS_PROOF, 0, read_device, "which GPU, counted from 0"},
    {"--select", NULL, "NAME", PT_OPTIONS_COMMON, FIELD(select), "choose a folder's pack by a part of its name"},
    {"--strict", NULL, NULL, PT_OPTIONS_COMMON, FIELD(strict), "treat warnings as errors"},
    {"--json", NULL, NULL, PT_OPTIONS_COMMON, FIELD(json), "print one JSON object, on failure too"},
    {"--quiet", "-q", NULL, PT_OPTIONS_COMMON, FIELD(quiet), "print only errors and warnings"},
    {"--threads", NULL, "N", PT_OPTIONS_COMMON, 0, read_threads, "how many to use (default: one for each core)"},
    {"--cpu", NULL, "LEVEL", PT_OPTIONS_COMMON, 0, read_cpu, "force the decoders' instruction set"},
    {"--help", "-h", NULL, PT_OPTIONS_COMMON, FIELD(help), "show help, with examples"},
    {"--version", NULL, NULL, PT_OPTIONS_COMMON, FIELD(version), "show the version and what this build can do"},
};
/* clang-format on */

const struct pt_option *pt_option_at(size_t index)
{
    return index < PT_COUNT(known) ? &known[index] : NULL;
}

bool pt_option_applies(const struct pt_option *option, unsigned groups)
{
    return option->groups == PT_OPTIONS_COMMON || (option->groups & groups);
}

struct pt_option_words pt_option_value(const struct pt_option *option)
{
    struct pt_option_words words;
    snprintf(words.text, sizeof words.text, "%s", option->value ? option->value : "");
    return option->read == read_cpu ? pt_option_choices(option) : words;
}

struct pt_option_words pt_option_choices(const struct pt_option *option)
{
    struct pt_option_words words;
    snprintf(words.text, sizeof words.text, "%s",
             option->read == read_cpu                      ? "auto"
             : option->read == read_type                   ? "auto|f32|f16|bf16|q8_0"
             : option->value && strchr(option->value, '|') ? option->value
                                                           : "");
    for (enum pt_cpu_level level = 0; option->read == read_cpu && level < PT_CPU_LEVEL_COUNT; level++) {
        size_t used = strlen(words.text);
        snprintf(words.text + used, sizeof words.text - used, "|%s", pt_cpu_level_name(level));
    }
    return words;
}

void pt_print_options(unsigned groups)
{
    for (const struct pt_option *option = known; option < known + PT_COUNT(known); option++) {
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

struct parser {
    struct pt_options *options;
    struct pt_findings *findings;
    bool given[PT_COUNT(known)];
    const char *words[PT_MAX_OPERANDS + 2]; /* the command, its operands, and the first one too many */
    size_t word_count;
};

/* Names must be given in full: an abbreviation would break when a later release adds an option. */
static const struct pt_option *find_option(const char *argument, const char **attached)
{
    for (const struct pt_option *option = known; option < known + PT_COUNT(known); option++) {
        const char *rest = pt_after_prefix(argument, option->name);
        *attached = rest && *rest == '=' ? rest + 1 : NULL;
        if ((rest && (*rest == '\0' || *attached)) ||
            (option->short_name && pt_equal(argument, option->short_name)))
            return option;
    }
    return NULL;
}

static const char *describe_value(const struct pt_option *option, const char *usual)
{
    return option->read == read_threads        ? "a whole number from 1 up"
           : option->read == read_context      ? "a whole number from 1 to 4294967295"
           : option->read == read_length       ? "a whole number from 1 to 16777216"
           : option->read == read_page_entries ? "a whole number from 1 to 65536"
           : pt_equal(option->value, "N")      ? "a whole number from 0 up"
           : option->read == read_type         ? "auto, f32, f16, bf16 or q8_0"
           : option->read == read_split_size   ? "a number with K, M, G or T after it"
           : option->read == read_shard        ? "I/N, with I from 1 to N and N at most 10000"
           : option->read == read_tolerance    ? "a number from 0 up"
                                               : usual;
}

/* Returns how many arguments it took. */
static int read_option(struct parser *parser, const char *argument, const char *next)
{
    const char *value = NULL;
    const struct pt_option *option = find_option(argument, &value);
    if (!option) {
        struct pt_guess guess = pt_guess_for(argument);
        for (size_t i = 0; i < PT_COUNT(known); i++)
            pt_guess_offer(&guess, known[i].name);
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "there is no option %s%s", argument,
                  guess.question);
        return 1;
    }
    parser->given[option - known] = true;
    char *field = (char *)parser->options + option->field;
    if (!option->value) {
        if (value)
            pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s takes no value", option->name);
        *(bool *)field = true;
        return 1;
    }
    /* "-o --force" is a forgotten value, not a file's name. */
    bool takes_next = !value && next && !pt_after_prefix(next, "--");
    value = takes_next ? next : value;
    struct pt_option_words wanted = pt_option_value(option);
    if (!value || *value == '\0')
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s needs a value: %s", argument, wanted.text);
    else if (!option->read)
        memcpy(field, &value, sizeof value);
    else if (!option->read(parser->options, value))
        pt_report_advised(parser->findings, PT_USAGE, option->read == read_type ? OTHER_TYPES : NULL, NULL,
                          NULL, "%s takes %s, not \"%s\"", option->name, describe_value(option, wanted.text),
                          value);
    return 1 + takes_next;
}

static bool find_command(struct parser *parser)
{
    struct pt_options *options = parser->options;
    size_t word = parser->word_count > 0 && pt_equal(parser->words[0], "help");
    options->help |= word;
    if (word == parser->word_count)
        return options->help || options->version ||
               pt_fail(
                   parser->findings, PT_USAGE, NULL, NULL,
                   "name a command: measure, import, verify, restore, export, diff, dump, batch or golden");
    struct pt_guess guess = pt_guess_for(parser->words[word]);
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        pt_guess_offer(&guess, (*command)->name);
        if (pt_equal((*command)->name, parser->words[word]))
            options->command = *command;
    }
    return options->command || pt_fail(parser->findings, PT_USAGE, NULL, NULL, "there is no command \"%s\"%s",
                                       parser->words[word], guess.question);
}

static void check_against_command(struct parser *parser)
{
    struct pt_options *options = parser->options;
    const struct pt_command *command = options->command;
    for (size_t i = 0; i < PT_COUNT(known); i++) {
        if (parser->given[i] && !pt_option_applies(&known[i], command->option_groups))
            pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s does not take %s", command->name,
                      known[i].short_name ? known[i].short_name : known[i].name);
    }
    size_t wanted = strchr(command->operands, ' ') ? 2 : 1;
    if (parser->word_count - 1 < wanted)
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s needs %s", command->name, command->operands);
    else if (parser->word_count - 1 > wanted)
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s takes only %s, so \"%s\" is one too many%s",
                  command->name, command->operands, parser->words[wanted + 1],
                  command->output && !options->output ? "; name the output with -o" : "");
    else if (command->output && !command->output_optional && !options->output && !options->dry_run &&
             pt_findings_ok(parser->findings))
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s needs -o %s", command->name, command->output);
    else if (options->output && pt_equal(options->output, "-"))
        pt_report(parser->findings, PT_USAGE, NULL, NULL,
                  "-o needs a path: packtool does not write to a pipe");
    if (options->device_given && options->reference == PT_CHOOSE_CPU)
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "--device has no use with --reference cpu");
    memcpy(options->operands, parser->words + 1, sizeof options->operands);
    if (command->check_options && pt_findings_ok(parser->findings))
        command->check_options(options, parser->findings);
}

bool pt_parse_options(int argc, char **argv, struct pt_options *options, struct pt_findings *findings)
{
    *options = (struct pt_options){.threads = PT_MIN(pt_cpu_count(), (unsigned)PT_MAX_THREADS),
                                   .cpu = pt_cpu_best_level()};
    struct parser parser = {.options = options, .findings = findings};
    bool options_ended = false;
    for (int i = 1; i < argc;) {
        if (!options_ended && pt_equal(argv[i], "--")) {
            options_ended = true;
            i++;
        } else if (!options_ended && argv[i][0] == '-' && argv[i][1] != '\0') {
            i += read_option(&parser, argv[i], argv[i + 1]);
        } else {
            if (parser.word_count < PT_COUNT(parser.words))
                parser.words[parser.word_count++] = argv[i];
            i++;
        }
    }
    if (find_command(&parser) && options->command && !options->help && !options->version)
        check_against_command(&parser);
    return pt_findings_ok(findings);
}
