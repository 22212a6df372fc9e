/* A fuzz entry is one file, fuzz_NAME.c, that defines these two functions, and a row in meson.build. */
#ifndef PT_TESTS_FUZZ_ENTRY_H
#define PT_TESTS_FUZZ_ENTRY_H

#include "pipeline/export/export.h"
#include "pipeline/prove/pack_proof.h"
#include "tests/faults/samples.h"
#include "tests/fuzz/input.h"
#include "tests/support/safetensors.h"

/* Calls save_seed() for each. The working directory is empty, and is emptied after each seed. */
void write_seeds(void);
/* The input's files are in the folder "pack". True if they were accepted, as every seed must be. Scratch
 * memory and files are released afterwards. */
bool run_entry(void);

/* What entries may use. */

void save_seed(struct bytes seed);
/* Saves the folder "pack" as a seed. */
void save_folder(void);
/* An input may hold a folder of any name. */
bool is_file(const char *path);

/* It lives in scratch memory. */
struct opened {
    struct pt_findings findings;
    struct pt_pack pack;
    struct pt_proof proof;
    struct pt_run run;
    bool ok;
};

struct opened *open_pack(const char *path);
struct opened *open_pack_with(const char *path, struct pt_open_options options);
/* With no pack: its findings and its arena serve a parser of something else. */
struct opened *start_opening(void);
/* Aborts, showing the findings, unless `holds`. */
void insist(bool holds, const char *claim, const struct opened *opened);
/* Aborts unless `ok` agrees with the findings, and none of them blames packtool or the machine. Gives `ok`.
 */
bool judge(bool ok, const struct opened *opened);
/* Whether the pack is sound, and small enough to read whole. */
bool is_small(const struct opened *opened);
/* True of one input in four, for work that takes much longer than parsing. */
bool is_deep(void);
/* Both. */
bool goes_deep(const struct opened *opened);

/* If the pack imports, its container must restore to the same bytes. */
bool import_and_restore(struct opened *opened);
/* These only plan if the path is NULL. */
bool export_as(struct opened *opened, struct pt_export_options options);
bool export_pack(struct opened *opened, bool to_gguf, const char *path);
/* By a recipe or to a size, as the pack happens to decide. */
bool quantise_pack(struct opened *opened, const char *path);
/* For some inputs, import_and_restore(). */
bool read_further(struct opened *opened);

/* Of every pack that is opened. A seed keeps no bulk data, so a target may need to let zeros or noise pass.
 */
extern struct pt_policy opening_policy;

#endif
