#include "tests/support/reads.h"

#include <unistd.h>

ssize_t counted_pread(int fd, void *bytes, size_t size, off_t offset) __asm__("__wrap_pread64");
ssize_t real_pread(int fd, void *bytes, size_t size, off_t offset) __asm__("__real_pread64");
atomic_uint_fast64_t bytes_read;

ssize_t counted_pread(int fd, void *bytes, size_t size, off_t offset)
{
    bytes_read += size;
    return real_pread(fd, bytes, size, offset);
}
