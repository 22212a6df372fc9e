#include "tests/golden/gpu/fixture.h"

#include <stdlib.h>

static void close_gpu(void *holder)
{
    pt_gpu_close(*(struct pt_gpu **)holder);
}

struct pt_gpu *try_open(const char *settings, struct pt_gpu_reason *reason)
{
    double_reset(settings);
    struct pt_gpu **holder = scratch_object(sizeof(struct pt_gpu *), close_gpu);
    return *holder = pt_gpu_open(PT_GPU_ANY_DEVICE, (struct pt_gpu_needs){0}, reason);
}

struct pt_gpu *open_double(const char *settings)
{
    struct pt_gpu_reason reason;
    struct pt_gpu *gpu = try_open(settings, &reason);
    if (!gpu)
        fail_at(HERE, "the double does not open: %s", reason.text);
    expect_text(pt_gpu_identity(gpu)->name, DOUBLE_NAME);
    return gpu;
}

struct double_counts counts_at_open(void)
{
    const void *mark = scratch_mark();
    open_double("");
    struct double_counts counts = double_counts();
    scratch_release(mark);
    return counts;
}

static const char *child_settings;

static void use_double(void)
{
    setenv("LD_LIBRARY_PATH", DOUBLE_FOLDER, 1);
    setenv("CUDA_DOUBLE", child_settings, 1);
}

struct command *run_with_double(const char *settings, const char *const *arguments)
{
    child_settings = settings;
    return finish_packtool(start_packtool(arguments, use_double));
}
