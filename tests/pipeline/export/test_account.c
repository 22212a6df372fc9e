/* Each tensor, file and key of the source is carried, is known not to matter, or is a refusal. */
#include <math.h>

#include "tests/formats/safetensors/quantised/builder/numbers.h"
#include "tests/pipeline/export/exports.h"

#define POOLING "{\"path\": \"1_Pooling\", \"type\": \"sentence_transformers.models.Pooling\"}"
#define DENSE "{\"path\": \"2_Dense\", \"type\": \"sentence_transformers.models.Dense\"}"

static void write_llama(void)
{
    struct model model = runnable_model("llama");
    write_model(&model);
}

static void write_lone(const char *path, const char *tensor)
{
    struct model model = {0};
    add_tensor(&model, tensor, "F16", SHAPE(4, 96));
    write_safetensors(path, &model);
}

static void write_adapter(void)
{
    write_lone("pack/adapter_model.safetensors",
               "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight");
    write_text("pack/adapter_config.json", "{\"peft_type\": \"LORA\"}");
}

/* NULL unless the report lists the name as left out. */
static const char *why_left_out(const struct command *command, const char *name)
{
    for (const cJSON *item = json_at(command->json, "export.left_out")->child; item; item = item->next) {
        if (pt_equal(json_text(item, "name"), name))
            return json_text(item, "reason");
    }
    return NULL;
}

static struct gguf loadable(const char *family)
{
    struct design design = runnable_design(family);
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    make_loadable(&gguf);
    return gguf;
}

static struct command *gguf_again(const struct gguf *gguf)
{
    write_gguf("m.gguf", gguf);
    remove_outputs();
    return packtool("export", "m.gguf", "-o", GGUF, "--json");
}

static struct command *gguf_to_folder(struct gguf gguf)
{
    set_gguf_string(&gguf, "tokenizer.ggml.model", "none");
    remove_gguf_key(&gguf, "tokenizer.ggml.tokens");
    write_gguf("m.gguf", &gguf);
    return to_folder("m.gguf", NULL);
}

TEST(a_tensor_without_a_place_is_refused_unless_it_is_known_not_to_matter)
{
    static const char *const rows[][2] = {
        {"score.weight", NULL},
        {"model.layers.0.self_attn.q_norm.weight", NULL},
        {"model.layers.0.self_attn.q_proj.lora_A.default.weight", NULL},
        {"v_head.summary.weight", "value head"},
        {"pooler.dense.weight", "pooler"},
        {"model.layers.1.self_attn.k_scale", "activations"},
        {"model.rotary_emb.cos_cached", "buffer"},
        {"model.vision_tower.patch.weight", "tower"},
        {"mtp.fc.weight", "drafts"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct model model = runnable_model("llama");
        add_tensor(&model, rows[i][0], "F32", SHAPE(1, 96));
        write_model(&model);
        if (rows[i][1])
            expect_contains(why_left_out(expect_written(to_gguf("pack", NULL)), rows[i][0]), rows[i][1]);
        else
            expect_refused(to_gguf("pack", NULL), 3, "dropped-tensor", rows[i][0]);
    }
    remove_outputs();
    const char *report = expect_exit(packtool("export", "pack", "-o", GGUF, "--no-tokenizer"), 0)->out;
    expect_contains(report, "left out    mtp.fc.weight: a block that only drafts");
    expect_contains(report, " s), without the MTP block\n");
}

TEST(an_adapter_is_kept_or_refused_and_never_passed_over)
{
    write_llama();
    write_adapter();
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    for (int contained = 0; contained < 2; contained++) {
        const char *source = contained ? "m.pack" : "pack";
        expect_refused(to_gguf(source, NULL), 3, "unmerged-adapter", "either these weights or");
        expect_contains(why_left_out(expect_exit(to_gguf(source, "--allow=unmerged-adapter"), 0),
                                     "adapter_model.safetensors"),
                        "adapter");
        expect_written(to_folder(source, NULL));
        expect_same_files(FOLDER "/adapter_model.safetensors", "pack/adapter_model.safetensors");
    }
    remove_tree("pack/adapter_model.safetensors");
    expect_refused(to_folder("pack", NULL), 3, "unmerged-adapter", "whose weights the pack lacks");

    begin_row("alone");
    write_adapter();
    expect_contains(to_gguf("pack", NULL)->out, "names no base");
    expect_written(to_folder("pack", NULL));
    expect_text(list_files(FOLDER), "adapter_config.json adapter_model.safetensors");
    expect_text(content_id(verify(FOLDER)), content_id(verify("pack")));
    move_file("pack/adapter_config.json", "pack/vocab.json");
    expect_refused(to_folder("pack", NULL), 3, "unloadable", "has no adapter_config.json");
    move_file("pack/adapter_model.safetensors", "pack/model.safetensors");
    expect_refused(to_folder("pack", NULL), 3, "unloadable", "has no config.json");
}

TEST(files_that_change_the_model_are_refused)
{
    static const char *const rows[][3] = {
        {"hadamard_packing.json", "{}", NULL},
        {"folded.json", "{\"tensors\": [\"model.layers.0.mlp.down_proj.weight\"]}", NULL},
        {"colbert_linear.pt", "PK", NULL},
        {"model-head.bin", "PK", NULL},
        {"scores.json", "{\"loss\": 1}", "no loader"},
        {"quant_log.json", "[\"model.layers.0.mlp.down_proj\"]", "people"},
        {"eval/predictions.npy", "PK", "no loader"},
        {"sampler_1.bin", "PK", "training"},
        {"model.fp16-00001-of-00002.bin", "PK", "another form"},
        {"value_head.bin", "PK", "value head"},
        {"optimizer.pt", "PK", "training"},
        {"pytorch_model.bin", "PK", "another form"},
        {"logo.png", "PNG", "people"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        write_llama();
        write_text(text("pack/%s", rows[i][0]), rows[i][1]);
        if (rows[i][2])
            expect_contains(why_left_out(expect_written(to_gguf("pack", NULL)), rows[i][0]), rows[i][2]);
        else
            expect_refused(to_gguf("pack", NULL), 3, "dropped-file", rows[i][0]);
    }
}

TEST(pooling_becomes_a_key_and_other_modules_are_refused)
{
    static const char *const rows[][2] = {
        {"{\"pooling_mode_mean_tokens\": true, \"pooling_mode_cls_token\": false}", "1"},
        {"{\"pooling_mode\": \"cls\"}", "2"},
        {"{\"pooling_mode_lasttoken\": true}", "3"},
        {"{\"pooling_mode_max_tokens\": true}", NULL},
        {"{\"pooling_mode_mean_tokens\": true, \"pooling_mode_max_tokens\": true}", NULL},
        {"{\"pooling_mode\": [\"cls\", \"mean\"]}", NULL},
        {"{\"pooling_mode\": \"mean\", \"include_prompt\": false}", NULL},
    };
    write_llama();
    write_text("pack/modules.json", "[{\"path\": \"\", \"type\": \"Transformer\"}, " POOLING "]");
    expect_refused(to_folder("pack", NULL), 1, "bad-side-file", "the pack lacks its files");
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        write_text("pack/1_Pooling/config.json", rows[i][0]);
        if (!rows[i][1]) {
            expect_ignored(to_gguf("pack", NULL), "1_Pooling/config.json");
            continue;
        }
        expect_written(to_gguf("pack", NULL));
        expect_text(key_of(GGUF, "llama.pooling_type"), rows[i][1]);
    }
    write_text("pack/1_Pooling/config.json", rows[0][0]);
    write_text("pack/config_sentence_transformers.json",
               "{\"prompts\": {\"q\": \"Query: \"}, \"default_prompt_name\": \"q\"}");
    expect_ignored(to_gguf("pack", NULL), "Query: ");
    edit_text("pack/config_sentence_transformers.json", ": \"q\"", ": null");
    expect_written(to_gguf("pack", NULL));
    expect_exit(packtool("diff", "pack", GGUF), 0);
    write_text("pack/1_Pooling/config.json", rows[1][0]);
    expect_contains(expect_exit(packtool("diff", "pack", GGUF), 1)->err, "the pooling");
    write_text("pack/modules.json", "[" POOLING ", " DENSE "]");
    write_lone("pack/2_Dense/model.safetensors", "linear.weight");
    expect_refused(to_gguf("pack", NULL), 3, "dropped-file", "runs sentence_transformers.models.Dense");
    expect_written(to_folder("pack", NULL));
    expect_same_files(FOLDER "/2_Dense", "pack/2_Dense");
}

TEST(sampling_defaults_become_keys)
{
    write_llama();
    write_text("pack/generation_config.json",
               "{\"top_k\": 20, \"top_p\": 0.95, \"temperature\": 0.6, "
               "\"repetition_penalty\": 1.05, \"min_p\": null, \"bad_words_ids\": [3], \"num_beams\": 1}");
    struct command *command = expect_written(to_gguf("pack", NULL));
    expect(why_left_out(command, "bad_words_ids") && !why_left_out(command, "num_beams"));
    expect_text(key_of(GGUF, "general.sampling.top_k"), "20");
    expect_text(key_of(GGUF, "general.sampling.top_p"), "0.95");
    expect_text(key_of(GGUF, "general.sampling.temp"), "0.6");
    expect_text(key_of(GGUF, "general.sampling.penalty_repeat"), "1.05");
    expect_text(key_of(GGUF, "general.sampling.min_p"), NULL);
}

TEST(the_headers_metadata_is_carried)
{
    struct model model = {0};
    add_tensor(&model, "w", "F16", SHAPE(3, 5));
    const char *header = text("{\"__metadata__\":{\"license\":\"cc-by-nc \\\"4\\\"\",\"format\":\"np\"},%s",
                              strstr(safetensors_header(&model), "\"w\""));
    write_safetensors_with_header("x.safetensors", header, &model);
    expect_exit(packtool("import", "x.safetensors", "-o", "x.pack"), 0);
    for (int contained = 0; contained < 2; contained++) {
        expect_written(to_folder(contained ? "x.pack" : "x.safetensors", NULL));
        expect_contains((char *)read_file(FOLDER "/model.safetensors").data + 8,
                        "{\"format\":\"pt\",\"license\":\"cc-by-nc \\\"4\\\"\"}");
    }
}

TEST(json_files_are_written_as_plain_utf8)
{
    write_llama();
    write_text("pack/tokenizer_config.json", "\xEF\xBB\xBF{\"a\": \"\xC3\xA9\"}");
    write_file("pack/sub/preprocessor_config.json", copy_bytes("\xFF\xFE[\0\"\0\xE9\0\"\0]\0", 12));
    write_text("pack/chat_template.jinja", "\xEF\xBB\xBFhi");
    write_file("pack/merges.txt", copy_bytes("\xFE\xFF\0a\0 \0\xE9\0\n", 10));
    expect_written(to_folder("pack", NULL));
    expect_text(read_text(FOLDER "/merges.txt"), "a \xC3\xA9\n");
    expect_text(read_text(FOLDER "/tokenizer_config.json"), "{\"a\": \"\xC3\xA9\"}");
    expect_text(read_text(FOLDER "/sub/preprocessor_config.json"), "[\"\xC3\xA9\"]");
    expect_text(read_text(FOLDER "/chat_template.jinja"), "hi");
}

TEST(wrappers_are_stripped_from_names)
{
    static const char *const prefixes[] = {"_orig_mod.", "module.", "base_model.model.", "module._orig_mod."};
    write_llama();
    move_file("pack", "bare");
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        name_row("%s", prefixes[i]);
        struct model model = runnable_model("llama");
        find_tensor(&model, "model.layers.0.mlp.up_proj.weight")->name =
            "model.layers.0.mlp.up_proj.base_layer.weight";
        for (size_t at = 0; at < model.count; at++)
            model.tensors[at].name = text("%s%s", prefixes[i], model.tensors[at].name);
        write_model(&model);
        expect_text(content_id(expect_clean(expect_round_trip("pack"))), content_id(verify("bare")));
        expect_written(to_folder("round.pack", NULL));
        expect(!pt_pack_find(&measure(FOLDER)->pack, "lm_head.weight")->stored_name);
        add_tensor(&model, text("%smodel.layers.0.mlp.up_proj.lora_A.default.weight", prefixes[i]), "F32",
                   SHAPE(4, 96));
        write_model(&model);
        expect_refused(to_folder("pack", NULL), 3, "unmerged-adapter", "saved among the weights");
    }
}

TEST(names_that_transformers_would_not_find_are_refused)
{
    struct model model = runnable_model("llama");
    for (size_t at = 0; at < model.count; at++)
        model.tensors[at].name = text("own_%zu", at);
    write_model(&model);
    expect_refused(to_folder("pack", NULL), 3, "unloadable", "random weights");
    expect_written(to_folder("pack", "--no-family-rules"));
}

TEST(a_nan_stops_an_export)
{
    struct model model = runnable_model("llama");
    ((float *)find_tensor(&model, "lm_head.weight")->data)[5] = NAN;
    write_model(&model);
    expect_refused(to_gguf("pack", NULL), 1, "non-finite", "lm_head.weight");
}

TEST(gguf_to_gguf_loads_or_is_refused)
{
    struct gguf gguf = loadable("llama");
    expect_written(gguf_again(&gguf));
    patch_file("m.gguf", file_size("m.gguf"), repeated("x", 4096), 4096);
    expect_refused(to_gguf("m.gguf", NULL), 1, "extra-bytes", "4096 bytes after");

    set_gguf_string(&gguf, "tokenizer.ggml.model", "gpt2");
    expect_refused(gguf_again(&gguf), 3, "unloadable", "tokenizer.ggml.merges is missing");
    expect_written(to_gguf("m.gguf", NULL));

    gguf = loadable("llama");
    remove_gguf_key(&gguf, "llama.attention.layer_norm_rms_epsilon");
    expect_refused(gguf_again(&gguf), 3, "unloadable", "layer_norm_rms_epsilon is missing");

    gguf = loadable("llama");
    add_tensor(&gguf.model, "blk.0.attn_q_norm.weight", "F32", SHAPE(32));
    expect_refused(gguf_again(&gguf), 3, "unloadable", "is no part of a llama model");

    gguf = (struct gguf){0};
    add_tensor(&gguf.model, "blk.0.ffn_gate_exps.weight", "F32", SHAPE(2, 3, 5));
    expect_written(gguf_again(&gguf));
    struct gguf nested = gguf;
    set_gguf_key(&nested,
                 (struct gguf_key){"lists", GGUF_ARRAY, .item_kind = GGUF_U8, .count = 1, .nesting = 1});
    expect_contains(expect_exit(gguf_again(&nested), 3)->out, "array of arrays, which ggml does not load");
    add_tensor(&gguf.model, repeated("n", 64), "F32", SHAPE(3));
    expect_contains(expect_exit(gguf_again(&gguf), 3)->out, "over 63 bytes or more");
    remove_tensor(&gguf.model, repeated("n", 64));
    add_tensor(&gguf.model, "blk.0.ffn_up.1.weight", "F32", SHAPE(3, 5));
    expect_refused(gguf_again(&gguf), 3, "unloadable", "only in stacks");
    expect_refused(to_folder("m.gguf", NULL), 3, "unloadable", "nothing would load the folder");
}

TEST(a_gguf_key_that_a_config_cannot_state_is_refused)
{
    static const struct {
        struct gguf_key key;
        bool matters;
    } rows[] = {
        {{"llama.logit_scale", GGUF_U32, .bits = 2}, true},
        {{"llama.pooling_type", GGUF_U32, .bits = 4}, true},
        {{"llama.pooling_type", GGUF_U32, .bits = 5}, true},
        {{"llama.pooling_type", GGUF_U32, .bits = 0}, false},
        {{"prism.hadamard.version", GGUF_U32, .bits = 1}, true},
        {{"prism.rotated", GGUF_STRING, .string = "blk.0.ffn_down.weight"}, true},
        {{"publisher.quantised_by", GGUF_STRING, .string = "a script"}, false},
        {{"quantize.imatrix.chunks_count", GGUF_U32, .bits = 9}, false},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        struct gguf gguf = loadable("llama");
        set_gguf_key(&gguf, rows[i].key);
        if (rows[i].matters)
            expect_ignored(gguf_to_folder(gguf), rows[i].key.name);
        else
            expect(why_left_out(expect_written(gguf_to_folder(gguf)), rows[i].key.name));
        expect_written(gguf_again(&gguf));
    }
}

/* Qwen3's tensors with two more norms, and none of the keys that Ollama has defaults for. */
static struct gguf ollamas_gemma3(uint64_t context)
{
    struct design design = runnable_design("qwen3");
    design.tied = true;
    design.positions = context;
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    for (size_t i = 0; i < gguf.key_count; i++) {
        const char *rest = pt_after_prefix(gguf.keys[i].name, "qwen3.");
        gguf.keys[i].name = rest ? text("gemma3.%s", rest) : gguf.keys[i].name;
    }
    set_gguf_string(&gguf, "general.architecture", "gemma3");
    set_gguf_string(&gguf, "tokenizer.ggml.model", "llama");
    set_gguf_u32(&gguf, "gemma3.attention.sliding_window", 64);
    for (unsigned layer = 0; layer < design.layers; layer++) {
        add_tensor(&gguf.model, text("blk.%u.post_attention_norm.weight", layer), "F32", SHAPE(96));
        add_tensor(&gguf.model, text("blk.%u.post_ffw_norm.weight", layer), "F32", SHAPE(96));
    }
    return gguf;
}

TEST(ollamas_gemma3_keys_are_read)
{
    struct gguf gguf = ollamas_gemma3(32768);
    set_gguf_key(&gguf, (struct gguf_key){"gemma3.rope.global.freq_base", GGUF_F32, .bits = bits_of(5e5F)});
    set_gguf_key(&gguf, (struct gguf_key){"gemma3.rope.local.freq_base", GGUF_F32, .bits = bits_of(2e4F)});
    expect_written(gguf_to_folder(gguf));
    expect_text(config_of("rope_theta"), "500000");
    expect_text(config_of("rope_local_base_freq"), "20000");
    expect_text(config_of("rope_scaling"), NULL);

    gguf = ollamas_gemma3(131072);
    add_tensor(&gguf.model, "v.blk.0.attn_q.weight", "F32", SHAPE(5, 7));
    expect_contains(why_left_out(expect_written(gguf_to_folder(gguf)), "v.blk.0.attn_q.weight"), "tower");
    expect_text(config_of("rope_theta"), "1000000");
    expect_text(config_of("rope_scaling.factor"), "8");
    expect_text(planned(expect_written(gguf_again(&gguf)), "v.blk.0.attn_q.weight"), NULL);
    expect_text(key_of(GGUF, "gemma3.attention.layer_norm_rms_epsilon"), "1e-06");
    expect_text(key_of(GGUF, "gemma3.rope.scaling.factor"), "8");
}

RUN(CASE(a_tensor_without_a_place_is_refused_unless_it_is_known_not_to_matter),
    CASE(an_adapter_is_kept_or_refused_and_never_passed_over), CASE(files_that_change_the_model_are_refused),
    CASE(pooling_becomes_a_key_and_other_modules_are_refused), CASE(sampling_defaults_become_keys),
    CASE(the_headers_metadata_is_carried), CASE(json_files_are_written_as_plain_utf8),
    CASE(wrappers_are_stripped_from_names), CASE(names_that_transformers_would_not_find_are_refused),
    CASE(a_nan_stops_an_export), CASE(gguf_to_gguf_loads_or_is_refused),
    CASE(a_gguf_key_that_a_config_cannot_state_is_refused), CASE(ollamas_gemma3_keys_are_read))
