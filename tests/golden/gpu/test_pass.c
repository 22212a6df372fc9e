/* The proving pass with its reference on the double. */
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/golden/gpu/fixture.h"
#include "tests/support/gguf.h"
#include "tests/support/safetensors.h"

#define MARKED_ELEMENTS ((uint64_t)MARKED_ROWS * MARKED_COLUMNS)

static struct outcome *verify_on(struct pt_gpu *gpu, const char *pack, unsigned threads)
{
    return run_job((struct job){VERIFY, pack, .run = {threads, .gpu = gpu}});
}

/* The GPU's import has the findings, the counts and the bytes of the CPU's full one. */
static struct outcome *expect_same_as_cpu(struct pt_gpu *gpu, const char *pack, unsigned threads)
{
    struct outcome *cpu =
        run_job((struct job){IMPORT, pack, "cpu.pack", .force = true, .run.compare_all = true});
    struct outcome *cuda =
        run_job((struct job){IMPORT, pack, "gpu.pack", .force = true, .run = {threads, .gpu = gpu}});
    expect_text(content_id(cuda), content_id(cpu));
    expect_codes(cuda, codes_of(cpu));
    expect(cuda->proof.on_gpu && !cpu->proof.on_gpu && cuda->proof.values_compared > 0);
    expect_count(cuda->proof.values_compared, cpu->proof.values_compared);
    expect_same_files("gpu.pack", "cpu.pack");
    return cuda;
}

TEST(every_codec_and_layout_in_a_source_and_in_a_container)
{
    struct pt_gpu *gpu = open_double("");
    bool layouts[PT_LAYOUT_COUNT] = {0};
    bool codecs[PT_CODEC_COUNT] = {[PT_CODEC_OPAQUE] = true};
    const char *name = NULL;
    for (unsigned index = 0; (name = write_sample(index, "pack")); index++) {
        name_row("%s", name);
        struct outcome *outcome = expect_same_as_cpu(gpu, "pack", 2);
        expect_lacks(codes_of(outcome), "unknown-convention");
        for (size_t i = 0; i < outcome->pack.map.segments.count; i++)
            layouts[outcome->pack.map.segments.items[i].layout] = true;
        for (size_t i = 0; i < outcome->pack.tensors.count; i++)
            codecs[outcome->pack.tensors.items[i].codec] = true;
        struct outcome *again = verify_on(gpu, "gpu.pack", 1);
        expect_text(content_id(again), content_id(outcome));
        expect_count(again->proof.values_compared, outcome->proof.values_compared);
    }
    for (enum pt_layout layout = 0; layout < PT_LAYOUT_COUNT; layout++) {
        name_row("%s", pt_layout_ops(layout)->name);
        expect(layouts[layout]);
    }
    expect(memchr(codecs, false, sizeof codecs) == NULL);
}

TEST(tensors_of_several_slabs_and_launches)
{
    struct pt_gpu *gpu = open_double("");
    struct model model = {0};
    struct affine layer = random_affine("a", (struct affine){1104, 2048, 128, .bits = 4});
    add_compressed(&model, "a", &layer, false);
    set_config(&model, "quantization_config", compressed_config(&layer));
    write_pack("affine", &model, 1);
    expect_same_as_cpu(gpu, "affine", 3);

    /* More than a lane's room for a trellis's sums. */
    model = (struct model){0};
    add_trellis(&model, "t", (struct trellis){384, 2944, .rate = 16});
    set_config(&model, "quantization_config", EXL3_CONFIG);
    write_pack("trellis", &model, 1);
    expect_same_as_cpu(gpu, "trellis", 1);
}

TEST(compressed_bytes_go_in_and_little_comes_out)
{
    write_marked("m.gguf", 0);
    struct pt_gpu *gpu = open_double("");
    struct double_counts before = double_counts();
    expect_count(expect_clean(verify_on(gpu, "m.gguf", 1))->proof.values_compared, MARKED_ELEMENTS + 3 * 512);
    struct double_counts after = double_counts();
    expect(after.uploaded_bytes - before.uploaded_bytes < file_size("m.gguf") * 101 / 100);
    expect(after.downloaded_bytes - before.downloaded_bytes < file_size("m.gguf") / 200);
    expect_count(after.uploads - before.uploads, 3);
}

/* The file is a hole, and the pass is stopped as soon as the memory is there. */
static bool stop(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return false;
}

TEST(memory_is_bounded_for_any_pack_and_thread_count)
{
    struct model model = {.hollow = true};
    add_tensor(&model, "w", "BF16", SHAPE(1 << 20, 1 << 16));
    write_safetensors("m.safetensors", &model);
    struct pt_gpu *gpu = open_double("");
    expect_codes(run_job((struct job){VERIFY, "m.safetensors", .run = {256, .progress = stop, .gpu = gpu}}),
                 "interrupted");
    expect(double_counts().most_device_bytes < 70 * PT_MIB && double_counts().streams > 32);
    expect(pt_gpu_reserve(gpu, (struct pt_gpu_needs){256, 20 * PT_MIB, 160 * PT_MIB, true}));
    expect(double_counts().most_device_bytes <= 512 * PT_MIB &&
           double_counts().most_pinned_bytes <= 256 * PT_MIB);
}

TEST(threads_share_the_lanes_that_fit)
{
    write_marked("m.gguf", 0);
    struct pt_gpu *gpu = open_double("pinned_kib=1500");
    expect_clean(verify_on(gpu, "m.gguf", 4));
    scratch_release(NULL);
    expect_finding(expect_codes(verify_on(open_double("pinned_kib=900"), "m.gguf", 4), "device-error"),
                   "device-error", "cuMemAllocHost failed with CUDA_ERROR_OUT_OF_MEMORY");
}

TEST(a_mismatch_names_the_tensor_the_element_and_both_values)
{
    const uint64_t second_slab = PT_MIB / 34 * 32;
    const uint64_t places[] = {0, 2047, 2048, second_slab - 1, second_slab, MARKED_ELEMENTS - 1};
    struct pt_run run = {2, decoders_wrong_at_mark(), .gpu = open_double("")};
    for (size_t i = 0; i < COUNT(places); i++) {
        name_row("element %" PRIu64, places[i]);
        write_marked("m.gguf", places[i]);
        struct outcome *outcome =
            expect_codes(run_job((struct job){IMPORT, "m.gguf", "out.pack", .run = run}), "value-mismatch");
        expect_finding(outcome, "value-mismatch",
                       text("tensor marked (Q8_0) decodes to 1024.00012 at element %" PRIu64
                            ", but the reference gives 1024",
                            places[i]));
        expect_text(list_files("."), "m.gguf");
    }
}

static pt_trellis_fn *decode_block_rightly;
static const uint8_t *wrong_block;

static void decode_block_wrongly(const struct pt_trellis_block *block, float *restrict values)
{
    decode_block_rightly(block, values);
    if (memcmp(block->input_scales, wrong_block, 256) == 0)
        values[100 * 128 + 7] = 5000;
}

TEST(a_mismatch_in_a_trellis_names_the_row_and_the_column)
{
    struct model model = {0};
    add_trellis(&model, "t", (struct trellis){256, 384, .rate = 32});
    set_config(&model, "quantization_config", EXL3_CONFIG);
    write_pack("pack", &model, 1);
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    decode_block_rightly = decoders.trellis;
    decoders.trellis = decode_block_wrongly;
    wrong_block = find_tensor(&model, "t.suh")->data + 2 * 256;
    const char *says = text("decodes to 5000 at element [100, 263], but the reference gives %.9g",
                            (double)trellis_weights(&model, "t").values[100 * 384 + 263]);
    for (int on_gpu = 0; on_gpu < 2; on_gpu++) {
        struct pt_run run = {1, &decoders, true, .gpu = on_gpu ? open_double("") : NULL};
        expect_finding(expect_codes(run_job((struct job){VERIFY, "pack", .run = run}), "value-mismatch"),
                       "value-mismatch", says);
    }
}

static void write_bytes_tensor(uint8_t value)
{
    struct model model = {0};
    memset(add_tensor(&model, "w", "U8", SHAPE(50, 99))->data, value, 50 * 99);
    write_safetensors("m.safetensors", &model);
}

TEST(a_device_that_goes_wrong_is_blamed_and_not_the_decoder)
{
    struct double_counts open = counts_at_open();
    const char *const rows[][2] = {
        {text("spoil_upload=%ld", open.uploads + 1),
         "tensor w (U8) decodes to 255 at element 4949 on GPU 0 (" DOUBLE_NAME
         "), but the same reference gives 0 on the CPU"},
        {text("spoil_download=%ld", open.downloads + 1),
         "for the values from element 4096, which were equal"},
    };
    write_bytes_tensor(0);
    for (size_t i = 0; i < COUNT(rows); i++) {
        const void *mark = scratch_mark();
        name_row("%s", rows[i][0]);
        struct outcome *outcome =
            run_job((struct job){IMPORT, "m.safetensors", "out.pack", .run.gpu = open_double(rows[i][0])});
        expect_finding(expect_codes(outcome, "device-error"), "device-error", rows[i][1]);
        expect_count(outcome->proof.value_faults, 1);
        expect_text(list_files("."), "m.safetensors");
        scratch_release(mark);
    }
}

static bool count_slab(void *elements, const struct pt_slab *slab)
{
    atomic_fetch_add((_Atomic uint64_t *)elements, slab->pieces[0].count);
    return true;
}

TEST(a_sink_gets_every_slab)
{
    write_marked("m.gguf", 0);
    struct outcome *outcome = measure("m.gguf");
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, PT_CPU_PORTABLE);
    _Atomic uint64_t elements = 0;
    expect(pt_prove(&outcome->pack, &(struct pt_run){2, &decoders, .gpu = open_double("")},
                    (struct pt_proof_request){.sink = count_slab, .sink_context = &elements},
                    &outcome->proof));
    expect_count(elements, outcome->proof.values_total);
}

TEST(a_batch_that_was_not_reserved_for_is_refused)
{
    static const uint8_t bytes[1 << 16];
    const struct pt_gpu_batch rows[] = {
        {1, 1, {{{bytes, .type = PT_U8}, 1}}, {{bytes, sizeof bytes}}},
        {1, 1, {{{bytes, .type = PT_U8}, 1 << 30}}, {{bytes, 1}}},
        {1, 1, {{{bytes, .order = PT_REFERENCE_TRELLIS}, 1}}, {{bytes, 1}}},
        {1, 1, {{{bytes + 1, .type = PT_U8}, 1}}, {{bytes, 1}}},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct pt_gpu *gpu = open_double("");
        struct pt_gpu_lane *lane = pt_gpu_take_lane(gpu);
        expect(!pt_gpu_submit(lane, &rows[i]));
        pt_gpu_return_lane(lane);
        expect_contains(pt_gpu_failure(gpu), i < 3 ? "more memory than was reserved" : "points outside");
        scratch_release(NULL);
    }
}

TEST(a_child_of_fork_is_refused_and_leaves_the_driver_alone)
{
    write_bytes_tensor(1);
    struct pt_gpu *gpu = open_double("");
    pid_t child = fork();
    if (child == 0) {
        bool refused = count_findings(verify_on(gpu, "m.safetensors", 1), "device-error") == 1 &&
                       strstr(pt_gpu_failure(gpu), "fork()");
        scratch_release(NULL);
        _exit(!refused);
    }
    int status = 0;
    expect(waitpid(child, &status, 0) == child && status == 0);
    expect_clean(verify_on(gpu, "m.safetensors", 1));
}

RUN(CASE(every_codec_and_layout_in_a_source_and_in_a_container), CASE(tensors_of_several_slabs_and_launches),
    CASE(compressed_bytes_go_in_and_little_comes_out), CASE(memory_is_bounded_for_any_pack_and_thread_count),
    CASE(threads_share_the_lanes_that_fit), CASE(a_mismatch_names_the_tensor_the_element_and_both_values),
    CASE(a_mismatch_in_a_trellis_names_the_row_and_the_column),
    CASE(a_device_that_goes_wrong_is_blamed_and_not_the_decoder), CASE(a_sink_gets_every_slab),
    CASE(a_batch_that_was_not_reserved_for_is_refused),
    CASE(a_child_of_fork_is_refused_and_leaves_the_driver_alone))
