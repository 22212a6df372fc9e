/* Memory that lives until the test ends, so that a test frees nothing and a failed one leaks nothing. */
#ifndef PT_TESTS_SUPPORT_SCRATCH_H
#define PT_TESTS_SUPPORT_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* For a fault of the test or the machine, not of packtool. */
_Noreturn void die(const char *format, ...) PRINTF(1);

/* Zeroed. */
void *scratch_alloc(size_t size);
/* The same, and `finish` gets the memory just before it is freed. */
void *scratch_object(size_t size, void (*finish)(void *));
char *text(const char *format, ...) PRINTF(1);

/* Releasing a mark frees all that was allocated after it, and releasing NULL frees everything. */
const void *scratch_mark(void);
void scratch_release(const void *mark);

/* A growing byte string in scratch memory, always followed by a NUL. Start it zeroed. */
struct bytes {
    uint8_t *data;
    size_t size, capacity;
};

/* Adds zeros if `data` is NULL. */
void add_bytes(struct bytes *bytes, const void *data, size_t size);
void add_text(struct bytes *bytes, const char *format, ...) PRINTF(2);
void add_number(struct bytes *bytes, unsigned width, uint64_t value, bool big_endian);
struct bytes copy_bytes(const void *data, size_t size);
uint64_t load_number(const uint8_t *data, unsigned width);

/* `string` with its first `from` replaced, which must be there. */
char *replaced(const char *string, const char *from, const char *to);
char *repeated(const char *string, size_t times);
/* JSON that is written with ' for ". */
char *quoted(const char *json);

#endif
