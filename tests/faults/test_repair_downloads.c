/* `repair` leaves a cache, a --local-dir or a clone as its downloader would, even if it is killed. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "tests/faults/inject.h"
#include "tests/faults/repairs.h"

static void expect_whole_cache(void)
{
    expect_same_files(snapshot(""), "pack");
    expect_lacks(list_files(CACHED), "incomplete");
    expect_lacks(list_files(CACHED), ".link");
    char target[256] = "";
    expect(readlink(snapshot(SECOND), target, sizeof target - 1) > 0);
    expect_text(target, text("../../blobs/%s", hub_digest(SECOND)));
}

TEST(the_cache_is_mended_as_its_downloader_keeps_it)
{
    publish();
    edit_text("all/config.json", "2", "5");
    hub_publish("org/name", "all", "");
    begin_cache("a hole, a partial blob, a lost link and a lost blob");
    put_zeros(blob(FIRST), HOLE_AT, HOLE_BYTES);
    cut(blob(SECOND), LOST_TAIL);
    move_file(blob(SECOND), text("%s.0123abcd.incomplete", blob(SECOND)));
    remove_tree(snapshot(SECOND));
    remove_tree(snapshot("tokenizer.json"));
    remove_tree(blob("config.json"));
    expect_contains(packtool("verify", "org/name")->err, "-> Run `packtool repair org/name`.");
    expect_mended("org/name");
    expect_whole_cache();
    expect_fetched("", HOLE_BYTES + LOST_TAIL, 2);
    expect(exists(text("hf-home/hub/.locks/models--org--name/%s.lock", hub_digest(FIRST))));
    expect_text(read_text(CACHED "/refs/main"), published_commit);
    expect_report(2, "error usage org/name", "repair", "org/name", "--against", "hf://org/name@main");

    begin_cache("a blob that other repositories share");
    cut(blob(SECOND), LOST_TAIL);
    move_file(blob(SECOND), "hf-home/shared");
    make_link("../../../shared", blob(SECOND));
    expect_mended(snapshot(FIRST));
    expect_whole_cache();
    expect_count(file_size("hf-home/shared"), file_size("pack/" SECOND) - LOST_TAIL);

    begin_cache("a snapshot without links");
    remove_tree(snapshot(FIRST));
    move_file(blob(FIRST), snapshot(FIRST));
    cut(snapshot(FIRST), LOST_TAIL);
    expect_mended(CACHED);
    expect_whole_cache();
    expect(!exists(blob(FIRST)));

    begin_cache("a blob that was written through its link");
    flip_a_weight(blob(SECOND));
    flip_bits(blob(SECOND), file_size(blob(SECOND)) - 3, 1);
    postdate(blob(SECOND));
    expect_report(1, "error edited-file " SECOND, "repair", "org/name");

    begin_cache("a downloader holds the lock");
    cut(blob(SECOND), LOST_TAIL);
    const char *path = text("hf-home/hub/.locks/models--org--name/%s.lock", hub_digest(SECOND));
    write_text(path, "");
    int lock = open(path, O_RDWR | O_CLOEXEC);
    expect(flock(lock, LOCK_EX) == 0);
    struct command *command = start_packtool(ARGUMENTS("repair", "org/name"), NULL);
    for (int i = 0; i < 500 && hub_count("stage=tree") == 0; i++)
        usleep(10000);
    usleep(300000);
    copy_file("pack/" SECOND, "whole");
    move_file("whole", blob(SECOND));
    close(lock);
    expect_exit(finish_packtool(command), 0);
    expect_count(hub_fetched(""), 0);
}

TEST(a_local_dir_is_pinned_to_its_commit)
{
    publish();
    train("all/" SECOND);
    hub_publish("org/name", "all", "");
    begin_local_dir("a lost part");
    lose_shard();
    remove_tree(RECORDS SECOND ".metadata");
    copy_file("pack/" SECOND, text(RECORDS "aGFzaA==.%s.incomplete", hub_digest(SECOND)));
    cut(text(RECORDS "aGFzaA==.%s.incomplete", hub_digest(SECOND)), LOST_TAIL);
    write_text(RECORDS "model.fp16.safetensors.metadata", read_text(RECORDS FIRST ".metadata"));
    expect_contains(packtool("measure", "own")->err, "-> Run `packtool repair own --against hf://ORG/NAME`.");
    expect_report(2, "error unknown-origin own", "repair", "own");
    expect_mended("own", "--against", HUB);
    expect_fetched("", LOST_TAIL, 1);
    expect_contains(read_text(RECORDS SECOND ".metadata"),
                    text("%s\n%s\n", published_commit, hub_digest(SECOND)));
    expect_lacks(list_files("own"), "incomplete");
    verify_own(0, "");
    expect_report(1, "error origin-mismatch " SECOND, "verify", "own", "--against", "hf://org/name@main");
}

TEST(a_clone_gets_the_weights_that_a_loader_would)
{
    publish();
    const char *endpoint = getenv("HF_ENDPOINT");
    begin("pointers");
    copy_folder("all", "own");
    make_clone(text("%s/org/name.git", replaced(endpoint, "://", "://me:secret@")));
    static const char *const large[] = {FIRST, SECOND, "model.fp16.safetensors", "onnx/model.onnx"};
    for (size_t i = 0; i < COUNT(large); i++)
        write_pointer(text("own/%s", large[i]), text("all/%s", large[i]));
    const char *id = hub_digest(FIRST);
    copy_file("pack/" FIRST, text("own/.git/lfs/objects/%.2s/%.2s/%s", id, id + 2, id));
    expect_contains(packtool("verify", "own")->err, "-> Run `packtool repair own`.");
    expect_lacks(expect_mended("own")->out, "secret");
    expect_count(hub_fetched(""), file_size("pack/" SECOND));
    expect_same_files("own/" FIRST, "pack/" FIRST);

    make_clone("git@hf.co:org/name");
    expect_mended("own");
    make_clone("https://127.0.0.3/org/name.git");
    expect_report(2, "error unknown-origin own", "repair", "own");
}

/* Before each call that writes, syncs, names or removes; before every third under the slow sanitizers. */
static void kill_at_each_call(bool is_cache)
{
    const char *const *arguments = ARGUMENTS("repair", is_cache ? "org/name" : "own", "--against", HUB);
    long call = 0;
    for (bool struck = true; struck; call += PT_UNDER_ASAN ? 3 : 1) {
        const void *mark = scratch_mark();
        (is_cache ? begin_cache : begin_local_dir)(text("%s, call %ld", arguments[1], call));
        const char *path = is_cache ? blob(SECOND) : "own/" SECOND;
        put_zeros(path, HOLE_AT, HOLE_BYTES);
        cut(path, LOST_TAIL);
        copy_file(path, is_cache ? text("%s.incomplete", path) : text("%s.part", path));
        remove_tree(is_cache ? blob("tokenizer.json") : "own/tokenizer.json");
        remove_tree(is_cache ? snapshot("tokenizer.json") : RECORDS "tokenizer.json.metadata");
        const char *damaged = sha256_of(path);
        struct trial trial = run_with_fault(arguments, (struct fault){FILE_CALLS & ~READ, .signal = SIGKILL,
                                                                      .number = call, .has_threads = true});
        struck = trial.struck;
        expect_status(&trial, struck ? 128 + SIGKILL : 0, "");
        expect(pt_equal(sha256_of(path), damaged) || pt_equal(sha256_of(path), hub_digest(SECOND)));
        expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0);
        /* Only the range that was on its way is fetched again. */
        expect(hub_fetched(SECOND) <= 2 * HOLE_BYTES + LOST_TAIL + 3 * ROUNDING);
        if (is_cache) {
            expect_whole_cache();
        } else {
            expect_contains(read_text(RECORDS "tokenizer.json.metadata"), hub_digest("tokenizer.json"));
            expect_lacks(list_files("own"), ".packtool");
            remove_tree("own/.cache");
            expect_same_files("own", "pack");
        }
        scratch_release(mark);
    }
    expect(call > 10);
}

TEST(a_killed_repair_loses_nothing_and_the_next_finishes)
{
    publish();
    kill_at_each_call(true);
    kill_at_each_call(false);
}

RUN(CASE(the_cache_is_mended_as_its_downloader_keeps_it), CASE(a_local_dir_is_pinned_to_its_commit),
    CASE(a_clone_gets_the_weights_that_a_loader_would),
    CASE(a_killed_repair_loses_nothing_and_the_next_finishes))
