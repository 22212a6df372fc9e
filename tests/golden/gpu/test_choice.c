/* Which reference the program chooses, and what it says about it. */
#include <signal.h>

#include "tests/golden/gpu/fixture.h"
#include "tests/support/safetensors.h"

#define PACK "m"
#define PACK_FILES "m/ballast m/config.json m/model.safetensors"
#define TOTAL "60099"

/* Its first finding is always a note that it has no family. The ballast makes it worth a GPU. */
static void write_plain_pack(void)
{
    struct model model = {0};
    add_tensor(&model, "w", "F16", SHAPE(201, 299));
    set_config(&model, "unused", "1");
    write_pack(PACK, &model, 1);
    write_text(PACK "/ballast", "");
    resize_file(PACK "/ballast", 64 * PT_MIB);
}

static void expect_cpu(struct command *command, const char *code, const char *says)
{
    expect_json(expect_exit(command, 0), "values.reference", "cpu");
    expect_json(command, "values.device", NULL);
    expect_json(command, "values.why_cpu.code", code);
    expect_contains(json_text(command->json, "values.why_cpu.message"), says);
    expect(!pt_equal(json_text(command->json, "values.compared"), TOTAL));
}

static void expect_gpu(struct command *command, const char *index)
{
    expect_json(expect_exit(command, 0), "values.reference", "cuda");
    expect_json(command, "values.device.index", index);
    expect_json(command, "values.compared", TOTAL);
    expect_json(command, "values.why_cpu", NULL);
    expect_json(command, "findings.1", NULL);
}

TEST(auto_takes_a_gpu_and_compares_every_weight)
{
    write_plain_pack();
    struct command *command = with_double("version=99020", "import", PACK, "-o", "m.pack", "--json");
    expect_gpu(command, "0");
    expect_json(command, "values.device",
                "{\"index\":0,\"name\":\"" DOUBLE_NAME
                "\",\"compute_capability\":\"8.6\",\"driver_cuda\":\"99.2\"}");
    const char *report = expect_exit(with_double("", "verify", "m.pack", "--reference=cuda", "-v"), 0)->out;
    expect_contains(report, "all 60,099 equal the CUDA reference");
    expect_contains(report, "on GPU 0: " DOUBLE_NAME ", compute capability 8.6");
    expect_gpu(with_double("", "dump", PACK, "w", "--json"), "0");
}

/* The first call to the driver would raise a signal. */
TEST(the_driver_is_left_alone_unless_it_is_needed)
{
    write_plain_pack();
    expect_cpu(with_double("signal_at=1", "verify", PACK, "--json", "--reference=cpu"), "not-wanted",
               "--reference cpu");
    expect_cpu(with_double("signal_at=1", "verify", PACK, "--json", "--verify=sample"), "not-wanted",
               "--verify sample");
    expect_exit(with_double("signal_at=1", "measure", PACK), 0);
    expect_exit(with_double("signal_at=1", "--version"), 0);
    expect_gpu(with_double("", "verify", PACK, "--json", "--verify=sample", "--reference=cuda"), "0");
}

TEST(without_a_usable_gpu_auto_says_why_and_cuda_is_refused)
{
    static const char *const rows[][3] = {
        {"fail_at=1 fail_with=34", "no-driver", "the toolkit's stub"},
        {"version=10020", "old-driver", "too old: it runs CUDA 10.2"},
        {"chip=990 no_jit=1", "old-driver", "too old to compile the kernels"},
        {"devices=0", "no-device", "sees no device"},
        {"chip=70", "unsupported-chip", "not supported: its compute capability is 7.0"},
        {"fail_at=11 fail_with=209", "unsupported-chip", "not supported: the kernels are for"},
        {"fail_at=2", "unusable", "cuInit failed"},
        {"device_kib=100", "unusable", "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY (out of memory)"},
        {"pinned_kib=100", "unusable", "cuMemAllocHost failed"},
    };
    write_plain_pack();
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct command *command = with_double(rows[i][0], "verify", PACK, "--json", "--strict");
        expect_cpu(command, rows[i][1], rows[i][2]);
        expect_json(command, "findings.1", NULL);
        command = expect_exit(
            with_double(rows[i][0], "import", PACK, "-o", "m.pack", "--json", "--reference=cuda"), 4);
        expect_json(command, "findings.1.code", "no-device");
        expect_contains(json_text(command->json, "findings.1.message"), rows[i][2]);
        expect_json(command, "values", NULL);
        expect_text(list_files("."), PACK_FILES);
    }
    expect_contains(with_double("devices=0", "verify", PACK, "-v")->out,
                    "on the CPU: the CUDA driver sees no device");
    expect_json(with_double("devices=0", "verify", PACK, "--json", "--verify=full"), "values.compared",
                TOTAL);
}

TEST(every_chip_of_the_build_has_machine_code_and_later_ones_have_ptx)
{
    write_plain_pack();
    for (const char *at = pt_gpu_build.architectures; (at = strstr(at, "sm_")); at++) {
        name_row("%.6s", at);
        expect_gpu(with_double(text("no_jit=1 chip=%ld", strtol(at + 3, NULL, 10)), "verify", PACK, "--json"),
                   "0");
    }
    expect_gpu(with_double("chip=990", "verify", PACK, "--json"), "0");
    expect_gpu(with_double("chip=75", "verify", PACK, "--json"), "0");
    expect_gpu(with_double(text("version=%d", pt_gpu_build.toolkit / 1000 * 1000), "verify", PACK, "--json"),
               "0");
}

TEST(a_card_is_picked_or_the_first_that_works)
{
    write_plain_pack();
    struct command *command = with_double("devices=3", "verify", PACK, "--json", "--device=2");
    expect_gpu(command, "2");
    expect_json(command, "values.device.compute_capability", "9.0");
    expect_gpu(with_double("devices=2 chip=61", "verify", PACK, "--json"), "1");
    expect_cpu(with_double("chip=61", "verify", PACK, "--json"), "unsupported-chip", "6.1");
    expect_contains(expect_exit(with_double("devices=2 chip=61", "verify", PACK, "--device=0"), 4)->err,
                    "6.1");
    expect_exit(with_double("devices=2", "verify", PACK, "--device=1", "--reference=cpu"), 2);
    expect_contains(
        expect_exit(with_double("devices=2", "verify", PACK, "--device=2", "--reference=cuda"), 4)->err,
        "there is no device 2: the CUDA driver sees 2");
}

TEST(a_device_that_fails_a_known_answer_is_distrusted)
{
    struct double_counts open = counts_at_open();
    const char *const rows[][2] = {
        {"spoil_download=2", "fails the known answer for F16"},
        {text("spoil_download=%ld", open.downloads), "for EXL3 planes, mul1, with a wrong digest"},
        {"idle_from=20 devices=2", "at element 0"},
#if defined(__x86_64__)
        {"flush_subnormals=1", "fails the known answer for F64"},
#endif
    };
    write_plain_pack();
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct command *command = with_double(rows[i][0], "verify", PACK, "--json");
        expect_cpu(command, "distrusted", rows[i][1]);
        expect_json(command, "findings.1.code", "distrusted-device");
        expect_json(command, "findings.1.severity", "warning");
        expect_exit(with_double(rows[i][0], "verify", PACK, "--strict"), 0);
        expect_contains(expect_exit(with_double(rows[i][0], "verify", PACK, "--reference=cuda"), 4)->err,
                        rows[i][1]);
        expect_text(list_files("."), PACK_FILES);
    }
}

TEST(a_small_pack_and_an_exclusive_card_are_left_to_the_cpu)
{
    write_plain_pack();
    expect_cpu(with_double("exclusive=1", "verify", PACK, "--json"), "exclusive", "compute mode");
    expect_gpu(with_double("exclusive=1 devices=2", "verify", PACK, "--json"), "1");
    expect_gpu(with_double("exclusive=1", "verify", PACK, "--json", "--reference=cuda"), "0");
    remove_tree(PACK "/ballast");
    expect_cpu(with_double("signal_at=1", "verify", PACK, "--json"), "small-pack", "under 64 MiB");
    expect_gpu(with_double("", "verify", PACK, "--json", "--device=0"), "0");
}

TEST(a_gpu_that_nobody_asked_for_never_fails_a_run)
{
    struct double_counts open = counts_at_open();
    const char *const rows[][3] = {
        {text("fail_at=%ld fail_with=700 sticky=1", open.calls + 4), "unusable", "failed part-way"},
        {text("spoil_download=%ld", open.downloads + 1), "distrusted", "does not confirm"},
    };
    write_plain_pack();
    expect_exit(with_double("", "import", PACK, "-o", "cpu.pack", "--reference=cpu"), 0);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct command *command = with_double(rows[i][0], "import", PACK, "-o", "m.pack", "--force",
                                              "--strict", "--json", "--threads=1");
        expect_cpu(command, rows[i][1], rows[i][2]);
        expect_json(command, "findings.1.code", "distrusted-device");
        expect_same_files("m.pack", "cpu.pack");
        expect(with_double(rows[i][0], "verify", PACK, "--reference=cuda", "--threads=1")->status != 0);
    }
}

/* A call of the pass over write_marked()'s first slab. Reserving for the pack takes one call after opening.
 */
static long call_in_pass(void)
{
    write_marked("m.gguf", 0);
    return counts_at_open().calls + 4;
}

TEST(a_failure_part_way_leaves_the_old_output_and_claims_nothing)
{
    const char *settings = text("fail_at=%ld fail_with=700 sticky=1", call_in_pass());
    write_text("m.pack", "old");
    struct command *command = expect_exit(with_double(settings, "import", "m.gguf", "-o", "m.pack", "--force",
                                                      "--json", "--threads=1", "--reference=cuda"),
                                          4);
    expect_json(command, "findings.1.code", "device-error");
    expect_json(command, "values", NULL);
    expect_json(command, "content_id", NULL);
    expect_text(read_text("m.pack"), "old");
    expect_lacks(
        expect_exit(with_double(settings, "verify", "m.gguf", "--threads=1", "--reference=cuda"), 4)->out,
        "equal the");
}

TEST(a_signal_while_opening_or_in_the_pass_leaves_nothing)
{
    const long calls[] = {2, call_in_pass()};
    for (size_t i = 0; i < COUNT(calls); i++) {
        expect_exit(with_double(text("signal_at=%ld", calls[i]), "import", "m.gguf", "-o", "m.pack",
                                "--threads=1", "--reference=cuda"),
                    128 + SIGINT);
        expect_text(list_files("."), "m.gguf");
    }
}

RUN(CASE(a_small_pack_and_an_exclusive_card_are_left_to_the_cpu),
    CASE(a_gpu_that_nobody_asked_for_never_fails_a_run), CASE(auto_takes_a_gpu_and_compares_every_weight),
    CASE(the_driver_is_left_alone_unless_it_is_needed),
    CASE(without_a_usable_gpu_auto_says_why_and_cuda_is_refused),
    CASE(every_chip_of_the_build_has_machine_code_and_later_ones_have_ptx),
    CASE(a_card_is_picked_or_the_first_that_works), CASE(a_device_that_fails_a_known_answer_is_distrusted),
    CASE(a_failure_part_way_leaves_the_old_output_and_claims_nothing),
    CASE(a_signal_while_opening_or_in_the_pass_leaves_nothing))
