/* A fuzz entry is one file, fuzz_NAME.c, that defines these two functions, and a row in meson.build. */
#ifndef PT_TESTS_FUZZ_ENTRY_H
#define PT_TESTS_FUZZ_ENTRY_H

#include "formats/export/export.h"
#include "formats/pack_io.h"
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
/* Aborts, showing the findings, unless `holds`. */
void insist(bool holds, const char *claim, const struct opened *opened);
/* Aborts unless `ok` agrees with the findings, and none of them blames packtool or the machine. Gives `ok`.
 */
bool judge(bool ok, const struct opened *opened);
/* Whether the pack is sound, and small enough to read whole. */
bool is_small(const struct opened *opened);
/* The same, for only one input in four: reading it whole takes much longer than parsing it. */
bool goes_deep(const struct opened *opened);

/* If the pack imports, its container must restore to the same bytes. */
bool import_and_restore(struct opened *opened);
/* Only plans if `path` is NULL. */
bool export_pack(struct opened *opened, bool to_gguf, const char *path);
/* Opens "pack", and for some inputs goes on to import_and_restore(). */
bool read_pack(void);

#endif
