/* A batch meets each fault at each call. Every output and the lock file are then the earlier or the new one,
 * and a rerun finishes the work. */
#include <errno.h>
#include <signal.h>

#include "tests/faults/download_samples.h"
#include "tests/faults/writers.h"
#include "tests/support/safetensors.h"

#define BATCH(...) \
    ARGUMENTS("batch", "in", "-o", "out", "--lock", "out/lock", "--update-lock", "--threads", "1", \
              __VA_ARGS__)

/* Less the records, which hold inodes and times. */
static struct state outputs(void)
{
    return visible(state_of("out"));
}

static void expect_earlier_or_new(const struct scene *scene, const struct trial *trial)
{
    struct state found = outputs();
    /* The two have the same names. Files that were moving into a folder come back with the rerun. */
    if (found.count < scene->before.count && !strstr(list_files("out"), "-moving/journal"))
        fail_at(HERE, "only \"%s\" is left:\n%.3000s", found.files, trial->report);
    for (size_t i = 0; i < found.count; i++) {
        struct state file = one_file(found, i);
        if (!is_part_of(file, scene->after) && !is_part_of(file, scene->before))
            fail_at(HERE, "%s is neither the earlier nor the new one:\n%.3000s", file.files, trial->report);
    }
}

/* A rerun that skips the pack says again what its record holds. */
static void expect_no_recorded_fault(void)
{
    struct state all = state_of("out");
    for (size_t i = 0; i < all.count; i++) {
        expect_lacks((const char *)all.contents[i].data, "out-of-memory");
        expect_lacks((const char *)all.contents[i].data, "io-error");
    }
}

static void strike_batch(const struct scene *scene, struct state start, struct fault fault)
{
    for (bool struck = true; struck; fault.number++) {
        const void *mark = scratch_mark();
        name_row("%s, start %d, error %d, signal %d, call %ld", scene->arguments[9], scene->start,
                 fault.error, fault.signal, fault.number);
        put_state("out", start);
        struct trial trial = run_with_fault(scene->arguments, fault);
        struck = trial.struck;
        expect(struck || (fault.number > 0 && trial.status == 0));
        expect_earlier_or_new(scene, &trial);
        expect_no_recorded_fault();
        if (fault.signal == SIGINT)
            expect_lacks(list_files("out"), ".partial");
        if (struck && (fault.signal || trial.status != 0)) {
            expect_status(&trial, fault.signal ? 128 + fault.signal : 4, "");
            trial = run_with_fault(scene->arguments, (struct fault){0});
            expect_status(&trial, 0, "");
        }
        if (!same_state(outputs(), scene->after))
            fail_at(HERE, "there is \"%s\", not all of the new outputs:\n%.3000s", outputs().files,
                    trial.report);
        scratch_release(mark);
    }
}

static void strike_with_each_fault(const char *const *arguments, bool also_reading)
{
    write_tiny_pack("in/m");
    for (enum start start = NOTHING; start <= EARLIER_OUTPUT; start++) {
        make_folder("out");
        struct state whole = state_of("out");
        struct scene scene = {.start = start, .arguments = arguments, .before = visible(whole)};
        flip_bits("in/m/model.safetensors", file_size("in/m/model.safetensors") - 2, 1);
        expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0);
        scene.after = outputs();
        expect(!same_state(scene.before, scene.after));
        unsigned reading = also_reading && start == EARLIER_OUTPUT ? READ | LOOKUP : 0;
        strike_batch(&scene, whole, (struct fault){reading | WRITE | SYNC | NAMING, .error = EIO});
        strike_batch(&scene, whole, (struct fault){SYNC | NAMING, .signal = SIGINT});
        strike_batch(&scene, whole, (struct fault){SYNC | NAMING, .signal = SIGKILL});
        if (reading)
            strike_batch(&scene, whole, (struct fault){ALLOCATION, .error = ENOMEM});
    }
}

TEST(a_batch_of_imports)
{
    strike_with_each_fault(BATCH("--json"), true);
}

TEST(a_batch_of_exports)
{
    strike_with_each_fault(BATCH("--to=safetensors"), false);
}

RUN(CASE(a_batch_of_imports), CASE(a_batch_of_exports))
