/* What the export tests share. Each exports the folder or file "pack", unless it names another. */
#ifndef PT_TESTS_PIPELINE_EXPORT_EXPORTS_H
#define PT_TESTS_PIPELINE_EXPORT_EXPORTS_H

#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define GGUF "out.gguf"
#define FOLDER "out"

/* These replace an earlier output, and take further arguments or NULL. */
#define to_gguf(pack, ...) \
    (remove_outputs(), \
     packtool("export", pack, "--to", "gguf", "--no-tokenizer", "-o", GGUF, "--json", __VA_ARGS__))
#define to_folder(pack, ...) \
    (remove_outputs(), packtool("export", pack, "--to", "safetensors", "-o", FOLDER, "--json", __VA_ARGS__))

/* Adds the keys without which llama.cpp does not load a converted model. */
void make_loadable(struct gguf *gguf);
void remove_outputs(void);

/* One that llama.cpp would load, whose dimensions all differ and whose rows are whole blocks of 32. */
struct design runnable_design(const char *family);
struct model runnable_model(const char *family);
/* As "pack", in place of any before it. */
void write_model(const struct model *model);

/* "TYPE VALUES", such as "Q4_0 exact", of an output tensor in the report. */
const char *planned(const struct command *command, const char *tensor);
/* A key of a GGUF file as text, or NULL. A number has up to 7 digits. */
const char *key_of(const char *path, const char *name);
/* The exported config.json's member as compact JSON, or NULL. */
const char *config_of(const char *path);

struct command *check_outcome(struct place place, struct command *command, int status, const char *code,
                              const char *part);
void check_equal_values(struct place place, const char *found, const char *expected, const char *tensor);

/* Its errors and warnings have that code alone, and one has `part` in its message. Nothing was written. */
#define expect_refused(command, status, code, part) check_outcome(HERE, command, status, code, part)
#define expect_ignored(command, part) expect_refused(command, 3, "ignored-setting", part)
/* It succeeded with no warning. */
#define expect_written(command) check_outcome(HERE, command, 0, NULL, NULL)
/* The tensor, or with NULL every tensor of `expected`, has the same numbers in both packs. */
#define expect_equal_values(found, expected, tensor) check_equal_values(HERE, found, expected, tensor)

#endif
