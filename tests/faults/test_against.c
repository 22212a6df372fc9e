/* `--against`: which of the Hub's files a folder is held to, and how each difference is named. */
#include "tests/faults/repairs.h"

TEST(a_folder_with_no_record_is_compared_with_the_hub)
{
    publish();
    begin_copy("whole");
    struct command *command = verify_own(0, "");
    expect_json(command, "origin.status", "matched");
    expect_json(command, "origin.files.1.record", "hub");
    expect_json(command, "against.commit", published_commit);
    expect_json(command, "against.absent.0.name", "README.md");
    expect_json(command, "against.absent.0.needed", "false");
    expect_count(hub_fetched(""), 0);

    flip_a_weight("own/" SECOND);
    expect_report(0, "", "verify", "own");
    command = verify_own(1, "error origin-mismatch " SECOND);
    expect_contains(command->out, "another revision");
    expect_contains(command->out, "Run `packtool repair own --against " HUB "`.");

    begin_copy("missing");
    remove_tree("own/" SECOND);
    remove_tree("own/tokenizer.json");
    remove_tree("own/chat_template.jinja");
    verify_own(1, "error missing-file " SECOND "; warning changed-side-file chat_template.jinja; "
                  "error missing-file tokenizer.json");

    begin_copy("files of the user's");
    write_text("own/notes.txt", "mine");
    write_text("own/added_tokens.json", "{}");
    write_text("own/README.md", "A model.\r\nOf ours.\r\n");
    command =
        verify_own(0, "warning changed-side-file added_tokens.json; warning changed-side-file README.md");
    expect_contains(command->out, "only in its line ends");
    expect_lacks(command->out, "packtool repair");
    expect_report(0, "warning changed-side-file README.md; warning changed-side-file added_tokens.json",
                  "repair", "own", "--against", HUB);
    expect_contains(read_text("own/README.md"), "\r");

    expect_report(2, "error usage null", "verify", "own", "--against", HUB, "--no-origin");
    expect_report(2, "error usage null", "verify", "own", "--against", "org/name");
    expect_report(2, "error usage null", "repair", HUB);
    expect_report(4, "error not-on-hub null", "verify", "own", "--against", "hf://org/name/absent");
}

TEST(one_file_of_many_is_found_by_name_or_by_content)
{
    publish_quantisations();
    static const struct {
        const char *source, *name;
    } rows[] = {{"m-Q4.gguf", "m-Q4.gguf"},
                {"m-Q4.gguf", "m-Q4 (1).gguf"},
                {"m-Q5.gguf", "mine.gguf"},
                {"large/m-Q8.gguf", "m-Q8.gguf"},
                {"large/m-Q8.gguf", "mine"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *path = text("own/%s", rows[i].name);
        const char *source = text("all/%s", rows[i].source);
        begin(path);
        copy_file(source, path);
        write_text("own/config.json", "{\"of\": \"another model\"}");
        expect_json(expect_report(0, "", "verify", path, "--against", HUB), "origin.status", "matched");
        flip_a_weight(path);
        flip_bits(path, file_size(path) - 8, 1);
        /* Two files have that size, and neither that digest. */
        bool is_ambiguous = i == 2;
        if (is_ambiguous)
            expect_report(2, text("error unknown-origin %s", path), "verify", path, "--against", HUB);
        expect_mended(path, "--against", is_ambiguous ? HUB "/m-Q5.gguf" : HUB);
        expect_same_files(path, source);
        expect_count(hub_fetched(""), file_size(source));
    }
    begin("a renamed set");
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_split_gguf("all/split/m", &gguf, 2);
    write_split_gguf("own/mine", &gguf, 2);
    hub_publish("org/name", "all", "");
    expect_json(verify_own(0, ""), "origin.status", "matched");

    begin("a folder with other weights");
    write_llama_gguf("own/other.gguf", 2);
    verify_own(2, "error unknown-origin other.gguf");
    write_text("own/config.json", "{}");
    expect_report(2, "error unknown-origin other.gguf", "repair", "own", "--against", HUB, "--force");
    expect_text(read_text("own/config.json"), "{}");
    remove_tree("own/config.json");
    expect_mended("own", "--against", "hf://org/name/m-Q5.gguf");
    expect_text(list_files("own"), "m-Q5.gguf other.gguf");
    expect_report(2, "error unknown-origin other.gguf", "repair", "own", "--against", HUB);
}

TEST(a_sentence_model_gets_its_modules)
{
    publish();
    write_text("all/modules.json", "[]");
    write_text("all/1_Pooling/config.json", "{}");
    hub_publish("org/name", "all", "");
    begin_copy("without them");
    verify_own(0, "warning changed-side-file 1_Pooling/config.json; warning changed-side-file modules.json");
    expect_mended("own", "--against", HUB);
    expect(exists("own/modules.json") && exists("own/1_Pooling/config.json"));
}

TEST(a_cut_file_is_named_even_if_it_parses_or_is_no_part_of_the_pack)
{
    publish_more();
    begin_copy("code");
    write_text("own/modeling_z.py", "import torch\n");
    verify_own(1, "error truncated modeling_z.py");
    write_text("own/modeling_z.py", "import numpy\n");
    verify_own(0, "warning changed-side-file modeling_z.py");

    begin_copy("other weights");
    copy_file("all/model.fp16.safetensors", "own/model.fp16.safetensors");
    expect_contains(verify_own(0, "")->out, "had only its size compared");
    cut("own/model.fp16.safetensors", LOST_TAIL);
    verify_own(0, "warning changed-side-file model.fp16.safetensors");
}

RUN(CASE(a_folder_with_no_record_is_compared_with_the_hub),
    CASE(one_file_of_many_is_found_by_name_or_by_content), CASE(a_sentence_model_gets_its_modules),
    CASE(a_cut_file_is_named_even_if_it_parses_or_is_no_part_of_the_pack))
