/* Outputs appear whole or not at all, even when another program gets there first. */
#include "base/output.h"
#include "tests/support/test.h"

static const struct pt_file files[] = {{.name = "a", .size = 3}, {.name = "sub/b", .size = 5}};

static void free_findings(void *findings)
{
    pt_findings_free(findings);
}

static struct pt_findings *new_findings(void)
{
    struct pt_findings *findings = scratch_object(sizeof *findings, free_findings);
    pt_findings_init(findings, NULL);
    return findings;
}

TEST(a_file_has_no_name_until_it_is_committed)
{
    for (int commit = 0; commit < 2; commit++) {
        struct pt_findings *findings = new_findings();
        struct pt_output_file output;
        expect(pt_output_file_open(&output, (struct pt_destination){.path = "out"}, findings));
        expect(pt_sink_write(&output.sink, 2, "cd", 2, findings) &&
               pt_sink_write(&output.sink, 0, "ab", 2, findings));
        expect(!exists("out") && (!commit || pt_output_file_commit(&output)));
        pt_output_file_close(&output);
        expect_text(list_files("."), commit ? "out" : "");
    }
    expect_text(read_text("out"), "abcd");
}

TEST(a_folder_has_no_name_until_it_is_committed)
{
    for (int commit = 0; commit < 2; commit++) {
        struct pt_findings *findings = new_findings();
        struct pt_output_folder output;
        expect(pt_output_folder_open(&output, (struct pt_destination){.path = "out/"}, files, 2, findings));
        expect(pt_sink_write(&output.sinks[1], 1, "xy", 2, findings));
        expect(!exists("out") && (!commit || pt_output_folder_commit(&output)));
        pt_output_folder_close(&output);
        expect_text(list_files("."), commit ? "out/a out/sub/b" : "");
    }
    expect_bytes(read_file("out/sub/b"), copy_bytes("\0xy\0", 5));
}

TEST(what_appears_in_the_meantime_is_kept)
{
    struct pt_findings *findings = new_findings();
    struct pt_output_file file;
    struct pt_output_folder folder;
    expect(pt_output_file_open(&file, (struct pt_destination){.path = "file"}, findings));
    expect(pt_output_folder_open(&folder, (struct pt_destination){.path = "folder"}, files, 2, findings));
    write_text("file", "theirs");
    write_text("folder/theirs", "");
    expect(!pt_output_file_commit(&file) && !pt_output_folder_commit(&folder));
    pt_output_file_close(&file);
    pt_output_folder_close(&folder);
    expect(findings->first->code == PT_OUTPUT_EXISTS && findings->last->code == PT_OUTPUT_EXISTS);
    expect_text(list_files("."), "file folder/theirs");
    expect_text(read_text("file"), "theirs");
}

TEST(a_linked_subfolder_is_not_written_through)
{
    make_folder("elsewhere");
    write_text("out/a", "old");
    make_link("../elsewhere", "out/sub");
    struct pt_findings *findings = new_findings();
    struct pt_output_folder output;
    struct pt_destination destination = {.path = "out", .force = true};
    expect(!(pt_output_folder_open(&output, destination, files, 2, findings) &&
             pt_output_folder_commit(&output)));
    pt_output_folder_close(&output);
    expect_text(list_files("."), "elsewhere/ out/a out/sub");
    expect_text(read_text("out/a"), "old");
}

RUN(CASE(a_file_has_no_name_until_it_is_committed), CASE(a_folder_has_no_name_until_it_is_committed),
    CASE(what_appears_in_the_meantime_is_kept), CASE(a_linked_subfolder_is_not_written_through))
