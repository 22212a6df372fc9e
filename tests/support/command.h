/* Runs the built packtool, and reads the JSON that it writes. */
#ifndef PT_TESTS_SUPPORT_COMMAND_H
#define PT_TESTS_SUPPORT_COMMAND_H

#include <sys/types.h>

#include <cJSON.h>

#include "tests/support/test.h"

struct command {
    pid_t pid;
    int out_fd, err_fd;

    int status; /* the exit code, or 128 plus the signal */
    const char *out, *err;
    cJSON *json; /* NULL unless stdout is one JSON value */
};

#define ARGUMENTS(...) ((const char *[]){__VA_ARGS__, NULL})

/* `prepare`, unless it is NULL, runs in the child just before packtool. The command lives in scratch memory.
 */
struct command *start_packtool(const char *const *arguments, void (*prepare)(void));
struct command *finish_packtool(struct command *command);
#define packtool(...) finish_packtool(start_packtool(ARGUMENTS(__VA_ARGS__), NULL))

/* The tree lives in scratch memory. NULL if the text is not JSON. */
const cJSON *parse_json(const void *json, size_t size);
const cJSON *read_json(const char *path);

/* A value by its path, such as "findings.0.code"; NULL if there is none. */
const cJSON *json_at(const cJSON *json, const char *path);
/* The same as text: a string as it is, anything else as compact JSON. */
const char *json_text(const cJSON *json, const char *path);

struct command *check_exit(struct place place, struct command *command, int status);
/* Gives the command back. */
#define expect_exit(command, status) check_exit(HERE, command, status)
#define expect_json(command, path, expected) expect_text(json_text((command)->json, path), expected)

#endif
