/* The config and the tokenizer of a q4nx export, and what it refuses. */
#include "tests/pipeline/export/q4nx.h"

#define TOKENIZER "tokenizer_config.json"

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

    edit_text("pack/config.json", "{", "{\"eos_token_id\":2,\"bos_token_id\":5,");
    expect_written(to_q4nx("pack", NULL));
    expect_text(member_of(TOKENIZER, "eos_token_id"), "[3,4,2,6]");

    expect_written(to_q4nx("pack", "--set=eos_token_id=7", "--set=bos_token_id=4"));
    expect_text(member_of(TOKENIZER, "eos_token_id"), "[7]");
    expect_text(member_of(TOKENIZER, "bos_token_id"), "4");
    expect_text(member_of(TOKENIZER, "bos_token"), "<4>");
    small_model("qwen3");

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
        {"qwen3", "rope_parameters", "{\"rope_theta\":1e6}", "rope_theta and rope_parameters disagree"},
        {"qwen3", "rope_parameters", "{\"full_attention\":{\"rope_theta\":1e6}}",
         "has a rope for full_attention"},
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
    set_config(&model, "rope_scaling", NULL);
    set_config(&model, "rope_theta", NULL);
    write_npu_model(&model);
    expect_contains(expect_written(to_q4nx("pack", NULL))->out, "states no rope_theta, so the base is 10000");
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

RUN(CASE(without_a_stock_model_fastflowlm_leaves_the_folder_alone),
    CASE(the_tokenizers_config_gets_every_id_that_ends_a_turn),
    CASE(a_list_of_templates_gives_its_default_as_a_file), CASE(a_tokenizer_is_needed_and_must_fit),
    CASE(what_no_runtime_computes_is_refused), CASE(a_model_that_has_no_place_in_the_file_is_refused),
    CASE(options_that_do_not_go_with_q4nx_are_refused))
