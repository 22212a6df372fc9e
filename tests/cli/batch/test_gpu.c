/* A batch against the double of the CUDA driver. */
#include "tests/cli/batch/fixture.h"
#include "tests/golden/gpu/fixture.h"

#define run(settings, ...) with_double(settings, "batch", "in", "--json", "--threads=1", "-o", __VA_ARGS__)

static void write_packs(void)
{
    write_plain("in/a", 1000);
    write_plain("in/b", 700000);
    write_plain("in/c", 3000);
}

TEST(every_large_pack_is_compared_on_the_gpu_unless_the_cpu_is_chosen)
{
    write_packs();
    for (const char *name = "ac"; *name; name++) {
        write_text(text("in/%c/config.json", *name), "{}");
        write_text(text("in/%c/ballast", *name), "");
        resize_file(text("in/%c/ballast", *name), 64 * PT_MIB);
    }
    struct command *command = expect_exit(run("", "out"), 0);
    expect_packs(command, "values.reference", "cuda cpu cuda");
    expect_json(command, "packs.2.values.compared", "3000");
    expect_packs(expect_exit(run("signal_at=1", "cpu", "--reference=cpu"), 0), "values.reference",
                 "cpu cpu cpu");
    expect_same_files("out/a.pack", "cpu/a.pack");
}

TEST(a_demanded_gpu_is_not_excused_by_an_earlier_run_on_the_cpu)
{
    write_packs();
    expect_packs(expect_exit(run("devices=0", "out"), 0), "values.reference", "cpu cpu cpu");
    expect_actions(run("devices=0", "out", "--reference=cuda"), 4, "failed failed failed");
    struct command *command = run("", "out", "--reference=cuda");
    expect_actions(command, 0, "skipped skipped skipped");
    expect_packs(command, "values.reference", "cuda cuda cuda");
}

TEST(a_demanded_gpu_that_fails_costs_one_pack)
{
    write_packs();
    const char *settings = NULL;
    struct command *command = NULL;
    long call = counts_at_open().calls;
    do {
        settings = text("fail_at=%ld", ++call);
        command = run(settings, "out", "--force", "--reference=cuda");
    } while (command->status == 0 && call < 10000);
    expect_actions(command, 4, "failed written written");
    expect_contains(each_pack(command, "findings"), "device-error");
    expect_json(command, "packs.2.values.reference", "cuda");
}

RUN(CASE(every_large_pack_is_compared_on_the_gpu_unless_the_cpu_is_chosen),
    CASE(a_demanded_gpu_is_not_excused_by_an_earlier_run_on_the_cpu),
    CASE(a_demanded_gpu_that_fails_costs_one_pack))
