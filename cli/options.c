#include "cli/options.h"

#include <stdio.h>

#include "base/hub/name.h"
#include "base/spelling.h"
#include "cli/command.h"
#include "cli/option_table.h"
#include "cli/other_words.h"
#include "formats/formats.h"
#include "formats/rows/jobs.h"

struct parser {
    struct pt_options *options;
    struct pt_findings *findings;
    bool given[PT_MAX_OPTIONS];
    bool has_unknown_option;                /* so a word may be its value */
    const char *words[PT_MAX_OPERANDS + 2]; /* the command, its operands, and the first one too many */
    size_t word_count;
};

/* Names must be given in full: an abbreviation would break when a later release adds an option. */
static const struct pt_option *find_option(const char *argument, const char **attached)
{
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        const char *rest = pt_after_prefix(argument, option->name);
        *attached = rest && *rest == '=' ? rest + 1 : NULL;
        if ((rest && (*rest == '\0' || *attached)) ||
            (option->short_name && pt_equal(argument, option->short_name)))
            return option;
    }
    return NULL;
}

static bool read_count(void *field, const struct pt_value_kind *kind, const char *value)
{
    struct pt_given_count *count = field;
    count->given = pt_parse_count(value, kind->least, kind->most, &count->value);
    return count->given;
}

static void refuse_value(const struct parser *parser, const struct pt_option *option, const char *value)
{
    const struct pt_value_kind *kind = option->kind;
    const char *advice = pt_advise_on_value(option->name, value);
    struct pt_option_words named = pt_option_value(option);
    pt_report_advised(parser->findings, PT_USAGE, advice ? advice : kind->advice, NULL, NULL,
                      "%s takes %s, not \"%s\"", option->name, kind->wanted ? kind->wanted : named.text,
                      value);
}

/* Returns how many arguments it took. */
static int read_option(struct parser *parser, const char *argument, const char *next)
{
    const char *value = NULL;
    const struct pt_option *option = find_option(argument, &value);
    if (!option) {
        struct pt_guess guess = {.typed = argument};
        for (option = pt_known_options; option->name; option++)
            pt_offer_word(&guess, option->name);
        const char *advice = pt_advise_on_option(argument);
        pt_report_advised(parser->findings, PT_USAGE, advice, NULL, NULL, "there is no option %s%s", argument,
                          advice ? "" : guess.question);
        parser->has_unknown_option = true;
        return 1;
    }
    parser->given[option - pt_known_options] = true;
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
    const struct pt_value_kind *kind = option->kind;
    if (!value || *value == '\0')
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s needs a value: %s", argument, wanted.text);
    else if (!kind)
        memcpy(field, &value, sizeof value);
    else if (!(kind->read ? kind->read(parser->options, value) : read_count(field, kind, value)))
        refuse_value(parser, option, value);
    return 1 + takes_next;
}

static bool find_command(struct parser *parser)
{
    struct pt_options *options = parser->options;
    size_t word = parser->word_count > 0 && pt_equal(parser->words[0], "help");
    options->help |= word;
    if (word == parser->word_count)
        return options->help || options->version ||
               pt_fail(parser->findings, PT_USAGE, NULL, NULL,
                       "name a command: measure, verify, repair, export, diff, import, restore, batch, dump "
                       "or golden");
    struct pt_guess guess = {.typed = parser->words[word]};
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        pt_offer_word(&guess, (*command)->name);
        if (pt_equal((*command)->name, parser->words[word]))
            options->command = *command;
    }
    const char *advice = pt_advise_on_command(parser->words[word]);
    return options->command ||
           pt_fail_advised(parser->findings, PT_USAGE, advice, NULL, NULL, "there is no command \"%s\"%s",
                           parser->words[word], advice ? "" : guess.question);
}

static bool asks_for_blocks(const struct pt_options *options)
{
    bool asks = options->size || options->bits > 0 || options->override_count;
    for (const struct pt_chosen_type *type = options->types; type < options->types + options->type_count;
         type++)
        asks |= type->recipe && pt_type_info(type->recipe->base)->block_elements > 1;
    return asks;
}

static void check_against_command(struct parser *parser)
{
    struct pt_options *options = parser->options;
    const struct pt_command *command = options->command;
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (parser->given[option - pt_known_options] && !pt_option_applies(option, command->option_groups))
            pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s does not take %s", command->name,
                      option->short_name ? option->short_name : option->name);
    }
    size_t wanted = strchr(command->operands, ' ') ? 2 : 1;
    if (parser->word_count - 1 < wanted)
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s needs %s", command->name, command->operands);
    else if (parser->word_count - 1 > wanted)
        pt_report_advised(parser->findings, PT_USAGE,
                          command->run_several ? "To check several packs, name the folder that holds them."
                                               : pt_advise_on_extra_word(parser->words[wanted + 1]),
                          NULL, NULL, "%s takes only %s, so \"%s\" is one too many%s", command->name,
                          command->operands, parser->words[wanted + 1],
                          command->output && !options->output ? "; name the output with -o" : "");
    else if (command->output && !command->output_optional && !options->output && !options->dry_run &&
             pt_findings_ok(parser->findings))
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "%s needs -o %s%s", command->name, command->output,
                  command == &pt_export_command ? ", such as -o model.gguf" : "");
    else if (options->output && pt_equal(options->output, "-"))
        pt_report(parser->findings, PT_USAGE, NULL, NULL,
                  "-o needs a path: packtool does not write to a pipe");
    else if (options->output && pt_is_hub_name(options->output))
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "-o needs a path: packtool uploads nothing");
    if (options->device.given && options->reference == PT_CHOOSE_CPU)
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "--device has no use with --reference cpu");
    if (options->quiet && options->verbose)
        pt_report(parser->findings, PT_USAGE, NULL, NULL, "--quiet cannot go with --verbose");
    memcpy(options->operands, parser->words + 1, sizeof options->operands);
    if (command == &pt_export_command && !options->to && options->output)
        options->to = pt_writer_by_file_name(options->output);
    if (!options->to && (options->like || options->float32_chunks))
        options->to = pt_writer_named("q4nx");
    if (command->option_groups & PT_OPTIONS_EXPORT && !options->to && asks_for_blocks(options))
        options->to = pt_writer_named("gguf");
    if (command->check_options && pt_findings_ok(parser->findings))
        command->check_options(options, parser->findings);
    options->policy.purpose = options->to ? PT_PURPOSE_EXPORT : command->purpose;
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
            pt_strip_url(argv[i]);
            if (parser.word_count < PT_COUNT(parser.words))
                parser.words[parser.word_count++] = argv[i];
            i++;
        }
    }
    if (find_command(&parser) && options->command && !options->help && !options->version &&
        !parser.has_unknown_option)
        check_against_command(&parser);
    return pt_findings_ok(findings);
}
