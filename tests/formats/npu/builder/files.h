/* Allocation and output for the builder. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_FILES_H
#define PT_TESTS_FORMATS_NPU_BUILDER_FILES_H

#include <stdint.h>
#include <stdio.h>

#include "base/findings.h"

_Noreturn void npu_die(const char *format, ...) PT_PRINTF(1, 2);
/* Zeroed. */
void *npu_alloc(size_t size);
/* snprintf() that must fit. */
void npu_format(char *text, size_t size, const char *format, ...) PT_PRINTF(3, 4);

void npu_make_folder(const char *folder, const char *name);
FILE *npu_create(const char *folder, const char *name);
void npu_write(FILE *file, const void *bytes, size_t size);
/* Zeros, as a hole. */
void npu_skip(FILE *file, uint64_t size);
uint64_t npu_position(FILE *file);
void npu_close(FILE *file);
/* Does nothing if there is no such file. */
void npu_copy(const char *from_folder, const char *to_folder, const char *name);

#endif
