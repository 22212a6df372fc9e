/* cmocka, with a new temporary folder as each test's working directory, and assertions that say more. */
#ifndef PT_TESTS_SUPPORT_TEST_H
#define PT_TESTS_SUPPORT_TEST_H

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "tests/support/files.h"

/* Defines a test, which CASE() then lists. */
#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, begin_test, end_test)
#define RUN(...) \
    int main(void) \
    { \
        const struct CMUnitTest tests[] = {__VA_ARGS__}; \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

int begin_test(void **state);
int end_test(void **state);

/* Names the row of a table that the failures from here on belong to. */
void name_row(const char *format, ...) PRINTF(1);
/* The same, and empties the working directory. */
#define begin_row(...) (remove_tree("."), name_row(__VA_ARGS__))

struct place {
    const char *file;
    int line;
};
#define HERE ((struct place){__FILE__, __LINE__})

_Noreturn void fail_at(struct place place, const char *format, ...) PRINTF(2);
void check_count(struct place place, const char *what, uint64_t found, uint64_t expected);
void check_text(struct place place, const char *found, const char *expected);
void check_contains(struct place place, const char *string, const char *part, bool wanted);
void check_bytes(struct place place, struct bytes found, struct bytes expected);
void check_same_files(struct place place, const char *found, const char *expected);

#define expect(condition) ((condition) ? (void)0 : fail_at(HERE, "not so: %s", #condition))
#define expect_count(found, expected) check_count(HERE, #found, (uint64_t)(found), (uint64_t)(expected))
/* Either may be NULL. */
#define expect_text(found, expected) check_text(HERE, found, expected)
#define expect_contains(string, part) check_contains(HERE, string, part, true)
#define expect_lacks(string, part) check_contains(HERE, string, part, false)
#define expect_bytes(found, expected) check_bytes(HERE, found, expected)
/* Two files, or two folders with the same files. */
#define expect_same_files(found, expected) check_same_files(HERE, found, expected)

/* The path of a file in ../shared, beside the source tree. Skips the test if it is not there. */
const char *shared_file(const char *name);

#endif
