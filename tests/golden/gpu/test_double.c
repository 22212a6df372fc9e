/* The double's own checks can fail, so that the other tests' silence means something. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "golden/gpu/state.h"
#include "tests/golden/gpu/fixture.h"

enum mistake {
    NONE,
    LONG_COPY,
    UNPINNED,
    OVERRUN,
    UNWRITTEN,
    HOST_POINTER,
    MISALIGNED,
    WIDE_BLOCK,
    NO_CONTEXT,
    LEAK
};

/* Decodes 64 bytes of U8. */
static void make(enum mistake mistake)
{
    static uint8_t unpinned[64];
    struct pt_gpu *gpu = open_double("");
    const struct pt_cu_driver *cu = &gpu->driver;
    struct pt_gpu_lane *lane = pt_gpu_take_lane(gpu);
    pt_cu_address source = 0;
    cu->cuMemAlloc(&source, 64);
    cu->cuMemcpyHtoDAsync(source, mistake == UNPINNED ? unpinned : lane->batch.host,
                          64 + (mistake == LONG_COPY) - (mistake == UNWRITTEN), lane->stream);
    struct pt_kernel_arguments arguments = {.job = {unpinned, .type = PT_U8},
                                            .count = 64 + (mistake == OVERRUN)};
    pt_cu_address values = lane->window.device + (mistake == MISALIGNED);
    memcpy(&arguments.values, &values, sizeof values);
    if (mistake != HOST_POINTER)
        memcpy(&arguments.job.source, &source, sizeof source);
    if (mistake == NO_CONTEXT)
        cu->cuCtxSetCurrent(NULL);
    cu->cuLaunchKernel(gpu->kernels[PT_KERNEL_DECODE_ELEMENTS], 1, 1, 1,
                       PT_BLOCK_THREADS + (mistake == WIDE_BLOCK), 1, 1, 0, lane->stream,
                       (void *[]){&arguments}, NULL);
    cu->cuStreamSynchronize(lane->stream);
    if (mistake != LEAK)
        cu->cuMemFree(source);
    pt_gpu_return_lane(lane);
    pt_gpu_close(gpu);
}

TEST(each_misuse_ends_the_process)
{
    static const char *const says[] = {[LONG_COPY] = "65 bytes at",
                                       [UNPINNED] = "outside pinned memory",
                                       [OVERRUN] = "outside device memory",
                                       [UNWRITTEN] = "never written",
                                       [HOST_POINTER] = "outside device memory",
                                       [MISALIGNED] = "misaligned",
                                       [WIDE_BLOCK] = "of 129 threads",
                                       [NO_CONTEXT] = "without a context",
                                       [LEAK] = "1 things were not freed"};
    for (enum mistake mistake = NONE; mistake <= LEAK; mistake++) {
        name_row("mistake %d", mistake);
        fflush(NULL);
        pid_t child = fork();
        if (child == 0) {
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            if (freopen("stderr", "w", stderr) && setvbuf(stderr, NULL, _IONBF, 0) == 0)
                make(mistake);
            _exit(0);
        }
        int status = 0;
        expect(waitpid(child, &status, 0) == child);
        expect(mistake == NONE ? status == 0 : WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
        if (mistake != NONE)
            expect_contains(read_text("stderr"), says[mistake]);
    }
}

TEST(nothing_happens_until_a_stream_is_waited_for)
{
    const uint8_t zeros[16] = {0};
    const struct pt_gpu_batch batch = {1, 1, {{{zeros, .type = PT_U8}, 1}}, {{zeros, sizeof zeros}}};
    struct pt_gpu_lane *lane = pt_gpu_take_lane(open_double(""));
    expect(pt_gpu_submit(lane, &batch));
    expect_count(pt_gpu_digests(lane, 0)[0], 0);
    expect(pt_gpu_wait(lane));
    expect_count(pt_gpu_digests(lane, 0)[0], pt_gpu_digest_key(0));
    pt_gpu_return_lane(lane);
}

TEST(a_name_that_the_ptx_lacks_is_not_found)
{
    struct pt_gpu *gpu = open_double("");
    struct CUfunc_st *function = NULL;
    expect(gpu->driver.cuModuleGetFunction(&function, gpu->module, "pt_decode") != PT_CUDA_SUCCESS);
}

RUN(CASE(each_misuse_ends_the_process), CASE(nothing_happens_until_a_stream_is_waited_for),
    CASE(a_name_that_the_ptx_lacks_is_not_found))
