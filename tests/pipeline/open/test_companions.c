/* The files beside the weights: which belong to the model, and whether they arrived whole. */
#include "tests/pipeline/open/downloads.h"
#include "tests/support/pytorch.h"

#define POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"

static struct model one_matrix(void)
{
    struct model model = {0};
    add_tensor(&model, "linear.weight", "F32", SHAPE(61, 97));
    return model;
}

static void write_each(const char *names)
{
    for (char *rest = text("%s", names), *name; (name = strsep(&rest, " "));)
        write_text(text("p/%s", name), "{}");
}

static void expect_damaged(const char *pack, const char *code, const char *part)
{
    struct outcome *outcome = expect_codes(verify(pack), code);
    expect_finding(outcome, code, part);
    expect_count(outcome->findings.status, PT_STATUS_DAMAGED);
}

TEST(the_whole_model_comes_back_without_copies_or_training_state)
{
    struct model dense = one_matrix();
    write_llama("p", 1);
    write_safetensors("p/2_Dense/" WEIGHTS, &dense);
    write_safetensors("p/adapter_model.safetensors", &dense);
    write_each("1_Pooling/config.json 2_Dense/config.json adapter_config.json images/logo.png modules.json "
               "sparse_linear.pt");
    expect_text(left_out_of(expect_clean(expect_round_trip("p"))), "");
    expect_clean(restore("round.pack", "whole"));

    write_each(".env 2_Dense/pytorch_model.bin checkpoint-5/config.json env/pyvenv.cfg model.fp16.bin "
               "onnx/model.onnx "
               "optimizer.pt rng_state.pth runs/events training_args.bin");
    write_llama("p/final", 1);
    make_link("../whole/images", "p/data");
    expect_text(
        left_out_of(expect_clean(import("p", "p.pack"))),
        ".env 2_Dense/pytorch_model.bin checkpoint-5/ data/ env/ final/ model.fp16.bin onnx/ optimizer.pt "
        "rng_state.pth runs/ training_args.bin");
    expect_clean(restore("p.pack", "again"));
    expect_same_files("again", "whole");
}

TEST(a_folder_that_is_no_models_own_gives_only_its_text)
{
    struct model model = one_matrix();
    write_safetensors("p/" WEIGHTS, &model);
    write_each("README.md film.mkv letters/a.txt");
    expect_text(left_out_of(expect_clean(measure("p"))), "film.mkv letters/");
}

TEST(a_step_of_a_model_is_not_imported_as_the_whole)
{
    struct model model = one_matrix();
    write_safetensors("p/0_StaticEmbedding/" WEIGHTS, &model);
    write_text("p/modules.json", "[]");
    expect_exit(packtool("verify", "p"), 0);
    expect_contains(expect_exit(packtool("import", "p", "-o", "p.pack"), 3)->err, "dropped-file");
    expect_exit(packtool("import", "p/0_StaticEmbedding", "-o", "p.pack"), 0);
}

TEST(tokenizers_and_configs_are_parsed_in_full)
{
    static const char *const rows[][3] = {
        {"tokenizer.json", "{\"a\": [1, 2,, 3]}", "at its byte 12"},
        {"tokenizer.json", "{\"a\": {\"b\" 1}}", "not valid JSON"},
        {"tokenizer.json", "{\"a\": [1}}", "not valid JSON"},
        {"tokenizer.json", "{\"a\": \"\xFF\"}", "not UTF-8"},
        {"tokenizer.json", "{} {}", "not valid JSON"},
        {"1_Pooling/config.json", "{\"a\": tru}", "not valid JSON"},
        {"modules.json", "[{}, ", "ends before"},
        {"spiece.model", "\n\x03\n\x01x\n\x03\n\x01y", "no whole SentencePiece"},
        {"spiece.model", "\n\x03\n\x01x\x12\x09", "no whole SentencePiece"},
        {"chat_template.jinja", "{% for m in ms %}{{ m }}", "does not end"},
        {"chat_template.jinja", "{{ '}}' ", "does not end"},
        {"chat_template.jinja", "caf\xE9", "not UTF-8"},
        {"chat_template.jinja", "<!DOCTYPE html>", "web page"},
        {"chat_template.jinja",
         "{# {% if #}{%- if a -%}{{ {'b': {'c': '\\'%}'}} }}{% endif %}{% raw %}{{ {% endraw %}{ {% iffy %}",
         NULL},
        {"merges.txt", POINTER, "LFS pointer"},
        {"adapter_model.bin", POINTER, "LFS pointer"},
        {"spiece.model", "\n\x03\n\x01x\x12\x02\x18\x02", NULL},
        {"tokenizer.json",
         "\xEF\xBB\xBF {\"a\": [-1.5e3, NaN, -Infinity, true, null, {}, [], \"\\u0000\"]}\r\n", NULL},
        {"tokenizer.json", "404", "a number"},
        {"adapter_model.bin", "PK\3\4 and the start of a pickle", "no directory"},
        {"value_head.pt", "PK\3\4 PK\5\6 and 18 more bytes", NULL},
        {"2_Dense/own_config.json", "", "empty"},
        {"text_tokenizer/spiece.model", "", "empty"},
        {"scripts/own_config.json", "", NULL},
        {"prompts/a.jinja", "caf\xE9", NULL},
        {"ds_config.json", "{a: 1 // DeepSpeed reads this\n}", NULL},
        {"results.json", "{}\n{\"lines\": 2", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_llama("p", 1);
        write_text(text("p/%s", rows[i][0]), rows[i][1]);
        if (!rows[i][2]) {
            expect_clean(expect_round_trip("p"));
            continue;
        }
        expect_damaged("p", "bad-side-file", rows[i][2]);
        expect_exit(packtool("export", "p", "--to", "safetensors", "-o", "out"), 1);
        expect(!exists("out"));
    }
}

static void write_vocabulary(const char *token_format)
{
    struct bytes json = {0};
    for (int i = 0; i < 300; i++)
        add_text(&json, "%s\"%s\": %d", i ? ", " : "{", replaced(token_format, "#", text("%d", i)), i);
    add_text(&json, "}");
    write_file("p/vocab.json", json);
}

TEST(merges_that_are_too_few_for_their_vocabulary_are_cut)
{
    struct model model = one_matrix();
    set_config(&model, "vocab_size", "556");
    write_pack("p", &model, 1);
    write_vocabulary("\\u0120#");
    write_text("p/merges.txt", repeated("a b\n", 172));
    expect_clean(verify("p"));
    write_text("p/merges.txt", repeated("a b\n", 171));
    expect_damaged("p", "bad-side-file", "171 lines, and vocab.json has 300");
    expect_exit(packtool("export", "p", "--to", "safetensors", "-o", "out"), 1);
    write_vocabulary("\\u0120<unused#>");
    expect_clean(verify("p"));
    write_vocabulary("word#@@");
    expect_clean(verify("p"));
}

TEST(a_word_list_that_stops_short_within_a_line_is_cut)
{
    struct model model = one_matrix();
    set_config(&model, "vocab_size", "300");
    write_pack("p", &model, 1);
    write_text("p/vocab.txt", text("%swo", repeated("word\n", 171)));
    expect_clean(verify("p"));
    write_text("p/vocab.txt", repeated("word\n", 170));
    expect_clean(verify("p"));
    write_text("p/vocab.txt", text("%swo", repeated("word\n", 170)));
    expect_damaged("p", "bad-side-file", "within line 171");
}

TEST(zeros_in_a_tokenizer_are_damage)
{
    static const char *const names[] = {"tokenizer.json", "vocab.txt", "tokenizer.model"};
    for (size_t i = 0; i < COUNT(names); i++) {
        begin_row("%s", names[i]);
        write_llama("p", 1);
        const char *path = text("p/%s", names[i]);
        write_text(path, i == 2 ? text("%s\x12\x02\x18\x02", repeated("\n\x03\n\x01x", 30000))
                                : text("[%s1]", repeated("1,\n", 50000)));
        expect_clean(verify("p"));
        put_zeros(path, 65400, 4096);
        expect_damaged("p", "bad-side-file", names[i]);
        expect_exit(packtool("export", "p", "-o", "m.gguf", "--no-tokenizer"), 0);
    }
}

TEST(a_checkpoint_of_zeros_beside_the_model_is_damage)
{
    write_llama("p", 1);
    write_text("p/head.pt", "");
    resize_file("p/head.pt", 5000);
    expect_damaged("p", "bad-side-file", "starts with zeros");
    move_file("p/head.pt", "p/table.bin");
    expect_clean(verify("p"));
}

TEST(a_picture_that_never_arrived_is_only_a_warning)
{
    write_llama("p", 1);
    write_text("p/logo.png", POINTER);
    expect_count(expect_codes(verify("p"), "changed-side-file")->findings.status, PT_STATUS_OK);
}

TEST(weights_beside_the_model_are_screened_as_its_own_are)
{
    struct model dense = one_matrix();
    write_llama("p", 1);
    write_safetensors("p/2_Dense/" WEIGHTS, &dense);
    expect_clean(verify("p"));
    put_zeros("p/2_Dense/" WEIGHTS, 3001, 8192);
    expect_damaged("p", "zero-run", "2_Dense/" WEIGHTS ": tensor linear.weight");
    resize_file("p/2_Dense/" WEIGHTS, 2000);
    expect_damaged("p", "truncated", "2_Dense/" WEIGHTS);
}

TEST(an_unknown_family_has_its_layers_counted)
{
    static const char *const rows[][3] = {
        {"num_hidden_layers", "4", "hold 3 layers"},
        {"text_config", "{\"n_layer\": 5}", "text_config.n_layer is 5"},
        {"num_hidden_layers", "3", NULL},
        {"text_config", "{\"num_hidden_layers\": 6, \"H_cycles\": 2}", NULL},
        {"num_hidden_layers", "2", NULL},
        {"text_config", "{\"num_hidden_layers\": 6, \"num_layers\": 3}", NULL},
        {"text_config", "{\"num_hidden_layers\": 6, \"block_configs\": []}", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        struct model model = {0};
        for (int layer = 0; layer < 3; layer++)
            add_tensor(&model, text("body.h.%d.w", layer * 5), "F16", SHAPE(7, 11));
        add_tensor(&model, "tower.blocks.0.w", "F16", SHAPE(3, 5));
        set_config(&model, "model_type", "\"unheard_of\"");
        set_config(&model, rows[i][0], rows[i][1]);
        write_pack("p", &model, 1);
        if (rows[i][2])
            expect_damaged("p", "missing-layers", rows[i][2]);
        else
            expect_clean(verify("p"));
    }
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "new");
    set_gguf_u32(&gguf, "new.block_count", 3);
    add_tensor(&gguf.model, "blk.0.w", "F32", SHAPE(3));
    add_tensor(&gguf.model, "blk.1.w", "F32", SHAPE(3));
    write_gguf("m.gguf", &gguf);
    expect_damaged("m.gguf", "missing-layers", "new.block_count is 3");
    set_gguf_u32(&gguf, "new.nextn_predict_layers", 1);
    write_gguf("m.gguf", &gguf);
    expect_clean(verify("m.gguf"));
}

TEST(a_list_of_layers_that_outlived_pruning_is_damage)
{
    struct model model = write_llama("p", 1);
    set_config(&model, "layer_types", "[\"full_attention\"]");
    write_pack("p", &model, 1);
    expect_damaged("p", "bad-side-file", "layer_types has 1 entries");
}

TEST(the_whole_files_of_a_cut_pack_get_their_origin_check)
{
    write_llama("p", 2);
    record_local_dir("p");
    flip_a_weight(text("p/%s", shard_name(1, 2)));
    resize_file(text("p/%s", shard_name(2, 2)), file_size(text("p/%s", shard_name(2, 2))) - 9);
    const char *errors = expect_exit(packtool("verify", "p"), 1)->err;
    expect_contains(errors, text("[truncated]: %s", shard_name(2, 2)));
    expect_contains(errors, text("[origin-mismatch]: %s", shard_name(1, 2)));
}

static const char *add_layer(const char *kind, const char *name, const char *path)
{
    const char *digest = sha256_of(path);
    copy_file(path, text("store/blobs/sha256-%s", digest));
    return text(
        "{\"mediaType\":\"application/vnd.ollama.image.%s\",\"digest\":\"sha256:%s\",\"name\":\"%s\"}", kind,
        digest, name);
}

TEST(an_ollama_model_with_a_blob_for_each_tensor_is_read)
{
    struct model model = write_llama("p", 1);
    const char *layers = add_layer("json", "config.json", "p/config.json");
    for (size_t i = 0; i < model.count; i++) {
        struct model part = model_part(&model, i, model.count);
        write_safetensors("blob", &part);
        layers = text("%s,%s", layers, add_layer("tensor", part.tensors[0].name, "blob"));
    }
    write_text("store/manifests/host/library/tuned/latest", text("{\"layers\":[%s]}", layers));
    struct outcome *outcome = expect_clean(import("store", "m.pack"));
    expect_text(content_id(outcome), content_id(verify("p")));
    expect_lacks(origins_of(outcome), "no-record");
    expect_clean(restore("m.pack", "back"));
    expect_text(content_id(verify("back")), content_id(outcome));

    const char *blob = text("store/blobs/sha256-%s", sha256_of("blob"));
    flip_a_weight(blob);
    expect_codes(verify("store"), "origin-mismatch");
    remove_tree(blob);
    expect_codes(verify("store"), "missing-file");
    write_llama_gguf("m.gguf", 1);
    add_to_ollama("store", "library/other/latest", "m.gguf");
    expect_finding(verify("store"), "several-packs", "tuned:latest");
}

TEST(a_part_whose_download_did_not_end_is_damage)
{
    static const char *const rows[][2] = {
        {"adapter_model.bin.part", "adapter_model.bin"},
        {"adapter_model.bin adapter_model.bin.aria2", "adapter_model.bin"},
        {"2_Dense/model.safetensors.crdownload", "2_Dense/model.safetensors"},
        {"tokenizer.json.incomplete", "tokenizer.json"},
        {"tokenizer.json-partial", "tokenizer.json"},
        {"tokenizer.json tokenizer.json.part", NULL},
        {"pytorch_model.bin.part logo.png.part", NULL},
        {"old.bin.d/blob-partial", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        write_llama("p", 1);
        write_each(rows[i][0]);
        if (rows[i][1])
            expect_damaged("p", "bad-side-file", text("%s: is an unfinished download", rows[i][1]));
        else
            expect_clean(verify("p"));
    }
}

TEST(the_modules_and_the_adapter_that_a_pack_lists_must_be_there)
{
    write_llama("p", 1);
    write_text("p/modules.json",
               "[{\"path\": \"1_Pooling\", \"type\": \"s.Pooling\"}, {\"path\": \"2_Dense\", "
               "\"type\": \"s.Dense\"}, {\"path\": \"3_Normalize\", \"type\": \"s.Normalize\"}]");
    write_each("2_Dense/config.json");
    struct torch dense = torch_of_views();
    write_torch_zip("p/2_Dense/pytorch_model.bin", &dense);
    expect_damaged("p", "bad-side-file", "1_Pooling: is a module");
    write_each("1_Pooling/config.json");
    expect_clean(verify("p"));
    remove_tree("p/2_Dense/pytorch_model.bin");
    expect_damaged("p", "bad-side-file", "lacks its weights");
    remove_tree("p/modules.json");
    write_each("adapter_config.json");
    expect_count(expect_codes(verify("p"), "unmerged-adapter")->findings.status, PT_STATUS_OK);
}

TEST(a_trainers_folder_belongs_to_the_model_if_it_holds_an_adapter)
{
    write_llama("p", 1);
    write_each("lora/trainer_state.json lora/adapter_model.bin");
    expect_text(left_out_of(measure("p")), "lora/");
    write_each("lora/adapter_config.json");
    expect_text(left_out_of(measure("p")), "");
}

/* Only screening names the file; a warning that the container kept names the container. */
TEST(a_containers_adapter_is_screened_whatever_its_size)
{
    for (uint64_t rows = 61; rows < 30000; rows *= 400) {
        begin_row("%" PRIu64 " rows", rows);
        struct model adapter = {0};
        add_tensor(&adapter, "linear.weight", "F32", SHAPE(rows, 97));
        write_llama("p", 1);
        write_safetensors("p/adapter_model.safetensors", &adapter);
        expect_clean(expect_round_trip("p"));
        put_zeros("p/adapter_model.safetensors", 3001, 8192);
        expect_exit(packtool("import", "p", "-o", "p.pack", "--allow=zero-run"), 0);
        expect_finding(verify("p.pack"), "zero-run", "adapter_model.safetensors: tensor linear.weight");
    }
}

RUN(CASE(the_whole_model_comes_back_without_copies_or_training_state),
    CASE(a_folder_that_is_no_models_own_gives_only_its_text),
    CASE(a_step_of_a_model_is_not_imported_as_the_whole), CASE(tokenizers_and_configs_are_parsed_in_full),
    CASE(merges_that_are_too_few_for_their_vocabulary_are_cut),
    CASE(a_word_list_that_stops_short_within_a_line_is_cut),
    CASE(a_checkpoint_of_zeros_beside_the_model_is_damage), CASE(zeros_in_a_tokenizer_are_damage),
    CASE(a_picture_that_never_arrived_is_only_a_warning),
    CASE(weights_beside_the_model_are_screened_as_its_own_are),
    CASE(an_unknown_family_has_its_layers_counted), CASE(a_list_of_layers_that_outlived_pruning_is_damage),
    CASE(the_whole_files_of_a_cut_pack_get_their_origin_check),
    CASE(an_ollama_model_with_a_blob_for_each_tensor_is_read),
    CASE(a_part_whose_download_did_not_end_is_damage),
    CASE(the_modules_and_the_adapter_that_a_pack_lists_must_be_there),
    CASE(a_trainers_folder_belongs_to_the_model_if_it_holds_an_adapter),
    CASE(a_containers_adapter_is_screened_whatever_its_size))
