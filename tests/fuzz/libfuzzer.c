/* libFuzzer's driver, and mutations for text. Give it absolute paths: it works in a temporary folder. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/harness.h"
#include "tests/support/files.h"
#include "tests/support/offline.h"
#include "tests/support/random.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static const char *seed_folder;
static struct bytes words; /* libFuzzer's dictionary: one quoted word a line */

static void write_seed(unsigned number, struct bytes seed)
{
    if (seed_folder)
        write_file(text("%s/seed-%u", seed_folder, number), seed);
}

/* libFuzzer ignores flags that start with two dashes. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *dictionary = NULL;
    for (char **argument = *argv; argument < *argv + *argc; argument++) {
        if (strncmp(*argument, "--seeds=", 8) == 0)
            seed_folder = *argument + 8;
        if (strncmp(*argument, "-dict=", 6) == 0)
            dictionary = *argument + 6;
    }
    stay_offline();
    enter_temporary_folder();
    atexit(leave_temporary_folder);
    for_each_seed(write_seed);
    words = dictionary ? read_file(dictionary) : copy_bytes("\"\"\n", 3);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_input(data, size, false);
    return 0;
}

struct span {
    size_t start, end;
};

static bool is_digit(uint8_t byte)
{
    return isdigit(byte);
}

static bool is_in_line(uint8_t byte)
{
    return byte != '\n';
}

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

static bool is_in_value(uint8_t byte)
{
    return !strchr(",:{}[]\n", byte);
}

static bool opens_object(uint8_t byte)
{
    return byte == '{';
}

/* The run of such bytes at or after a random place. It is empty if there is none. */
static struct span find_run(struct bytes in, bool (*belongs)(uint8_t), uint64_t *random)
{
    size_t at = next_random(random) % (in.size + 1);
    while (at < in.size && !belongs(in.data[at]))
        at++;
    struct span run = {at, at};
    while (run.start > 0 && belongs(in.data[run.start - 1]))
        run.start--;
    while (run.end < in.size && belongs(in.data[run.end]))
        run.end++;
    return run;
}

static const char *text_of(struct bytes in, struct span span)
{
    return (char *)copy_bytes(in.data + span.start, span.end - span.start).data;
}

static const char *some_word(uint64_t *random)
{
    return text_of(words, find_run(words, is_in_line, random));
}

static const char *some_number(uint64_t near, uint64_t *random)
{
    uint64_t power = (uint64_t)1 << next_random(random) % 64;
    const uint64_t numbers[] = {
        0, 1, near + 1, near - 1, near * 2, near / 2, next_random(random) % 300, power, power - 1};
    return text("%llu", (unsigned long long)numbers[next_random(random) % COUNT(numbers)]);
}

static const char *some_value(uint64_t *random)
{
    static const char *const values[] = {"null",    "true",  "false",       "-1",      "0.5",   "1e300",
                                         "1e-300",  "NaN",   "[]",          "{}",      "[1,2]", "\"\"",
                                         "[\"a\"]", "[[0]]", "\"\\u0000\"", "\"../a\""};
    uint64_t choice = next_random(random) % (2 * COUNT(values));
    return choice < COUNT(values) ? values[choice] : choice % 2 ? some_word(random) : some_number(8, random);
}

static struct bytes with_text(struct bytes in, struct span span, const char *string)
{
    struct bytes out = copy_bytes(in.data, span.start);
    add_text(&out, "%s", string);
    add_bytes(&out, in.data + span.end, in.size - span.end);
    return out;
}

/* A dimension stands in many places that must agree. */
static struct bytes with_number_everywhere(struct bytes in, const char *from, const char *to)
{
    struct bytes out = copy_bytes("", 0);
    for (size_t at = 0; at < in.size;) {
        size_t digits = strspn((char *)in.data + at, "0123456789");
        size_t size = digits ? digits : strcspn((char *)in.data + at + 1, "0123456789") + 1;
        if (digits > 0 && digits == strlen(from) && memcmp(in.data + at, from, digits) == 0)
            add_text(&out, "%s", to);
        else
            add_bytes(&out, in.data + at, size);
        at += size;
    }
    return out;
}

static struct bytes mutate_text(struct bytes in, uint64_t *random)
{
    struct span number = find_run(in, is_digit, random);
    const char *other = some_number(strtoull(text_of(in, number), NULL, 10), random);
    struct span line = find_run(in, is_in_line, random);
    size_t inside = find_run(in, opens_object, random).end;
    switch (next_random(random) % 8) {
    case 0:
        return with_text(in, number, other);
    case 1:
        return with_number_everywhere(in, text_of(in, number), other);
    case 2:
        return with_text(in, find_run(in, is_in_value, random), some_value(random));
    case 3:
        return with_text(in, (struct span){inside, inside},
                         text("%s:%s,", some_word(random), some_value(random)));
    case 4:
        return with_text(in, line, "");
    case 5:
        return with_text(in, line,
                         text("%s\n%s", text_of(in, line), text_of(in, find_run(in, is_in_line, random))));
    case 6:
        return with_text(in, find_run(in, is_in_word, random), text_of(in, find_run(in, is_in_word, random)));
    default:
        return with_text(in, find_run(in, is_in_word, random),
                         text_of(words, find_run(words, is_in_word, random)));
    }
}

/* Most of libFuzzer's own mutations end at a syntax error, if the input is text. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    uint64_t random = seed;
    bool is_text = !memchr(data, 0, size);
    if (next_random(&random) % 4 >= (is_text ? 3U : 1U))
        return LLVMFuzzerMutate(data, size, capacity);
    const void *mark = scratch_mark();
    struct bytes out = mutate_text(copy_bytes(data, size), &random);
    if (out.size <= capacity) {
        size = out.size;
        memcpy(data, out.data, size);
    }
    scratch_release(mark);
    return size;
}
