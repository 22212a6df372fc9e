/* The config and the tokenizer of a q4nx export, what it refuses, and --like. */
#include "tests/pipeline/export/q4nx.h"

#define TOKENIZER "tokenizer_config.json"
#define LLAMA3 \
    "{\"rope_type\":\"llama3\",\"factor\":32.0,\"low_freq_factor\":1.0,\"high_freq_factor\":4.0,\"original_" \
    "max_position_embeddings\":128}"

static struct model small_model(const char *family)
{
    struct design design = q4nx_least_options(family, Q4NX_AFFINE).design;
    design.matrix_type = design.vector_type = "BF16";
    struct model model = npu_model(&design);
    write_npu_model(&model);
    return model;
}

TEST(without_a_stock_model_fastflowlm_leaves_the_folder_alone)
{
    struct model model = small_model("llama");
    set_config(&model, "head_dim", NULL);
    set_config(&model, "rope_theta", NULL);
    set_config(&model, "rope_parameters", replaced(LLAMA3, "{", "{\"rope_theta\":5e5,"));
    set_config(&model, "flm_version", "\"0.9.21\"");
    write_npu_model(&model);
    write_text("pack/LICENSE", "terms");
    write_text("pack/train.py", "pass");
    expect_contains(expect_written(to_q4nx("pack", NULL))->out, "only the 1bit engine loads");
    expect_text(list_files(FOLDER), "LICENSE config.json model.q4nx tokenizer.json tokenizer_config.json");
    expect_same_files(FOLDER "/tokenizer.json", "pack/tokenizer.json");
    expect_text(config_of("flm_version"), "99.0.0");
    expect_text(config_of("head_dim"), "8");
    expect_text(config_of("rope_theta"), "500000");
    expect_text(config_of("rope_scaling.factor"), "32");
    expect(!config_of("rope_parameters"));
    const float *divisors = (const float *)values_of(expect_clean(verify(FOLDER)), "rope_freqs.weight").data;
    expect(divisors[0] == 1 && divisors[3] == 32);
    expect_refused(to_q4nx("pack", "--set=flm_version=0.9.21"), 2, "bad-edit",
                   "flm_version cannot be changed");
    expect_refused(to_q4nx("pack", "--unset=flm_version"), 2, "bad-edit", "flm_version cannot be changed");
}

TEST(the_tokenizers_config_gets_every_id_that_ends_a_turn)
{
    small_model("qwen3");
    write_tokenizer(
        "pack", 4,
        "{'bos_token':{'content':'<5>'},'eos_token':{'content':'<end>'},'chat_template':'<|im_end|>'}");
    edit_text("pack/tokenizer.json", "<6>", "<|im_end|>");
    edit_text("pack/tokenizer.json", "<7>", "<|eot_id|>");
    write_json("pack/generation_config.json", "{'eos_token_id':[4,3]}");
    expect_written(to_q4nx("pack", NULL));
    expect_text(member_of(TOKENIZER, "eos_token_id"), "[3,4,6]");
    expect_text(member_of(TOKENIZER, "eos_token"), "<end>");
    expect_text(member_of(TOKENIZER, "bos_token"), "<5>");
    expect_text(member_of(TOKENIZER, "bos_token_id"), "5");
    expect_text(config_of("eos_token_id"), "[3,4,6]");

    expect_written(to_q4nx("pack", "--set=eos_token_id=7"));
    expect_text(member_of(TOKENIZER, "eos_token_id"), "[7]");

    remove_tree("pack/generation_config.json");
    write_chat_tokenizer("pack");
    expect_written(to_q4nx("pack", NULL));
    expect_text(member_of(TOKENIZER, "eos_token_id"), "[3]");
    expect_text(member_of(TOKENIZER, "bos_token"), "null");
    expect(!member_of(TOKENIZER, "bos_token_id"));

    write_tokenizer("pack", 0, "{}");
    expect_refused(to_q4nx("pack", NULL), 3, "unloadable", "which token ends a turn");
}

TEST(a_list_of_templates_gives_its_default_as_a_file)
{
    small_model("qwen3");
    write_tokenizer("pack", 0,
                    "{'eos_token':'<end>','chat_template':[{'name':'tool_use','template':'T'},{'name':'"
                    "default','template':'D'}]}");
    expect_written(to_q4nx("pack", NULL));
    expect_text(read_text(FOLDER "/chat_template.jinja"), "D");
}

TEST(a_tokenizer_is_needed_and_must_fit)
{
    struct model model = small_model("qwen2");
    write_model(&model);
    expect_refused(to_q4nx("pack", NULL), 3, "unloadable", "needs tokenizer.json");
    write_chat_tokenizer("other");
    expect_written(to_q4nx("pack", "--tokenizer=other"));
    write_json("pack/tokenizer.json", "{'model':{'type':'BPE','vocab':{'a':0,'b':90},'merges':[]}}");
    expect_exit(to_q4nx("pack", NULL), 1);
}

TEST(what_no_runtime_computes_is_refused)
{
    static const struct {
        const char *family, *key, *value, *part;
    } rows[] = {
        {"llama", "hidden_act", "\"gelu\"", "only SiLU"},
        {"llama", "rope_scaling", "{\"rope_type\":\"yarn\",\"factor\":4.0}", "a scaled rope"},
        {"qwen3", "rope_scaling", LLAMA3, "a scaled rope"},
        {"llama", "partial_rotary_factor", "0.5", "partial_rotary_factor"},
        {"qwen2", "use_sliding_window", "true", "a sliding window"},
        {"qwen3", "is_causal", "false", "both directions"},
        {"llama", "architectures", "[\"LlamaBiModel\"]", "LlamaBiModel"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].part);
        struct model model = small_model(rows[i].family);
        set_config(&model, "max_position_embeddings", "8192");
        write_npu_model(&model);
        expect_written(to_q4nx("pack", NULL));
        set_config(&model, rows[i].key, rows[i].value);
        write_npu_model(&model);
        expect_ignored(to_q4nx("pack", NULL), rows[i].part);
        expect_exit(to_q4nx("pack", "--allow=ignored-setting"), 0);
        expect_clean(verify(FOLDER));
    }
    struct model model = small_model("llama");
    set_config(&model, "rope_scaling", "{\"rope_type\":\"llama3\"}");
    write_npu_model(&model);
    expect_refused(to_q4nx("pack", NULL), 1, "bad-config", "needs a factor");
}

TEST(a_model_that_has_no_place_in_the_file_is_refused)
{
    struct design design = q4nx_least_options("llama", Q4NX_AFFINE).design;
    design.attention_bias = true;
    struct model model = npu_model(&design);
    write_npu_model(&model);
    expect_refused(to_q4nx("pack", NULL), 3, "dropped-tensor", "k_proj.bias and 3 more have no place");

    design.attention_bias = false;
    design.mlp_width = 72;
    model = npu_model(&design);
    write_npu_model(&model);
    expect_refused(to_q4nx("pack", NULL), 3, "not-exportable", "has rows of 72");

    small_model("mistral");
    expect_refused(to_q4nx("pack", NULL), 3, "not-exportable", "of the family mistral");

    model = small_model("llama");
    expect_refused(to_q4nx("pack", "--no-family-rules"), 3, "not-exportable", "rules were not applied");
    remove_tensor(&model, HEAD);
    set_config(&model, "architectures", "[\"LlamaModel\"]");
    write_npu_model(&model);
    expect_refused(to_q4nx("pack", NULL), 3, "not-exportable", HEAD " is missing");
}

TEST(options_that_do_not_go_with_q4nx_are_refused)
{
    small_model("llama");
    const char *options[] = {"--type=q4_0",          "--type=f16",      "--size=1G",      "--bits=4",
                             "--tensor-type=a=q8_0", "--split-size=1G", "--no-tokenizer", "--base=pack"};
    for (size_t i = 0; i < COUNT(options); i++)
        expect_refused(to_q4nx("pack", options[i]), 2, "usage", text("%.6s", options[i]));
    expect_refused(to_q4nx("pack", "--like=pack", "--float32-chunks"), 2, "usage",
                   "does not read --float32-chunks");
    expect_refused(to_gguf("pack", "--like=pack"), 2, "usage", "--like is only for --to q4nx");
    expect_refused(to_folder("pack", "--float32-chunks"), 2, "usage", "only for --to q4nx");
    expect_contains(expect_exit(packtool("export", "pack", "--to=q4nx", "-o", "model.q4nx"), 2)->err,
                    "written inside it");
}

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
        expect_written(to_q4nx("pack", "--like=stock/config.json"));
    }
}

TEST(a_stock_model_whose_kernels_would_compute_something_else_is_refused)
{
    static const struct {
        const char *key, *value, *code, *part;
    } rows[] = {
        {"model_type", "\"qwen3\"", "not-exportable", "has the model_type qwen3"},
        {"hidden_size", "64", "not-exportable", "hidden_size of 64, and this model has 32"},
        {"intermediate_size", "96", "not-exportable", "intermediate_size"},
        {"num_hidden_layers", "2", "not-exportable", "num_hidden_layers"},
        {"num_attention_heads", "8", "not-exportable", "num_attention_heads"},
        {"num_key_value_heads", "4", "not-exportable", "num_key_value_heads"},
        {"head_dim", "16", "not-exportable", "head_dim"},
        {"flm_version", NULL, "not-exportable", "has no flm_version"},
        {"flm_version", "\"99.0.0\"", "not-exportable", "has no flm_version"},
        {"flm_version", "\"0.9.20\"", "not-exportable", "would delete an export"},
        {"vocab_size", "36", "unlike-stock", "vocab_size of 36"},
        {"rms_norm_eps", "1e-6", "unlike-stock", "rms_norm_eps of 1e-06"},
        {"rope_theta", "1e6", "unlike-stock", "rope_theta of 1e+06"},
        {"rope_theta", NULL, "unlike-stock", "does not state"},
        {"rope_scaling", NULL, "unlike-stock", "rope scaling none"},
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
                   "factor of 32");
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
    expect_exit(to_q4nx("pack", "--like=nowhere"), 4);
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
    move_file("pack", "tuned/stock");
    expect_exit(packtool("batch", "tuned", "--like=stock", "--force", "-o", "stock"), 4);
    expect_contains(packtool("batch", "tuned", "--like=stock", "--force", "-o", ".")->err, "bad-output");
    expect_text(list_files("stock"), "config.json model.q4nx");
    expect_bytes(read_file("stock/model.q4nx"), weights);
    expect_exit(packtool("export", "tuned/stock", "--like=stock", "-o", "stock2"), 0);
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

RUN(CASE(without_a_stock_model_fastflowlm_leaves_the_folder_alone),
    CASE(the_tokenizers_config_gets_every_id_that_ends_a_turn),
    CASE(a_list_of_templates_gives_its_default_as_a_file), CASE(a_tokenizer_is_needed_and_must_fit),
    CASE(what_no_runtime_computes_is_refused), CASE(a_model_that_has_no_place_in_the_file_is_refused),
    CASE(options_that_do_not_go_with_q4nx_are_refused), CASE(the_stock_model_gives_its_config_and_kernels),
    CASE(a_stock_model_whose_kernels_would_compute_something_else_is_refused),
    CASE(the_ropes_settings_are_compared_as_edited), CASE(a_stock_model_with_other_chunks_or_none_is_refused),
    CASE(fastflowlm_needs_a_chat_template), CASE(nothing_is_written_into_the_stock_folder),
    CASE(a_batch_converts_again_when_the_stock_model_changes))
