/* Merging an adapter, against sums that the test takes itself. */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/pipeline/export/adapters.h"
#include "tests/pipeline/export/quantising.h"
#include "tests/pipeline/export/toy.h"

#define SIZES "`derived`: {`Two`: 2, `Three`: 3, `Four`: 4, `Six`: 6, `Eight`: 8},"
#define DOWN "model.layers.2.mlp.down_proj"
#define VALUE "model.layers.0.self_attn.v_proj"

static void expect_near_merged(struct command *command)
{
    expect_written(command);
    expect_exit(packtool("diff", FOLDER, "merged", "--tolerance", "1e-6"), 0);
}

TEST(each_module_has_the_scale_that_its_config_gives)
{
    static const struct {
        const char *key, *json;
        float query, down; /* the scales, at ranks 4 and 16 */
    } rows[] = {
        {"use_rslora", "false", 1.5F, 0.375F},
        {"use_rslora", "true", 3, 1.5F},
        {"lora_alpha", "0.5", 0.125F, 0.03125F},
        {"lora_alpha", NULL, 2, 0.5F},
        {"alpha_pattern", "{\"q_proj\": 2}", 0.5F, 0.375F},
        {"alpha_pattern", "{\"_proj\": 2, \"layers.2.self_attn.q_proj\": 2}", 1.5F, 0.375F},
        {"alpha_pattern", "{\"^model.layers.1.*\": 1, \"q_proj\": 2}", 0.25F, 0.375F},
        {"alpha_pattern", "{\"layers\\\\.\\\\d+\\\\.(?:mlp|other)\\\\..*?\": 32}", 1.5F, 2},
        {"alpha_pattern", "{\"[01].self.attn.\\\\w{1,6}\": 8}", 2, 0.375F},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s %s", rows[i].key, rows[i].json);
        struct lora lora = lora_for(tiny_design("qwen3"));
        set_config(&lora.adapter, "r", "4");
        set_config(&lora.adapter, "rank_pattern", "{\"down_proj\": 16}");
        set_config(&lora.adapter, rows[i].key, rows[i].json);
        adapt(&lora, (struct lora_module){QUERY, 4, .scale = rows[i].query});
        adapt(&lora, (struct lora_module){DOWN, 16, .scale = rows[i].down});
        expect_merged(merge(&lora, NULL));
    }
}

TEST(the_family_says_which_way_a_matrix_lies)
{
    struct lora lora = lora_for(tiny_design("gpt2"));
    adapt(&lora, (struct lora_module){"h.1.attn.c_proj", .inputs_first = true}); /* it is square */
    for (size_t i = 0; i < lora.adapter.count; i++)
        lora.adapter.tensors[i].name = replaced(lora.adapter.tensors[i].name, PEFT, PEFT "transformer.");
    expect_merged(merge(&lora, NULL));

    edit_text("pack/config.json", "\"gpt2\"", "\"other\"");
    set_config(&lora.adapter, "fan_in_fan_out", "true");
    expect_merged(merge(&lora, NULL));
    set_config(&lora.adapter, "fan_in_fan_out", "false");
    adapt(&lora, (struct lora_module){"h.0.mlp.c_fc", .inputs_first = true});
    expect_merged(merge(&lora, NULL));
}

TEST(dora_gives_each_output_its_length)
{
    struct lora lora = lora_for(tiny_design("llama"));
    set_config(&lora.adapter, "use_dora", "true");
    adapt(&lora, (struct lora_module){QUERY, .is_dora = true});
    adapt(&lora, (struct lora_module){EMBEDDING, .is_embedding = true, .is_dora = true});
    expect_near_merged(merge(&lora, NULL));

    lora = lora_for(tiny_design("gpt2"));
    set_config(&lora.adapter, "use_dora", "true");
    adapt(&lora, (struct lora_module){"h.2.mlp.c_proj", .inputs_first = true, .is_dora = true});
    expect_near_merged(merge(&lora, NULL));
}

TEST(any_output_is_that_of_the_merged_model)
{
    static const char *const options[] = {"--type=auto", "--type=q8_0", "--type=q4_k_m", "--bits=5",
                                          "--cpu=portable"};
    struct design design = wide_design();
    design.vocabulary = 1100; /* several slabs, whose chunks end within rows */
    design.mlp_width = 352;
    struct lora lora = lora_for(design);
    adapt_layers(&lora, design.layers, "self_attn.k_proj");
    adapt_layers(&lora, design.layers, "mlp.down_proj");
    adapt(&lora, (struct lora_module){EMBEDDING, .is_embedding = true});
    save_whole(&lora, "model.norm.weight", "model.norm.weight", SHAPE(design.width));
    write_both(&lora);
    for (size_t i = 0; i < COUNT(options); i++) {
        name_row("%s", options[i]);
        expect_written(to_gguf("merged", options[i], "--set=general.name=m"));
        move_file(GGUF, "expected.gguf");
        expect_written(to_gguf("pack", ADAPTER, options[i], "--threads=3", "--set=general.name=m"));
        expect_same_files(GGUF, "expected.gguf");
    }
    expect_exit(packtool("export", "pack", ADAPTER, "--no-tokenizer", "--type=f32,q8_0", "-o", "{type}.gguf"),
                0);
    expect_written(to_gguf("merged", "--type=q8_0"));
    expect_equal_values("q8_0.gguf", GGUF, NULL);
}

TEST(a_merged_tensor_keeps_its_float_type_unless_that_must_be_exact)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    expect_written(to_folder("pack", "--type=bf16"));
    move_file(FOLDER, "narrow");
    struct command *command = expect_written(to_folder("narrow", ADAPTER));
    expect_text(planned(command, QUERY ".weight"), "BF16 rounded");
    expect_text(planned(command, VALUE ".weight"), "BF16 exact");
    expect_json(command, "adapter.adapted_weights", "1");
    expect_merged(to_folder("narrow", ADAPTER, "--exact"));
    expect_refused(to_folder("narrow", ADAPTER, "--exact", "--type=bf16"), 3, "would-round",
                   "computed in float32");
}

TEST(the_base_may_be_in_any_format)
{
    for (const char *const *family = (const char *const[]){"llama", "gpt2", NULL}; *family; family++) {
        begin_row("%s", *family);
        bool is_gpt2 = strcmp(*family, "gpt2") == 0;
        struct lora lora = lora_for(runnable_design(*family));
        const char *module = is_gpt2 ? "h.1.attn.c_attn" : QUERY;
        /* Each row's largest value is 127 steps of 2^-8, so Q8_0 holds them all. */
        struct tensor *matrix = find_tensor(&lora.merged, text("%s.weight", module));
        uint64_t columns = matrix->shape.dims[1];
        for (uint64_t i = 0; i < shape_elements(matrix->shape); i++)
            ((float *)matrix->data)[i] =
                (is_gpt2 ? i / columns : i) % 32 == 0 ? 127.0F / 256 : ((float *)matrix->data)[i];
        write_model(&lora.merged);
        adapt(&lora, (struct lora_module){module, .inputs_first = is_gpt2});
        write_both(&lora);
        expect_written(to_gguf("pack", "--tensor-type=blk.1.attn_q=q8_0"));
        move_file(GGUF, "base.gguf");
        expect_clean(import("base.gguf", "base.pack"));
        expect_written(to_gguf("merged", NULL));
        move_file(GGUF, "expected.gguf");
        for (const char *const *base = (const char *const[]){"base.gguf", "base.pack", NULL}; *base; base++) {
            struct command *command = expect_written(to_gguf(*base, ADAPTER));
            expect_contains(planned(command, is_gpt2 ? "blk.1.attn_qkv.weight" : "blk.1.attn_q.weight"),
                            "F16");
            expect_contains(key_of(GGUF, "general.name"), "pack + ");
            expect_written(to_gguf(*base, ADAPTER, "--type=f32"));
            expect_equal_values(GGUF, "expected.gguf", NULL);
        }
    }
}

TEST(codes_are_decoded_and_not_carried)
{
    struct design design = runnable_design("llama");
    struct model base = build_model(&design);
    struct lora lora = begin_lora(&base);
    struct affine layer =
        random_affine("q", (struct affine){.rows = 192, .columns = 96, .group = 32, .bits = 4});
    remove_tensor(&base, QUERY ".weight");
    find_tensor(&lora.merged, QUERY ".weight")->data = (uint8_t *)add_gptq(&base, QUERY, &layer, 2).values;
    set_config(&base, "quantization_config", gptq_config(&layer, 2));
    write_model(&base);
    adapt(&lora, (struct lora_module){.name = QUERY});
    expect_near_merged(merge(&lora, "--type=f32"));
    expect_contains(planned(expect_written(to_gguf("pack", ADAPTER)), "blk.1.attn_q.weight"), "F16");
}

TEST(tied_tables_part_only_where_they_come_to_differ)
{
    struct shape shape = SHAPE(37, 96);
    struct lora lora = tied_lora();
    struct tensor head = *find_tensor(&lora.merged, EMBEDDING ".weight");
    head.name = "lm_head.weight";
    head.data = copy_bytes(head.data, head.size).data;
    append_tensor(&lora.merged, head);
    set_config(&lora.merged, "tie_word_embeddings", "false");
    adapt(&lora, (struct lora_module){EMBEDDING, .is_embedding = true});
    expect_merged(merge(&lora, NULL));
    expect_text(config_of("tie_word_embeddings"), "false");
    adapt(&lora, (struct lora_module){.name = "lm_head"});
    expect_merged(merge(&lora, NULL));
    expect_written(to_gguf("pack", NULL));
    move_file(GGUF, "base.gguf");
    expect_json(expect_written(to_gguf("base.gguf", ADAPTER)), "adapter.untied", "true");
    expect_equal_values(GGUF, "merged", NULL);

    lora = tied_lora();
    save_whole(&lora, EMBEDDING ".weight", EMBEDDING ".weight", shape);
    expect_merged(merge(&lora, NULL));
    expect_text(config_of("tie_word_embeddings"), "true");
    set_config(&lora.adapter, "modules_to_save", "[\"embed_tokens\"]");
    expect_written(merge(&lora, NULL));
    expect_bytes(values_of(measure(FOLDER), "lm_head.weight"),
                 values_of(measure("pack"), EMBEDDING ".weight"));

    struct tensor twin = *find_tensor(&lora.adapter, PEFT EMBEDDING ".weight");
    twin.name = PEFT "lm_head.weight";
    append_tensor(&lora.adapter, twin);
    set_config(&lora.adapter, "modules_to_save", "[\"embed_tokens\", \"lm_head\"]");
    expect_merged(merge(&lora, NULL));
}

TEST(trained_rows_replace_those_of_both_tied_tables)
{
    struct lora lora = tied_lora();
    const struct tensor *rows = make_exact(add_tensor(
        &lora.adapter, PEFT EMBEDDING ".token_adapter.trainable_tokens_delta", "F32", SHAPE(2, 96)));
    uint8_t *table = find_tensor(&lora.merged, EMBEDDING ".weight")->data;
    size_t row = 96 * sizeof(float);
    memcpy(table + 36 * row, rows->data, row);
    memcpy(table + 5 * row, rows->data + row, row);
    set_config(&lora.adapter, "trainable_token_indices", "[36, 5]");
    expect_merged(merge(&lora, NULL));
    set_config(&lora.adapter, "trainable_token_indices", "{\"embed_tokens\": [37, 5]}");
    expect_refused(merge(&lora, NULL), 3, "wrong-adapter", "for token 37");
    set_config(&lora.adapter, "trainable_token_indices", "[36]");
    expect_refused(merge(&lora, NULL), 1, "bad-adapter", "does not list a token for each row");
}

static void write_words(const char *folder, unsigned count)
{
    struct bytes words = {0};
    for (unsigned i = 0; i < count; i++)
        add_text(&words, "%s\"w%u\": %u", i ? ", " : "", i, i);
    write_text(text("%s/tokenizer.json", folder),
               text("{\"model\": {\"type\": \"BPE\", \"vocab\": {%s}, \"merges\": []}}", (char *)words.data));
}

TEST(the_vocabulary_follows_the_saved_tables)
{
    struct lora lora = lora_for(runnable_design("llama"));
    write_words("pack", 37);
    save_whole(&lora, EMBEDDING ".weight", EMBEDDING ".base_layer.weight", SHAPE(41, 96));
    adapt(&lora, (struct lora_module){EMBEDDING, .is_embedding = true});
    expect_refused(merge(&lora, NULL), 3, "wrong-adapter", "lm_head.weight has shape [37, 96]");
    expect_refused(merge(&lora, "--no-family-rules"), 3, "wrong-adapter",
                   "has 37 rows, but the adapter has 41 tokens");
    save_whole(&lora, "lm_head.weight", "lm_head.weight", SHAPE(41, 96));
    set_config(&lora.merged, "vocab_size", "41");
    expect_refused(merge(&lora, NULL), 3, "dropped-file", "4 more tokens");
    write_words("lora", 41);
    expect_merged(to_folder("pack", ADAPTER));
    expect_text(config_of("vocab_size"), "41");
    expect_same_files(FOLDER "/tokenizer.json", "lora/tokenizer.json");

    expect_written(to_gguf("pack", NULL));
    move_file(GGUF, "base.gguf");
    expect_written(to_gguf("base.gguf", ADAPTER));
    expect_text(key_of(GGUF, "llama.vocab_size"), "41");
    expect_equal_values(GGUF, "merged", NULL);
}

TEST(a_new_head_makes_a_classifier)
{
    struct lora lora = usual_lora();
    save_whole(&lora, "score.weight", "score.weight", SHAPE(5, 96));
    set_config(&lora.adapter, "modules_to_save", "[\"classifier\", \"score\"]");
    expect_refused(merge(&lora, NULL), 3, "unsupported-adapter", "has no task_type");
    set_config(&lora.adapter, "task_type", "\"SEQ_CLS\"");
    edit_text("pack/config.json", "{", "{\"architectures\": [\"LlamaForCausalLM\"],");
    expect_merged(merge(&lora, NULL));
    expect_text(config_of("architectures"), "[\"LlamaForSequenceClassification\"]");
    expect_text(config_of("id2label.4"), "LABEL_4");
    write_text("lora/config.json", "{\"label2id\": {\"e\": 4}, \"id2label\": {\"0\": \"a\", \"1\": \"b\", "
                                   "\"2\": \"c\", \"3\": \"d\", \"4\": \"e\"}}");
    expect_merged(to_folder("pack", ADAPTER));
    expect_text(config_of("label2id.e"), "4");
}

TEST(a_body_that_gains_a_head_gets_the_prefix_of_a_whole_model)
{
    struct design design = runnable_design("qwen3");
    struct model base = build_model(&design);
    remove_tensor(&base, "lm_head.weight");
    set_config(&base, "architectures", "[\"Qwen3Model\"]");
    struct lora lora = begin_lora(&base);
    for (size_t i = 0; i < base.count; i++)
        base.tensors[i].name += strlen("model.");
    write_model(&base);
    save_whole(&lora, "score.weight", "score.weight", SHAPE(5, 96));
    set_config(&lora.adapter, "modules_to_save", "[\"score\"]");
    set_config(&lora.adapter, "task_type", "\"SEQ_CLS\"");
    expect_written(merge(&lora, NULL));
    expect(pt_pack_find(&measure(FOLDER)->pack, "model.norm.weight"));
    expect(pt_pack_find(&measure(FOLDER)->pack, "score.weight"));
}

/* Three experts, each of 8 outputs and 32 inputs, which PEFT saw as one parameter. */
TEST(a_stack_is_shared_out_among_its_experts)
{
    describe_toy("`derived`: {`E`: 3, `I`: 4},",
                 "{`hf`: [{`experts.{E}.g.weight`: `g:I, H`, `experts.{E}.u.weight`: `u:I, H`},"
                 " {`experts.gate_up_proj`: `E, g:I + u:I, H`}], `gguf`: {`ffn_up_exps.weight`: `E, I*(g:1 + "
                 "u:1), H`}}");
    struct model base = toy_model();
    for (unsigned i = 0; i < 6; i++)
        add_tensor(&base, text(TOY_LAYER "experts.%u.%c.weight", i / 2, "gu"[i % 2]), "F32", SHAPE(4, 32));
    struct lora lora = begin_lora(&base);
    write_model(&base);
    const float *a = (float *)make_exact(add_tensor(&lora.adapter, PEFT TOY_LAYER "experts.lora_A.weight",
                                                    "F32", SHAPE(6, 32)))
                         ->data;
    const float *b = (float *)make_exact(add_tensor(&lora.adapter, PEFT TOY_LAYER "experts.lora_B.weight",
                                                    "F32", SHAPE(8, 6)))
                         ->data;
    for (size_t i = 0; i < (size_t)3 * 8 * 32; i++) {
        size_t expert = i / 256, row = i / 32 % 8, column = i % 32;
        float *weight =
            (float *)find_tensor(&lora.merged, text(TOY_LAYER "experts.%zu.%c.weight", expert, "gu"[row / 4]))
                ->data;
        for (size_t k = 0; k < 2; k++)
            weight[row % 4 * 32 + column] +=
                3 * b[row * 6 + k * 3 + expert] * a[(expert * 2 + k) * 32 + column];
    }
    set_config(&lora.adapter, "r", "2");
    set_config(&lora.adapter, "target_parameters", "[\"gate_up_proj\", \"up_proj\"]");
    expect_merged(merge(&lora, TOY));
    expect_written(to_gguf("pack", TOY));
    move_file(GGUF, "base.gguf");
    expect_merged(to_folder("base.gguf", ADAPTER, TOY));
}

/* A GGUF base keeps these forms, so the adapter must follow each move. Then the same for the way back, from
 * an adapter that has GGUF's names. */
TEST(factors_follow_the_moves_of_their_weights)
{
    static const char *const rules[] = {
        "{`hf`: {`v.weight`: `Two*Three, H`, `w.weight`: `Three*Two, H`}, `gguf`: {`attn_v.weight`: "
        "`Three*Two, H`, `attn_k.weight`: `Two*Three, H`}}",
        "{`hf`: {`v.weight`: `v:Six, H`, `w.weight`: `w:Six, H`}, `gguf`: {`attn_qkv.weight`: `Six*(w:1 + "
        "v:1), H`}}",
        "{`hf`: {`v.weight`: `Two*(a:1 + b:Two'), H`, `w.weight`: `w:Six, H`},"
        " `gguf`: {`attn_v.weight`: `b:Two*Two' + w:Six + a:Two, H`}, `times`: {`b`: `0.5`}}",
        "{`hf`: {`v.weight`: `Six, Eight*Four`, `w.weight`: `Six, H`}, `gguf`: {`attn_v.weight`: `Six, "
        "Four*Eight`, `attn_k.weight`: `H, Six`}}",
        "{`hf`: {`v.weight`: `Two*(k:1 + v:Two'), H`, `w.weight`: `w:Six, H`},"
        " `gguf`: {`attn_k.weight`: `Two, H, k:1`, `attn_v.weight`: `Two, v:Two', H`, `attn_q.weight`: "
        "`w:Six, H`}}",
    };
    for (size_t i = 0; i < COUNT(rules); i++) {
        begin_row("%s", rules[i]);
        describe_toy(SIZES, rules[i]);
        struct model base = toy_model();
        add_tensor(&base, TOY_LAYER "v.weight", "F32", SHAPE(6, 32));
        add_tensor(&base, TOY_LAYER "w.weight", "F32", SHAPE(6, 32));
        struct lora lora = begin_lora(&base);
        write_model(&base);
        set_config(&lora.adapter, "rank_pattern", "{\"w\": 1}");
        adapt(&lora, (struct lora_module){.name = TOY_LAYER "v"});
        adapt(&lora, (struct lora_module){TOY_LAYER "w", 1, .scale = 6});
        write_both(&lora);
        expect_written(to_gguf("pack", TOY));
        move_file(GGUF, "base.gguf");
        expect_merged(to_folder("base.gguf", ADAPTER, TOY));
        expect_exit(
            packtool("export", "lora", "--base=pack", "-o", "lora.gguf", TOY, "--allow=ignored-setting"), 0);
        /* The last form has a pair of factors for each head, which no one pair of the checkpoint's stands
         * for. */
        const char *const packs[] = {"base.gguf", i + 1 < COUNT(rules) ? "pack" : NULL, NULL};
        for (const char *const *pack = packs; *pack; pack++) {
            expect_written(to_folder(*pack, "--adapter=lora.gguf", TOY));
            expect_exit(packtool("diff", FOLDER, "merged", "--tolerance=1e-6", "--allow=different-setting"),
                        0);
        }
    }
}

TEST(a_form_that_mixes_a_modules_parts_is_refused)
{
    static const char fused[] = "{`hf`: {`v.weight`: `v:Six, H`, `w.weight`: `w:Six', H`}, `gguf`: "
                                "{`x.weight`: `v:Six + w:Six', H`}}";
    static const struct {
        const char *rules, *part;
        enum { PLAIN, DORA, SAVED } kind;
    } rows[] = {
        {"[`v.weight`, `x.weight`, `Two*Three, Four*Eight`, `Two*Four, Three*Eight`], [`w.weight`, "
         "`y.weight`, `Six, H`]",
         "rows and columns apart", PLAIN},
        {fused, "does not have DoRA's outputs", DORA},
        {fused, "would replace only a part", SAVED},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].part);
        describe_toy(SIZES, rows[i].rules);
        struct model base = toy_model();
        add_tensor(&base, TOY_LAYER "v.weight", "F32", SHAPE(6, 32));
        add_tensor(&base, TOY_LAYER "w.weight", "F32", SHAPE(6, 32));
        struct lora lora = begin_lora(&base);
        write_model(&base);
        set_config(&lora.adapter, "use_dora", rows[i].kind == DORA ? "true" : "false");
        if (rows[i].kind == SAVED)
            save_whole(&lora, TOY_LAYER "v.weight", TOY_LAYER "v.weight", SHAPE(6, 32));
        else
            adapt(&lora, (struct lora_module){TOY_LAYER "v", .is_dora = rows[i].kind == DORA});
        expect_near_merged(merge(&lora, TOY));
        expect_written(to_gguf("pack", TOY));
        move_file(GGUF, "base.gguf");
        expect_refused(to_folder("base.gguf", ADAPTER, TOY), 3, "not-exportable", rows[i].part);
    }
}

RUN(CASE(each_module_has_the_scale_that_its_config_gives), CASE(the_family_says_which_way_a_matrix_lies),
    CASE(dora_gives_each_output_its_length), CASE(any_output_is_that_of_the_merged_model),
    CASE(a_merged_tensor_keeps_its_float_type_unless_that_must_be_exact), CASE(the_base_may_be_in_any_format),
    CASE(codes_are_decoded_and_not_carried), CASE(tied_tables_part_only_where_they_come_to_differ),
    CASE(trained_rows_replace_those_of_both_tied_tables), CASE(the_vocabulary_follows_the_saved_tables),
    CASE(a_new_head_makes_a_classifier), CASE(a_body_that_gains_a_head_gets_the_prefix_of_a_whole_model),
    CASE(a_stack_is_shared_out_among_its_experts), CASE(factors_follow_the_moves_of_their_weights),
    CASE(a_form_that_mixes_a_modules_parts_is_refused))
