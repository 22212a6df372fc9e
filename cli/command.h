/* A command is one file: its description, and a function that fills in the outcome. */
#ifndef PT_CLI_COMMAND_H
#define PT_CLI_COMMAND_H

#include "cli/options.h"
#include "pipeline/prove/pack_proof.h"

enum { PT_PREVIEW_VALUES = 6 };

/* Of a tensor's finite values. */
struct pt_statistics {
    uint64_t count, nonfinite, zeros;
    double least, most, mean, squared_deviations;
    float preview[PT_PREVIEW_VALUES];
    unsigned preview_count;
};

/* All that the reports show. */
struct pt_outcome {
    const struct pt_options *options;
    const struct pt_run *run;
    struct pt_findings *findings;
    struct pt_pack pack;
    struct pt_proof proof;
    struct pt_comparison *comparison; /* with the Hub; may be NULL */
    bool has_origin_alone;            /* the pack did not open, and of the proof only its origin is set */
    const struct pt_tensor *dumped;   /* set once its statistics are complete */
    bool dumped_is_gathered;          /* from parts of tensors, so it is no tensor of the pack */
    struct pt_statistics statistics;
    void *result;           /* the command's own; see `free_result` */
    bool wrote;             /* the output is there */
    const char *first_part; /* set if the output is not at the path that -o gave */
    size_t further_parts;
    uint64_t output_bytes;
    double seconds;
};

struct pt_command {
    const char *name;
    const char *operands; /* one word for each */
    const char *output;   /* what -o names, or NULL */
    bool output_optional;
    unsigned option_groups;
    enum pt_purpose purpose; /* with --to, any command exports */
    const char *summary;
    const char *description;
    const char *examples;
    const char *activity; /* for the progress line */
    /* What the options must satisfy together, checked before the pack is opened. May be NULL. */
    bool (*check_options)(const struct pt_options *options, struct pt_findings *findings);
    /* Runs once the pack has opened without errors. */
    void (*run)(struct pt_outcome *outcome);
    /* In place of opening the pack and `run`. Once it has set the outcome's result, there is a report. */
    void (*run_unopened)(struct pt_outcome *outcome);
    /* In place of all from `run` on, for a command that opens its own packs and prints its own report. */
    enum pt_status (*run_many)(const struct pt_options *options, struct pt_findings *findings);
    /* In place of the error that a path on this machine holds several packs. May be NULL. */
    enum pt_status (*run_several)(const struct pt_options *options, struct pt_findings *findings);
    /* The text report: the rest of its first line when all went well, what follows the pack's own rows, and
     * what --verbose adds. The last may be NULL. */
    void (*describe_success)(const struct pt_outcome *outcome, struct pt_text *text);
    void (*print_answer)(const struct pt_outcome *outcome);
    void (*print_details)(const struct pt_outcome *outcome);
    /* The command's own members of the JSON report. May be NULL. */
    void (*write_json)(const struct pt_outcome *outcome, struct pt_json_writer *json);
    /* Needed if `run` sets the outcome's result. */
    void (*free_result)(void *result);
};

extern const struct pt_command pt_measure_command, pt_import_command, pt_verify_command, pt_repair_command,
    pt_restore_command, pt_export_command, pt_diff_command, pt_dump_command, pt_batch_command,
    pt_golden_command;
/* Ends with NULL. */
extern const struct pt_command *const pt_commands[];

/* The name of one that only an export takes, or NULL. */
const char *pt_export_option_given(const struct pt_options *options);

/* Takes each pack that the operand leads to through the command's step. */
enum pt_status pt_run_batch(const struct pt_options *options, struct pt_findings *findings);

double pt_standard_deviation(const struct pt_statistics *statistics);

/* The help for one command, or for the whole program if `command` is NULL. */
void pt_print_help(const struct pt_command *command);
void pt_print_version(bool json, struct pt_findings *findings);
/* Gives each usage error that has no advice a pointer to the command's --help. */
void pt_point_to_own_help(const struct pt_command *command, struct pt_findings *findings);

#endif
