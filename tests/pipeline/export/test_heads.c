/* Pooling, dense layers and classifiers, on Qwen3, which has all three. */
#include "tests/pipeline/export/exports.h"
#include "tests/support/pytorch.h"

#define STEP(path, class) "{\"path\": \"" path "\", \"type\": \"sentence_transformers.models." class "\"}"
#define BODY STEP("", "Transformer")
#define POOLING STEP("1_Pooling", "Pooling")
#define DENSE STEP("2_Dense", "Dense")
#define NORMALIZE STEP("3_Normalize", "Normalize")
#define LOGITS STEP("1_LogitScore", "LogitScore")
#define DENSE_CONFIG "pack/2_Dense/config.json"
#define DENSE_FILE "pack/2_Dense/model.safetensors"
#define LOGITS_CONFIG "pack/1_LogitScore/config.json"

enum { WIDTH = 96, OUTPUTS = 40 };

static struct model write_embedder(void)
{
    struct model model = runnable_model("qwen3");
    remove_tensor(&model, "lm_head.weight");
    set_config(&model, "architectures", "[\"Qwen3Model\"]");
    write_model(&model);
    write_text("pack/modules.json", "[" BODY ", " POOLING ", " DENSE ", " NORMALIZE "]");
    write_text("pack/1_Pooling/config.json", "{\"pooling_mode\": \"lasttoken\"}");
    write_text(DENSE_CONFIG, "{\"in_features\": 96, \"out_features\": 40, \"bias\": true, "
                             "\"activation_function\": \"torch.nn.modules.linear.Identity\"}");
    struct model dense = {0};
    add_tensor(&dense, "linear.weight", "F32", SHAPE(OUTPUTS, WIDTH));
    add_tensor(&dense, "linear.bias", "F32", SHAPE(OUTPUTS));
    write_safetensors(DENSE_FILE, &dense);
    return dense;
}

static struct model classifier_of(uint64_t labels)
{
    struct model model = runnable_model("qwen3");
    remove_tensor(&model, "lm_head.weight");
    add_tensor(&model, "score.weight", "F32", SHAPE(labels, WIDTH));
    set_config(&model, "architectures", "[\"Qwen3ForSequenceClassification\"]");
    set_config(&model, "num_labels", text("%d", (int)labels));
    return model;
}

static struct model write_answerer(const char *family, const char *config)
{
    struct model model = runnable_model(family);
    write_model(&model);
    write_text("pack/modules.json", "[" BODY ", " LOGITS "]");
    write_text(LOGITS_CONFIG, config);
    return model;
}

static struct gguf qwen3_gguf(void)
{
    struct design design = runnable_design("qwen3");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    make_loadable(&gguf);
    return gguf;
}

static struct command *gguf_to_folder(const struct gguf *gguf)
{
    write_gguf("m.gguf", gguf);
    return to_folder("m.gguf", "--allow=dropped-file");
}

static struct command *bring_back(void)
{
    remove_tree(FOLDER);
    return expect_written(packtool("export", GGUF, "--to", "safetensors", "-o", FOLDER, "--json"));
}

static const char *deciding(void)
{
    return json_text(expect_exit(packtool("diff", "pack", GGUF, "--json"), 1)->json, "diff.deciding");
}

TEST(an_embedder_goes_to_gguf_and_back)
{
    struct model dense = write_embedder();
    write_text("pack/sentence_bert_config.json", "{\"max_seq_length\": 24}");
    expect_text(planned(expect_written(to_gguf("pack", "--type", "q8_0")), "dense_2.weight"), "F32 exact");
    expect_written(to_gguf("pack", NULL));
    expect_text(key_of(GGUF, "qwen3.pooling_type"), "3");
    expect_text(key_of(GGUF, "qwen3.embedding_length_out"), "40");
    bring_back();
    expect_equal_values(FOLDER "/2_Dense/model.safetensors", DENSE_FILE, NULL);
    expect_contains(read_text(FOLDER "/modules.json"), "3_Normalize");
    expect_contains(read_text(FOLDER "/sentence_bert_config.json"), "\"max_seq_length\": 24");
    expect_exit(packtool("diff", "pack", GGUF), 0);
    expect_exit(packtool("diff", GGUF, FOLDER), 0);

    write_text("pack/sentence_bert_config.json", "{\"max_seq_length\": 25}");
    expect_contains(deciding(), "max_seq_length");
    write_text("pack/modules.json", "[" BODY ", " POOLING ", " DENSE "]");
    expect_contains(deciding(), "normalising");
    edit_text(DENSE_CONFIG, "Identity", "Tanh");
    expect_contains(deciding(), "modules.json");
    write_embedder();
    ((float *)find_tensor(&dense, "linear.weight")->data)[WIDTH * OUTPUTS - 1] += 1;
    write_safetensors(DENSE_FILE, &dense);
    expect_contains(expect_exit(packtool("diff", "pack", GGUF), 1)->err, "2_Dense.linear.weight");
}

TEST(the_count_of_token_types_outlasts_the_tokenizer)
{
    struct gguf gguf = qwen3_gguf();
    set_gguf_key(&gguf, (struct gguf_key){"tokenizer.ggml.token_type_count", GGUF_U32, .bits = 2});
    write_gguf("m.gguf", &gguf);
    expect_written(to_gguf("m.gguf", NULL));
    expect_text(key_of(GGUF, "tokenizer.ggml.token_type_count"), "2");
}

TEST(a_step_that_llama_cpp_would_take_otherwise_is_refused)
{
    static const struct {
        const char *file, *from, *to;
        int status;
        const char *code, *part;
    } rows[] = {
        {DENSE_CONFIG, "Identity", "Tanh", 3, "ignored-setting", "Tanh"},
        {DENSE_CONFIG, "\"torch.nn.modules.linear.Identity\"", "null", 3, "ignored-setting", "by default"},
        {DENSE_CONFIG, "{", "{\"use_residual\": true, ", 3, "ignored-setting", "use_residual"},
        {DENSE_CONFIG, "{", "{\"use_residual\": false, ", 0, NULL, NULL},
        {DENSE_CONFIG, "{", "{\"module_input_name\": \"token_embeddings\", ", 3, "ignored-setting",
         "input_name"},
        {DENSE_CONFIG, "{", "\xEF\xBB\xBF{\"module_input_name\": \"sentence_embedding\",\r\n", 0, NULL, NULL},
        {DENSE_CONFIG, "true", "false", 3, "dropped-tensor", "more tensors"},
        {DENSE_CONFIG, "40", "41", 1, "shape-mismatch", "[41, 96]"},
        {DENSE_CONFIG, "96", "95", 1, "shape-mismatch", "the step before it gives 96"},
        {"pack/modules.json", POOLING ", " DENSE, DENSE ", " POOLING, 3, "dropped-file",
         "Dense from 2_Dense"},
        {"pack/modules.json", DENSE, NORMALIZE ", " DENSE, 3, "dropped-file", "Dense from 2_Dense"},
        {"pack/modules.json", NORMALIZE, DENSE, 3, "dropped-file", "Dense from 2_Dense"},
        {"pack/modules.json", NORMALIZE, POOLING, 3, "dropped-file", "Pooling from 1_Pooling"},
        {"pack/modules.json", "sentence_transformers.models.T", "own.T", 3, "dropped-file",
         "own.Transformer"},
        {"pack/sentence_bert_config.json", "{", "{\"query_length\": 32", 3, "ignored-setting",
         "query_length"},
        {"pack/config_sentence_transformers.json", "{", "{\"truncate_dim\": 8", 3, "ignored-setting",
         "truncate"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        write_embedder();
        write_text("pack/sentence_bert_config.json", "{}");
        write_text("pack/config_sentence_transformers.json", "{}");
        edit_text(rows[i].file, rows[i].from, rows[i].to);
        check_outcome(HERE, to_gguf("pack", NULL), rows[i].status, rows[i].code, rows[i].part);
    }
    struct model dense = write_embedder();
    move_file(DENSE_FILE, "pack/2_Dense/weights.npy");
    expect_contains(expect_exit(to_gguf("pack", NULL), 3)->out, "and so is a pytorch_model.bin");
    move_file("pack/2_Dense/weights.npy", "dense.safetensors");
    struct torch pickled = torch_of(&dense);
    write_torch_zip("pack/2_Dense/pytorch_model.bin", &pickled);
    remove_tree("pack/sentence_bert_config.json");
    remove_tree("pack/config_sentence_transformers.json");
    expect_written(to_gguf("pack", NULL));
    bring_back();
    expect_equal_values(FOLDER "/2_Dense/model.safetensors", "dense.safetensors", NULL);
}

TEST(what_is_done_to_a_text_first_is_refused)
{
    static const char *const rows[][2] = {{"{\"do_lower_case\": false}", NULL},
                                          {"{\"do_lower_case\": true}", "do_lower_case"},
                                          {"{\"modality_config\": {\"message\": {}}}", "chat template"}};
    write_embedder();
    write_text(
        "pack/tokenizer.json",
        "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, \"model\": {\"type\": "
        "\"BPE\", \"vocab\": {\"a\": 0, \"b\": 1, \"aa\": 2}, \"merges\": [\"a a\"]}}");
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        write_text("pack/sentence_bert_config.json", rows[i][0]);
        const char *report = packtool("export", "pack", "--to", "gguf", "--dry-run")->err;
        expect(rows[i][1] ? strstr(report, rows[i][1]) != NULL : !strstr(report, "sentence_bert_config"));
    }
    remove_tree("pack/modules.json");
    remove_tree("pack/2_Dense");
    expect_contains(packtool("export", "pack", "--to", "gguf", "--dry-run", "--pooling", "rank")->err,
                    "the token \"yes\", and the tokenizer lacks it");
}

TEST(the_option_pools_where_the_pack_does_not_say)
{
    write_embedder();
    expect_written(to_gguf("pack", "--pooling", "cls"));
    expect_text(key_of(GGUF, "qwen3.pooling_type"), "2");
    expect_refused(to_gguf("pack", "--pooling", "rank"), 3, "not-exportable", "has dense layers");
    remove_tree("pack/modules.json");
    remove_tree("pack/2_Dense");
    expect_contains(json_text(expect_exit(to_gguf("pack", NULL), 3)->json, "findings"),
                    "1_Pooling/config.json: is a step of an embedder");
    move_file("pack/1_Pooling/config.json", "pack/sentence_bert_config.json");
    expect_contains(json_text(expect_exit(to_gguf("pack", NULL), 3)->json, "findings"),
                    "sentence_bert_config.json: is a step of an embedder");
    remove_tree("pack/sentence_bert_config.json");
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "no language model head");
    expect_refused(to_gguf("pack", "--pooling", "rank"), 3, "not-exportable", "needs its tokenizer");
    expect_written(to_gguf("pack", "--pooling", "mean"));
    expect_text(key_of(GGUF, "qwen3.pooling_type"), "1");
    expect_contains(bring_back()->out, "the folder normalises them");
    expect_exit(packtool("export", GGUF, "--to", "gguf", "--dry-run", "--pooling", "last"), 2);
    expect_exit(to_folder("pack", "--pooling", "mean"), 2);
    expect_exit(to_gguf("pack", "--pooling", "max"), 2);
    struct model llama = runnable_model("llama");
    write_model(&llama);
    expect_refused(to_gguf("pack", "--pooling", "rank"), 3, "not-exportable", "has no classifier");
}

TEST(a_lone_score_gets_a_row_of_zeros_and_loses_it_again)
{
    struct model model = classifier_of(1);
    set_config(&model, "problem_type", "\"regression\"");
    write_model(&model);
    expect_text(planned(expect_written(to_gguf("pack", "--type", "q8_0")), "cls.output.weight"), "F32 exact");
    expect_written(to_gguf("pack", NULL));
    expect_text(key_of(GGUF, "qwen3.pooling_type"), "4");
    expect(pt_pack_find(&measure(GGUF)->pack, "score.weight")->shape.dims[0] == 2);
    bring_back();
    expect_text(config_of("architectures"), "[\"Qwen3ForSequenceClassification\"]");
    expect_text(config_of("id2label"), "{\"0\":\"LABEL_0\"}");
    expect_equal_values(FOLDER, "pack", NULL);

    set_config(&model, "is_causal", "false");
    write_model(&model);
    expect_ignored(to_gguf("pack", NULL), "the first token");
    expect_exit(to_gguf("pack", "--allow=ignored-setting"), 0);
    expect_contains(expect_exit(packtool("export", GGUF, "--to", "safetensors", "--dry-run"), 3)->err,
                    "the first token");

    model = classifier_of(2);
    set_config(&model, "id2label", "{\"1\": \"(zero)\", \"0\": \"\\\"one\\\"\"}");
    write_model(&model);
    expect_contains(expect_written(to_gguf("pack", NULL))->out, "by the score of the first");
    bring_back();
    expect_text(config_of("id2label"), "{\"0\":\"\\\"one\\\"\",\"1\":\"(zero)\"}");
    set_config(&model, "problem_type", "\"regression\"");
    write_model(&model);
    expect_ignored(to_gguf("pack", NULL), "softmax");
    set_config(&model, "architectures", "[\"Qwen3ForTokenClassification\"]");
    write_model(&model);
    expect_contains(expect_exit(to_gguf("pack", NULL), 3)->out, "dropped-tensor");
}

TEST(the_activation_of_the_scores_comes_back)
{
    static const char *const places[][2] = {
        {"sentence_transformers", "{\"activation_fn\": \"torch.nn.Tanh\"}"},
        {"sbert_ce_default_activation_function", "\"torch.nn.Tanh\""},
        {"use_cache", "true"}};
    for (size_t i = 0; i < COUNT(places); i++) {
        struct model model = classifier_of(1);
        set_config(&model, places[i][0], places[i][1]);
        write_model(&model);
        if (i + 1 == COUNT(places))
            write_text("pack/config_sentence_transformers.json", places[0][1]);
        expect_written(to_gguf("pack", NULL));
        bring_back();
        expect_text(config_of("sentence_transformers.activation_fn"), "torch.nn.Tanh");
    }
    expect_written(to_gguf("pack", "--set=sentence_transformers.activation_fn=os.abort"));
    expect_exit(packtool("export", GGUF, "--to=safetensors", "-o", FOLDER), 0);
    expect_text(config_of("sentence_transformers"), NULL);
}

TEST(a_pooling_without_its_list_of_steps_is_not_passed_over)
{
    struct model model = runnable_model("qwen3");
    write_model(&model);
    write_text("pack/1_Pooling/config.json", "{\"pooling_mode\": \"lasttoken\"}");
    expect_refused(to_gguf("pack", NULL), 3, "dropped-file", "lacks the modules.json");
    expect_written(to_gguf("pack", "--pooling=last"));
}

TEST(the_answers_rows_become_the_head)
{
    struct model model = write_answerer("qwen3", "{\"true_token_id\": 7, \"false_token_id\": 3}");
    expect_text(planned(expect_written(to_gguf("pack", NULL)), "output.weight"), NULL);
    struct model expected = {0};
    float *rows = (float *)add_tensor(&expected, "score.weight", "F32", SHAPE(2, WIDTH))->data;
    const float *head = (const float *)find_tensor(&model, "lm_head.weight")->data;
    memcpy(rows, head + (size_t)7 * WIDTH, WIDTH * sizeof *rows);
    memcpy(rows + WIDTH, head + (size_t)3 * WIDTH, WIDTH * sizeof *rows);
    write_safetensors("expected.safetensors", &expected);
    expect_equal_values(GGUF, "expected.safetensors", "score.weight");
    expect_exit(packtool("diff", "pack", GGUF), 0);
    write_text(LOGITS_CONFIG, "{\"true_token_id\": 3, \"false_token_id\": 7}");
    expect_contains(expect_exit(packtool("diff", "pack", GGUF), 1)->err, "score.weight");

    write_text(LOGITS_CONFIG, "{\"true_token_id\": 7, \"false_token_id\": null}");
    expect_written(to_gguf("pack", NULL));
    expect_exit(packtool("diff", "pack", GGUF), 0);
    bring_back();
    expect_text(config_of("id2label"), "{\"0\":\"yes\"}");

    write_text(LOGITS_CONFIG, "{\"true_token_id\": 100000}");
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "the token 100000");
    write_text(LOGITS_CONFIG, "{\"true_token_id\": \"yes\"}");
    expect_refused(to_gguf("pack", NULL), 1, "bad-side-file", "true_token_id");
    write_answerer("qwen2", "{\"true_token_id\": 7}");
    expect_refused(to_gguf("pack", NULL), 3, "dropped-file", "LogitScore");
}

TEST(a_gguf_head_that_no_folder_can_hold_is_refused)
{
    struct gguf gguf = qwen3_gguf();
    add_tensor(&gguf.model, "dense_2.weight", "F32", SHAPE(OUTPUTS, WIDTH));
    expect_refused(gguf_to_folder(&gguf), 3, "not-exportable", "how to pool");
    set_gguf_u32(&gguf, "qwen3.pooling_type", 1);
    expect_contains(expect_exit(gguf_to_folder(&gguf), 3)->out, "embedding_length_out");
    set_gguf_u32(&gguf, "qwen3.embedding_length_out", OUTPUTS);
    expect_exit(gguf_to_folder(&gguf), 0);
    set_gguf_key(&gguf, (struct gguf_key){"sentence_transformers.prompts", GGUF_ARRAY,
                                          .string = "Q: ", .item_kind = GGUF_STRING, .count = 2});
    expect_contains(expect_exit(gguf_to_folder(&gguf), 1)->out, "a text for each item");

    gguf = qwen3_gguf();
    add_tensor(&gguf.model, "cls.output.weight", "F32", SHAPE(WIDTH));
    expect_contains(expect_exit(gguf_to_folder(&gguf), 0)->out, "a classifier gives no logits");
    set_gguf_key(&gguf, (struct gguf_key){"qwen3.classifier.output_labels", GGUF_ARRAY, .string = "\xFF",
                                          .item_kind = GGUF_STRING, .count = 1});
    expect_contains(expect_exit(gguf_to_folder(&gguf), 1)->out, "texts in UTF-8");
}

RUN(CASE(an_embedder_goes_to_gguf_and_back), CASE(the_count_of_token_types_outlasts_the_tokenizer),
    CASE(a_step_that_llama_cpp_would_take_otherwise_is_refused),
    CASE(what_is_done_to_a_text_first_is_refused), CASE(the_option_pools_where_the_pack_does_not_say),
    CASE(a_lone_score_gets_a_row_of_zeros_and_loses_it_again), CASE(the_activation_of_the_scores_comes_back),
    CASE(a_pooling_without_its_list_of_steps_is_not_passed_over), CASE(the_answers_rows_become_the_head),
    CASE(a_gguf_head_that_no_folder_can_hold_is_refused))
