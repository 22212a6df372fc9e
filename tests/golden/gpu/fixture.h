/* What the tests against the double share. */
#ifndef PT_TESTS_GOLDEN_GPU_FIXTURE_H
#define PT_TESTS_GOLDEN_GPU_FIXTURE_H

#include "tests/golden/gpu/double/double.h"
#include "tests/golden/gpu/samples.h"
#include "tests/support/command.h"
#include "tests/support/packs.h"

/* Resets the double with these settings and opens its device, which stays open until the scratch memory is
 * released. NULL, with the reason, if that fails. */
struct pt_gpu *try_open(const char *settings, struct pt_gpu_reason *reason);
struct pt_gpu *open_double(const char *settings);
/* What the double has counted once a device is open, so that a fault can be aimed past the known answers. */
struct double_counts counts_at_open(void);

/* Runs packtool with the double as its driver. */
struct command *run_with_double(const char *settings, const char *const *arguments);
#define with_double(settings, ...) run_with_double(settings, ARGUMENTS(__VA_ARGS__))

#endif
