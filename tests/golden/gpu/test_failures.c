/* Each call to the driver fails in turn: once, and for good. */
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/golden/gpu/fixture.h"
#include "tests/support/safetensors.h"

/* These only free. What they fail to free goes with the context or the process. */
static bool only_frees(const char *call)
{
    return pt_is_one_of(call, (const char *const[]){"cuMemFree_v2", "cuMemFreeHost", "cuStreamDestroy_v2",
                                                    "cuModuleUnload", "cuDevicePrimaryCtxRelease_v2", NULL});
}

/* Opens the device and imports "pack". Gives how many calls had been made when that ended. */
static long import_with(const char *settings, const struct pt_decoders *decoders, bool *proved)
{
    const void *mark = scratch_mark();
    struct pt_gpu_reason reason;
    struct pt_gpu *gpu = try_open(settings, &reason);
    *proved = false;
    if (!gpu) {
        expect_count(reason.obstacle, PT_GPU_UNUSABLE);
        expect_contains(reason.text, " failed with CUDA error 999");
    } else {
        struct outcome *outcome =
            run_job((struct job){IMPORT, "pack", "out.pack", .run = {1, decoders, .gpu = gpu}});
        *proved = outcome->proof.complete;
        if (*proved) {
            expect_codes(outcome, decoders ? "value-mismatch" : "");
            expect_count(outcome->proof.values_compared, outcome->proof.values_total);
        } else {
            expect_finding(expect_codes(outcome, "device-error"), "device-error",
                           "GPU 0 (" DOUBLE_NAME ") failed part-way: cu", "999");
            expect_count(outcome->findings.errors, 1);
        }
    }
    expect_text(list_files("."), *proved && !decoders ? "out.pack pack/config.json pack/model.safetensors"
                                                      : "pack/config.json pack/model.safetensors");
    remove_tree("out.pack");
    long calls = double_counts().calls;
    scratch_release(mark);
    return calls;
}

static void fail_each_call(long first, bool sticky, const struct pt_decoders *decoders)
{
    bool proved = false;
    long working_calls = import_with("", decoders, &proved);
    long calls = double_counts().calls;
    expect(proved && calls > first + 20);
    for (long call = first; call <= calls; call++) {
        name_row("call %ld of %ld", call, calls);
        import_with(text("fail_at=%ld sticky=%d", call, sticky), decoders, &proved);
        struct double_counts counts = double_counts();
        expect(counts.failed_call != NULL);
        name_row("call %ld of %ld, %s", call, calls, counts.failed_call);
        /* A lane that is being freed has no work left to wait for. */
        bool harmless = call > working_calls || only_frees(counts.failed_call);
        expect(!proved || harmless || pt_equal(counts.failed_call, "cuStreamSynchronize"));
        expect(sticky || harmless || (counts.leaks == 0 && counts.contexts == 0));
    }
}

static void write_small_pack(void)
{
    struct model model = {0};
    add_tensor(&model, "plain", "F16", SHAPE(30, 99));
    add_trellis(&model, "t", (struct trellis){128, 128, .rate = 32});
    set_config(&model, "quantization_config", EXL3_CONFIG);
    write_pack("pack", &model, 1);
}

TEST(any_call_may_fail_once)
{
    write_small_pack();
    fail_each_call(1, false, NULL);
}

static void decode_block_wrongly(const struct pt_trellis_block *block, float *restrict values)
{
    (void)block;
    memset(values, 1, PT_TRELLIS_BLOCK * sizeof *values);
}

/* With a mismatch, so that the calls that fetch values fail too. */
TEST(the_device_may_be_lost_at_any_call_of_the_pass)
{
    write_small_pack();
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    decoders.trellis = decode_block_wrongly;
    fail_each_call(counts_at_open().calls + 1, true, &decoders);
}

TEST(a_failure_stops_all_threads_and_is_reported_once)
{
    struct model model = {0};
    for (int i = 0; i < 40; i++)
        add_tensor(&model, text("w%d", i), "F64", SHAPE(61, 67));
    write_safetensors("m.safetensors", &model);
    long opened = counts_at_open().calls;
    for (long call = opened + 60; call < opened + 70; call++) {
        const void *mark = scratch_mark();
        struct pt_gpu *gpu = open_double(text("fail_at=%ld fail_with=700 sticky=1", call));
        struct outcome *outcome =
            run_job((struct job){IMPORT, "m.safetensors", "out.pack", .run = {4, .gpu = gpu}});
        expect_finding(expect_codes(outcome, "device-error"), "device-error", "CUDA_ERROR_ILLEGAL_ADDRESS");
        expect(outcome->findings.errors == 1 && !outcome->proof.complete && !exists("out.pack"));
        scratch_release(mark);
    }
}

RUN(CASE(any_call_may_fail_once), CASE(the_device_may_be_lost_at_any_call_of_the_pass),
    CASE(a_failure_stops_all_threads_and_is_reported_once))
