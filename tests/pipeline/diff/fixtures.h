/* Two packs, "a" and "b", and what `packtool diff` says of them. */
#ifndef PT_TESTS_PIPELINE_DIFF_FIXTURES_H
#define PT_TESTS_PIPELINE_DIFF_FIXTURES_H

#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

/* A vector of `count` elements with these bytes. */
struct tensor *add_vector(struct model *model, const char *name, const char *type, size_t count,
                          const void *data);
#define ADD(model, name, type, c_type, ...) \
    add_vector(model, name, type, COUNT(((c_type[]){__VA_ARGS__})), (c_type[]){__VA_ARGS__})
#define add_floats(model, name, ...) ADD(model, name, "F32", float, __VA_ARGS__)

/* With the context length that its GGUF file states. */
struct model build_whole_model(const struct design *design);
/* Multiplies an F32 tensor. */
void scale_tensor(struct model *model, const char *name, float factor);
/* In place of any before them. */
void write_both(const struct model *a, const struct model *b);

#define diff_json(...) packtool("diff", __VA_ARGS__, "--json")
/* Of "a" and "b", once written. */
struct command *diff_models(const struct model *a, const struct model *b);
/* The config differences as "key: a, b; ...". */
const char *settings_of(const struct command *command);

void check_near(struct place place, const struct command *command, const char *path, double expected);
/* To six digits. */
#define expect_near(command, path, expected) check_near(HERE, command, path, expected)
#define WORST "diff.tensors.0."

#endif
