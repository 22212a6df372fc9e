#include "tests/formats/npu/builder/files.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void npu_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("cannot build the pack: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void *npu_alloc(size_t size)
{
    void *bytes = calloc(size ? size : 1, 1);
    if (!bytes)
        npu_die("out of memory");
    return bytes;
}

void npu_format(char *text, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, size, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= size)
        npu_die("a name is too long: %s", text);
}

void npu_make_folder(const char *folder, const char *name)
{
    char path[PATH_MAX];
    npu_format(path, sizeof path, "%s/%s", folder, name);
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
        npu_die("%s: %s", path, strerror(errno));
}

FILE *npu_create(const char *folder, const char *name)
{
    char path[PATH_MAX];
    npu_format(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    if (!file)
        npu_die("%s: %s", path, strerror(errno));
    return file;
}

static void check(bool succeeded)
{
    if (!succeeded)
        npu_die("a write failed: %s", strerror(errno));
}

void npu_write(FILE *file, const void *bytes, size_t size)
{
    check(size == 0 || fwrite(bytes, 1, size, file) == size);
}

void npu_skip(FILE *file, uint64_t size)
{
    check(fseeko(file, (off_t)size, SEEK_CUR) == 0);
}

uint64_t npu_position(FILE *file)
{
    return (uint64_t)ftello(file);
}

/* A hole at the end counts only once the size is set. */
void npu_close(FILE *file)
{
    check(fflush(file) == 0 && ftruncate(fileno(file), ftello(file)) == 0 && fclose(file) == 0);
}

void npu_copy(const char *from_folder, const char *to_folder, const char *name)
{
    char path[PATH_MAX], buffer[65536];
    npu_format(path, sizeof path, "%s/%s", from_folder, name);
    FILE *from = fopen(path, "rb");
    if (!from)
        return;
    FILE *to = npu_create(to_folder, name);
    while (!feof(from) && !ferror(from))
        npu_write(to, buffer, fread(buffer, 1, sizeof buffer, from));
    if (ferror(from))
        npu_die("%s: %s", path, strerror(errno));
    fclose(from);
    npu_close(to);
}
