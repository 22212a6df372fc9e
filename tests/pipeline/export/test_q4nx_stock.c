/* --like, and the folders that FastFlowLM manages. */
#include "tests/pipeline/export/q4nx.h"

/* The model as "pack", and a stock model of its geometry as "stock". */
static struct q4nx_pack write_both(const char *family)
{
    struct q4nx_options options =
        q4nx_least_options(family, pt_equal(family, "qwen2") ? Q4NX_SIGNED : Q4NX_AFFINE);
    struct q4nx_pack stock = q4nx_build(&options);
    struct model model = small_model(family);
    set_config(&model, "eos_token_id", "4");
    set_config(&model, "rope_scaling", pt_equal(family, "llama") ? LLAMA3 : NULL);
    write_npu_model(&model);
    set_config(&stock.model, "rope_scaling", pt_equal(family, "llama") ? LLAMA3 : NULL);
    set_config(&stock.model, "rms_norm_eps", "0.00001");
    set_config(&stock.model, "rope_theta", "250000");
    set_config(&stock.model, "flm_version", "\"0.10.2\"");
    set_config(&stock.model, "addr_qk", "9216");
    set_config(&stock.model, "vision_model_weight", "\"\"");
    set_config(&stock.model, "eos_token_id", "1");
    q4nx_write("stock", &stock);
    return stock;
}

TEST(the_stock_model_gives_its_config_and_kernels)
{
    const char *families[] = {"llama", "qwen2", "qwen3"};
    for (size_t i = 0; i < COUNT(families); i++) {
        begin_row("%s", families[i]);
        write_both(families[i]);
        write_text("stock/layer.xclbin", "kernel");
        write_text("stock/tokenizer.json", "the stock model's");
        struct command *command =
            expect_written(packtool("export", "pack", "--like", "stock", "-o", FOLDER, "--json"));
        expect_contains(command->out, "FastFlowLM loads the folder");
        expect_text(
            list_files(FOLDER),
            "chat_template.jinja config.json layer.xclbin model.q4nx tokenizer.json tokenizer_config.json");
        expect_same_files(FOLDER "/layer.xclbin", "stock/layer.xclbin");
        expect_same_files(FOLDER "/tokenizer.json", "pack/tokenizer.json");
        expect_text(config_of("flm_version"), "0.10.2");
        expect_text(config_of("addr_qk"), "9216");
        expect_text(config_of("eos_token_id"), "[3,4]");
        expect_count(file_size(FOLDER "/model.q4nx"), file_size("stock/model.q4nx"));
        expect_clean(verify(FOLDER));
        remove_tree("stock/model.q4nx");
        expect_contains(expect_written(to_q4nx("pack", "--like=stock/config.json"))->out,
                        "has no model.q4nx");
    }
}

TEST(a_stock_model_whose_kernels_would_compute_something_else_is_refused)
{
    static const struct {
        const char *key, *value, *code, *part;
    } rows[] = {
        {"model_type", "\"qwen3\"", "not-exportable", "has the model_type qwen3"},
        {"hidden_size", "64", "not-exportable", "hidden_size 64, and this model has 32"},
        {"intermediate_size", "96", "not-exportable", "intermediate_size"},
        {"num_hidden_layers", "2", "not-exportable", "num_hidden_layers"},
        {"num_attention_heads", "8", "not-exportable", "num_attention_heads"},
        {"num_key_value_heads", "4", "not-exportable", "num_key_value_heads"},
        {"head_dim", "16", "not-exportable", "head_dim"},
        {"flm_version", NULL, "not-exportable", "has no flm_version"},
        {"flm_version", "\"99.0.0\"", "not-exportable", "without --like"},
        {"flm_version", "\"0.9.20\"", "not-exportable", "would delete an export"},
        {"vocab_size", "36", "unlike-stock", "vocab_size 36"},
        {"rms_norm_eps", "1e-6", "unlike-stock", "rms_norm_eps 1e-06"},
        {"rope_theta", "1e6", "unlike-stock", "rope_theta 1e+06"},
        {"rope_theta", NULL, "unlike-stock", "does not state"},
        {"rope_scaling", NULL, "unlike-stock", "rope scaling none"},
        {"hidden_act", "\"gelu\"", "unlike-stock", "sets hidden_act"},
        {"attention_bias", "true", "unlike-stock", "sets attention_bias"},
        {"mlp_bias", "true", "unlike-stock", "sets mlp_bias"},
        {"vision_model_weight", "\"v.q4nx\"", "unlike-stock", "sets vision_model_weight"},
        {"audio_model_weight", "\"a.q4nx\"", "unlike-stock", "sets audio_model_weight"},
        {"q4nx_weight_layout", "\"t2s\"", "unlike-stock", "sets q4nx_weight_layout"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].part);
        struct q4nx_pack stock = write_both("llama");
        set_config(&stock.model, rows[i].key, rows[i].value);
        q4nx_write("stock", &stock);
        remove_tree("stock/model.q4nx");
        expect_refused(to_q4nx("pack", "--like=stock"), 3, rows[i].code, rows[i].part);
        expect_exit(to_q4nx("pack", "--like=stock", "--allow=unlike-stock"),
                    pt_equal(rows[i].code, "unlike-stock") ? 0 : 3);
    }
}

TEST(the_ropes_settings_are_compared_as_edited)
{
    write_both("llama");
    expect_refused(to_q4nx("pack", "--like=stock", "--set=rope_theta=1e6"), 3, "unlike-stock", "rope_theta");
    expect_refused(to_q4nx("pack", "--like=stock", "--set=rope_scaling.factor=8"), 3, "unlike-stock",
                   "factor 32");
    expect_refused(to_q4nx("pack", "--like=stock", "--set=rope_scaling.high_freq_factor=2"), 3,
                   "unlike-stock", "unscaled");
    expect_refused(to_q4nx("pack", "--like=stock", "--set=rope_scaling.low_freq_factor=2"), 3, "unlike-stock",
                   "fully scaled");
    edit_text("stock/config.json", "0.10.2", "0.9.21");
    expect_written(to_q4nx("pack", "--like=stock", "--set=max_position_embeddings=99"));
    expect_text(config_of("max_position_embeddings"), "99");
}

TEST(a_stock_model_with_other_chunks_or_none_is_refused)
{
    struct q4nx_pack stock = write_both("qwen3");
    q4nx_requantise(&stock, Q_PROJ, Q4NX_K, Q4NX_COLUMN_ORDER);
    q4nx_write("stock", &stock);
    expect_refused(to_q4nx("pack", "--like=stock"), 3, "unlike-stock", "in the K codec");
    remove_tree("stock/config.json");
    expect_refused(to_q4nx("pack", "--like=stock"), 2, "usage", "has no config.json");
    expect_refused(to_q4nx("pack", "--like=llama3.2:1b"), 2, "usage", "is no folder");
    write_text("stock.pack", "");
    expect_refused(to_q4nx("pack", "--like=stock.pack"), 2, "usage", "is no folder");
}

TEST(a_damaged_stock_model_is_to_be_pulled_again)
{
    const char *files[] = {"stock/model.q4nx", "stock/config.json", "stock/layer.xclbin"};
    for (size_t i = 0; i < COUNT(files); i++) {
        begin_row("%s", files[i]);
        write_both("qwen3");
        write_text("stock/layer.xclbin", "k");
        resize_file(files[i], file_size(files[i]) / 2);
        struct command *command =
            expect_refused(to_q4nx("pack", "--like=stock"), 3, "not-exportable", "is damaged");
        expect_contains(command->out, "with `flm pull`");
        expect_lacks(command->out, "packtool repair");
    }
}

TEST(the_stock_models_table_shows_its_rope)
{
    struct model model = small_model("llama");
    const char *usual = replaced(LLAMA3, "128", "8192");
    set_config(&model, "rope_scaling", usual);
    write_npu_model(&model);
    expect_written(to_q4nx("pack", NULL));
    move_file(FOLDER, "stock");
    edit_text("stock/config.json", "99.0.0", "0.9.21");
    edit_text("stock/config.json", "\"factor\": 32.0", "\"factor\": 8.0");
    expect_refused(to_q4nx("pack", "--like=stock", "--set=rope_scaling.factor=8"), 3, "unlike-stock",
                   "has another rope in");
    edit_text("stock/config.json", "rope_scaling", "unread");
    expect_written(to_q4nx("pack", "--like=stock"));
    expect_refused(to_q4nx("pack", "--like=stock", "--unset=rope_scaling"), 3, "unlike-stock",
                   "llama3 built in");
}

TEST(fastflowlm_needs_a_chat_template)
{
    write_both("qwen3");
    write_tokenizer("pack", 3, "{'eos_token':'<end>'}");
    expect_written(to_q4nx("pack", NULL));
    expect_refused(to_q4nx("pack", "--like=stock"), 3, "unloadable", "no chat template");
    write_text("t.jinja", "{{ messages }}");
    expect_written(to_q4nx("pack", "--like=stock", "--chat-template=t.jinja"));
    expect_same_files(FOLDER "/chat_template.jinja", "t.jinja");
}

TEST(nothing_is_written_into_the_stock_folder)
{
    write_both("qwen3");
    make_link("stock", "link");
    struct bytes weights = read_file("stock/model.q4nx");
    const char *outputs[] = {"stock", "stock/", "./stock/new", "link", "link/a/b", "pack/../stock"};
    for (size_t i = 0; i < COUNT(outputs); i++) {
        expect_contains(
            expect_exit(packtool("export", "pack", "--like=stock", "--force", "-o", outputs[i]), 4)->err,
            "bad-output");
        expect_exit(packtool("export", "pack", "--like=link/config.json", "--force", "-o", outputs[i]), 4);
    }
    expect_exit(packtool("export", "pack", "--like=.", "-o", "x"), 4);
    move_file("pack", "tuned/stock");
    expect_exit(packtool("batch", "tuned", "--like=stock", "--force", "-o", "stock"), 4);
    expect_contains(packtool("batch", "tuned", "--like=stock", "--force", "-o", ".")->err, "bad-output");
    expect_text(list_files("stock"), "config.json model.q4nx");
    expect_bytes(read_file("stock/model.q4nx"), weights);
    expect_exit(packtool("export", "tuned/stock", "--like=stock", "-o", "stock2"), 0);
}

TEST(no_other_stock_folder_is_replaced)
{
    struct q4nx_pack stock = write_both("qwen3");
    q4nx_write("models/pack", &stock);
    const char *options[] = {"--to=q4nx", "--like=stock", "--to=safetensors"};
    for (size_t i = 0; i < COUNT(options); i++)
        expect_contains(
            expect_exit(packtool("export", "pack", options[i], "--force", "-o", "models/pack"), 4)->err,
            "bad-output");
    move_file("pack", "tuned/pack");
    expect_contains(packtool("batch", "tuned", "--to=q4nx", "--force", "-o", "models")->err, "bad-output");
    expect_same_files("models/pack", "stock");

    write_text("stock/layer.xclbin", "kernel");
    for (int run = 0; run < 2; run++)
        expect_exit(packtool("export", "tuned/pack", "--like=stock", "--force", "-o", "models/mine"), 0);
    move_file("stock/layer.xclbin", "stock/other.xclbin");
    expect_contains(
        expect_exit(packtool("export", "tuned/pack", "--like=stock", "--force", "-o", "models/mine"), 4)->err,
        "holds layer.xclbin");
}

TEST(a_batch_converts_again_when_the_stock_model_changes)
{
    write_both("qwen3");
    move_file("pack", "tuned/mine");
    expect_exit(packtool("batch", "tuned", "--like=stock", "-o", "all"), 0);
    edit_text("stock/config.json", "0.10.2", "0.10.3");
    expect_exit(packtool("batch", "tuned", "--like=stock", "-o", "all"), 0);
    expect_contains(read_text("all/mine/config.json"), "0.10.3");
    expect_exit(packtool("batch", "tuned", "--to=q4nx", "-o", "all"), 0);
    expect_exit(packtool("batch", "tuned", "--float32-chunks", "-o", "all"), 0);
    expect_text(measure("all/mine")->pack.variant, "float32");
}

RUN(CASE(the_stock_model_gives_its_config_and_kernels),
    CASE(a_stock_model_whose_kernels_would_compute_something_else_is_refused),
    CASE(the_ropes_settings_are_compared_as_edited), CASE(a_stock_model_with_other_chunks_or_none_is_refused),
    CASE(a_damaged_stock_model_is_to_be_pulled_again), CASE(the_stock_models_table_shows_its_rope),
    CASE(fastflowlm_needs_a_chat_template), CASE(nothing_is_written_into_the_stock_folder),
    CASE(no_other_stock_folder_is_replaced), CASE(a_batch_converts_again_when_the_stock_model_changes))
