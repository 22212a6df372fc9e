#ifndef PT_CLI_HELP_H
#define PT_CLI_HELP_H

#include "cli/command.h"

/* For one command, or for the whole program if `command` is NULL. */
void pt_print_help(const struct pt_command *command);
void pt_print_version(bool json, struct pt_findings *findings);
/* Gives that advice to each usage error that has none. */
void pt_point_to_own_help(const struct pt_command *command, struct pt_findings *findings);

#endif
