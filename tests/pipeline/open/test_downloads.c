/* Folders as downloads leave them: cut, mixed, unfinished, or merely odd. */
#include <math.h>

#include "tests/pipeline/open/downloads.h"

#define POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"

static const char *shard(size_t number, size_t count)
{
    return text("p/%s", shard_name(number, count));
}

TEST(short_and_empty_shards_are_all_named)
{
    struct model model = write_llama("p", 4);
    struct model second = model_part(&model, 1, 4);
    struct model fourth = model_part(&model, 3, 4);
    uint64_t size = file_size(shard(2, 4));
    resize_file(shard(4, 4), 0);
    expect_finding(expect_codes(measure("p"), "truncated"), "truncated", shard_name(4, 4),
                   "first that is cut", "has 0 bytes", text("%zu tensors", fourth.count),
                   text("%" PRIu64 " bytes of data in all", model_bytes(&fourth)));

    uint64_t cut = size - second.tensors[second.count - 1].size - 1;
    resize_file(shard(2, 4), cut);
    resize_file(shard(1, 4), 20);
    struct outcome *outcome = expect_codes(measure("p"), "truncated");
    expect_count(count_findings(outcome, "truncated"), 3);
    expect_finding(outcome, "truncated", shard_name(1, 4), "20 bytes", "header alone needs");
    expect_finding(outcome, "truncated", shard_name(2, 4), second.tensors[second.count - 2].name,
                   text("has %" PRIu64, cut), text("describes %" PRIu64, size));
}

TEST(what_stands_in_for_a_file_is_called_what_it_is)
{
    const char *rows[][4] = {
        {shard_name(1, 2), POINTER, "Git LFS pointer", "git lfs pull"},
        {INDEX_NAME, POINTER, "Git LFS pointer", "git lfs pull"},
        {"config.json", POINTER, "Git LFS pointer", "git lfs pull"},
        {shard_name(2, 2), "<!DOCTYPE html>\n<html>", "saved web page", "Download the file itself"},
        {"config.json", "\xEF\xBB\xBF<html>", "saved web page", "download the file again"},
        {shard_name(2, 2), "Access to model org/name is restricted.", "error message",
         "Download the file itself"},
        {shard_name(2, 2), "<?xml version=\"1.0\"?><Error>", "error message", "Download the file itself"},
        {"config.json", "{\"error\":\"Invalid credentials\"}", "error message", "download the file again"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_llama("p", 2);
        write_text(text("p/%s", rows[i][0]), rows[i][1]);
        const char *said = expect_exit(packtool("measure", "p"), 1)->err;
        expect_contains(said, text("%s: is a ", rows[i][0]));
        expect_contains(said, rows[i][2]);
        expect_contains(said, rows[i][3]);
        expect_lacks(said, "bad-side-file");
    }
}

TEST(a_config_that_no_reader_parses_is_still_screened)
{
    write_llama_gguf("p/m.gguf", 1);
    write_text("p/README.md", "<!-- a header -->\n<html>");
    expect_clean(measure("p"));
    write_text("p/config.json", "{\"cut\": ");
    expect_finding(expect_codes(measure("p"), "bad-side-file"), "bad-side-file", "config.json", "is cut");
}

TEST(a_zero_filled_header)
{
    write_llama("p", 2);
    put_zeros(shard(2, 2), 0, 512);
    expect_finding(expect_codes(measure("p"), "bad-header"), "bad-header", shard_name(2, 2), "zeros",
                   "unfinished download");
}

TEST(an_unfinished_download)
{
    static const char *const suffixes[] = {".part", ".crdownload", ".incomplete"};
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        begin_row("%s", suffixes[i]);
        write_llama("p", 2);
        const char *partial = text("%s%s", shard(2, 2), suffixes[i]);
        copy_file(shard(2, 2), partial);
        expect_contains(left_out_of(expect_clean(measure("p"))), suffixes[i]);
        resize_file(shard(2, 2), 0);
        expect_finding(expect_codes(measure("p"), "unfinished-download"), "unfinished-download", partial + 2);
        remove_tree(shard(2, 2));
        expect_finding(expect_codes(measure("p"), "unfinished-download"), "unfinished-download", partial + 2);
        expect_codes(measure(partial), "unfinished-download");
    }
    begin_row("aria2");
    write_llama_gguf("p/m.gguf", 1);
    write_text("p/m.gguf.aria2", "control");
    expect_finding(expect_codes(measure("p"), "unfinished-download"), "unfinished-download", "m.gguf.aria2");
    begin_row("--local-dir");
    write_text("p/config.json", "{}");
    write_text("p/.cache/huggingface/download/x.abcd.incomplete", "half");
    expect_finding(expect_codes(measure("p"), "unfinished-download"), "unfinished-download",
                   "x.abcd.incomplete");
    begin_row("pieces");
    write_text("p/m.gguf.part1of2", "GGUF");
    write_text("p/m.gguf.part2of2", "more");
    expect_finding(expect_codes(measure("p"), "truncated"), "truncated", "part1of2", "`cat`");
}

TEST(shards_against_their_index)
{
    struct model model = write_llama("p", 3);
    move_file(shard(3, 3), "aside");
    expect_finding(expect_codes(measure("p"), "missing-file"), "missing-file", shard_name(3, 3),
                   "the index lists it");
    move_file("aside", shard(3, 3));
    edit_text("p/" INDEX_NAME, model.tensors[0].name, "ghost");
    struct outcome *outcome = expect_codes(measure("p"), "index-mismatch");
    expect_finding(outcome, "index-mismatch", "ghost", "no shard holds it");
    expect_finding(outcome, "index-mismatch", model.tensors[0].name, "does not list it");
    expect_contains(packtool("measure", "p")->err, "move it away");
    remove_tree("p/" INDEX_NAME);
    expect_clean(measure("p"));
    resize_file(shard(1, 3), file_size(shard(1, 3)) + 1);
    expect_finding(expect_codes(measure("p"), "trailing-bytes"), "trailing-bytes", shard_name(1, 3));
}

TEST(the_way_round_a_stale_index_works)
{
    write_llama("p", 2);
    struct model model = write_llama("p", 3);
    expect_clean(measure("p"));
    remove_tree(shard(2, 3));
    add_snapshot(ENTRY, COMMIT, "p");
    expect_finding(expect_codes(measure(ENTRY), "missing-file"), "missing-file", "may be stale",
                   text("`--select %s`", shard_name(1, 2)));
    expect_text(files_of(expect_clean(run_job((struct job){VERIFY, ENTRY, .select = shard_name(1, 2)}))),
                text("%s %s config.json", shard_name(1, 2), shard_name(2, 2)));

    remove_tree(shard(2, 2));
    write_safetensors("p/consolidated.safetensors", &model);
    expect_lacks(packtool("measure", "p")->err, "stale");
    remove_tree(shard(1, 3));
    remove_tree(shard(3, 3));
    expect_finding(measure("p"), "missing-file", "`--select consolidated.safetensors`");
}

TEST(one_set_is_chosen_and_the_rest_is_listed)
{
    struct model model = write_llama("p", 2);
    const char *id = content_id(verify("p"));
    struct model adapter = {0};
    add_tensor(&adapter, "lora_A", "F16", SHAPE(3, 5));
    write_safetensors("p/consolidated.safetensors", &model);
    write_safetensors("p/adapter_model.safetensors", &adapter);
    write_safetensors("p/gptq_model-4bit-128g.safetensors", &adapter);
    write_safetensors(text("p/._%s", shard_name(1, 2)), &adapter);
    write_llama_gguf("p/m-Q4_0.gguf", 1);
    write_text("p/onnx/model.onnx", "graph");
    write_text("p/pytorch_model.bin", "PK\x03\x04");
    for (int with_index = 1; with_index >= 0; with_index--) {
        struct outcome *outcome = expect_clean(verify("p"));
        expect_text(content_id(outcome), id);
        expect_contains(files_of(outcome),
                        "adapter_model.safetensors config.json gptq_model-4bit-128g.safetensors");
        expect_text(
            left_out_of(outcome),
            text("._%s consolidated.safetensors m-Q4_0.gguf onnx/ pytorch_model.bin", shard_name(1, 2)));
        remove_tree("p/" INDEX_NAME);
    }
    expect_contains(packtool("import", "p", "-o", "p.pack")->out, "consolidated.safetensors");
}

TEST(other_formats_are_unsupported_by_name)
{
    static const char *const rows[][2] = {
        {"m.ckpt", "torch.save did not write"}, {"tf_model.h5", "Keras"}, {"flax_model.msgpack", "Flax"},
        {"openvino_model.bin", "OpenVINO"},     {"m.nemo", "NeMo"},       {"ggml-model-q4_0.bin", "GGML"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        write_text(text("p/%s", rows[i][0]), "PK\x03\x04 weights");
        write_text("p/config.json", "{}");
        write_text("p/onnx/model.onnx", "graph");
        expect_finding(expect_codes(measure("p"), "unsupported-format"), "unsupported-format", rows[i][0],
                       rows[i][1]);
        expect_exit(packtool("import", text("p/%s", rows[i][0]), "-o", "p.pack"), 3);
    }
}

static struct bytes respelt(const char *json, size_t way)
{
    struct bytes bytes = {0};
    if (way == 0)
        add_text(&bytes, "\xEF\xBB\xBF");
    if (way >= 3)
        add_number(&bytes, 2, 0xFEFF, way == 4);
    const char *extras =
        way == 2 ? "{\"a\": NaN, \"b\": [-Infinity, Infinity], \"rope_scaling\": null, " : "{\r\n";
    for (const char *c = replaced(json, "{", extras); *c; c++)
        add_number(&bytes, way >= 3 ? 2 : 1, (uint8_t)*c, way == 4);
    return bytes;
}

TEST(odd_configs_and_paths_give_the_same_and_are_restored)
{
    write_llama("clean", 2);
    struct outcome *clean = expect_clean(verify("clean"));
    const char *folder = "mod\xC3\xA8les \xE6\xA8\xA1\xE5\x9E\x8B/my model";
    for (size_t way = 0; way < 5; way++) {
        name_row("way %zu", way);
        write_llama(folder, 2);
        write_file(text("%s/config.json", folder), respelt(read_text("clean/config.json"), way));
        write_file(text("%s/" INDEX_NAME, folder), respelt(read_text("clean/" INDEX_NAME), way));
        write_file(text("%s/l\xC3\xA9_tokenizer.json", folder), respelt("{\"k\": 1}", way));
        struct outcome *outcome = expect_clean(expect_round_trip(folder));
        expect_text(content_id(outcome), content_id(clean));
        expect(outcome->pack.family_rules);
        expect_text(witnesses_of(outcome, "hidden_size"), witnesses_of(clean, "hidden_size"));
    }
}

TEST(a_tied_head_and_a_padded_vocabulary_are_accepted)
{
    struct design design = tiny_design("llama");
    design.tied = true;
    design.vocabulary = 4096;
    struct model model = build_model(&design);
    struct tensor embedding = *find_tensor(&model, "model.embed_tokens.weight");
    memset(embedding.data + 3000 * design.width * 4, 0, 1096 * design.width * 4);
    write_text("p/tokenizer.json", "{\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0}, \"merges\": []}}");
    write_pack("p", &model, 1);
    expect_clean(expect_round_trip("p"));
    embedding.name = "lm_head.weight";
    append_tensor(&model, embedding);
    write_pack("p", &model, 1);
    expect(expect_clean(expect_round_trip("p"))->proof.tied_head_compared);
}

TEST(nan_weights_and_scales_are_kept_and_counted)
{
    struct gguf gguf = {0};
    float *weights = (float *)add_tensor(&gguf.model, "weights", "F32", SHAPE(3, 5))->data;
    weights[1] = NAN;
    weights[14] = -INFINITY;
    memcpy(add_tensor(&gguf.model, "scaled", "Q8_0", SHAPE(7, 32))->data, (uint8_t[]){0x00, 0x7E}, 2);
    write_gguf("m.gguf", &gguf);
    struct outcome *outcome = expect_codes(expect_round_trip_allowing("m.gguf", "non-finite"), "non-finite");
    expect_finding(outcome, "non-finite", "weights", "2 of its 15");
    expect_finding(outcome, "non-finite", "scaled", "32 of its 224");
    expect_exit(packtool("import", "m.gguf", "-o", "m.pack"), 1);
    expect(!exists("m.pack"));
}

/* The file that each name leads to is there and sound, so only the name can be the reason. */
TEST(a_restore_is_not_mixed_with_another_model)
{
    struct model model = {0};
    add_tensor(&model, "a", "F32", SHAPE(3));
    add_tensor(&model, "b", "F32", SHAPE(5));
    write_pack("single", &model, 1);
    write_pack("sharded", &model, 2);
    expect_exit(packtool("import", "sharded", "-o", "s.pack"), 0);
    expect_exit(packtool("restore", "s.pack", "-o", "single", "--force"), 0);
    expect_same_files("single", "sharded");
    expect_exit(packtool("restore", "s.pack", "-o", "sharded", "--force"), 0);
}

TEST(an_index_cannot_lead_outside)
{
    struct model model = write_llama("outside", 1);
    const char *names[] = {"../outside/" WEIGHTS, "sub/../../outside/" WEIGHTS, "./../outside/" WEIGHTS,
                           "/proc/self/cwd/outside/" WEIGHTS};
    make_folder("p/sub");
    for (size_t i = 0; i < COUNT(names); i++) {
        expect(exists(names[i][0] == '/' ? names[i] : text("p/%s", names[i])));
        write_index("p/" INDEX_NAME, &model, &names[i], 1);
        expect_text(files_of(expect_codes(import("p", "p.pack"), "unsafe-path")), INDEX_NAME);
    }
    move_file("outside/" WEIGHTS, "p/sub/" WEIGHTS);
    write_index("p/" INDEX_NAME, &model, (const char *[]){"sub/" WEIGHTS}, 1);
    expect_clean(import("p", "p.pack"));
}

RUN(CASE(short_and_empty_shards_are_all_named), CASE(what_stands_in_for_a_file_is_called_what_it_is),
    CASE(a_config_that_no_reader_parses_is_still_screened), CASE(a_zero_filled_header),
    CASE(an_unfinished_download), CASE(shards_against_their_index), CASE(the_way_round_a_stale_index_works),
    CASE(one_set_is_chosen_and_the_rest_is_listed), CASE(other_formats_are_unsupported_by_name),
    CASE(odd_configs_and_paths_give_the_same_and_are_restored),
    CASE(a_tied_head_and_a_padded_vocabulary_are_accepted), CASE(nan_weights_and_scales_are_kept_and_counted),
    CASE(a_restore_is_not_mixed_with_another_model), CASE(an_index_cannot_lead_outside))
