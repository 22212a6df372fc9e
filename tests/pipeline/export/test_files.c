/* An export's files: splitting, what comes along, what may be replaced, and the command line. */
#include <sys/statvfs.h>

#include "tests/pipeline/export/exports.h"

static void write_llama(void)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    write_model(&model);
}

static void expect_files_as_planned(const struct command *command, const char *folder, uint64_t most)
{
    for (const cJSON *file = json_at(command->json, "export.files")->child; file; file = file->next) {
        uint64_t size = file_size(text("%s/%s", folder, json_text(file, "name")));
        expect_count(size, json_at(file, "bytes")->valuedouble);
        expect(size <= most);
    }
}

TEST(split_gguf_goes_beside_the_name)
{
    write_llama();
    write_text("to/other.txt", "kept");
    const char *const *arguments = ARGUMENTS("export", "pack", "--to", "gguf", "--no-tokenizer", "-o",
                                             "to/m.gguf", "--split-size", "500K", "--json");
    expect_files_as_planned(expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0), "to", 500000);
    expect_text(list_files("to"),
                "m-00001-of-00003.gguf m-00002-of-00003.gguf m-00003-of-00003.gguf other.txt");
    expect_clean(verify("to/m-00002-of-00003.gguf"));
    expect_equal_values("to/m-00001-of-00003.gguf", "pack", NULL);

    expect_contains(
        expect_exit(packtool("export", "pack", "--no-tokenizer", "-o", "to/m.gguf", "--split-size=900K"), 4)
            ->err,
        "m-00001-of-00003.gguf, a part of an earlier model");
    const char *again = expect_exit(packtool("export", "pack", "--no-tokenizer", "-o", "to/m.gguf",
                                             "--split-size=900K", "--force"),
                                    0)
                            ->out;
    expect_text(list_files("to"), "m-00001-of-00002.gguf m-00002-of-00002.gguf other.txt");
    expect_contains(again, "wrote to/m-00001-of-00002.gguf and 1 more");
    expect(!strstr(again, "oversize-part"));

    remove_tree("to/m-00001-of-00002.gguf");
    expect_json(expect_exit(finish_packtool(start_packtool(arguments, NULL)), 4), "verdict", "error");
    expect(!exists("to/m-00001-of-00003.gguf"));
    expect_written(to_gguf("pack", "--split-size", "1.9MB", "--type", "AUTO"));
    expect_text(key_of(GGUF, "split.count"), NULL);
}

TEST(a_tensor_larger_than_a_part_has_one_to_itself)
{
    write_llama();
    expect_equal_values(
        json_text(expect_exit(to_gguf("pack", "--split-size", "1K"), 0)->json, "export.files.23.name"),
        "pack", NULL);
    expect_contains(expect_written(to_folder("pack", "--split-size", "1K"))->out, "oversize-part");
    expect_equal_values(FOLDER, "pack", NULL);
}

TEST(shards_have_an_index_and_aligned_tensors)
{
    struct model model = {0};
    const char *const types[] = {"U8", "F64", "F16", "F32", "BOOL", "I64"};
    for (size_t i = 0; i < COUNT(types); i++)
        add_tensor(&model, text("t%zu", i), types[i], SHAPE(101));
    add_tensor(&model, "empty", "F16", SHAPE(0, 3));
    add_tensor(&model, "scalar", "F32", SCALAR);
    write_model(&model);
    expect_files_as_planned(expect_written(to_folder("pack", "--split-size", "2K")), FOLDER, 2000);
    expect_text(
        list_files(FOLDER),
        "model-00001-of-00002.safetensors model-00002-of-00002.safetensors model.safetensors.index.json");
    struct outcome *outcome = expect_clean(verify(FOLDER));
    expect_text(content_id(outcome), content_id(verify("pack")));
    for (size_t i = 0; i < outcome->pack.tensors.count; i++)
        expect_count(outcome->pack.map.segments.items[i].parts->offset %
                         pt_type_info(outcome->pack.tensors.items[i].type)->block_bytes,
                     0);
}

TEST(the_tokenizer_and_the_papers_come_along_even_from_a_container)
{
    write_llama();
    const char *const names[] = {"LICENSE",
                                 "additional_chat_templates/rag.jinja",
                                 "generation_config.json",
                                 "modeling_own.py",
                                 "tokenizer.model",
                                 "source.spm",
                                 "tiktoken.model",
                                 "video_preprocessor_config.json",
                                 "quantize_config.json",
                                 "recipe.yaml"};
    for (size_t i = 0; i < COUNT(names); i++)
        write_text(text("pack/%s", names[i]), text("{\"bits\": %zu}", i));
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    expect_written(to_folder("pack", NULL));
    move_file(FOLDER, "direct");
    expect_contains(expect_written(to_folder("m.pack", NULL))->out,
                    "\"name\":\"quantize_config.json\",\"reason\"");
    expect_same_files(FOLDER, "direct");
    expect_text(list_files(FOLDER),
                "LICENSE additional_chat_templates/rag.jinja config.json generation_config.json "
                "model.safetensors modeling_own.py recipe.yaml source.spm tiktoken.model tokenizer.model "
                "video_preprocessor_config.json");
    expect_same_files(FOLDER "/tokenizer.model", "pack/tokenizer.model");
}

TEST(a_damaged_container_gives_nothing)
{
    write_llama();
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    flip_bits("m.pack", file_size("m.pack") / 2, 1);
    expect_refused(to_gguf("m.pack", NULL), 1, "digest-mismatch", "m.pack");
    expect_refused(to_folder("m.pack", NULL), 1, "digest-mismatch", "m.pack");
}

TEST(older_files_are_replaced_only_on_request_and_never_left_to_mislead)
{
    write_llama();
    expect_written(to_folder("pack", NULL));
    expect_contains(expect_exit(packtool("export", "pack", "--to", "safetensors", "-o", FOLDER), 4)->err,
                    "output-exists");
    expect_contains(
        expect_exit(packtool("export", "pack", "--to", "safetensors", "-o", FOLDER, "--dry-run"), 4)->err,
        "output-exists");
    expect_exit(
        packtool("export", "pack", "--to", "safetensors", "-o", FOLDER, "--force", "--split-size", "1M"), 0);
    expect(!exists(FOLDER "/model.safetensors"));
    expect_exit(packtool("export", "pack", "--to", "safetensors", "-o", FOLDER, "--force", "--type", "f16"),
                0);
    expect_text(list_files(FOLDER), "config.json model.safetensors");
    expect_contains(
        expect_exit(packtool("export", FOLDER, "--to", "safetensors", "-o", FOLDER, "--force"), 4)->err,
        "is an input");
    expect_contains(expect_exit(packtool("export", "pack", "--to", "gguf", "--no-tokenizer", "--split-size",
                                         "1M", "-o", "to/"),
                                4)
                        ->err,
                    "names a folder");
}

TEST(the_room_is_checked_first)
{
    const uint64_t elements = (uint64_t)1 << 41;
    struct statvfs disk;
    expect(statvfs(".", &disk) == 0);
    if (disk.f_blocks == 0 || disk.f_bfree >= 4 * elements / disk.f_frsize) {
        print_message("# the disk has room for 8 TiB\n");
        skip();
    }
    struct model model = {.hollow = true};
    add_tensor(&model, "huge", "F8_E4M3", SHAPE(elements));
    write_safetensors("m.safetensors", &model);
    expect_refused(to_folder("m.safetensors", "--type", "f32"), 4, "no-space", "needs 8796093022");
    expect_exit(packtool("export", "m.safetensors", "--to", "safetensors", "--type", "f32", "--dry-run"), 0);
}

TEST(a_dry_run_shows_the_plan_that_a_real_one_begins_with)
{
    write_llama();
    const char *dry =
        expect_exit(packtool("export", "pack", "--to", "gguf", "--no-tokenizer", "-o", GGUF, "--dry-run"), 0)
            ->out;
    expect(!exists(GGUF));
    const char *real =
        expect_exit(packtool("export", "pack", "--to", "gguf", "--no-tokenizer", "-o", GGUF, "-v"), 0)->out;
    static const char plan[] =
        "\nPlan: GGUF, 1.2 MB in 1 file, with no tokenizer\n  tensors      size  from  to       values\n"
        "       30    1.2 MB  F32   F32      exact\n";
    expect_contains(dry, "name        \"pack\", unless you --set general.name\n");
    expect_contains(dry, plan);
    expect_contains(real, text("%s\nProofs\n", plan));
    expect_contains(real, "no value changed in any of the 30 tensors");
    expect_text(packtool("export", "pack", "--to", "gguf", "--no-tokenizer", "--dry-run", "-q")->out, "");
    expect(
        cJSON_IsNull(json_at(to_gguf("pack", "--dry-run", "--type=q8_0")->json, "export.rounded_tensors")));
    expect_json(to_gguf("pack", "--dry-run"), "export.rounded_tensors", "0");
}

TEST(usage)
{
    const char *const rows[][5] = {
        {"needs --to", "--exact"},
        {"not \"onnx\"", "--to", "onnx"},
        {"not \"q9_0\"", "--to=gguf", "--type=q9_0"},
        {"safetensors has no q8_0", "--to=safetensors", "--type=q8_0"},
        {"--pre is only for", "--to=safetensors", "--pre=qwen2"},
        {"--pre has no use", "--to=gguf", "--pre=qwen2", "--no-tokenizer"},
        {"K, M, G or T", "--to=gguf", "--split-size=5"},
        {"K, M, G or T", "--to=gguf", "--split-size=0G"},
        {"K, M, G or T", "--to=gguf", "--split-size=1e3K"},
        {"K, M, G or T", "--to=gguf", "--split-size=99999999999T"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_refused(
            packtool("export", "absent", "-o", FOLDER, "--json", rows[i][1], rows[i][2], rows[i][3]), 2,
            "usage", rows[i][0]);
    expect_refused(packtool("export", "absent", "--to", "gguf", "--json"), 2, "usage", "needs -o");
    expect_refused(packtool("export", "absent", "--to=safetensors", "-o", GGUF, "--json"), 2, "usage",
                   "misleading name");
    expect_refused(packtool("export", "absent", "--to=gguf", "-o", "m.safetensors", "--json"), 2, "usage",
                   "misleading name");
    expect_json(expect_exit(to_folder("absent", NULL), 4), "findings.0.advice", "Check the path.");
    write_raw_safetensors("none.safetensors", "{}", 0);
    expect_refused(to_folder("none.safetensors", NULL), 3, "not-exportable", "holds no tensors");
}

RUN(CASE(split_gguf_goes_beside_the_name), CASE(a_tensor_larger_than_a_part_has_one_to_itself),
    CASE(shards_have_an_index_and_aligned_tensors),
    CASE(the_tokenizer_and_the_papers_come_along_even_from_a_container),
    CASE(a_damaged_container_gives_nothing),
    CASE(older_files_are_replaced_only_on_request_and_never_left_to_mislead), CASE(the_room_is_checked_first),
    CASE(a_dry_run_shows_the_plan_that_a_real_one_begins_with), CASE(usage))
