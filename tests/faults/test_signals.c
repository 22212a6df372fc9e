/* Ctrl-C and SIGKILL, before each call that touches a file. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "tests/faults/writers.h"
#include "tests/support/random.h"

static int sent;
static unsigned stopped;

static void judge_interruption(const struct scene *scene, const struct trial *trial)
{
    expect_status(trial, 128 + sent, "");
    /* One that comes after the last slab no longer stops the run. */
    bool finished = same_state(state_of("out"), scene->after);
    expect_state(finished ? scene->after : scene->before, trial);
    stopped += strstr(trial->report, "error[interrupted]") != NULL;
    expect(!finished || !strstr(trial->report, "error["));
}

static void interrupt_each_call(const struct scene *scene)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    sent = signals[(scene->start + scene->old_system) % COUNT(signals)];
    stopped = 0;
    unsigned reads = scene->start == NOTHING ? READ : 0;
    strike_each_call(scene, (struct fault){reads | (FILE_CALLS & ~READ), .signal = sent}, judge_interruption);
    expect(stopped > 0 || !reads);
}

TEST(an_interrupted_run_cleans_up_and_dies_by_the_signal)
{
    for_each_scene(EVERY_START | OLD_SYSTEMS, interrupt_each_call);
}

/* Whether the output was committed. */
static bool check_remains(const struct scene *scene)
{
    struct state left = state_of("out");
    bool finished = same_state(visible(left), visible(scene->after));
    if (!finished && !same_state(visible(left), visible(scene->before))) {
        /* No one rename moves several files into a folder. They are never a mix of two outputs. */
        expect_contains(left.files, "-moving/journal");
        expect(is_part_of(visible(left), scene->before) || is_part_of(visible(left), scene->after));
    }
    return finished && !strstr(left.files, "-moving/journal");
}

static void judge_kill(const struct scene *scene, const struct trial *trial)
{
    expect_status(trial, 128 + SIGKILL, "");
    bool committed = check_remains(scene);
    /* The next run to that output clears up, and undoes what was half done, even if it then fails. */
    struct trial next = run_with_fault(scene->arguments, (struct fault){.free_bytes = 1});
    expect_status(&next, 4, "");
    expect_state(committed ? scene->after : scene->before, &next);
}

static void kill_at_each_call(const struct scene *scene)
{
    strike_each_call(scene, (struct fault){FILE_CALLS & ~READ, .signal = SIGKILL}, judge_kill);
}

TEST(a_killed_run_leaves_no_part_of_an_output_and_the_next_clears_up)
{
    for_each_scene(EVERY_START | OLD_SYSTEMS, kill_at_each_call);
}

static struct trial kill_at(const struct scene *scene, long naming)
{
    put_state("out", scene->before);
    return run_with_fault(scene->arguments, (struct fault){NAMING, .number = naming, .signal = SIGKILL});
}

/* The last call before which a kill leaves something to undo. */
static long last_call_of_merge(const struct scene *scene)
{
    long call = kill_at(scene, LONG_MAX).calls;
    do
        kill_at(scene, --call);
    while (call > 0 && !strstr(list_files("out"), "-moving/journal"));
    expect(call > 0);
    return call;
}

static void disturb_undoing(const struct scene *scene)
{
    if (scene->start != EARLIER_OUTPUT || strcmp(scene->writer->name, "restore") != 0)
        return;
    long call = last_call_of_merge(scene);
    struct fault faults[] = {{FILE_CALLS | LOOKUP, .error = EIO, .free_bytes = 1},
                             {NAMING | REMOVAL, .signal = SIGKILL, .free_bytes = 1}};
    for (struct fault *fault = faults; fault < faults + COUNT(faults); fault++) {
        for (bool struck = true; struck; fault->number++) {
            const void *mark = scratch_mark();
            name_row("%s, call %ld of the undoing", scene->writer->name, fault->number);
            kill_at(scene, call);
            struck = run_with_fault(scene->arguments, *fault).struck;
            struct trial next = run_with_fault(scene->arguments, (struct fault){.free_bytes = 1});
            expect_state(scene->before, &next);
            scratch_release(mark);
        }
    }
}

TEST(the_undoing_of_a_killed_run_fails_or_is_killed_itself)
{
    for_each_scene(EVERY_START, disturb_undoing);
}

static void kill_at_first_sync(const struct scene *scene)
{
    struct trial trial = run_with_fault(scene->arguments, (struct fault){SYNC, .signal = SIGKILL});
    expect_status(&trial, 128 + SIGKILL, "");
    expect(trial.writes > 0);
    expect_state(scene->before, &trial);
}

TEST(a_run_killed_before_its_commit_leaves_not_even_a_hidden_file)
{
    need_nameless_files();
    for_each_scene(EVERY_START, kill_at_first_sync);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The real program, on several threads. Wherever the signal falls, the same must hold. */
static void kill_at_random(const struct scene *scene)
{
    static uint64_t seed = 8;
    double started = seconds_now();
    expect_exit(finish_packtool(start_packtool(scene->arguments, NULL)), 0);
    uint64_t microseconds = (uint64_t)((seconds_now() - started) * 1e6);
    for (int round = 0; round < 6; round++) {
        const void *mark = scratch_mark();
        int number = round % 3 ? SIGKILL : SIGTERM;
        put_state("out", scene->before);
        struct command *command = start_packtool(scene->arguments, NULL);
        usleep((useconds_t)(next_random(&seed) % microseconds));
        kill(command->pid, number);
        finish_packtool(command);
        bool committed = check_remains(scene);
        expect(command->status == 128 + number || (command->status == 0 && committed));
        if (number == SIGTERM)
            expect(same_state(state_of("out"), committed ? scene->after : scene->before));
        scratch_release(mark);
    }
}

TEST(a_run_is_killed_at_random_moments)
{
    for_each_scene(EVERY_START | LARGE, kill_at_random);
}

RUN(CASE(the_undoing_of_a_killed_run_fails_or_is_killed_itself), CASE(a_run_is_killed_at_random_moments),
    CASE(an_interrupted_run_cleans_up_and_dies_by_the_signal),
    CASE(a_killed_run_leaves_no_part_of_an_output_and_the_next_clears_up),
    CASE(a_run_killed_before_its_commit_leaves_not_even_a_hidden_file))
