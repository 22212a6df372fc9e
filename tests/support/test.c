#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/support/offline.h"

static char row[256];

/* The tests fork thousands of times, and each fork pays for the freed memory that ASan holds back, by default
 * 256 MiB. A packtool that a test starts keeps that default. */
const char *asan_options(void) __asm__("__asan_default_options");
const char *asan_options(void)
{
    return "quarantine_size_mb=8";
}

int begin_test(void **state)
{
    (void)state;
    row[0] = '\0';
    stay_offline();
    setenv("COLUMNS", "100000", 1); /* so that no phrase which a test looks for is wrapped */
    enter_temporary_folder();
    return 0;
}

int end_test(void **state)
{
    (void)state;
    scratch_release(NULL);
    leave_temporary_folder();
    return 0;
}

void name_row(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(row, sizeof row, format, arguments);
    va_end(arguments);
}

void fail_at(struct place place, const char *format, ...)
{
    fprintf(stderr, "%s:%d: %s%s", place.file, place.line, row, *row ? ": " : "");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    mock_assert(false, row, place.file, place.line);
    abort();
}

void check_count(struct place place, const char *what, uint64_t found, uint64_t expected)
{
    if (found != expected)
        fail_at(place, "%s is %" PRIu64 ", not %" PRIu64, what, found, expected);
}

void check_text(struct place place, const char *found, const char *expected)
{
    if (found && expected ? strcmp(found, expected) != 0 : found != expected)
        fail_at(place, "found \"%s\", not \"%s\"", found ? found : "(null)", expected ? expected : "(null)");
}

void check_contains(struct place place, const char *string, const char *part, bool wanted)
{
    if (!string || (strstr(string, part) != NULL) != wanted)
        fail_at(place, "\"%s\" is %s: %.4000s", part, wanted ? "not in" : "in", string ? string : "(null)");
}

void check_bytes(struct place place, struct bytes found, struct bytes expected)
{
    check_count(place, "the size", found.size, expected.size);
    for (size_t i = 0; i < found.size; i++) {
        if (found.data[i] != expected.data[i])
            fail_at(place, "byte %zu of %zu is %02x, not %02x", i, found.size, found.data[i],
                    expected.data[i]);
    }
}

void check_same_files(struct place place, const char *found, const char *expected)
{
    struct stat status;
    if (!exists(found) || stat(expected, &status) != 0)
        fail_at(place, "%s or %s is missing", found, expected);
    if (!S_ISDIR(status.st_mode)) {
        check_bytes(place, read_file(found), read_file(expected));
        return;
    }
    char *names = list_files(expected);
    check_text(place, list_files(found), names);
    for (const char *name = strsep(&names, " "); name && *name; name = strsep(&names, " "))
        check_bytes(place, read_file(text("%s/%s", found, name)), read_file(text("%s/%s", expected, name)));
}

const char *shared_file(const char *name)
{
    const char *path = text("%s/../shared/%s", SOURCE_ROOT, name);
    if (!exists(path)) {
        print_message("# ../shared/%s is not there\n", name);
        skip();
    }
    return path;
}
