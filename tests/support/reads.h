/* Counts what packtool reads, in a test that is linked with `counted_reads`. */
#ifndef PT_TESTS_SUPPORT_READS_H
#define PT_TESTS_SUPPORT_READS_H

#include <stdatomic.h>

extern atomic_uint_fast64_t bytes_read;

#endif
