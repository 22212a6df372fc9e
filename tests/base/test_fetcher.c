/* Reads of a file on the mock Hub that is larger than the fetcher's memory. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/folder.h"
#include "base/hub/repository.h"
#include "tests/support/allocations.h"
#include "tests/support/hub.h"
#include "tests/support/random.h"

#define SIZE (60 * PT_MIB + 12340)
#define STEP (256 * PT_KIB)

struct remote {
    struct pt_findings findings;
    struct pt_hub_repository *repository;
    struct pt_file file;
};

/* Each word of the file holds its own offset, so that a read can be judged without a copy. */
static bool is_right(const uint32_t *words, uint64_t offset, size_t size)
{
    for (size_t i = 0; i < size / 4; i += i < 4 || i + 260 > size / 4 ? 1 : 251) {
        if (words[i] != offset + 4 * i)
            return false;
    }
    return true;
}

static void open_remote(struct remote *remote)
{
    start_hub();
    make_folder("pack");
    int fd = open("pack/a.bin", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    static uint32_t words[STEP / 4];
    for (uint64_t at = 0; at < SIZE; at += STEP) {
        for (size_t i = 0; i < COUNT(words); i++)
            words[i] = (uint32_t)(at + 4 * i);
        expect(write(fd, words, PT_MIN(SIZE - at, STEP)) > 0);
    }
    close(fd);
    const char *commit = hub_publish("org/name", "pack", "");
    make_folder("spool");
    setenv("TMPDIR", "spool", 1);
    pt_findings_init(&remote->findings, NULL);
    remote->repository = pt_hub_open((struct pt_hub_name){"org/name", commit, ""}, &remote->findings);
    expect(remote->repository &&
           pt_hub_open_file(remote->repository, pt_hub_find(remote->repository, "a.bin"), &remote->file,
                            &remote->findings));
}

static void close_remote(struct remote *remote)
{
    pt_file_close(&remote->file);
    pt_hub_close(remote->repository);
    pt_findings_free(&remote->findings);
}

/* Reads `size` bytes of each STEP. */
static bool go_over(struct remote *remote, size_t size, bool peeks)
{
    static uint32_t words[STEP / 4];
    bool ok = true;
    for (uint64_t at = 0; ok && at < SIZE; at += STEP) {
        size_t taken = PT_MIN(SIZE - at, size);
        ok = peeks ? pt_file_peek(&remote->file, at, words, taken, SIZE, &remote->findings)
                   : pt_file_read(&remote->file, at, words, taken, &remote->findings);
        expect(!ok || is_right(words, at, taken));
    }
    return ok;
}

/* The bytes that the spool takes on its disk. It has no name, but this process has it open. */
static uint64_t spooled_bytes(void)
{
    uint64_t bytes = 0;
    for (int fd = 0; fd < 256; fd++) {
        char target[4096] = "";
        struct stat status;
        if (readlink(text("/proc/self/fd/%d", fd), target, sizeof target - 1) > 0 &&
            strstr(target, "/spool/") && fstat(fd, &status) == 0)
            bytes += (uint64_t)status.st_blocks * 512;
    }
    return bytes;
}

TEST(a_stream_is_fetched_once_and_needs_no_disk)
{
    struct remote remote;
    open_remote(&remote);
    remove_tree("spool");
    pt_file_expect(&remote.file, 0, SIZE);
    expect(go_over(&remote, STEP, false));
    expect_count(pt_hub_bytes_fetched(remote.repository), SIZE);
    expect_count(hub_count("stage=content"), 31);
    expect_count(hub_count("stage=resolve"), 1);
    close_remote(&remote);
}

TEST(bytes_that_are_still_expected_wait_on_disk_and_no_longer)
{
    struct remote remote;
    open_remote(&remote);
    pt_file_expect(&remote.file, 0, SIZE);
    expect(go_over(&remote, STEP, true) && go_over(&remote, 100, true));
    expect(spooled_bytes() > 10 * PT_MIB);
    expect_text(list_files("spool"), "");
    expect(go_over(&remote, STEP, false));
    expect_count(pt_hub_bytes_fetched(remote.repository), SIZE);
    expect(spooled_bytes() < PT_MIB);
    close_remote(&remote);
}

TEST(without_a_spool_they_are_fetched_again_for_a_while)
{
    struct remote remote;
    open_remote(&remote);
    remove_tree("spool");
    pt_file_expect(&remote.file, 0, SIZE);
    pt_file_expect(&remote.file, 0, SIZE);
    expect(go_over(&remote, STEP, false) && go_over(&remote, STEP, false));
    expect(pt_hub_bytes_fetched(remote.repository) > SIZE);
    /* But not without end. */
    pt_file_expect(&remote.file, 0, SIZE);
    expect(!(go_over(&remote, 100, true) && go_over(&remote, 100, true) && go_over(&remote, 100, true)));
    expect_count(remote.findings.first->code, PT_NO_SPACE);
    close_remote(&remote);
}

TEST(a_reader_that_keeps_coming_back_fetches_twice_at_most)
{
    struct remote remote;
    open_remote(&remote);
    for (int column = 0; column < 6; column++)
        expect(go_over(&remote, 100, true));
    expect(pt_hub_bytes_fetched(remote.repository) <= 2 * SIZE);
    close_remote(&remote);
}

TEST(a_second_fetch_must_give_the_bytes_of_the_first)
{
    struct remote remote;
    open_remote(&remote);
    hub_fault("flip at=5000000 skip=1");
    expect(go_over(&remote, STEP, false));
    expect(!go_over(&remote, STEP, false));
    expect_count(remote.findings.errors, 1);
    expect_count(remote.findings.first->code, PT_SOURCE_CHANGED);
    /* Whoever did not hear of it must not go on. */
    struct pt_findings other = PT_FINDINGS_INIT;
    expect(!pt_file_check_unchanged(&remote.file, &other));
    pt_findings_free(&other);
    close_remote(&remote);
}

struct reader {
    struct remote *remote;
    uint64_t seed;
    bool ok;
};

static void *read_at_random(void *context)
{
    struct reader *reader = context;
    const struct pt_file *file = &reader->remote->file;
    struct pt_findings *findings = &reader->remote->findings;
    uint32_t *words = malloc(3 * PT_MIB);
    reader->ok = words != NULL;
    for (int i = 0; reader->ok && i < 60; i++) {
        uint64_t offset = next_random(&reader->seed) % SIZE / 4 * 4;
        uint64_t size = next_random(&reader->seed) % (i % 4 ? 9000 : 3 * PT_MIB) / 4 * 4;
        uint64_t choice = next_random(&reader->seed) % 16;
        size = PT_MIN(size, SIZE - offset);
        if (choice == 0)
            pt_file_expect_nothing(file);
        else if (choice < 5)
            pt_file_expect(file, offset, 4 * size);
        else
            reader->ok = (choice < 9 ? pt_file_peek(file, offset, words, size, offset + 2 * size, findings)
                                     : pt_file_read(file, offset, words, size, findings)) &&
                         is_right(words, offset, size);
    }
    free(words);
    return NULL;
}

TEST(any_mix_of_reads_on_several_threads_gives_the_file)
{
    struct remote remote;
    open_remote(&remote);
    hub_fault("cut skip=20 times=5");
    struct reader readers[3];
    pthread_t threads[COUNT(readers)];
    for (size_t i = 0; i < COUNT(readers); i++) {
        readers[i] = (struct reader){&remote, i, false};
        expect(pthread_create(&threads[i], NULL, read_at_random, &readers[i]) == 0);
    }
    for (size_t i = 0; i < COUNT(readers); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < COUNT(readers); i++)
        expect(readers[i].ok);
    close_remote(&remote);
}

TEST(opening_reports_any_allocation_that_fails)
{
    start_hub();
    write_text("pack/config.json", "{}");
    write_text("pack/inner/a.bin", "abc");
    hub_publish("org/name", "pack", "");
    hub_fault("pages size=2");
    bool was_reached = true;
    for (long count = 0; was_reached; count++) {
        name_row("allocation %ld", count);
        struct pt_findings findings = PT_FINDINGS_INIT;
        struct pt_arena arena = {.findings = &findings};
        struct pt_folder folder;
        fail_allocation_after(count);
        bool ok = pt_folder_open(&folder, "hf://org/name@main/inner/a.bin", &arena);
        was_reached = stop_failing_allocations();
        expect(ok ? pt_findings_ok(&findings) && pt_folder_look(&folder, "../config.json").size == 2
                  : pt_find_finding(&findings, PT_OUT_OF_MEMORY) != NULL);
        expect(ok || was_reached);
        pt_folder_close(&folder);
        pt_arena_free(&arena);
        pt_findings_free(&findings);
    }
}

RUN(CASE(a_stream_is_fetched_once_and_needs_no_disk),
    CASE(bytes_that_are_still_expected_wait_on_disk_and_no_longer),
    CASE(without_a_spool_they_are_fetched_again_for_a_while),
    CASE(a_reader_that_keeps_coming_back_fetches_twice_at_most),
    CASE(a_second_fetch_must_give_the_bytes_of_the_first),
    CASE(any_mix_of_reads_on_several_threads_gives_the_file), CASE(opening_reports_any_allocation_that_fails))
