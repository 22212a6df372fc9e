/* What the double's files share. One lock, taken by each call, guards all of it. */
#ifndef PT_TESTS_GOLDEN_GPU_DOUBLE_PARTS_H
#define PT_TESTS_GOLDEN_GPU_DOUBLE_PARTS_H

#include "golden/gpu/driver.h"
#include "golden/gpu/kernels.h"
#include "tests/golden/gpu/double/double.h"

#pragma GCC visibility push(hidden)

_Noreturn void misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Zeroed. */
void *must_allocate(size_t size);

/* memory.c */
enum space { DEVICE, PINNED };
enum access { READ, WRITE };

void *allocate(enum space space, size_t size);
void release(enum space space, uintptr_t address);
/* Returns how many there were. */
long release_everything(void);
uint64_t allocated_bytes(enum space space);
/* Where those bytes really are. They must lie in one allocation, and have been written before they are read.
 */
void *reach(enum space space, uintptr_t address, size_t size, size_t alignment, enum access access);

/* kernels.c */
struct launch {
    enum pt_kernel kernel;
    unsigned threads;
    bool backwards;
    struct pt_kernel_arguments arguments;
};

/* -1 if the source has no such kernel. */
int find_kernel(const char *name);
void run_launch(const struct launch *launch, bool flush_subnormals);

/* image.c */
struct entry {
    unsigned parameters, parameter_bytes, parameter_alignment, most_threads;
};

/* False if the PTX has no such entry. */
bool find_entry(const char *name, struct entry *entry);
enum image_code { NO_CODE, PTX_ONLY, MACHINE_CODE };
enum image_code code_for_chip(const void *image, unsigned chip);

#pragma GCC visibility pop

#endif
