/* The command line. */
#ifndef PT_CLI_OPTIONS_H
#define PT_CLI_OPTIONS_H

#include <stdint.h>

#include "base/cpu.h"
#include "base/findings.h"
#include "formats/model/modules.h"
#include "formats/model/recipes.h"
#include "pipeline/vectors/vectors.h"

/* A command takes the options of the groups that it names, and the common ones. */
enum pt_option_group {
    PT_OPTIONS_COMMON = 0,
    PT_OPTIONS_OUTPUT = 1 << 0,
    PT_OPTIONS_PROOF = 1 << 1,
    PT_OPTIONS_LISTING = 1 << 2,
    PT_OPTIONS_FILES = 1 << 3,
    PT_OPTIONS_RULES = 1 << 4,
    PT_OPTIONS_EXPORT = 1 << 5,
    PT_OPTIONS_DIFF = 1 << 6,
    PT_OPTIONS_GOLDEN = 1 << 7,
    PT_OPTIONS_BATCH = 1 << 8,
    PT_OPTIONS_ORIGIN = 1 << 9,
    PT_OPTIONS_AGAINST = 1 << 10,
    PT_OPTIONS_REPAIR = 1 << 11,
};

enum pt_reference_choice { PT_CHOOSE_AUTO, PT_CHOOSE_CPU, PT_CHOOSE_CUDA };

enum { PT_MAX_FAMILY_FILES = 16, PT_MAX_OPERANDS = 2, PT_MAX_BATCH_SHARDS = 10000 };
enum { PT_MAX_TYPES = 32, PT_MAX_OVERRIDES = 256, PT_MAX_EDITS = 256 };

struct pt_chosen_type {
    const struct pt_recipe *recipe; /* NULL for auto */
    char spelling[16];
};

struct pt_options {
    const struct pt_command *command;
    const char *operands[PT_MAX_OPERANDS];
    const char *output, *select, *against, *state_dict;
    const char *family_files[PT_MAX_FAMILY_FILES + 1]; /* ends with NULL */
    const struct pt_description *descriptions;         /* those files, once they have been read */
    bool help, version, json, quiet, verbose, force, tensors, metadata, keep_all, no_family_rules, no_origin;
    struct pt_policy policy;         /* the command's purpose, --strict and --allow */
    bool verify_full, verify_sample; /* neither, unless --verify was given */
    enum pt_reference_choice reference;
    struct pt_given_count device, context;
    const struct pt_writer *to;
    struct pt_chosen_type types[PT_MAX_TYPES];
    struct pt_type_override overrides[PT_MAX_OVERRIDES];
    size_t type_count, override_count;
    const char *pre, *imatrix;
    bool exact, dry_run, no_tokenizer, no_estimate, no_mmproj, float32_chunks;
    const char *mmproj, *adapter, *base, *like;
    uint64_t split_size, size; /* these three are 0 unless given */
    double bits;
    uint64_t fit; /* bytes of memory; 0 unless given */
    enum pt_pooling pooling;
    const char *tokenizer, *chat_template;
    const char *edits[PT_MAX_EDITS]; /* see pt_export_options */
    size_t edit_count;
    const char *const *superseded; /* set by batch: see pt_export_options */
    struct pt_listing *listing;    /* the same: see pt_open_options */
    bool is_for_job;               /* of a batch */
    bool spares_unlisted;          /* `force` is a batch's own, and reaches only those */
    bool tolerance_given, update_lock;
    double tolerance;
    struct pt_vector_request golden; /* the options that only golden takes */
    const char *junit, *markdown, *lock;
    unsigned shard, shard_count; /* counted from 1; 0 unless given */
    unsigned threads;
    enum pt_cpu_level cpu;
};

/* After a usage error `json` and `command` are still set, so that the error can be reported as asked. */
bool pt_parse_options(int argc, char **argv, struct pt_options *options, struct pt_findings *findings);

#endif
