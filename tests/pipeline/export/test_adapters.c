/* An adapter's own GGUF file, and each reason to refuse an adapter. */
#include <stdlib.h>

#include "tests/pipeline/export/adapters.h"
#include "tests/pipeline/export/toy.h"

#define A_OF_QUERY PEFT QUERY ".lora_A.weight"
#define B_OF_QUERY PEFT QUERY ".lora_B.weight"

#define to_adapter_file(lora, ...) \
    (write_both(lora), remove_outputs(), packtool("export", "lora", "-o", GGUF, "--json", __VA_ARGS__))

TEST(an_option_is_implemented_or_named)
{
    static const struct {
        const char *key, *harmless, *refused, *code, *part;
    } rows[] = {
        {"peft_type", "\"LORA\"", "\"IA3\"", "unsupported-adapter", "the method IA3"},
        {"peft_type", "\"LORA\"", NULL, "unsupported-adapter", "has no peft_type"},
        {"alora_invocation_tokens", "null", "[7]", "unsupported-adapter", "acts only after those tokens"},
        {"layer_replication", "[]", "[[0, 2]]", "unsupported-adapter", "repeats layers"},
        {"lora_bias", "false", "true", "unsupported-adapter", "sets lora_bias"},
        {"newer_config", "{}", "{\"on\": 1}", "unsupported-adapter", "sets newer_config"},
        {"init_lora_weights", "\"gaussian\"", "\"pissa_niter_4\"", "unsupported-adapter",
         "changes the base's own weights"},
        {"target_parameters", "[\"gate.weight\"]", "[\"experts.bias\"]", "unsupported-adapter",
         "has experts.bias"},
        {"alpha_pattern", "{\"(?:k)_proj\": 1}", "{\"(?!k)_proj\": 1}", "unsupported-adapter",
         "the expression (?!k)_proj"},
        {"alpha_pattern", "{\"k{2}\": 1}", "{\"(k{99}){99}\": 1}", "unsupported-adapter", "does not read"},
        {"alpha_pattern", "{\"k\\\\d\": 1}", "{\"k\\\\b\": 1}", "unsupported-adapter", "does not read"},
        {"alpha_pattern", "{\"(k)\": 1}", "{\"(k\": 1}", "unsupported-adapter", "does not read"},
        {"alpha_pattern", "null", "[]", "bad-adapter", "alpha_pattern must be an object"},
        {"rank_pattern", "{\"k\": 1}", "{\"k\": 0.5}", "bad-adapter",
         "rank_pattern for k must be a whole number"},
        {"lora_alpha", "6.0", "\"6\"", "bad-adapter", "lora_alpha must be a number"},
        {"use_rslora", "null", "\"true\"", "bad-adapter", "use_rslora must be true or false"},
        {"r", "3", "4", "bad-adapter", "has rank 3, but the config gives 4, by r"},
        {"rank_pattern", "{\"q_proj\": 3}", "{\"q_proj\": 1}", "bad-adapter",
         "gives 1, by rank_pattern for q_proj"},
        {"use_dora", "false", "true", "bad-adapter", "has no magnitudes"},
        {"target_modules", "[\"1.self_attn.q_proj\", \"fc\"]", "[\"_proj\"]", "bad-adapter",
         "target_modules does not list"},
        {"target_modules", "\".*q_proj\"", "[\"q_proj\"]", "wrong-adapter",
         "ends after 2 layers, and the base has 3"},
    };
    struct lora usual = usual_lora();
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s %s", rows[i].key, rows[i].refused);
        struct lora lora = usual;
        set_config(&lora.adapter, rows[i].key, rows[i].harmless);
        expect_merged(merge(&lora, NULL));
        set_config(&lora.adapter, rows[i].key, rows[i].refused);
        expect_refused(merge(&lora, NULL), strcmp(rows[i].code, "bad-adapter") ? 3 : 1, rows[i].code,
                       rows[i].part);
    }
}

TEST(each_tensor_has_its_place_or_is_named)
{
    const struct {
        const char *name, *type;
        struct shape shape;
        const char *code, *part;
    } rows[] = {
        {A_OF_QUERY, "F32", SHAPE(3, 95), "wrong-adapter",
         "192 outputs and 95 inputs, but the base's " QUERY ".weight has shape [192, 96]"},
        {B_OF_QUERY, "F32", SHAPE(192, 2), "bad-adapter", "does not go with its A's [3, 96]"},
        {B_OF_QUERY, "F32", SHAPE(576), "bad-adapter", "is no matrix"},
        {B_OF_QUERY, "I32", SHAPE(192, 3), "unsupported-adapter", "merges only floats"},
        {PEFT QUERY ".lora_A.default.weight", "F32", SHAPE(3, 96), "bad-adapter",
         "stands for the same values"},
        {PEFT "model.layers.0.mlp.up_proj.lora_A.weight", "F32", SHAPE(3, 96), "bad-adapter", "has no B"},
        {PEFT QUERY ".base_layer.lora_A.weight", "F32", SHAPE(3, 96), "bad-adapter",
         "target_parameters does not list"},
        {PEFT QUERY ".lora_magnitude_vector", "F32", SHAPE(192), "bad-adapter", "use_dora is false"},
        {PEFT QUERY ".lora_E", "F32", SHAPE(3, 1), "unsupported-adapter", "is of a kind"},
        {PEFT "model.norm.original_module.weight", "F32", SHAPE(96), "unsupported-adapter", "is of a kind"},
        {PEFT "model.norm.weight", "F32", SHAPE(95), "wrong-adapter",
         "has shape [95], but the base's model.norm.weight has [96]"},
        {PEFT "model.layers.3.input_layernorm.weight", "F32", SHAPE(96), "wrong-adapter",
         "matches nothing in the base"},
        {PEFT QUERY ".base_layer.bias", "F32", SHAPE(192), "wrong-adapter", "which the base lacks"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].part);
        struct lora lora = usual_lora();
        if (strcmp(rows[i].name, A_OF_QUERY) == 0 || strcmp(rows[i].name, B_OF_QUERY) == 0)
            remove_tensor(&lora.adapter, rows[i].name);
        add_tensor(&lora.adapter, rows[i].name, rows[i].type, rows[i].shape);
        expect_refused(merge(&lora, NULL), strcmp(rows[i].code, "bad-adapter") ? 3 : 1, rows[i].code,
                       rows[i].part);
    }
}

TEST(all_faults_are_named_in_one_run)
{
    struct lora lora = usual_lora();
    adapt(&lora, (struct lora_module){"model.layers.0.mlp.up_proj", .rank = 5});
    reshape_tensor(&lora.adapter, B_OF_QUERY, SHAPE(190, 3));
    add_tensor(&lora.adapter, PEFT "model.other.lora_A.weight", "F32", SHAPE(3, 7));
    add_tensor(&lora.adapter, PEFT "model.other.lora_B.weight", "F32", SHAPE(9, 3));
    set_config(&lora.adapter, "use_qalora", "true");
    for (int as_file = 0; as_file < 2; as_file++) {
        const char *report = (as_file ? to_adapter_file(&lora, "--base=pack") : merge(&lora, NULL))->out;
        for (const char *const *part =
                 (const char *const[]){"use_qalora", "has rank 5", "190 outputs", "model.other.weight", NULL};
             *part; part++)
            expect_contains(report, *part);
        expect(!exists(GGUF) && !exists(FOLDER));
    }
}

TEST(values_that_cannot_be_merged_are_refused)
{
    struct lora lora = usual_lora();
    float *b = (float *)find_tensor(&lora.adapter, B_OF_QUERY)->data;
    b[7] = 0x1p126F;
    expect_refused(merge(&lora, NULL), 1, "huge-value", "the adapter, adapter_model.safetensors");
    expect_contains(json_text(expect_exit(merge(&lora, "--allow=huge-value"), 1)->json, "findings"),
                    "float32 does not hold");
    b[7] *= 4;
    expect_refused(merge(&lora, NULL), 1, "non-finite", "the adapter, adapter_model.safetensors");

    lora = lora_for(runnable_design("llama"));
    memset(find_tensor(&lora.merged, QUERY ".weight")->data, 0, 96 * sizeof(float));
    write_model(&lora.merged);
    adapt(&lora, (struct lora_module){QUERY, .is_dora = true});
    set_config(&lora.adapter, "use_dora", "true");
    expect_written(merge(&lora, NULL));
    memset(find_tensor(&lora.adapter, B_OF_QUERY)->data, 0, 3 * sizeof(float));
    expect_refused(merge(&lora, NULL), 3, "wrong-adapter", "have no length");
    reshape_tensor(&lora.adapter, PEFT QUERY ".lora_magnitude_vector", SHAPE(96));
    expect_refused(merge(&lora, NULL), 1, "bad-adapter", "its B has 192 outputs");
}

TEST(a_factor_may_be_untrained_but_not_all_of_them)
{
    struct lora lora = usual_lora();
    add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.up_proj.lora_A.weight", "F32", SHAPE(3, 96));
    struct tensor *b =
        add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.up_proj.lora_B.weight", "F32", SHAPE(160, 3));
    memset(b->data, 0, b->size);
    expect_merged(merge(&lora, "--strict"));
    b = find_tensor(&lora.adapter, B_OF_QUERY);
    memset(b->data, 0, b->size);
    expect_refused(merge(&lora, "--strict"), 1, "all-zero", "every B is nothing but zeros");
}

TEST(an_untrained_factor_may_come_before_the_trained_ones)
{
    struct lora lora = usual_lora();
    struct tensor *first = find_tensor(&lora.adapter, B_OF_QUERY);
    memset(first->data, 0, first->size);
    add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.up_proj.lora_A.weight", "F32", SHAPE(3, 96));
    add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.up_proj.lora_B.weight", "F32", SHAPE(160, 3));
    expect_written(merge(&lora, "--strict"));
}

TEST(a_description_gives_the_names_that_modules_have_in_memory)
{
    struct model base = toy_model();
    add_tensor(&base, TOY_LAYER "attn.wq.weight", "F32", SHAPE(6, 32));
    struct lora lora = begin_lora(&base);
    write_model(&base);
    adapt(&lora, (struct lora_module){.name = TOY_LAYER "attn.wq"});
    for (size_t i = 0; i < lora.adapter.count; i++)
        lora.adapter.tensors[i].name = replaced(lora.adapter.tensors[i].name, "attn.wq", "self_attn.q_proj");
    describe_toy("", "[`attn.wq.weight`, `attn_q.weight`, `6, H`]");
    expect_refused(merge(&lora, TOY), 3, "wrong-adapter", "matches nothing");
    describe_toy("`in_memory`: {`.self_attn.`: `.attn.`, `attn.q_proj`: `attn.wq`},",
                 "[`attn.wq.weight`, `attn_q.weight`, `6, H`]");
    expect_merged(merge(&lora, TOY));
    expect_refused(to_adapter_file(&lora, "--base=pack", TOY), 3, "ignored-setting",
                   "only for its own families");
}

TEST(a_head_that_no_rule_describes_may_be_tied)
{
    struct lora lora = tied_lora();
    adapt(&lora, (struct lora_module){EMBEDDING, .is_embedding = true});
    edit_text("pack/config.json", "\"llama\"", "\"other\"");
    expect_refused(merge(&lora, NULL), 3, "unsupported-adapter", "a head that may be tied to it");
    edit_text("pack/config.json", "{", "{\"architectures\": [\"OtherModel\"],");
    expect_merged(merge(&lora, NULL));
}

TEST(a_name_shows_another_base_of_the_same_shapes)
{
    static const struct {
        const char *stated, *folder;
        bool is_other;
    } rows[] = {
        {"org/Small-7B-Instruct", "Small-7B", true},
        {"org/Small-7B", "small-7b-instruct", true},
        {"/data/Small-3.1-7B/", "Small-3.2-7B", true},
        {"org/Small", "hub/models--org--Small-Chat/snapshots/0123", true},
        {"org/Small-Chat", "hub/models--org--Small-Chat/snapshots/0123", false},
        {"unsloth/small-7b-instruct-unsloth-bnb-4bit", "Org_Small-7B-Instruct-Q4_K_M", false},
        {"org/Maker-Small-3.1-7B-hf", "small3.1-7b", false},
        {"org/Small-7B-Instruct", "small", false},
        {"./base", "Small-7B", false},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s on %s", rows[i].stated, rows[i].folder);
        struct lora lora = usual_lora();
        set_config(&lora.adapter, "base_model_name_or_path", text("\"%s\"", rows[i].stated));
        write_both(&lora);
        make_folder(rows[i].folder);
        move_file("pack", rows[i].folder);
        if (rows[i].is_other)
            expect_refused(to_folder(rows[i].folder, ADAPTER), 3, "other-base", rows[i].stated);
        else
            expect_merged(to_folder(rows[i].folder, ADAPTER));
        expect_exit(to_adapter_file(&lora, "--base", rows[i].folder), rows[i].is_other ? 3 : 0);
        expect_exit(to_folder(rows[i].folder, ADAPTER, "--allow=other-base"), 0);
    }
}

TEST(each_pack_must_be_what_its_place_says)
{
    struct lora lora = usual_lora();
    write_both(&lora);
    expect_refused(to_folder("pack", "--adapter=merged"), 2, "usage", "is no adapter");
    expect_refused(to_folder("lora", "--adapter=pack"), 2, "usage", "is an adapter");
    expect_refused(to_folder("pack", ADAPTER, ADAPTER), 2, "usage", "one adapter");
    expect_refused(to_folder("lora", "--base=pack"), 2, "usage", "--base is only for");
    expect_refused(to_gguf("pack", "--base=pack"), 2, "usage", "--base has no use");
    expect_refused(to_gguf("lora", "--base=pack", "--type=q4_k_m"), 2, "usage", "no use for quantising");
    expect_contains(expect_exit(packtool("batch", "pack", "--to=gguf", "-o", "all", ADAPTER), 2)->err,
                    "only for export");
    expect_exit(packtool("export", "pack", ADAPTER, "--to=safetensors", "-o", "lora", "--force"), 4);
    expect_text(list_files("lora"), "adapter_config.json adapter_model.safetensors");
    remove_tree("lora/adapter_config.json");
    expect_refused(to_folder("pack", ADAPTER), 1, "missing-file", "only it gives the scale");
    lora.adapter.count = 0;
    expect_refused(merge(&lora, NULL), 1, "bad-adapter", "holds no tensors");
}

/* llama.cpp multiplies by alpha over each pair's rank. */
TEST(the_file_has_each_modules_scale)
{
    struct lora lora = lora_for(runnable_design("llama"));
    set_config(&lora.adapter, "r", "4");
    set_config(&lora.adapter, "use_rslora", "true");
    set_config(&lora.adapter, "alpha_pattern", "{\"up_proj\": 24}");
    adapt(&lora, (struct lora_module){"model.layers.0.mlp.up_proj", 4, .scale = 12});
    adapt(&lora, (struct lora_module){QUERY, 4, .scale = 3});
    adapt(&lora, (struct lora_module){EMBEDDING, 4, 3, .is_embedding = true});
    expect_written(to_adapter_file(&lora, "--base=pack"));
    expect_text(key_of(GGUF, "general.type"), "adapter");
    expect_text(key_of(GGUF, "adapter.lora.alpha"), "12");

    const struct outcome *file = measure(GGUF);
    struct tensor *query = find_tensor(&lora.adapter, B_OF_QUERY);
    struct tensor *up = find_tensor(&lora.adapter, PEFT "model.layers.0.mlp.up_proj.lora_B.weight");
    interleave_rows(query, 32);
    for (uint64_t i = 0; i < shape_elements(up->shape); i++)
        ((float *)up->data)[i] *= 4;
    expect_bytes(values_of(file, "blk.1.attn_q.weight.lora_b"), copy_bytes(query->data, query->size));
    expect_bytes(values_of(file, "blk.0.ffn_up.weight.lora_b"), copy_bytes(up->data, up->size));
    expect_text(pt_shape_text(pt_pack_find(&file->pack, "token_embd.weight.lora_a")->shape).text, "[37, 4]");
    move_file(GGUF, "lora.gguf");
    expect_merged(to_folder("pack", "--adapter=lora.gguf"));

    lora_for(runnable_design("qwen3"));
    expect_refused(to_folder("pack", "--adapter=lora.gguf"), 3, "wrong-adapter",
                   "for the architecture llama");
}

TEST(a_file_of_another_kind_of_adapter_is_refused)
{
    struct lora lora = usual_lora();
    static const char *const rows[][3] = {
        {"\4\0\0\0\0\0\0\0lora", "\4\0\0\0\0\0\0\0loha", "adapter.type loha"},
        {"weight.lora_b", "weight.lora_c", "neither a lora_a nor a lora_b"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_written(to_adapter_file(&lora, "--base=pack"));
        struct bytes file = read_file(GGUF);
        size_t size = 12 + i;
        memcpy(memmem(file.data, file.size, rows[i][0], size), rows[i][1], size);
        write_file("lora.gguf", file);
        struct command *command = to_folder("pack", "--adapter=lora.gguf");
        expect(command->status != 0);
        expect_contains(command->out, rows[i][2]);
    }
}

TEST(the_file_is_refused_where_llama_cpp_would_compute_otherwise)
{
    struct lora lora = lora_for(runnable_design("llama"));
    set_config(&lora.adapter, "use_dora", "true");
    adapt(&lora, (struct lora_module){QUERY, .is_dora = true});
    expect_refused(to_adapter_file(&lora, "--base=pack"), 3, "not-exportable", "use_dora");

    lora = usual_lora();
    struct tensor table = *find_tensor(&lora.merged, "lm_head.weight");
    table.name = PEFT "lm_head.base_layer.weight";
    append_tensor(&lora.adapter, table);
    expect_written(to_adapter_file(&lora, "--base=pack"));
    ((float *)table.data)[96 * 20] += 0.125F;
    expect_refused(to_adapter_file(&lora, "--base=pack"), 3, "not-exportable",
                   "replaces a weight of the base");
    reshape_tensor(&lora.adapter, table.name, SHAPE(38, 96));
    expect_refused(to_adapter_file(&lora, "--base=pack"), 3, "not-exportable",
                   "has 38 rows where the base has 37");

    lora = usual_lora();
    add_tensor(&lora.adapter, PEFT EMBEDDING ".token_adapter.trainable_tokens_delta", "F32", SHAPE(1, 96));
    set_config(&lora.adapter, "trainable_token_indices", "[4]");
    expect_refused(to_adapter_file(&lora, "--base=pack"), 3, "not-exportable", "replaces rows");

    lora = tied_lora();
    adapt(&lora, (struct lora_module){EMBEDDING, .is_embedding = true});
    expect_refused(to_adapter_file(&lora, "--base=pack"), 3, "not-exportable", "cannot adapt a tied table");

    lora = lora_for(runnable_design("gpt2"));
    adapt(&lora, (struct lora_module){"h.0.mlp.c_fc", .inputs_first = true});
    expect_written(to_adapter_file(&lora, "--base=pack"));
    adapt(&lora, (struct lora_module){"wpe", .is_embedding = true});
    expect_refused(to_adapter_file(&lora, "--base=pack"), 3, "not-exportable",
                   "no adapter rightly to that in gpt2");
}

TEST(a_towers_modules_are_merged_but_have_no_place_in_the_file)
{
    struct design design = runnable_design("llama");
    struct model base = build_model(&design);
    add_tensor(&base, "vision_tower.vision_model.fc.weight", "F32", SHAPE(5, 7));
    struct lora lora = begin_lora(&base);
    write_model(&base);
    adapt(&lora, (struct lora_module){.name = "vision_tower.vision_model.fc"});
    for (size_t i = 0; i < lora.adapter.count; i++)
        lora.adapter.tensors[i].name =
            replaced(lora.adapter.tensors[i].name, "vision_tower.vision_model", "model.vision_tower");
    expect_merged(merge(&lora, NULL));
    expect_exit(to_adapter_file(&lora, "--base=pack", "--allow=dropped-tensor"), 3);
    adapt(&lora, (struct lora_module){.name = QUERY});
    expect_refused(to_adapter_file(&lora, "--base=pack"), 3, "dropped-tensor", "is of a tower");
    expect_exit(to_adapter_file(&lora, "--base=pack", "--allow=dropped-tensor"), 0);
}

TEST(a_gguf_base_has_no_tower_and_may_have_no_head_of_its_own)
{
    struct lora lora = usual_lora();
    expect_written(to_gguf("pack", NULL));
    move_file(GGUF, "base.gguf");
    for (size_t i = 0; i < lora.adapter.count; i++)
        lora.adapter.tensors[i].name = replaced(lora.adapter.tensors[i].name, QUERY, "vision_model." QUERY);
    write_both(&lora);
    expect_refused(to_gguf("base.gguf", ADAPTER), 3, "dropped-tensor", "is of a tower");

    struct design design = runnable_design("gemma");
    design.tied = true;
    lora = lora_for(design);
    expect_written(to_gguf("pack", NULL));
    move_file(GGUF, "base.gguf");
    adapt(&lora, (struct lora_module){.name = QUERY});
    write_both(&lora);
    expect_written(to_gguf("base.gguf", ADAPTER));
    adapt(&lora, (struct lora_module){EMBEDDING, .is_embedding = true});
    write_both(&lora);
    expect_refused(to_gguf("base.gguf", ADAPTER), 3, "unloadable",
                   "llama.cpp refuses a file with such a tensor");
}

TEST(the_base_is_found_where_peft_finds_it)
{
    struct lora lora = usual_lora();
    setenv("HF_HUB_CACHE", "hub", 1);
    expect_refused(to_adapter_file(&lora, NULL), 3, "not-exportable", "names no base");
    set_config(&lora.adapter, "base_model_name_or_path", "\"pack\"");
    expect_json(expect_written(to_adapter_file(&lora, NULL)), "adapter.base", "pack");
    set_config(&lora.adapter, "base_model_name_or_path", "\"some-org/Base\"");
    expect_refused(to_adapter_file(&lora, NULL), 3, "not-exportable",
                   "neither a folder nor in the Hub cache");
    write_text("hub/models--some-org--Base/refs/main", "0123");
    expect_refused(to_adapter_file(&lora, NULL), 3, "not-exportable",
                   "neither a folder nor in the Hub cache");
    make_folder("hub/models--some-org--Base/snapshots/0123");
    move_file("pack", "hub/models--some-org--Base/snapshots/0123");
    expect_written(to_adapter_file(&lora, NULL));
    expect_text(key_of(GGUF, "general.base_model.0.repo_url"), "https://huggingface.co/some-org/Base");
    set_config(&lora.adapter, "revision", "\"older\"");
    expect_refused(to_adapter_file(&lora, NULL), 3, "not-exportable", "some-org/Base@older");
    unsetenv("HF_HUB_CACHE");
}

RUN(CASE(an_option_is_implemented_or_named), CASE(each_tensor_has_its_place_or_is_named),
    CASE(all_faults_are_named_in_one_run), CASE(values_that_cannot_be_merged_are_refused),
    CASE(a_factor_may_be_untrained_but_not_all_of_them),
    CASE(an_untrained_factor_may_come_before_the_trained_ones),
    CASE(a_description_gives_the_names_that_modules_have_in_memory),
    CASE(a_head_that_no_rule_describes_may_be_tied), CASE(a_name_shows_another_base_of_the_same_shapes),
    CASE(each_pack_must_be_what_its_place_says), CASE(the_file_has_each_modules_scale),
    CASE(a_file_of_another_kind_of_adapter_is_refused),
    CASE(the_file_is_refused_where_llama_cpp_would_compute_otherwise),
    CASE(a_towers_modules_are_merged_but_have_no_place_in_the_file),
    CASE(a_gguf_base_has_no_tower_and_may_have_no_head_of_its_own),
    CASE(the_base_is_found_where_peft_finds_it))
