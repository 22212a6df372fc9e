/* The options, for the parser, the help, the man page and the completions. */
#ifndef PT_CLI_OPTION_TABLE_H
#define PT_CLI_OPTION_TABLE_H

#include "cli/options.h"

enum { PT_MAX_OPTIONS = 96 };

/* A value that is more than a text. Any pointer may be NULL. */
struct pt_value_kind {
    /* Without it, the option's field is a pt_given_count from `least` to `most`. */
    bool (*read)(struct pt_options *options, const char *value);
    const char *wanted; /* for the error, where the help's name for the value says too little */
    const char *advice;
    uint64_t least, most;
};

struct pt_option {
    const char *name;
    const char *short_name; /* may be NULL */
    const char *value;      /* NULL for a switch; show it with pt_option_value() */
    unsigned groups;
    size_t field; /* of the switch, the text or the count */
    const struct pt_value_kind *kind;
    const char *help;
};

struct pt_option_words {
    char text[256];
};

/* In the help's order, and then one with no name. The commands are `pt_commands`, in cli/command.h. */
extern const struct pt_option pt_known_options[];
/* Whether a command that names `groups` takes it. */
bool pt_option_applies(const struct pt_option *option, unsigned groups);
/* What the help calls its value: "FILE", "sample|full", or "" for a switch. */
struct pt_option_words pt_option_value(const struct pt_option *option);
/* Its values, joined by "|"; "" unless they are a fixed set. */
struct pt_option_words pt_option_choices(const struct pt_option *option);

#endif
