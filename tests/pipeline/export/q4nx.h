/* What the tests of exports to and from q4nx share. */
#ifndef PT_TESTS_PIPELINE_EXPORT_Q4NX_H
#define PT_TESTS_PIPELINE_EXPORT_Q4NX_H

#include "tests/formats/q4nx/fixture.h"
#include "tests/pipeline/export/tokenizers.h"

#define to_q4nx(pack, ...) \
    (remove_outputs(), packtool("export", pack, "--to", "q4nx", "-o", FOLDER, "--json", __VA_ARGS__))

#define LLAMA3 \
    "{\"rope_type\":\"llama3\",\"factor\":32.0,\"low_freq_factor\":1.0,\"high_freq_factor\":4.0,\"original_" \
    "max_position_embeddings\":128}"

/* In BF16, with bell-shaped matrices. Every matrix has padded columns, and the head has padded rows too. */
struct design npu_design(const char *family);
struct model npu_model(const struct design *design);
/* As "pack", with a tokenizer whose turns end with <end>. */
void write_npu_model(const struct model *model);
/* Writes the least model of a family in that way. */
struct model small_model(const char *family);
void write_chat_tokenizer(const char *folder);

/* A member of one of the output's JSON files as compact JSON, or NULL. */
const char *member_of(const char *file, const char *path);

#endif
