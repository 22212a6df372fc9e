/* Vector files as an engine's author meets them. Nothing here uses formats/. */
#ifndef PT_TESTS_PIPELINE_VECTORS_ARRAYS_H
#define PT_TESTS_PIPELINE_VECTORS_ARRAYS_H

#include "tests/formats/safetensors/quantised/builder/numbers.h"
#include "tests/support/command.h"
#include "tests/support/safetensors.h"

#define WANT "want.safetensors"
#define MINE "mine.safetensors"
#define INPUT "input.safetensors"

struct array {
    const char *type;
    struct shape shape;
    size_t count;
    double *values;
    struct bytes bytes;
};

/* The tensor must be there. */
struct array read_array(const char *path, const char *name);
bool has_array(const char *path, const char *name);
/* NULL if there is no such key. */
const char *metadata_of(const char *path, const char *key);

struct array new_array(struct shape shape);
/* Numbers in a JSON array, or in an array of arrays. */
struct array array_of_json(const cJSON *json);
/* As F64, F32, BF16, I64, I32, U8 or BOOL. */
void add_array(struct model *model, const char *name, const char *type, struct array array);
/* A file of one tensor. */
void write_array(const char *path, const char *name, const char *type, struct array array);

void check_close(struct place place, struct array found, struct array expected, double absolute,
                 double relative);
#define expect_close(found, expected, absolute, relative) \
    check_close(HERE, found, expected, absolute, relative)
#define expect_equal(found, expected) check_close(HERE, found, expected, 0, 0)

#define golden(...) packtool("golden", __VA_ARGS__, "--json")
void check_refusal(struct place place, struct command *command, int status, const char *code,
                   const char *part);
/* The first error has that code, and that part in its message. */
#define expect_refusal(command, status, code, part) check_refusal(HERE, command, status, code, part)

/* A value of ../shared/vectors/families.json by its path. Skips the test without that file. */
const cJSON *known_answer(const char *path);
double number_at(const cJSON *json, const char *path);

#endif
