/* Where each value goes: names, row orders, transposes, joins and stacks. */
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/pipeline/export/exports.h"

static struct bytes stored_bytes(const struct outcome *outcome, const struct pt_tensor *tensor)
{
    const struct pt_range *range =
        pt_segment_of_tensor(&outcome->pack.map, pt_pack_index_of(&outcome->pack, tensor))->parts;
    struct bytes bytes = {0};
    add_bytes(&bytes, NULL, range->size);
    expect(pt_file_read(&outcome->pack.map.files.items[range->file], range->offset, bytes.data, bytes.size,
                        outcome->pack.findings));
    return bytes;
}

/* The same stored names, shapes, types and bytes. */
static void expect_same_tensors(const char *found_path, const char *expected_path)
{
    const struct outcome *found = expect_clean(measure(found_path));
    const struct outcome *expected = measure(expected_path);
    expect_count(found->pack.stored_tensor_count, expected->pack.stored_tensor_count);
    for (size_t i = 0; i < expected->pack.tensors.count; i++) {
        const struct pt_tensor *wanted = &expected->pack.tensors.items[i];
        const struct pt_tensor *tensor = pt_pack_find(&found->pack, wanted->name);
        expect(tensor && pt_shape_equal(tensor->shape, wanted->shape) && tensor->type == wanted->type);
        expect_text(tensor->stored_name, wanted->stored_name);
        expect_bytes(stored_bytes(found, tensor), stored_bytes(expected, wanted));
    }
}

static void write_converted(const struct design *design, const struct model *model)
{
    struct gguf gguf = convert_to_gguf(design, model);
    const char *architecture = gguf.keys[0].string;
    set_gguf_u32(&gguf, text("%s.context_length", architecture), design->positions);
    set_gguf_key(&gguf, (struct gguf_key){text("%s.attention.layer_norm%s_epsilon", architecture,
                                               pt_equal(architecture, "gpt2") ? "" : "_rms"),
                                          GGUF_F32, .bits = bits_of(1e-5F)});
    remove_gguf_key(&gguf, "tokenizer.ggml.tokens");
    set_gguf_string(&gguf, "tokenizer.ggml.model", "none");
    write_gguf("converted.gguf", &gguf);
}

static void check_both_ways(const struct design *design, const char *threads)
{
    struct model model = build_model(design);
    write_model(&model);
    write_converted(design, &model);
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    expect_exit(packtool("import", "converted.gguf", "-o", "g.pack"), 0);
    const char *const sources[] = {"pack", "m.pack", "converted.gguf", "g.pack"};
    for (size_t i = 0; i < COUNT(sources); i++) {
        expect_exit(to_gguf(sources[i], "--threads", threads), 0);
        expect_same_tensors(GGUF, "converted.gguf");
        expect_written(to_folder(sources[i], "--threads", threads));
        expect_same_tensors(FOLDER, "pack");
    }
}

TEST(each_family_matches_the_converter_from_any_source)
{
    const char *const families[] = {"llama", "mistral", "qwen2", "qwen3", "gpt2"};
    for (size_t i = 0; i < COUNT(families); i++) {
        begin_row("%s", families[i]);
        struct design design = runnable_design(families[i]);
        design.attention_bias = design.mlp_bias = i == 0;
        check_both_ways(&design, "1");
    }
}

TEST(slabs_that_end_inside_rows_and_heads)
{
    struct design design = runnable_design("llama");
    design.width = 1056;
    design.head_size = 74;
    design.layers = 1;
    design.matrix_type = "F16";
    check_both_ways(&design, "3");

    begin_row("a transpose of more than one band");
    design = runnable_design("gpt2");
    design.mlp_width = 22000;
    design.layers = 1;
    check_both_ways(&design, "3");
}

TEST(any_prefix_gives_the_same_gguf_tensors_and_stays_in_a_folder)
{
    struct design design = runnable_design("llama");
    design.tied = true;
    design.prefix = "";
    struct model model = build_model(&design);
    write_model(&model);
    write_converted(&design, &model);
    expect_written(to_gguf("pack", NULL));
    expect_same_tensors(GGUF, "converted.gguf");
    expect(planned(expect_written(to_folder("pack", NULL)), "layers.0.mlp.up_proj.weight"));
}

TEST(blocks_with_a_pending_transpose)
{
    struct design design = runnable_design("gpt2");
    struct model model = build_model(&design);
    write_converted(&design, &model);
    expect_written(
        packtool("export", "converted.gguf", "--to", "gguf", "--type", "q8_0", "-o", GGUF, "--json"));
    move_file(GGUF, "q8.gguf");
    expect_text(planned(expect_written(to_gguf("q8.gguf", "--exact")), "blk.1.ffn_up.weight"), "Q8_0 exact");
    expect_same_tensors(GGUF, "q8.gguf");
    expect_written(to_gguf("q8.gguf", "--type", "f32"));
    expect_equal_values(GGUF, "q8.gguf", NULL);
    expect_written(to_folder("q8.gguf", "--exact"));
    expect_equal_values(FOLDER, "q8.gguf", NULL);
}

TEST(a_stack_of_transposed_experts)
{
    struct model model = {0};
    struct scaled layer =
        random_scaled("up", (struct scaled){(uint64_t)3 * 70, 96, 1, 32, "F4", .scale_type = "F8_E8M0"});
    add_experts(&model, "experts.gate_up_proj", &layer, 3);
    set_config(&model, "quantization_config", "{\"quant_method\": \"mxfp4\"}");
    set_config(&model, "model_type", "\"unheard-of\"");
    write_model(&model);
    expect_text(planned(expect_written(to_folder("pack", NULL)), "experts.gate_up_proj"), "F16 exact");
    expect_equal_values(FOLDER, "pack", NULL);
    expect_text(config_of("quantization_config"), NULL);
}

/* Phi-3 as EXL3 has it: padded, its projections apart, and some cut into ranks. */
static struct model trellis_model(const char *family)
{
    struct design design = runnable_design("llama");
    design.width = 192;
    design.mlp_width = 4300;
    design.layers = 1;
    struct model model = build_model(&design);
    const struct {
        const char *module;
        uint64_t rows, columns;
    } layers[] = {{"self_attn.q_proj", 256, 256},
                  {"self_attn.k_proj", 128, 256},
                  {"mlp.up_proj", 4352, 256},
                  {"mlp.down_proj", 256, 4352}};
    for (size_t i = 0; i < COUNT(layers); i++) {
        const char *module = text("model.layers.0.%s", layers[i].module);
        remove_tensor(&model, text("%s.weight", module));
        add_trellis(&model, module, (struct trellis){layers[i].rows, layers[i].columns, .rate = 32});
    }
    set_config(&model, "quantization_config", EXL3_CONFIG);
    set_config(&model, "model_type", text("\"%s\"", family));
    return model;
}

TEST(a_padded_trellis_in_rope_order)
{
    struct model model = trellis_model("llama");
    for (int cut = 0; cut < 2; cut++) {
        write_model(&model);
        expect_text(planned(expect_written(to_gguf("pack", "--exact")), "blk.0.attn_q.weight"), "F32 exact");
        expect_equal_values(GGUF, "pack", NULL);
        if (!cut) {
            cut_into_ranks(&model, "model.layers.0.mlp.up_proj", 0, 2);
            cut_into_ranks(&model, "model.layers.0.mlp.down_proj", 1, 2);
        }
    }
}

TEST(an_exl3_folder_is_accounted_for_as_any_checkpoint)
{
    struct model model = trellis_model("llama");
    write_model(&model);
    write_text("pack/generation_config.json", "{\"top_k\": 7}");
    write_text("pack/tokenizer.json", "{}");
    expect_exit(to_folder("pack", NULL), 0);
    expect_same_files(FOLDER "/generation_config.json", "pack/generation_config.json");
    expect_same_files(FOLDER "/tokenizer.json", "pack/tokenizer.json");
    expect_written(to_gguf("pack", NULL));

    write_text("pack/adapter_config.json", "{\"peft_type\": \"LORA\"}");
    struct model adapter = {0};
    add_tensor(&adapter, "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight", "F32",
               SHAPE(2, 192));
    write_safetensors("pack/adapter_model.safetensors", &adapter);
    expect_refused(to_gguf("pack", NULL), 3, "unmerged-adapter", "either these weights or");
}

TEST(a_trellis_is_f16_unless_that_overflows)
{
    struct model model = trellis_model("llama");
    write_model(&model);
    expect_text(planned(expect_written(to_gguf("pack", NULL)), "blk.0.attn_k.weight"), "F16 rounded");
    store_number(find_tensor(&model, "model.layers.0.self_attn.k_proj.suh")->data, 2, 0x7000);
    store_number(find_tensor(&model, "model.layers.0.self_attn.k_proj.svh")->data, 2, 0x7000);
    write_model(&model);
    expect_text(planned(expect_written(to_gguf("pack", NULL)), "blk.0.attn_k.weight"), "BF16 rounded");
}

static void expect_joined(const char *output, const char *fused, const char *const *parts)
{
    struct bytes expected = {0};
    for (const struct outcome *source = measure("pack"); *parts; parts++) {
        struct bytes part = values_of(source, text("model.layers.0.%s_proj.weight", *parts));
        add_bytes(&expected, part.data, part.size);
    }
    expect_bytes(values_of(expect_clean(measure(output)), text("model.layers.0.%s_proj.weight", fused)),
                 expected);
}

TEST(phi3s_projections_are_joined)
{
    struct model model = trellis_model("phi3");
    write_model(&model);
    for (int gguf = 0; gguf < 2; gguf++) {
        expect_written(gguf ? to_gguf("pack", "--exact") : to_folder("pack", "--exact"));
        expect_joined(gguf ? GGUF : FOLDER, "self_attn.qkv",
                      ARGUMENTS("self_attn.q", "self_attn.k", "self_attn.v"));
        expect_joined(gguf ? GGUF : FOLDER, "mlp.gate_up", ARGUMENTS("mlp.gate", "mlp.up"));
    }
}

static struct model gemma_model(void)
{
    struct design design = runnable_design("llama");
    design.vector_type = "F16";
    design.tied = true;
    struct model model = build_model(&design);
    for (unsigned layer = 0; layer < design.layers; layer++) {
        add_tensor(&model, text("model.layers.%u.pre_feedforward_layernorm.weight", layer), "F16", SHAPE(96));
        add_tensor(&model, text("model.layers.%u.post_feedforward_layernorm.weight", layer), "F16",
                   SHAPE(96));
    }
    set_config(&model, "model_type", "\"gemma2\"");
    set_config(&model, "query_pre_attn_scalar", "32");
    return model;
}

TEST(gemmas_gains_hold_one_more_in_gguf)
{
    struct model model = gemma_model();
    uint8_t *gains = find_tensor(&model, "model.norm.weight")->data;
    memset(gains, 0, 2 * (size_t)96);
    store_number(gains, 2, 0x3400);
    write_model(&model);
    expect_text(planned(expect_written(to_gguf("pack", "--exact")), "output_norm.weight"), "F32 exact");
    const struct outcome *exported = measure(GGUF);
    expect_count(
        load_number(stored_bytes(exported, pt_pack_find(&exported->pack, "model.norm.weight")).data, 4),
        bits_of(1.25F));
    move_file(GGUF, "gemma.gguf");
    expect_written(to_gguf("gemma.gguf", "--exact"));
    expect_same_tensors(GGUF, "gemma.gguf");
    expect_written(to_folder("gemma.gguf", "--exact"));
    expect_equal_values(FOLDER, "pack", "model.norm.weight");

    name_row("a gain below float32's last place at 1");
    store_number(gains, 2, 1);
    write_model(&model);
    expect_text(planned(expect_written(to_gguf("pack", "--exact")), "output_norm.weight"), "F32 rounded");
}

TEST(the_head)
{
    struct model model = gemma_model();
    struct tensor head = *find_tensor(&model, "model.embed_tokens.weight");
    head.name = "lm_head.weight";
    append_tensor(&model, head);
    write_model(&model);
    struct command *command = expect_written(to_gguf("pack", NULL));
    expect_text(planned(command, "output.weight"), NULL);
    expect_json(command, "export.left_out.0.name", "lm_head.weight");
    set_config(&model, "tie_word_embeddings", "false");
    write_model(&model);
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "is not tied to the embedding");

    name_row("a tied pack that stores only its head");
    set_config(&model, "tie_word_embeddings", "true");
    remove_tensor(&model, "model.embed_tokens.weight");
    write_model(&model);
    expect(planned(expect_written(to_gguf("pack", NULL)), "token_embd.weight"));

    name_row("a classifier");
    struct design design = runnable_design("llama");
    model = build_model(&design);
    remove_tensor(&model, "lm_head.weight");
    set_config(&model, "architectures", "[\"LlamaForSequenceClassification\"]");
    write_model(&model);
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "has no language model head");
    expect_written(to_folder("pack", NULL));
}

TEST(a_bias_that_the_config_switches_off_is_refused)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    add_tensor(&model, "model.layers.0.self_attn.rotary_emb.inv_freq", "F32", SHAPE(16));
    write_model(&model);
    expect_lacks(expect_written(to_gguf("pack", NULL))->out, "left-out");
    add_tensor(&model, "model.layers.0.self_attn.q_proj.bias", "F32", SHAPE(192));
    write_model(&model);
    expect_refused(to_gguf("pack", NULL), 3, "dropped-tensor", "q_proj.bias has no place");
    expect_text(planned(expect_exit(to_gguf("pack", "--allow=dropped-tensor"), 0), "blk.0.attn_q.bias"),
                NULL);
}

TEST(biases_that_gguf_lacks_become_zeros)
{
    struct design design = runnable_design("llama");
    design.attention_bias = true;
    struct model model = build_model(&design);
    remove_tensor(&model, "model.layers.1.self_attn.o_proj.bias");
    write_converted(&design, &model);
    expect_written(to_folder("converted.gguf", "--type", "bf16"));
    expect_text(config_of("attention_bias"), "true");
    expect_text(config_of("mlp_bias"), "false");
    struct bytes zeros = {0};
    add_bytes(&zeros, NULL, 96 * sizeof(float));
    expect_bytes(values_of(expect_clean(measure(FOLDER)), "model.layers.1.self_attn.o_proj.bias"), zeros);
}

RUN(CASE(each_family_matches_the_converter_from_any_source), CASE(slabs_that_end_inside_rows_and_heads),
    CASE(any_prefix_gives_the_same_gguf_tensors_and_stays_in_a_folder), CASE(blocks_with_a_pending_transpose),
    CASE(a_stack_of_transposed_experts), CASE(a_padded_trellis_in_rope_order),
    CASE(an_exl3_folder_is_accounted_for_as_any_checkpoint), CASE(a_trellis_is_f16_unless_that_overflows),
    CASE(phi3s_projections_are_joined), CASE(gemmas_gains_hold_one_more_in_gguf), CASE(the_head),
    CASE(a_bias_that_the_config_switches_off_is_refused), CASE(biases_that_gguf_lacks_become_zeros))
