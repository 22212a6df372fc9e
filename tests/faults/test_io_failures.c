/* The nth look-up, read, write, sync or rename fails, for every n; and the disk is full, or fills. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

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
    reads |= scene->start == EARLIER_OUTPUT && !scene->old_system ? LOOKUP : 0;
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

static bool tell_kernel(const char *path, const char *line)
{
    int fd = open(path, O_WRONLY);
    bool ok = fd >= 0 && write(fd, line, strlen(line)) == (ssize_t)strlen(line);
    return fd >= 0 && close(fd) == 0 && ok;
}

/* A filesystem that only this process and its children see. */
static void enter_small_disk(void)
{
    const char *user = text("%u %u 1", geteuid(), geteuid());
    const char *group = text("%u %u 1", getegid(), getegid());
    make_folder("disk");
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || !tell_kernel("/proc/self/uid_map", user) ||
        !tell_kernel("/proc/self/setgroups", "deny") || !tell_kernel("/proc/self/gid_map", group) ||
        mount("small", "disk", "tmpfs", 0, "size=1m") != 0) {
        print_message("# this system lets no user mount a tmpfs in a namespace: %s\n", strerror(errno));
        skip();
    }
    expect(chdir("disk") == 0);
}

static void fill_disk(void)
{
    static const char zeros[1 << 16];
    int fd = open("filler", O_WRONLY | O_CREAT, 0600);
    while (write(fd, zeros, sizeof zeros) > 0)
        continue;
    close(fd);
}

static unsigned ran_out;

/* What is left to write may fit in the blocks that the run already has. */
static void judge_full_disk(const struct scene *scene, const struct trial *trial)
{
    remove_tree("filler");
    ran_out += strstr(trial->report, "No space left on device") != NULL;
    if (trial->status != 0)
        expect_status(trial, 4, "space");
    expect_state(trial->status == 0 ? scene->after : scene->before, trial);
}

static void fill_before_each_write(const struct scene *scene)
{
    ran_out = 0;
    if (scene->start != EARLIER_OUTPUT)
        return;
    strike_each_call(scene, (struct fault){WRITE, .meanwhile = fill_disk}, judge_full_disk);
    expect(ran_out > 0);
}

TEST(a_real_disk_fills)
{
    enter_small_disk();
    for_each_scene(EVERY_START, fill_before_each_write);
    expect(chdir("..") == 0 && umount2("disk", MNT_DETACH) == 0);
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

static void refuse_threads(const struct scene *scene)
{
    static long refused;
    struct trial trial = run_with_fault(scene->arguments, (struct fault){0});
    expect_status(&trial, 0, "");
    expect_state(scene->after, &trial);
    refused += trial.threads_refused;
    expect(refused > 0);
}

TEST(a_run_that_gets_no_threads_does_without)
{
    for_each_scene(LARGE, refuse_threads);
}

/* The real disk comes last: its namespace cannot be left. */
RUN(CASE(any_one_call_fails), CASE(the_disk_fills_at_any_write),
    CASE(free_space_is_checked_before_the_first_write), CASE(short_and_interrupted_calls_do_no_harm),
    CASE(a_run_that_gets_no_threads_does_without), CASE(a_real_disk_fills))
