/* Each function prints what one line "@NAME@" of a template stands for. */
#ifndef PT_CLI_PACKAGING_FILL_H
#define PT_CLI_PACKAGING_FILL_H

#include <stdio.h>

#include "cli/command.h"
#include "cli/option_table.h"

void print_man_title(void);
void print_man_synopsis(void);
void print_man_commands(void);
void print_man_options(void);

void print_bash_tables(void);
void print_zsh_commands(void);
void print_zsh_arguments(void);
void print_fish_rules(void);

#endif
