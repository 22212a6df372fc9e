/* What the tests of batch share. */
#ifndef PT_TESTS_CLI_BATCH_FIXTURE_H
#define PT_TESTS_CLI_BATCH_FIXTURE_H

#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

#define batch(...) packtool("batch", "--json", __VA_ARGS__)

/* A Llama with a config and a tokenizer's config. Each `seed` gives other weights. */
void write_llama(const char *folder, unsigned seed);
/* One tensor of so many F16 values, as a folder and as a GGUF file. */
void write_plain(const char *folder, uint64_t values);
void write_plain_gguf(const char *path, uint64_t values);
/* Changes a weight, and leaves the file its size and modification time. */
void change_weight(const char *file);
/* Gives a file a new inode and new times, as a fresh checkout does. */
void copy_in_place(const char *path);
uint64_t inode_of(const char *path);

/* One key of every pack in the report, joined by spaces; "-" where it is absent. */
const char *each_pack(const struct command *command, const char *key);
/* The visible files of a folder, as list_files() has them. */
const char *outputs_in(const char *folder);

#define expect_packs(command, key, expected) expect_text(each_pack(command, key), expected)
#define expect_actions(command, status, expected) \
    expect_packs(expect_exit(command, status), "action", expected)

#endif
