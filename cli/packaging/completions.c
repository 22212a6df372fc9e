/* What bash, zsh and fish offer after each command and option. */
#include "cli/packaging/fill.h"

/* What may be typed for an operand or an option's value: a path, one of some words, or anything. */
struct offer {
    bool is_path;
    char words[256]; /* joined by spaces */
};

/* `placeholder` is as in the help; it ends at a space. */
static struct offer offer_for(const char *placeholder)
{
    static const char *const paths[] = {"PACK", "IN.", "PATH", "FILE", "DIR", "FOLDER", "LIST"};
    struct offer offer = {0};
    for (size_t i = 0; i < PT_COUNT(paths); i++)
        offer.is_path |= pt_after_prefix(placeholder, paths[i]) != NULL;
    for (size_t i = 0; pt_equal(placeholder, "OP") && pt_operation_name(i); i++) {
        size_t used = strlen(offer.words);
        snprintf(offer.words + used, sizeof offer.words - used, "%s%s", i ? " " : "", pt_operation_name(i));
    }
    return offer;
}

static struct offer offer_for_option(const struct pt_option *option)
{
    struct offer offer = offer_for(option->value);
    snprintf(offer.words, sizeof offer.words, "%s", pt_option_choices(option).text);
    for (char *bar = offer.words; (bar = strchr(bar, '|'));)
        *bar = ' ';
    return offer;
}

static const char *next_operand(const char *operand)
{
    const char *space = strchr(operand, ' ');
    return space ? space + 1 : NULL;
}

/* With no command, the common options are taken. */
static bool takes(const struct pt_command *command, const struct pt_option *option)
{
    return pt_option_applies(option, command ? command->option_groups : PT_OPTIONS_COMMON);
}

/* For within single quotes, with a backslash before each of `special`. All three shells read '\'' alike. */
static void print_quoted(const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            printf("'\\''");
        else
            printf(strchr(special, *text) ? "\\%c" : "%c", *text);
    }
}

static void print_bash_options(const struct pt_command *command)
{
    printf("        [options,%s]='", command ? command->name : "");
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (takes(command, option))
            printf("%s ", option->name);
    }
    printf("'\n");
}

static const char *bash_words(const struct offer *offer)
{
    return offer->is_path ? "/" : offer->words;
}

void print_bash_tables(void)
{
    printf("        [operand,,0]='help");
    for (const struct pt_command *const *command = pt_commands; *command; command++)
        printf(" %s", (*command)->name);
    printf("'\n");
    print_bash_options(NULL);
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        print_bash_options(*command);
        unsigned number = 0;
        for (const char *operand = (*command)->operands; operand; operand = next_operand(operand)) {
            struct offer offer = offer_for(operand);
            printf("        [operand,%s,%u]='%s'\n", (*command)->name, number++, bash_words(&offer));
        }
    }
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (!option->value)
            continue;
        struct offer offer = offer_for_option(option);
        printf("        [value,%s]='%s'\n", option->name, bash_words(&offer));
        if (option->short_name)
            printf("        [value,%s]='%s'\n", option->short_name, bash_words(&offer));
    }
}

static void print_zsh_offer(const char *placeholder, struct offer offer)
{
    printf(":%.*s:", (int)strcspn(placeholder, " :"), placeholder);
    if (offer.words[0])
        printf("(%s)", offer.words);
    else
        printf(offer.is_path ? "_files" : " ");
}

static void print_zsh_option(const struct pt_option *option, const char *name)
{
    printf("            '%s%s[", name, option->value && name == option->name ? "=" : "");
    print_quoted(option->help, "[]:\\");
    printf("]");
    if (option->value)
        print_zsh_offer(option->value, offer_for_option(option));
    printf("'\n");
}

static void print_zsh_case(const struct pt_command *command)
{
    printf("    '%s')\n        specs=(\n", command ? command->name : "");
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (!takes(command, option))
            continue;
        print_zsh_option(option, option->name);
        if (option->short_name)
            print_zsh_option(option, option->short_name);
    }
    for (const char *operand = command ? command->operands : NULL; operand; operand = next_operand(operand)) {
        printf("            '");
        print_zsh_offer(operand, offer_for(operand));
        printf("'\n");
    }
    printf("        ) ;;\n");
}

void print_zsh_arguments(void)
{
    print_zsh_case(NULL);
    for (const struct pt_command *const *command = pt_commands; *command; command++)
        print_zsh_case(*command);
}

void print_zsh_commands(void)
{
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        printf("    '%s:", (*command)->name);
        print_quoted((*command)->summary, "");
        printf("'\n");
    }
}

static void print_fish_description(const char *text)
{
    printf(" -d '");
    print_quoted(text, "\\");
    printf("'\n");
}

static void print_fish_offer(struct offer offer)
{
    printf(offer.is_path ? " -F" : " -f");
    if (offer.words[0])
        printf(" -a '%s'", offer.words);
}

static void print_fish_option(const struct pt_option *option)
{
    printf("complete -c packtool -l %s", option->name + strlen("--"));
    if (option->short_name)
        printf(" -s %s", option->short_name + strlen("-"));
    if (option->groups != PT_OPTIONS_COMMON) {
        printf(" -n '__packtool_command_is");
        for (const struct pt_command *const *command = pt_commands; *command; command++) {
            if (pt_option_applies(option, (*command)->option_groups))
                printf(" %s", (*command)->name);
        }
        printf("'");
    }
    if (option->value) {
        printf(" -r");
        print_fish_offer(offer_for_option(option));
    }
    print_fish_description(option->help);
}

void print_fish_rules(void)
{
    printf("set -g __packtool_valued_options");
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (option->value)
            printf(" %s %s", option->name, option->short_name ? option->short_name : "");
    }
    printf("\n");
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        printf("complete -c packtool -n __packtool_needs_command -a %s", (*command)->name);
        print_fish_description((*command)->summary);
        unsigned number = 1;
        for (const char *operand = (*command)->operands; operand; operand = next_operand(operand)) {
            printf("complete -c packtool -n '__packtool_at_operand %s %u'", (*command)->name, number++);
            print_fish_offer(offer_for(operand));
            printf("\n");
        }
    }
    for (const struct pt_option *option = pt_known_options; option->name; option++)
        print_fish_option(option);
}
