/* The nth read, write, sync or rename fails, for every n; and the disk is full, or fills. */
#include <errno.h>

#include "tests/faults/writers.h"

static const char *reason;

static void judge_failure(const struct scene *scene, const struct trial *trial)
{
    bool went_on = trial->harmless && trial->status == 0;
    if (!went_on)
        expect_status(trial, 4, reason);
    expect_state(went_on ? scene->after : scene->before, trial);
}

static void fail_each_call(const struct scene *scene)
{
    /* Reading is the same whatever becomes of the output. */
    unsigned reads = scene->start == NOTHING && !scene->old_system ? READ : 0;
    reason = "Input/output error";
    strike_each_call(scene, (struct fault){reads | WRITE | SYNC | NAMING, .error = EIO}, judge_failure);
}

TEST(any_one_call_fails)
{
    for_each_scene(EVERY_START | OLD_SYSTEMS, fail_each_call);
}

static void fill_at_each_call(const struct scene *scene)
{
    reason = "No space left on device";
    strike_each_call(scene, (struct fault){WRITE | SYNC, .error = ENOSPC, .lasting = true}, judge_failure);
}

TEST(the_disk_fills_at_any_write)
{
    for_each_scene(EVERY_START, fill_at_each_call);
}

static uint64_t output_bytes(const struct scene *scene)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < scene->after.count; i++)
        bytes += scene->after.contents[i].size;
    for (size_t i = 0; i < scene->before.count; i++)
        bytes -= scene->before.contents[i].size;
    return bytes;
}

static void offer_too_little(const struct scene *scene)
{
    /* Import cannot know its manifest's size beforehand. */
    uint64_t unforeseen = strcmp(scene->arguments[0], "import") == 0 ? 1024 : 0;
    struct trial trial =
        run_with_fault(scene->arguments, (struct fault){.free_bytes = output_bytes(scene) - unforeseen - 1});
    expect_status(&trial, 4, "error[no-space]");
    expect_count(trial.writes, 0);
    expect_state(scene->before, &trial);
    trial = run_with_fault(scene->arguments, (struct fault){.free_bytes = output_bytes(scene)});
    expect_status(&trial, 0, "");
    expect_state(scene->after, &trial);
}

TEST(free_space_is_checked_before_the_first_write)
{
    for_each_scene(0, offer_too_little);
}

static void stutter(const struct scene *scene)
{
    struct trial trial = run_with_fault(scene->arguments, (struct fault){.stutters = true});
    expect_status(&trial, 0, "");
    expect_state(scene->after, &trial);
}

TEST(short_and_interrupted_calls_do_no_harm)
{
    for_each_scene(0, stutter);
}

RUN(CASE(any_one_call_fails), CASE(the_disk_fills_at_any_write),
    CASE(free_space_is_checked_before_the_first_write), CASE(short_and_interrupted_calls_do_no_harm))
