/* The man page's sections, in roff. */
#include "cli/packaging/fill.h"

/* Unescaped, these characters are typeset as others, and an example could not be pasted. */
static void print_escaped(const char *text, size_t length)
{
    static const char *const escapes[128] = {
        ['-'] = "\\-",   ['\\'] = "\\e",  ['\''] = "\\(aq", ['`'] = "\\(ga",
        ['^'] = "\\(ha", ['~'] = "\\(ti", ['"'] = "\\(dq"};
    for (size_t i = 0; i < length; i++) {
        unsigned char letter = (unsigned char)text[i];
        if (letter < PT_COUNT(escapes) && escapes[letter])
            fputs(escapes[letter], stdout);
        else
            printf(letter == '.' && i == 0 ? "\\&%c" : "%c", letter);
    }
}

static void print_in(const char *font, const char *text)
{
    printf("\\f%s", font);
    print_escaped(text, strlen(text));
    printf("\\fR");
}

/* Lines of the help that are indented are a table or an example, and keep their shape. */
static void print_paragraphs(const char *text)
{
    bool verbatim = false;
    printf(".PP\n");
    while (*text) {
        size_t length = strcspn(text, "\n");
        if (verbatim != (*text == ' '))
            printf(verbatim ? ".EE\n" : ".EX\n");
        verbatim = *text == ' ';
        size_t indent = PT_MIN(strspn(text, " "), 2U);
        print_escaped(text + indent, length - indent);
        printf(length ? "\n" : ".PP\n");
        text += length + (text[length] == '\n');
    }
    if (verbatim)
        printf(".EE\n");
}

void print_man_title(void)
{
    printf(".TH PACKTOOL 1 \"\" \"packtool " PT_VERSION "\" \"User Commands\"\n");
}

static void print_usage(const struct pt_command *command)
{
    print_in("B", command->name);
    printf(" ");
    print_in("I", command->operands);
    if (command->output) {
        printf(command->output_optional ? " [\\fB\\-o\\fR " : " \\fB\\-o\\fR ");
        print_in("I", command->output);
        printf("%s", command->output_optional ? "]" : "");
    }
}

void print_man_synopsis(void)
{
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        printf("\\fBpacktool\\fR ");
        print_usage(*command);
        printf(" [\\fIOPTIONS\\fR]\n");
    }
}

static void print_own_options(const struct pt_command *command)
{
    const char *before = ".PP\nOptions: ";
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (option->groups & command->option_groups) {
            printf("%s", before);
            print_in("B", option->name);
            before = ",\n";
        }
    }
    printf("%s", *before == ',' ? ".\n" : "");
}

void print_man_commands(void)
{
    for (const struct pt_command *const *command = pt_commands; *command; command++) {
        printf(".SS %s\n", (*command)->name);
        print_usage(*command);
        printf(": ");
        print_in("R", (*command)->summary);
        printf(".\n");
        print_paragraphs((*command)->description);
        print_own_options(*command);
        print_paragraphs((*command)->examples);
    }
}

static void print_options(bool common)
{
    for (const struct pt_option *option = pt_known_options; option->name; option++) {
        if (common != (option->groups == PT_OPTIONS_COMMON))
            continue;
        printf(".TP\n");
        if (option->short_name) {
            print_in("B", option->short_name);
            printf(", ");
        }
        print_in("B", option->name);
        if (option->value) {
            printf(" ");
            print_in("I", pt_option_value(option).text);
        }
        printf("\n");
        print_in("R", option->help);
        printf("\n");
    }
}

void print_man_options(void)
{
    printf(".SS For every command\n");
    print_options(true);
    printf(".SS For the commands that list them\n");
    print_options(false);
}
