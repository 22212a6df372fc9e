/* Before each call of a run, another program changes its source, or writes the same output. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/faults/writers.h"

static const struct scene *current;
static const char *weights;
static struct bytes original;
static struct state of_changed_source;
static unsigned noticed;

/* With an old date, so that any write gives it another, however coarse the clock. */
static void mend_source(void)
{
    write_file(weights, original);
    expect(utimensat(AT_FDCWD, weights, (struct timespec[]){{1000, 0}, {1000, 0}}, 0) == 0);
}

static void shrink_source(void)
{
    resize_file(weights, original.size / 2);
}

static void extend_source(void)
{
    resize_file(weights, original.size + 100);
}

/* Two places, so that a run could see one before the change and one after it. */
static void change_source(void)
{
    flip_bits(weights, original.size / 2, 1);
    flip_bits(weights, original.size - 64, 1);
}

static void judge_change(const struct scene *scene, const struct trial *trial)
{
    mend_source();
    noticed += strstr(trial->report, "error[source-changed]") != NULL;
    if (trial->status != 0) {
        expect(trial->status <= 4);
        expect_state(scene->before, trial);
    } else if (!same_state(state_of("out"), of_changed_source)) { /* as it is if the change came first */
        expect_state(scene->after, trial);
    }
}

static void disturb_source(const struct scene *scene)
{
    void (*const changes[])(void) = {shrink_source, change_source, extend_source};
    weights = text("in/%s", scene->writer->weights);
    original = read_file(weights);
    for (size_t i = 0; i < COUNT(changes); i++) {
        put_state("out", scene->before);
        changes[i]();
        bool is_sound = run_with_fault(scene->arguments, (struct fault){0}).status == 0;
        of_changed_source = is_sound ? state_of("out") : scene->after;
        mend_source();
        noticed = 0;
        strike_each_call(scene, (struct fault){READ | SYNC, .meanwhile = changes[i]}, judge_change);
        expect(noticed > 0 || changes[i] == extend_source);
    }
}

TEST(a_source_shrinks_or_changes)
{
    for_each_scene(0, disturb_source);
}

static void run_rival(void)
{
    struct trial trial = run_with_fault(current->rival, (struct fault){.old_system = current->old_system});
    *shared_note() = trial.status;
}

static void judge_race(const struct scene *scene, const struct trial *trial)
{
    int rival = *shared_note();
    expect(rival == 0 || rival == 4);
    if (trial->status != 0) {
        expect_status(trial, 4, "error[output-exists]");
        expect_count(rival, 0);
        expect_state(scene->rivals, trial);
    } else if (rival != 0 || !same_state(state_of("out"), scene->rivals)) {
        expect_state(scene->after, trial);
    }
    /* Without RENAME_NOREPLACE, the look and the rename are two steps. */
    expect(scene->start == EARLIER_OUTPUT || scene->old_system || !trial->status != !rival);
}

static void race(const struct scene *scene)
{
    current = scene;
    *shared_note() = -1;
    strike_each_call(scene, (struct fault){SYNC | NAMING | REMOVAL, .meanwhile = run_rival}, judge_race);
}

TEST(of_two_writers_one_output_is_left_whole)
{
    for_each_scene(EVERY_START | OLD_SYSTEMS, race);
}

RUN(CASE(a_source_shrinks_or_changes), CASE(of_two_writers_one_output_is_left_whole))
