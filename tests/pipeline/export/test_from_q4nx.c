/* A q4nx pack goes to GGUF and to transformers, though its config was written for neither. */
#include "tests/pipeline/export/q4nx.h"

static struct q4nx_pack runnable(const char *family, enum q4nx_kind kind)
{
    struct q4nx_options options = q4nx_tiny_options(family, kind);
    options.design.head_size = options.design.width / options.design.heads;
    options.design.tied = true;
    return q4nx_build(&options);
}

TEST(the_values_are_kept_and_so_is_the_quantised_head)
{
    static const struct {
        const char *family;
        enum q4nx_kind kind;
        const char *planned;
    } rows[] = {
        {"llama", Q4NX_AFFINE, "Q4_1 exact"},
        {"qwen2", Q4NX_SIGNED, "Q4_0 exact"},
        {"qwen3", Q4NX_INT8, "Q8_0 exact"},
        {"qwen3", Q4NX_K, "F32 exact"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s %s", rows[i].family, rows[i].planned);
        struct q4nx_pack pack = runnable(rows[i].family, rows[i].kind);
        expect_exit(packtool("import", written(&pack), "-o", "m.pack"), 0);
        struct command *command = expect_exit(to_gguf(i % 2 ? "m.pack" : "pack", "--exact"), 0);
        expect_text(planned(command, "blk.0.attn_q.weight"), rows[i].planned);
        expect_text(planned(command, "output.weight"), rows[i].planned);
        expect_exit(packtool("diff", "pack", GGUF), 0);
        expect_exit(to_folder(i % 2 ? "pack" : "m.pack", "--exact"), 0);
        expect_equal_values("pack", FOLDER, NULL);
        expect_text(config_of("tie_word_embeddings"), "false");
    }
}

TEST(the_early_zero_point_chunks_are_doubted)
{
    struct q4nx_pack pack = runnable("qwen3", Q4NX_ZERO_POINT);
    expect_exit(packtool("import", written(&pack), "-o", "m.pack"), 0);
    expect_refused(to_gguf("pack", NULL), 3, "odd-codes", "zero-point chunks");
    expect_refused(to_folder("m.pack", NULL), 3, "odd-codes", "zero-point chunks");
    expect_exit(to_folder("pack", "--exact", "--allow=odd-codes"), 0);
    expect_equal_values("pack", FOLDER, NULL);
}

TEST(a_foreign_codec_is_no_fault_of_an_export)
{
    struct q4nx_pack pack = runnable("qwen3", Q4NX_SIGNED);
    write_chat_tokenizer(written(&pack));
    expect_codes(verify("pack"), "foreign-codec");
    expect_written(to_q4nx("pack", "--strict"));
    expect_clean(verify(FOLDER));
}

TEST(a_published_config_is_put_right)
{
    struct q4nx_pack pack = runnable("qwen3", Q4NX_AFFINE);
    set_config(&pack.model, "architectures", "[\"LlamaForCausalLM\"]");
    set_config(&pack.model, "addr_qk", "9216");
    set_config(&pack.model, "flm_version", "\"0.9.22\"");
    set_config(&pack.model, "eos_token_id", NULL);
    write_tokenizer(written(&pack), 3, "{'eos_token':'<end>','eos_token_id':[3,5]}");
    expect_written(to_folder("pack", NULL));
    expect_text(config_of("architectures.0"), "Qwen3ForCausalLM");
    expect_text(config_of("eos_token_id"), "[3,5]");
    expect(!config_of("addr_qk") && !config_of("flm_version"));
    expect_exit(as_gguf("pack", "--allow=ignored-setting"), 0);
    expect_text(key_of(GGUF, "tokenizer.ggml.eot_token_id"), "5");
}

TEST(what_fastflowlm_has_built_in_is_not_guessed)
{
    const char *keys[] = {"rope_theta", "rms_norm_eps"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        struct q4nx_pack pack = runnable("qwen2", Q4NX_SIGNED);
        set_config(&pack.model, keys[i], NULL);
        expect_clean(verify(written(&pack)));
        expect_refused(to_gguf("pack", NULL), 3, "not-exportable", text("does not state %s", keys[i]));
        expect_refused(to_folder("pack", NULL), 3, "not-exportable", keys[i]);
    }
    remove_tree("pack/config.json");
    expect_contains(expect_exit(to_gguf("pack", NULL), 3)->out, "Copy the stock model's config.json");
}

TEST(the_table_of_divisors_shows_the_ropes_scaling)
{
    struct design design = npu_design("llama");
    design.head_size = 64;
    struct model model = npu_model(&design);
    const char *usual = "{\"rope_type\":\"llama3\",\"factor\":8.0,\"low_freq_factor\":1.0,\"high_freq_"
                        "factor\":4.0,\"original_max_position_embeddings\":8192}";
    set_config(&model, "rope_scaling", usual);
    write_npu_model(&model);
    expect_written(to_gguf("pack", NULL));
    struct bytes divisors = values_of(measure(GGUF), "rope_freqs.weight");
    expect_written(to_q4nx("pack", NULL));
    move_file(FOLDER, "npu");

    edit_text("npu/config.json", "\"factor\": 8.0", "\"factor\": 32.0");
    expect_refused(to_gguf("npu", NULL), 3, "not-exportable",
                   "is not the table that config.json's rope gives");
    edit_text("npu/config.json", "rope_scaling", "unread");
    expect_written(to_gguf("npu", NULL));
    expect_bytes(values_of(measure(GGUF), "rope_freqs.weight"), divisors);
    expect_written(to_folder("npu", NULL));
    expect_text(config_of("rope_scaling.factor"), "8");
    expect(!type_of(measure(FOLDER), "rope_freqs.weight"));
    edit_text("npu/config.json", "250000", "10000");
    expect_refused(to_folder("npu", NULL), 3, "not-exportable", "is not the table");
}

RUN(CASE(the_values_are_kept_and_so_is_the_quantised_head), CASE(the_early_zero_point_chunks_are_doubted),
    CASE(a_foreign_codec_is_no_fault_of_an_export), CASE(a_published_config_is_put_right),
    CASE(what_fastflowlm_has_built_in_is_not_guessed), CASE(the_table_of_divisors_shows_the_ropes_scaling))
