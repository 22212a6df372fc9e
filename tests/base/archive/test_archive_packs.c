/* Sound archives: the same pack as from a folder, and where its bytes are read. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "tests/base/archive/sample.h"
#include "tests/support/command.h"
#include "tests/support/families.h"

static void expect_same_container(const char *folder, const char *prefix)
{
    struct members members = {0};
    add_folder(&members, folder, prefix);
    const char *id = content_id(import(folder, "folder.pack"));
    for (enum form form = 0; form < FORMS; form++) {
        name_row("%s as %s under \"%s\"", folder, form_names[form], prefix);
        write_file("download.safetensors", build_archive(form, &members)); /* the name says nothing */
        expect_text(content_id(expect_clean(import("download.safetensors", "archive.pack"))), id);
        expect_same_files("archive.pack", "folder.pack");
        remove_tree("archive.pack");
    }
    remove_tree("folder.pack");
}

TEST(every_form_gives_the_folders_container)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack("shards", &model, 3);
    write_text("shards/additional_chat_templates/tools.jinja", "{{ tools }}");
    write_text("shards/empty.txt", "");
    expect_same_container("shards", "");
    expect_same_container("shards", "./");
    expect_same_container("shards", "home/models/a model/");
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_split_gguf("split/m", &gguf, 2);
    expect_same_container("split", "m/");
}

TEST(a_container_in_an_archive_restores)
{
    sample_members(7);
    make_folder("c");
    expect_clean(import("p", "c/m.pack"));
    struct members members = {0};
    add_folder(&members, "c", "");
    for (enum form form = 0; form < FORMS; form++) {
        name_row("%s", form_names[form]);
        write_file("a", build_archive(form, &members));
        expect_clean(restore("a", "again"));
        expect_same_files("again", "p");
        remove_tree("again");
    }
}

TEST(stored_members_need_no_temporary_folder)
{
    struct members members = sample_members(300000);
    setenv("TMPDIR", "nowhere", 1);
    struct outcome *outcomes[FORMS];
    for (enum form form = 0; form < FORMS; form++)
        outcomes[form] = verify_archive(form, &members);
    unsetenv("TMPDIR");
    for (enum form form = 0; form < FORMS; form++) {
        name_row("%s", form_names[form]);
        if (form == TAR || form == ZIP_STORED || form == ZIP_STREAMED)
            expect_clean(outcomes[form]);
        else
            expect_refusal(outcomes[form], "io-error", "temporary copy in nowhere", "TMPDIR");
    }
}

TEST(the_spool_has_no_name)
{
    struct members members = sample_members(7);
    make_folder("spool");
    setenv("TMPDIR", "spool", 1);
    struct outcome *still_open = verify_archive(TAR_GZIP, &members);
    unsetenv("TMPDIR");
    expect_clean(still_open);
    expect_text(list_files("spool"), "");
}

/* The archive is a hole but for its ends, so that its size allows the claim. */
TEST(free_space_is_checked_before_spooling)
{
    struct statvfs disk;
    expect(statvfs(".", &disk) == 0);
    struct members members = sample_members(7);
    write_file("a", build_archive(TAR_GZIP, &members));
    uint64_t room = disk.f_bfree * disk.f_frsize;
    if (room > (uint64_t)4 << 40)
        skip(); /* the filesystem may not allow so long a file */
    resize_file("a", 2 * room + ((uint64_t)1 << 30));
    setenv("TMPDIR", ".", 1);
    struct outcome *outcome = measure("a");
    unsetenv("TMPDIR");
    expect_refusal(outcome, "no-space", "temporary copy", "free");
}

static void limit_file_size(void)
{
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000});
}

TEST(a_spool_that_cannot_grow_is_not_the_archives_fault)
{
    struct members members = sample_members(50000);
    write_file("a", build_archive(TAR_ZSTD, &members));
    struct command *command = finish_packtool(start_packtool(ARGUMENTS("verify", "a"), limit_file_size));
    expect_contains(expect_exit(command, 4)->err, "temporary copy");
}

TEST(the_archive_is_never_replaced)
{
    struct members members = sample_members(7);
    for (enum form form = 0; form < FORMS; form++) {
        name_row("%s", form_names[form]);
        struct bytes archive = build_archive(form, &members);
        write_file("a", archive);
        expect_refusal(run_job((struct job){IMPORT, "a", "a", .force = true}), "bad-output", "is an input");
        expect_bytes(read_file("a"), archive);
    }
}

TEST(an_archive_that_changes_is_noticed)
{
    struct members members = sample_members(7);
    struct outcome *outcome = expect_clean(verify_archive(TAR, &members));
    resize_file("a", file_size("a") + 512);
    expect(!pt_check_sources_unchanged(&outcome->pack));
    expect_codes(outcome, "source-changed");
}

TEST(a_short_member_does_not_borrow_from_the_next)
{
    struct members members = sample_members(300);
    members.items[1].data.size -= 5;
    add_text_member(&members, "notes.txt", repeated("word ", 100));
    for (enum form form = 0; form < FORMS; form++) {
        name_row("%s", form_names[form]);
        expect_refusal(verify_archive(form, &members), "truncated", "model.safetensors");
    }
    write_file("a", build_archive(TAR, &members));
    struct outcome *outcome = measure("a");
    char bytes[2];
    const struct pt_file *file = &outcome->pack.map.files.items[0];
    expect(pt_file_read(file, file->size - 2, bytes, 2, &outcome->findings));
    expect(!pt_file_read(file, file->size - 1, bytes, 2, &outcome->findings));
}

TEST(gzip_may_come_in_members_and_be_padded)
{
    struct members members = sample_members(300);
    struct bytes tar = build_archive(TAR, &members);
    struct bytes archive = compress_as(TAR_GZIP, copy_bytes(tar.data, 100));
    struct bytes rest = compress_as(TAR_GZIP, copy_bytes(tar.data + 100, tar.size - 100));
    add_bytes(&archive, rest.data, rest.size);
    add_bytes(&archive, NULL, 5000);
    write_file("a", archive);
    expect_text(content_id(verify("a")), content_id(verify("p")));
    add_text(&archive, "and more");
    write_file("a", archive);
    expect_refusal(verify("a"), "bad-archive", "gzip archive is corrupt");
}

TEST(a_header_length_that_spells_gzip_is_no_archive)
{
    const char *header = "{\"a\":{\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[0,3]}}";
    write_raw_safetensors("m", text("%-*s", 0x088B1F, header), 3);
    expect_bytes(copy_bytes(read_file("m").data, 3), copy_bytes("\x1F\x8B\x08", 3));
    expect_clean(verify("m"));
}

TEST(zips_that_are_weights_stay_unsupported)
{
    expect_refusal(verify_archive(ZIP_STORED, MEMBERS({.name = "m/data.pkl"}, {.name = "m/version"})),
                   "unsupported-format", "PyTorch");
    expect_refusal(verify_archive(ZIP_DEFLATED, MEMBERS({.name = "m/data/0"}, {.name = "m/data.pkl"},
                                                        {.name = "m/.data/version"})),
                   "unsupported-format", "PyTorch");
    expect_refusal(verify_archive(ZIP_DEFLATED, MEMBERS({.name = "w.npy"}, {.name = "b.npy"})),
                   "unsupported-format", "NumPy");
    static const char *const first_members[] = {"w.npy", "extras/data.pkl"};
    for (size_t i = 0; i < COUNT(first_members); i++) {
        begin_row("%s", first_members[i]);
        struct members members = {0};
        sample_members(7);
        add_text_member(&members, first_members[i], "x");
        add_folder(&members, "p", "");
        expect_clean(verify_archive(ZIP_STORED, &members));
    }
}

TEST(several_packs_in_a_folder_s_archive_need_the_archive_named)
{
    struct members members = {0};
    struct model model = {0};
    add_tensor(&model, "w", "F32", SHAPE(3, 5));
    write_pack("p", &model, 1);
    add_folder(&members, "p", "a/");
    add_folder(&members, "p", "b/");
    write_file("d/two.zip", build_archive(ZIP_STORED, &members));
    expect_contains(expect_exit(packtool("import", "d", "-o", "d.pack"), 3)->err, "Name the archive itself");
    expect_lacks(expect_exit(packtool("import", "d/two.zip", "-o", "d.pack"), 3)->err,
                 "Name the archive itself");
    expect_exit(packtool("verify", "d/two.zip", "--select", "b"), 0);
    expect_json(expect_exit(packtool("verify", "d", "--json"), 0), "counts.verified", "2");
}

static void allow_few_files(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
}

TEST(an_archive_may_have_more_files_than_the_process_may_open)
{
    struct members members = sample_members(7);
    add_text_member(&members, "config.json", "{}");
    for (int i = 0; i < 100; i++)
        add_text_member(&members, text("note-%d.txt", i), "x");
    for (enum form form = 0; form < FORMS; form++) {
        name_row("%s", form_names[form]);
        write_file("a", build_archive(form, &members));
        expect_exit(finish_packtool(
                        start_packtool(ARGUMENTS("import", "a", "-o", "a.pack", "--force"), allow_few_files)),
                    0);
        expect_clean(restore("a.pack", "back"));
        expect_text(read_text("back/note-99.txt"), "x");
        remove_tree("back");
    }
}

RUN(CASE(every_form_gives_the_folders_container), CASE(a_container_in_an_archive_restores),
    CASE(stored_members_need_no_temporary_folder), CASE(the_spool_has_no_name),
    CASE(free_space_is_checked_before_spooling), CASE(a_spool_that_cannot_grow_is_not_the_archives_fault),
    CASE(the_archive_is_never_replaced), CASE(an_archive_that_changes_is_noticed),
    CASE(a_short_member_does_not_borrow_from_the_next), CASE(gzip_may_come_in_members_and_be_padded),
    CASE(a_header_length_that_spells_gzip_is_no_archive), CASE(zips_that_are_weights_stay_unsupported),
    CASE(several_packs_in_a_folder_s_archive_need_the_archive_named),
    CASE(an_archive_may_have_more_files_than_the_process_may_open))
