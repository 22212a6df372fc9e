/* What the tests of remote packs share. They run packtool against the mock Hub, which serves "pack". */
#ifndef PT_TESTS_PIPELINE_OPEN_REMOTE_H
#define PT_TESTS_PIPELINE_OPEN_REMOTE_H

#include "tests/pipeline/export/tokenizers.h"
#include "tests/pipeline/open/downloads.h"
#include "tests/support/hub.h"

#define REPOSITORY "org/name"
#define REMOTE "hf://org/name"
#define FIRST_SHARD "model-00001-of-00002.safetensors"
#define SECOND_SHARD "model-00002-of-00002.safetensors"

/* These start the mock, write "pack", publish it as REPOSITORY, and give the commit. */

/* A Llama in two shards, with a tokenizer. */
const char *publish_llama(struct design design);
/* One file, WEIGHTS, of "a", "b" and "c". Its 15 MB take several ranges. */
const char *publish_large_file(void);

/* Fails the test if the output has a token or a signed URL, if a host but the Hub got a token or a stranger
 * a request, or if anything was fetched by a name that can move. */
struct command *check_discretion(struct place place, struct command *command);
/* Runs packtool with --json and checks that. An earlier output is removed first. */
#define remote(...) (remove_outputs(), check_discretion(HERE, packtool(__VA_ARGS__, "--json")))
#define import_remote(name) remote("import", name, "-o", FOLDER)

/* Imports "pack" as "local.pack", for expect_imported(). */
void import_locally(void);
struct command *check_imported(struct place place, struct command *command);
/* It passed the origin check with no warning, and wrote the bytes of "local.pack". */
#define expect_imported(command) check_imported(HERE, command)

#endif
