/* Names and links in an archive. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "tests/base/archive/sample.h"

struct opened {
    struct pt_findings findings;
    struct pt_arena arena;
    struct pt_folder folder;
};

static void close_opened(void *memory)
{
    struct opened *opened = memory;
    pt_folder_close(&opened->folder);
    pt_arena_free(&opened->arena);
    pt_findings_free(&opened->findings);
}

/* With no `parent`, the name is a path. */
static struct opened *open_folder(const struct opened *parent, const char *name)
{
    struct opened *opened = scratch_object(sizeof *opened, close_opened);
    pt_findings_init(&opened->findings, NULL);
    opened->arena.findings = &opened->findings;
    expect(parent ? pt_folder_open_inner(&opened->folder, &parent->folder, name, &opened->arena)
                  : pt_folder_open(&opened->folder, name, &opened->arena));
    return opened;
}

static const char *describe(struct opened *opened, const char *name)
{
    struct pt_entry entry = pt_folder_look(&opened->folder, name);
    const char *target = pt_folder_read_link(&opened->folder, name, &opened->arena);
    struct bytes said = {0};
    add_text(&said, "kind %d, %" PRIu64 " bytes, link %d to %s:", entry.kind, entry.size, entry.is_link,
             target ? target : "nothing");
    struct pt_file file;
    if (pt_folder_open_file(&opened->folder, name, &file, &opened->findings)) {
        char *content = pt_file_load(&file, 0, file.size, &opened->findings);
        add_text(&said, " %s", content);
        free(content);
    }
    pt_file_close(&file);
    const struct pt_folder *inner = entry.kind == PT_ENTRY_FOLDER ? &open_folder(opened, name)->folder : NULL;
    for (size_t i = 0; inner && i < inner->entries.count; i++)
        add_text(&said, " %s(%d)", inner->entries.items[i].name, inner->entries.items[i].kind);
    return (const char *)said.data;
}

/* The same tree is made on disk, so the kernel says what each path means. */
TEST(paths_resolve_as_on_disk)
{
    static const char *const files[] = {"f", "d/g", "d.txt", "d-e", "d/e/h", "d0"};
    static const char *const links[][2] = {
        {"to_f", "f"},      {"to_e", "d/e"},     {"d/up", "../to_f"}, {"d/e/far", "../../to_e/../g"},
        {"loop", "loop"},   {"gone", "nothing"}, {"slash", "d/"},     {"through", "f/x"},
        {"d/top", ".././/"}};
    static const char *const parts[] = {"f",     "d",       "e",   "g",   "h",    "d.txt",
                                        "to_f",  "to_e",    "up",  "far", "loop", "gone",
                                        "slash", "through", "top", ".",   "",     "x"};
    struct members members = {0};
    for (size_t i = 0; i < COUNT(files); i++) {
        write_text(text("tree/%s", files[i]), files[i]);
        add_text_member(&members, files[i], files[i]);
    }
    for (size_t i = 0; i < COUNT(links); i++) {
        make_link(links[i][1], text("tree/%s", links[i][0]));
        add_member(&members, (struct member){links[i][0], .type = LINK, .target = links[i][1]});
    }
    make_folder("tree/x");
    add_member(&members, (struct member){"x", .type = FOLDER});
    add_member(&members, (struct member){"d", .type = FOLDER});
    for (enum form form = TAR; form < FORMS; form += ZIP_DEFLATED) {
        write_file("a", build_archive(form, &members));
        struct opened *archive = open_folder(NULL, "a"), *disk = open_folder(NULL, "tree");
        for (size_t i = 0; i < 3 * COUNT(parts) * COUNT(parts); i++) {
            const void *mark = scratch_mark();
            const char *path = text("%s/%s/%s", (const char *[]){".", "d", "to_e/.."}[i % 3],
                                    parts[i / 3 % COUNT(parts)], parts[i / 3 / COUNT(parts)]);
            name_row("%s in a %s", path, form_names[form]);
            expect_text(describe(archive, path), describe(disk, path));
            scratch_release(mark);
        }
    }
}

TEST(an_inner_folder_and_a_file_outlive_the_archives_top)
{
    write_file(
        "a", build_archive(TAR_GZIP, MEMBERS({"d/f", .data = copy_bytes("abc", 3)}, {"d/p", .type = PIPE})));
    struct opened *top = open_folder(NULL, "a"), *inner = open_folder(top, "d");
    pt_folder_close(&top->folder);
    expect_count(pt_folder_look(&inner->folder, "p").kind, PT_ENTRY_OTHER);
    struct pt_file file;
    expect(pt_folder_open_file(&inner->folder, "../d/f", &file, &inner->findings));
    pt_folder_close(&inner->folder);
    char bytes[4] = {0};
    expect(pt_file_read(&file, 0, bytes, 3, &inner->findings) &&
           pt_file_check_unchanged(&file, &inner->findings));
    expect_text(bytes, "abc");
    expect_count(file.modified.tv_sec, MEMBER_TIME);
    pt_file_close(&file);
}

TEST(a_name_that_leads_outside_is_refused)
{
    static const char *const names[] = {"../x", "d/../../x", "d/..", "/x", "./../x", "."};
    struct members members = sample_members(7);
    add_text_member(&members, "..d/x..", "x");
    for (enum form form = 0; form < FORMS; form++) {
        members.items[2].name = "..d/x..";
        expect_clean(verify_archive(form, &members));
        for (size_t i = 0; i < COUNT(names); i++) {
            name_row("%s in a %s", names[i], form_names[form]);
            members.items[2].name = names[i];
            expect_refusal(verify_archive(form, &members), "unsafe-path", names[i]);
        }
    }
}

/* Each target is a sound file on disk, and also a member if the way out is ignored. */
TEST(a_link_that_leads_outside_leads_nowhere)
{
    struct members members = sample_members(7);
    const char *absolute = text("%s/p/model.safetensors", getcwd(scratch_alloc(4096), 4096));
    const char *const targets[] = {"../p/model.safetensors", absolute, "p/model.safetensors"};
    struct bytes weights = members.items[1].data;
    for (size_t i = 0; i < COUNT(targets); i++) {
        name_row("%s", targets[i]);
        write_file("in/a", build_archive(ZIP_STORED, MEMBERS({"p/model.safetensors", .data = weights},
                                                             {absolute + 1, .data = weights},
                                                             {"link", .type = LINK, .target = targets[i]})));
        struct pt_entry entry = pt_folder_look(&open_folder(NULL, "in/a")->folder, "link");
        expect(entry.is_link);
        expect_count(entry.kind, i == 2 ? PT_ENTRY_FILE : PT_ENTRY_ABSENT);
    }
    struct opened *opened = open_folder(NULL, "in/a");
    expect_count(pt_folder_look(&opened->folder, "..").kind, PT_ENTRY_ABSENT);
    expect_count(pt_folder_look(&opened->folder, absolute).kind, PT_ENTRY_ABSENT);
}

TEST(members_under_a_link_are_refused)
{
    struct members members = sample_members(7);
    add_member(&members, (struct member){"d", .type = LINK, .target = ".."});
    expect_clean(verify_archive(TAR, &members));
    add_text_member(&members, "d/x", "x");
    expect_refusal(verify_archive(TAR, &members), "unsafe-path", "the link d");
}

TEST(hard_links)
{
    struct members members = sample_members(7);
    members.items[1].name = ".blobs/1";
    add_member(&members, (struct member){".blobs/2", .type = HARD_LINK, .target = "./.blobs/1"});
    add_member(&members, (struct member){"README.md", .type = HARD_LINK, .target = "README.md"});
    add_member(&members, (struct member){"model.safetensors", .type = HARD_LINK, .target = ".blobs/2"});
    for (enum form form = TAR; form <= TAR_GZIP; form++)
        expect_text(content_id(verify_archive(form, &members)), content_id(verify("p")));
    members.items[2].target = "p/model.safetensors";
    expect_refusal(verify_archive(TAR, &members), "bad-archive", "hard link", "does not hold");
    members.items[2].target = "model.safetensors";
    expect_refusal(verify_archive(TAR, &members), "bad-archive", "hard link");
    members.items[2].target = "../p/model.safetensors";
    expect_refusal(verify_archive(TAR, &members), "unsafe-path", "../p");
}

TEST(a_name_is_held_once)
{
    static const char *const names[] = {"README.md", ".//README.md", "README.md/x"};
    struct members members = sample_members(7);
    add_member(&members, (struct member){"d", .type = FOLDER});
    add_member(&members, (struct member){"d", .type = FOLDER});
    add_text_member(&members, "", "x");
    for (enum form form = 0; form < FORMS; form++) {
        members.items[4].name = "readme.md";
        expect_clean(verify_archive(form, &members));
        for (size_t i = 0; i < COUNT(names); i++) {
            name_row("%s in a %s", names[i], form_names[form]);
            members.items[4].name = names[i];
            expect_refusal(verify_archive(form, &members), "unsupported-archive",
                           "two members named README.md");
        }
    }
}

TEST(names_need_no_locale)
{
    struct members members = sample_members(7);
    members.items[0].name = "l\xC3\xA9 \xE6\xA8\xA1.md";
    for (enum form form = 0; form < FORMS; form++) {
        name_row("%s", form_names[form]);
        expect_contains(files_of(expect_clean(verify_archive(form, &members))), members.items[0].name);
    }
    members.items[0].name = "l\xE9.md";
    expect_clean(verify_archive(TAR, &members));
    expect_refusal(verify_archive(ZIP_STORED, &members), "unsupported-archive", "cannot be decoded");
}

RUN(CASE(paths_resolve_as_on_disk), CASE(an_inner_folder_and_a_file_outlive_the_archives_top),
    CASE(a_name_that_leads_outside_is_refused), CASE(a_link_that_leads_outside_leads_nowhere),
    CASE(members_under_a_link_are_refused), CASE(hard_links), CASE(a_name_is_held_once),
    CASE(names_need_no_locale))
