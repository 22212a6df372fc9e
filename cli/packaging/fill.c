/* Copies a template from stdin to stdout, filling in the lines that stand for packtool's tables. */
#include "cli/packaging/fill.h"

static const struct {
    const char *line;
    void (*print)(void);
} parts[] = {
    {"@MAN_TITLE@\n", print_man_title},         {"@MAN_SYNOPSIS@\n", print_man_synopsis},
    {"@MAN_COMMANDS@\n", print_man_commands},   {"@MAN_OPTIONS@\n", print_man_options},
    {"@BASH_TABLES@\n", print_bash_tables},     {"@ZSH_COMMANDS@\n", print_zsh_commands},
    {"@ZSH_ARGUMENTS@\n", print_zsh_arguments}, {"@FISH_RULES@\n", print_fish_rules},
};

static bool fill_line(const char *line)
{
    if (line[0] != '@')
        return fputs(line, stdout) >= 0;
    for (size_t i = 0; i < PT_COUNT(parts); i++) {
        if (pt_equal(line, parts[i].line)) {
            parts[i].print();
            return true;
        }
    }
    fprintf(stderr, "fill: nothing stands for %s", line);
    return false;
}

/* The linker calls this in place of packtool's main(). */
int fill_template(void) __asm__("__wrap_main");

int fill_template(void)
{
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    while (ok && getline(&line, &capacity, stdin) > 0)
        ok = fill_line(line);
    free(line);
    return ok && !ferror(stdin) && fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
