/* Nothing of a user's is lost, or laid open, by an output. */
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

static void write_llama(const char *folder)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack(folder, &model, 1);
}

static unsigned mode_of(const char *path)
{
    struct stat status;
    expect(stat(path, &status) == 0);
    return status.st_mode & 0777;
}

TEST(force_keeps_an_outputs_permissions)
{
    write_llama("p");
    umask(022);
    expect_exit(packtool("import", "p", "-o", "m.pack"), 0);
    expect_count(mode_of("m.pack"), 0644);
    chmod("m.pack", 0600);
    expect_exit(packtool("import", "p", "-o", "m.pack", "--force"), 0);
    expect_count(mode_of("m.pack"), 0600);

    expect_exit(packtool("restore", "m.pack", "-o", "out"), 0);
    chmod("out/model.safetensors", 0640);
    expect_exit(packtool("export", "p", "--to=safetensors", "-o", "out", "--force", "--split-size=60K"), 0);
    expect_count(mode_of("out/model-00002-of-00002.safetensors"), 0640);
    expect_count(mode_of("out/config.json"), 0644);
}

TEST(force_writes_through_a_link)
{
    write_llama("p");
    write_text("disk/m.pack", "old");
    make_link("disk/m.pack", "m.pack");
    expect_exit(packtool("import", "p", "-o", "m.pack"), 4);
    expect_exit(packtool("import", "p", "-o", "m.pack", "--force"), 0);
    expect_exit(packtool("verify", "disk/m.pack"), 0);
    expect(readlink("m.pack", (char[64]){0}, 64) > 0);
}

TEST(force_leaves_no_parts_of_the_older_model)
{
    write_llama("p");
    write_text("to/x-extra.gguf", "mine");
    expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "to/x.gguf", "--split-size=40K"), 0);
    expect_contains(
        expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "to/x.gguf", "--force", "--dry-run"), 0)
            ->out,
        "is whole: x-00001-of-");
    expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "to/x.gguf", "--force"), 0);
    expect_text(list_files("to"), "x-extra.gguf x.gguf");
    expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "to/x.gguf", "--split-size=60K", "--force"),
                0);
    expect_text(list_files("to"), "x-00001-of-00002.gguf x-00002-of-00002.gguf x-extra.gguf");
}

TEST(a_batch_removes_only_parts_that_it_wrote)
{
    write_llama("in/x");
    expect_exit(packtool("batch", "in", "-o", "out", "--to=gguf", "--no-tokenizer"), 0);
    write_text("out/x-00001-of-00007.gguf", "mine");
    expect_exit(packtool("batch", "in", "-o", "out", "--to=gguf", "--no-tokenizer", "--type=f16"), 0);
    expect_text(read_text("out/x-00001-of-00007.gguf"), "mine");
}

TEST(a_lock_holds_an_adapter_too)
{
    write_llama("in/x");
    struct model adapter = {0};
    add_tensor(&adapter, "a", "F32", SHAPE(2, 3));
    write_safetensors("in/x/adapter_model.safetensors", &adapter);
    expect_exit(packtool("batch", "in", "-o", "out", "--lock", "l.json"), 0);
    add_tensor(&adapter, "b", "F32", SHAPE(5));
    write_safetensors("in/x/adapter_model.safetensors", &adapter);
    expect_contains(expect_exit(packtool("batch", "in", "-o", "out", "--lock", "l.json"), 1)->err,
                    "adapter_model.safetensors");
}

TEST(a_container_is_not_given_a_gguf_files_name)
{
    write_llama("p");
    expect_contains(expect_exit(packtool("import", "p", "-o", "model.GGUF"), 2)->err, "packtool export");
    expect_exit(packtool("export", "p", "-o", "model"), 2);
    expect_text(list_files("."), "p/config.json p/model.safetensors");
}

static void close_the_reader(void)
{
    int ends[2];
    if (pipe(ends) != 0 || dup2(ends[1], STDOUT_FILENO) < 0)
        _exit(99);
    close(ends[0]);
}

TEST(a_batch_into_a_closed_pipe_still_writes_its_files)
{
    write_llama("in/a");
    write_llama("in/b");
    finish_packtool(
        start_packtool(ARGUMENTS("batch", "in", "-o", "out", "--junit", "j.xml"), close_the_reader));
    expect(exists("out/b.pack"));
    expect_contains(read_text("j.xml"), "</testsuite>");
}

static void allow_few_files(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
}

TEST(a_pack_may_have_more_files_than_the_process_may_open)
{
    write_llama("p");
    for (int i = 0; i < 100; i++)
        write_text(text("p/notes/%d.txt", i), "x");
    expect_exit(finish_packtool(start_packtool(ARGUMENTS("export", "p", "--to=safetensors", "-o", "out"),
                                               allow_few_files)),
                0);
    expect_same_files("out/notes", "p/notes");
}

TEST(force_replaces_a_link_to_a_shared_blob_or_to_an_older_part)
{
    write_llama("p");
    write_text("hub/blobs/0a", "shared");
    make_link("blobs/0a", "hub/x.gguf");
    expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "hub/x.gguf", "--force"), 0);
    expect_text(read_text("hub/blobs/0a"), "shared");

    make_folder("to");
    expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "to/x.gguf", "--split-size=60K"), 0);
    make_link("x-00001-of-00002.gguf", "to/x.gguf");
    expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "to/x.gguf", "--force"), 0);
    expect_same_files("to/x.gguf", "hub/x.gguf");
    expect_text(list_files("to"), "x.gguf");
}

TEST(a_batch_writes_through_a_link_only_with_force)
{
    write_llama("in/x");
    expect_exit(packtool("batch", "in", "-o", "out"), 0);
    move_file("out/x.pack", "kept.pack");
    make_link("../kept.pack", "out/x.pack");
    expect_exit(packtool("batch", "in", "-o", "out"), 0);
    uint64_t size = file_size("kept.pack");
    write_text("in/x/notes.txt", repeated("x", 9000));
    expect_contains(expect_exit(packtool("batch", "in", "-o", "out"), 4)->err, "is a link");
    expect_count(file_size("kept.pack"), size);
    expect_exit(packtool("batch", "in", "-o", "out", "--force"), 0);
    expect(file_size("kept.pack") > size);
}

TEST(a_lock_notices_a_new_head_unless_its_entry_is_from_before_it_held_those)
{
    write_llama("in/x");
    expect_exit(packtool("batch", "in", "-o", "out", "--lock", "l.json"), 0);
    write_text("in/x/score.bin", "head");
    expect_contains(expect_exit(packtool("batch", "in", "-o", "out", "--lock", "l.json"), 1)->err,
                    "score.bin: is new");
    edit_text("l.json", "\"whole_folder\": true,", "");
    expect_exit(packtool("batch", "in", "-o", "out", "--lock", "l.json"), 0);
}

RUN(CASE(a_lock_holds_an_adapter_too), CASE(force_keeps_an_outputs_permissions),
    CASE(force_writes_through_a_link), CASE(force_leaves_no_parts_of_the_older_model),
    CASE(a_batch_removes_only_parts_that_it_wrote), CASE(a_container_is_not_given_a_gguf_files_name),
    CASE(a_batch_into_a_closed_pipe_still_writes_its_files),
    CASE(a_pack_may_have_more_files_than_the_process_may_open),
    CASE(force_replaces_a_link_to_a_shared_blob_or_to_an_older_part),
    CASE(a_batch_writes_through_a_link_only_with_force),
    CASE(a_lock_notices_a_new_head_unless_its_entry_is_from_before_it_held_those))
