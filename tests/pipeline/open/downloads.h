/* Lays a folder's files out as downloaders do. tests/interop/test_sources.py runs the real ones. */
#ifndef PT_TESTS_PIPELINE_OPEN_DOWNLOADS_H
#define PT_TESTS_PIPELINE_OPEN_DOWNLOADS_H

#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define COMMIT "1111111111111111111111111111111111111111"
#define OLD_COMMIT "0000000000000000000000000000000000000001"
#define ENTRY "hub/models--org--name"
#define SNAPSHOT ENTRY "/snapshots/" COMMIT
#define WEIGHTS "model.safetensors"

/* A tiny Llama with its config. */
struct model write_llama(const char *folder, size_t shards);
/* The same model as a GGUF file; its layer count tells it from others. */
void write_llama_gguf(const char *path, uint64_t layers);

const char *sha256_of(const char *path);
/* As the Hub gives it: a JSON file's Git id, and any other's SHA-256. */
const char *etag_of(const char *path);

/* Copies the files into the entry's blobs, links them from the commit's snapshot, and makes that the main
 * one. */
void add_snapshot(const char *entry, const char *commit, const char *folder);
/* Adds the records of a --local-dir download for all of the folder's files. */
void record_local_dir(const char *folder);
/* Copies the file into Ollama's store under "OWNER/MODEL/TAG", and gives the blob's path. */
const char *add_to_ollama(const char *store, const char *name, const char *path);

/* Changes the last byte but three, which in an F32 file leaves every weight plausible. */
void flip_a_weight(const char *path);
/* "a=matched b=no-record", in the pack's order. */
const char *origins_of(const struct outcome *outcome);

#endif
