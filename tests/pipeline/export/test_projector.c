/* A vision tower goes to a second GGUF file, and back into one folder with its model. */
#include "tests/pipeline/export/tokenizers.h"

#define MMPROJ "mmproj-" GGUF
#define PREPROCESSOR "pack/preprocessor_config.json"
#define TOWER "model.visual."

enum { WIDTH = 96, EYE = 32, EYE_MLP = 40, DEPTH = 3, PATCH = 5, POSITIONS = 49, MERGED = 4 * EYE };

static void add_linear(struct model *model, const char *name, uint64_t rows, uint64_t columns)
{
    add_tensor(model, text(TOWER "%s.weight", name), "BF16", columns ? SHAPE(rows, columns) : SHAPE(rows));
    add_tensor(model, text(TOWER "%s.bias", name), "BF16", SHAPE(rows));
}

static void add_merger(struct model *model, const char *name, uint64_t normed, uint64_t width)
{
    add_linear(model, text("%s.norm", name), normed, 0);
    add_linear(model, text("%s.linear_fc1", name), MERGED, MERGED);
    add_linear(model, text("%s.linear_fc2", name), width, MERGED);
}

/* A Qwen3-VL. The layers of `deep` have a merger of their own, and each takes three characters of it. */
static struct model seeing_model(uint64_t width, const char *deep)
{
    struct design design = runnable_design("qwen3");
    design.width = width;
    design.prefix = "model.language_model.";
    struct model model = build_model(&design);
    set_config(&model, "model_type", "\"qwen3_vl\"");
    set_config(&model, "architectures", "[\"Qwen3VLForConditionalGeneration\"]");
    set_config(&model, "rope_scaling", "{\"rope_type\":\"default\",\"mrope_section\":[6,5,5]}");
    set_config(
        &model, "vision_config",
        text("{\"depth\":%d,\"hidden_size\":%d,\"intermediate_size\":%d,\"num_heads\":2,\"patch_size\":%d,"
             "\"num_position_embeddings\":%d,\"out_hidden_size\":%d,\"deepstack_visual_indexes\":%s}",
             DEPTH, EYE, EYE_MLP, PATCH, POSITIONS, (int)width, deep));
    add_tensor(&model, TOWER "patch_embed.proj.weight", "BF16", SHAPE(EYE, 3, 2, PATCH, PATCH));
    add_tensor(&model, TOWER "patch_embed.proj.bias", "BF16", SHAPE(EYE));
    add_tensor(&model, TOWER "pos_embed.weight", "BF16", SHAPE(POSITIONS, EYE));
    add_merger(&model, "merger", EYE, width);
    for (size_t i = 0; i < strlen(deep) / 3; i++)
        add_merger(&model, text("deepstack_merger_list.%zu", i), MERGED, width);
    for (int i = 0; i < DEPTH; i++) {
        add_linear(&model, text("blocks.%d.norm1", i), EYE, 0);
        add_linear(&model, text("blocks.%d.norm2", i), EYE, 0);
        add_linear(&model, text("blocks.%d.attn.qkv", i), (uint64_t)3 * EYE, EYE);
        add_linear(&model, text("blocks.%d.attn.proj", i), EYE, EYE);
        add_linear(&model, text("blocks.%d.mlp.linear_fc1", i), EYE_MLP, EYE);
        add_linear(&model, text("blocks.%d.mlp.linear_fc2", i), EYE, EYE_MLP);
    }
    return model;
}

#define usual_model() seeing_model(WIDTH, "[1, 2]")
#define PROCESSING "{\"patch_size\":5,\"image_mean\":[0.25,0.5,1],\"image_std\":0.125,\"max_pixels\":9000}"

static void write_seeing(struct model model)
{
    remove_tree(MMPROJ);
    write_model(&model);
    write_text(PREPROCESSOR, PROCESSING);
}

#define export(...) packtool("export", "pack", "--no-tokenizer", "--json", __VA_ARGS__)

/* "pack" as NAME.gguf and its projector, in the folder "two". */
static void export_pair(const char *name)
{
    make_folder("two");
    expect_exit(export("-o", text("two/%s.gguf", name), "--force"), 0);
}

static const char *member_of(const char *file, const char *path)
{
    return json_text(read_json(file), path);
}

static const char *losses_of(const struct command *command)
{
    const char *losses = "";
    for (const cJSON *each = json_at(command->json, "export.left_out")->child; each; each = each->next) {
        if (cJSON_IsString(json_at(each, "loss")))
            losses = text("%s%s: %s;", losses, json_text(each, "name"), json_text(each, "loss"));
    }
    return losses;
}

static void expect_way_out(const struct command *command)
{
    expect(!exists(MMPROJ));
    expect_contains(command->out, "--no-mmproj exports the language model alone");
}

TEST(the_tower_is_a_second_file)
{
    write_seeing(seeing_model(WIDTH, "[2, 0]"));
    struct command *command = expect_written(to_gguf("pack", NULL));
    expect_json(command, "export.files.1.name", MMPROJ);
    expect_json(command, "export.projector.bytes", text("%d", (int)file_size(MMPROJ)));
    expect_text(losses_of(command), "");
    expect_lacks(json_text(command->json, "export.left_out"), "\"preprocessor_config.json\"");
    const char *keys = json_text(command->json, "export.projector.keys");
    expect_contains(keys, "image_mean\":[0.25,0.5,1]");
    expect_contains(keys, "image_std\":[0.125,0.125,0.125]");
    expect_text(key_of(MMPROJ, "clip.vision.image_size"), "35");
    expect_text(key_of(MMPROJ, "clip.vision.image_max_pixels"), "9000");
    expect_text(key_of(MMPROJ, "general.name"), "pack");

    /* A pack that is opened keeps GGUF's names, on which the ids of earlier containers rest. */
    struct outcome *source = measure("pack");
    struct outcome *written = measure(MMPROJ);
    expect_bytes(values_of(written, "v.deepstack.2.fc2.weight"),
                 values_of(source, TOWER "deepstack_merger_list.0.linear_fc2.weight"));
    struct bytes frames = values_of(source, TOWER "patch_embed.proj.weight");
    struct bytes second = values_of(written, "v.patch_embd.weight.1");
    size_t frame = sizeof(float) * PATCH * PATCH;
    for (size_t at = 0; at < frames.size / 2; at += frame)
        expect(memcmp(second.data + at, frames.data + 2 * at + frame, frame) == 0);

    struct bytes model = read_file(GGUF);
    remove_tree(MMPROJ);
    command = expect_written(to_gguf("pack", "--no-mmproj"));
    expect(!exists(MMPROJ));
    expect_contains(losses_of(command), "tower");
    expect_bytes(read_file(GGUF), model);
}

TEST(a_container_and_the_processors_newer_file_give_the_same)
{
    write_seeing(usual_model());
    export_pair("m");
    write_text(PREPROCESSOR, "{\"patch_size\":7}");
    write_text("pack/processor_config.json", "\xEF\xBB\xBF{\"image_processor\":" PROCESSING "}");
    expect_clean(import("pack", "pack.pack"));
    expect_written(to_gguf("pack.pack", NULL));
    expect_bytes(read_file(MMPROJ), read_file("two/mmproj-m.gguf"));
}

TEST(an_adapter_is_merged_into_it)
{
    write_seeing(usual_model());
    struct model adapter = {0};
    add_tensor(&adapter, "base_model.model." TOWER "blocks.1.attn.proj.lora_A.weight", "F32", SHAPE(2, EYE));
    add_tensor(&adapter, "base_model.model." TOWER "blocks.1.attn.proj.lora_B.weight", "F32", SHAPE(EYE, 2));
    make_folder("lora");
    write_safetensors("lora/adapter_model.safetensors", &adapter);
    write_text(
        "lora/adapter_config.json",
        "{\"peft_type\":\"LORA\",\"r\":2,\"lora_alpha\":4,\"target_modules\":[\"blocks.1.attn.proj\"]}");
    expect_written(to_folder("pack", "--adapter", "lora"));
    struct bytes merged = values_of(measure(FOLDER), TOWER "blocks.1.attn.proj.weight");
    expect(memcmp(merged.data, values_of(measure("pack"), TOWER "blocks.1.attn.proj.weight").data,
                  merged.size) != 0);
    expect_written(to_gguf("pack", "--adapter", "lora"));
    expect_bytes(values_of(measure(MMPROJ), "v.blk.1.attn_out.weight"), merged);
}

TEST(it_stays_in_floats)
{
    static const char *const rows[][3] = {{"--type", "q4_k_m", "BF16"}, {"--type", "q8_0", "BF16"},
                                          {"--bits", "6", "BF16"},      {"--tensor-type", "up=q8_0", "BF16"},
                                          {"--type", "f32", "F32"},     {"--type", "f16", "F16"}};
    write_seeing(usual_model());
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        struct command *command = expect_exit(export("--to", "gguf", "--dry-run", rows[i][0], rows[i][1]), 0);
        expect_text(strtok(text("%s", planned(command, "v.blk.1.ffn_up.weight")), " "), rows[i][2]);
        expect_text(planned(command, "v.patch_embd.weight"), "F32 exact");
        expect_text(planned(command, "v.position_embd.weight"), "F32 exact");
        const char *bits = json_text(command->json, "export.bits_per_weight");
        command = export("--to", "gguf", "--dry-run", "--no-mmproj", rows[i][0], rows[i][1]);
        expect(i > 3 || pt_equal(json_text(command->json, "export.bits_per_weight"), bits));
    }
}

TEST(several_types_share_it_and_parts_do_not_cut_it)
{
    write_seeing(usual_model());
    export_pair("m");
    make_folder("a");
    struct command *command = expect_exit(export("--type", "f16,Q8_0", "-o", "a/m-{type}.gguf"), 0);
    expect_text(list_files("a"), "m-Q8_0.gguf m-f16.gguf mmproj-m.gguf");
    expect_lacks(json_text(command->json, "exports.1.left_out"), "tower for");
    expect_bytes(read_file("a/mmproj-m.gguf"), read_file("two/mmproj-m.gguf"));
    expect_json(expect_written(to_folder("a/m-Q8_0.gguf", NULL)), "export.projector.name", "mmproj-m.gguf");

    make_folder("f16");
    make_folder("q8_0");
    expect_exit(export("--type", "f16,q8_0", "-o", "{type}/m.gguf"), 0);
    expect_bytes(read_file("q8_0/mmproj-m.gguf"), read_file("two/mmproj-m.gguf"));
    expect(exists("f16/mmproj-m.gguf"));

    make_folder("b");
    command = expect_exit(export("--split-size", "300K", "-o", "b/m.gguf"), 0);
    expect_bytes(read_file("b/mmproj-m.gguf"), read_file("two/mmproj-m.gguf"));
    const char *first = text("b/%s", json_text(command->json, "export.files.0.name"));
    expect_contains(first, "-00001-of-");
    expect_json(expect_written(to_folder(first, NULL)), "export.projector.name", "mmproj-m.gguf");
}

TEST(both_files_appear_or_neither)
{
    write_seeing(usual_model());
    write_text(MMPROJ, "another");
    expect_refused(to_gguf("pack", NULL), 4, "output-exists", MMPROJ);
    expect_refused(to_gguf("pack", "--dry-run"), 4, "output-exists", MMPROJ);
    expect_written(to_gguf("pack", "--no-mmproj", "--force"));
    expect_text(read_text(MMPROJ), "another");
    expect_written(to_gguf("pack", "--force"));
    expect_clean(verify(MMPROJ));

    /* Only the pass finds this value. */
    struct model model = usual_model();
    memcpy(find_tensor(&model, TOWER "merger.linear_fc2.weight")->data, "\x00\x6F", 2);
    write_seeing(model);
    expect_refused(to_gguf("pack", "--type", "f16"), 3, "would-round", "mm.2.weight");
    expect(!exists(MMPROJ));
}

TEST(settings_that_llama_cpp_would_not_follow_are_refused)
{
    static const char *const rows[][5] = {
        {"pack/config.json", "\"patch", "\"hidden_act\":\"silu\",\"patch", "ignored-setting",
         "vision_config.hidden_act is silu"},
        {"pack/config.json", "\"patch", "\"rope_parameters\":{\"rope_theta\":100},\"patch", "ignored-setting",
         "with 10000"},
        {"pack/config.json", "\"num_heads\":2", "\"num_heads\":16", "not-exportable", "multiples of 4"},
        {"pack/config.json", "\"out_hidden_size\":96", "\"out_hidden_size\":95", "shape-mismatch",
         "linear_fc2"},
        {PREPROCESSOR, "\"patch", "\"rescale_factor\":1,\"patch", "ignored-setting",
         "divides a pixel by 255"},
        {PREPROCESSOR, "\"patch", "\"do_rescale\":false,\"patch", "ignored-setting", "do_rescale is false"},
        {PREPROCESSOR, "\"patch", "\"merge_size\":1,\"patch", "ignored-setting", "merge_size is 1"},
        {PREPROCESSOR, "\"patch_size\":5", "\"patch_size\":4", "ignored-setting", "patch_size is 4"},
        {PREPROCESSOR, "0.125", "0", "not-exportable", "image_std is 0"},
        {PREPROCESSOR, "[0.25,0.5,1]", "[0.25]", "not-exportable", "image_mean"},
        {PREPROCESSOR, "}", "", "bad-side-file", "preprocessor_config.json"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][2]);
        write_seeing(usual_model());
        edit_text(rows[i][0], rows[i][1], rows[i][2]);
        int status = strstr("shape-mismatch bad-side-file", rows[i][3]) ? 1 : 3;
        expect_way_out(expect_refused(to_gguf("pack", "--strict"), status, rows[i][3], rows[i][4]));
        struct command *command = expect_refused(to_gguf("pack", NULL), status == 3 ? 0 : 1,
                                                 status == 3 ? "no-projector" : rows[i][3], rows[i][4]);
        expect(!exists(MMPROJ));
        if (status == 3)
            expect_contains(losses_of(command), "the vision or audio tower");
        if (!pt_equal(rows[i][3], "bad-side-file"))
            expect_written(to_gguf("pack", "--no-mmproj"));
    }
    write_seeing(usual_model());
    edit_text(PREPROCESSOR, "\"patch", "\"do_normalize\":false,\"patch");
    expect_contains(json_text(expect_written(to_gguf("pack", NULL))->json, "export.projector.keys"),
                    "image_std\":[1,1,1]");
    write_seeing(usual_model());
    remove_tree(PREPROCESSOR);
    expect_way_out(
        expect_refused(to_gguf("pack", "--strict"), 3, "not-exportable", "no preprocessor_config.json"));
    expect_refused(to_gguf("pack", NULL), 0, "no-projector", "no preprocessor_config.json");
}

TEST(every_tensor_of_the_tower_is_accounted_for)
{
    struct model model = usual_model();
    add_tensor(&model, TOWER "blocks.1.gate.weight", "F32", SHAPE(EYE));
    write_seeing(model);
    expect_way_out(expect_refused(to_gguf("pack", "--strict"), 3, "dropped-tensor", "blocks.1.gate.weight"));

    model = usual_model();
    remove_tensor(&model, TOWER "blocks.2.attn.proj.bias");
    write_seeing(model);
    expect_way_out(
        expect_refused(to_gguf("pack", "--strict"), 1, "missing-tensor", "blocks.2.attn.proj.bias"));

    model = seeing_model(WIDTH + 32, "[1]");
    struct model narrow = seeing_model(WIDTH, "[1]");
    for (size_t i = 0; i < narrow.count; i++) {
        if (!pt_after_prefix(narrow.tensors[i].name, TOWER))
            model.tensors[i] = narrow.tensors[i];
    }
    set_config(&model, "hidden_size", "96");
    write_seeing(model);
    expect_way_out(expect_refused(to_gguf("pack", "--strict"), 3, "not-exportable",
                                  "128 values, and the model takes 96"));

    model = usual_model();
    add_tensor(&model, "model.audio_tower.conv.weight", "F32", SHAPE(3, 7));
    add_tensor(&model, TOWER "rotary.inv_freq", "F32", SHAPE(4));
    write_seeing(model);
    expect_text(losses_of(expect_written(to_gguf("pack", NULL))),
                "model.audio_tower.conv.weight: the audio tower;");
}

TEST(the_two_go_back_into_one_folder)
{
    write_seeing(usual_model());
    export_pair("m");
    expect_written(to_folder("two/m.gguf", "--split-size", "200K"));
    expect_equal_values(FOLDER, "pack", NULL);
    expect_count(measure(FOLDER)->pack.tensors.count, measure("pack")->pack.tensors.count);
    expect_text(config_of("architectures.0"), "Qwen3VLForConditionalGeneration");
    expect_text(config_of("text_config.hidden_size"), "96");
    expect_text(config_of("vision_config.deepstack_visual_indexes"), "[1,2]");
    expect_text(config_of("vision_config.num_position_embeddings"), "49");
    expect(!config_of("preprocessor"));
    expect_text(member_of(FOLDER "/preprocessor_config.json", "image_mean"), "[0.25,0.5,1]");
    expect_text(member_of(FOLDER "/preprocessor_config.json", "size.longest_edge"), "9000");
    move_file(FOLDER, "back");
    expect_written(to_gguf("back", NULL));
    expect_equal_values(MMPROJ, "two/mmproj-m.gguf", NULL);

    write_text(
        "own.json",
        "{\"model_type\":\"x\",\"gguf\":\"clip\",\"use\":[\"qwen3_vl_projector\"],\"joins\":{\"qwen3_vl\":"
        "{\"class\":\"A\",\"model_type\":\"b\",\"text_type\":\"c\",\"prefix\":\"language_model.model.\"}}}");
    struct command *command = expect_written(to_folder("two/m.gguf", "--family", "own.json"));
    expect(planned(command, "language_model.model.layers.2.mlp.up_proj.weight"));
    expect(planned(command, "language_model.lm_head.weight"));
    expect_text(config_of("text_config.model_type"), "c");
}

TEST(only_its_own_projector_is_taken_unasked)
{
    write_seeing(usual_model());
    export_pair("m");
    expect_json(expect_written(to_folder("two/m.gguf", "--no-mmproj")), "export.projector", "null");
    expect_json(expect_written(to_folder("two", "--select", "m.gguf")), "export.projector.name",
                "mmproj-m.gguf");

    move_file("two/mmproj-m.gguf", "two/mmproj-F16.gguf");
    struct command *command = expect_written(to_folder("two/m.gguf", NULL));
    expect_json(command, "export.projector", "null");
    expect_contains(command->out, "mmproj-F16.gguf: is left out, as its name");
    expect_written(to_folder("two/m.gguf", "--mmproj", "two/mmproj-F16.gguf"));
    expect_equal_values(FOLDER, "pack", NULL);

    move_file("pack", "tuned");
    expect_written(to_gguf("tuned", NULL));
    move_file(MMPROJ, "two/mmproj-m.gguf");
    command = expect_written(to_folder("two/m.gguf", NULL));
    expect_json(command, "export.projector", "null");
    expect_contains(command->out, "its general.name is not the model's");

    resize_file("two/mmproj-m.gguf", file_size("two/mmproj-m.gguf") - 64);
    expect_way_out(expect_refused(to_folder("two/m.gguf", NULL), 1, "truncated", "mmproj-m.gguf"));
}

static void replace_in_file(const char *path, const char *from, const char *to)
{
    struct bytes bytes = read_file(path);
    const uint8_t *at = memmem(bytes.data, bytes.size, from, strlen(from));
    expect(at);
    patch_file(path, (uint64_t)(at - bytes.data), to, strlen(to));
}

#define join(model, projector) to_folder(model, "--mmproj", projector)

TEST(another_models_projector_is_refused)
{
    write_seeing(seeing_model(WIDTH + 32, "[1, 2]"));
    export_pair("wide");
    write_seeing(seeing_model(WIDTH, "[1]"));
    export_pair("shallow");
    write_seeing(usual_model());
    export_pair("m");
    expect_refused(join("two/m.gguf", "two/mmproj-wide.gguf"), 3, "not-exportable",
                   "128 values, and the model takes 96");
    expect_refused(join("two/m.gguf", "two/mmproj-shallow.gguf"), 3, "not-exportable", "1 deepstack layers");
    expect_refused(join("two/m.gguf", "two/wide.gguf"), 3, "not-exportable", "is no projector");
    expect_refused(join("pack", "two/mmproj-m.gguf"), 3, "not-exportable",
                   "only a model that is a GGUF file");
    expect_clean(import("two/mmproj-m.gguf", "p.pack"));
    expect_refused(join("two/m.gguf", "p.pack"), 3, "not-exportable", "is a container");

    struct design design = runnable_design("qwen3");
    struct model blind = build_model(&design);
    write_model(&blind);
    export_pair("blind");
    expect(!exists("two/mmproj-blind.gguf"));
    expect_refused(join("two/blind.gguf", "two/mmproj-m.gguf"), 3, "not-exportable",
                   "no part of a qwen3 model");
    expect_written(join("two/m.gguf", "two/mmproj-m.gguf"));

    remove_tensor(&blind, "lm_head.weight");
    add_tensor(&blind, "score.weight", "F32", SHAPE(2, WIDTH));
    set_config(&blind, "architectures", "[\"Qwen3ForSequenceClassification\"]");
    write_model(&blind);
    export_pair("judge");
    write_text(
        "own.json",
        "{\"model_type\":\"x\",\"gguf\":\"clip\",\"use\":[\"qwen3_vl_projector\"],\"joins\":{\"qwen3\":"
        "{\"class\":\"A\",\"model_type\":\"b\",\"text_type\":\"c\",\"prefix\":\"model.\"}}}");
    expect_refused(to_folder("two/judge.gguf", "--mmproj", "two/mmproj-m.gguf", "--family", "own.json"), 3,
                   "not-exportable", "cannot join a classifier");
}

TEST(what_a_config_cannot_state_is_refused_and_sound_is_left_out)
{
    static const char *const rows[][4] = {
        {"vision.image_min_pixels", "vision.image_odd_pixels", "ignored-setting",
         "clip.vision.image_odd_pixels"},
        {"clip.use_gelu", "general.other", "ignored-setting", "use_gelu is false"},
        {"qwen3vl_merger", "qwen9vl_merger", "not-exportable", "is no projector of a kind"},
        {"vision.image_min_pixels", "audio.number_of_windows", NULL, NULL},
    };
    write_seeing(usual_model());
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        export_pair("m");
        replace_in_file("two/mmproj-m.gguf", rows[i][0], rows[i][1]);
        expect_refused(to_folder("two/m.gguf", NULL), rows[i][2] ? 3 : 0, rows[i][2], rows[i][3]);
    }
}

/* A further tensor holds a token's embedding, and the tokenizer's config gets a member. */
static const char own_description[] =
    "{\"model_type\":\"qwen3_vl\",\"gguf\":\"clip\",\"use\":[\"qwen3_vl_projector\"],"
    "\"token_rows\":{\"v.break\":\"<|image_pad|>\"},"
    "\"settings\":{\"tokenizer.image_token\":{\"back\":\"'<|image_pad|>'\"}}}";

TEST(a_description_of_the_users_and_the_tokens_of_a_picture)
{
    write_seeing(usual_model());
    write_text("own.json", own_description);
    expect_way_out(expect_refused(to_gguf("pack", "--family", "own.json", "--strict"), 3, "not-exportable",
                                  "no such token"));
    write_text("pack/tokenizer.json",
               "{\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":false},"
               "\"decoder\":{\"type\":\"ByteLevel\"},"
               "\"added_tokens\":[{\"id\":3,\"content\":\"<|image_pad|>\",\"special\":true}],"
               "\"model\":{\"type\":\"BPE\",\"vocab\":{\"a\":0,\"b\":1,\"ab\":2},\"merges\":[\"a b\"]}}");
    write_text("pack/tokenizer_config.json", "{\"eos_token\":\"ab\"}");
    expect_exit(packtool("export", "pack", "-o", "m.gguf", "--family", "own.json"), 0);
    struct bytes rows = values_of(measure("pack"), "model.language_model.embed_tokens.weight");
    size_t row = sizeof(float) * WIDTH;
    expect_bytes(values_of(measure("mmproj-m.gguf"), "v.break"),
                 ((struct bytes){rows.data + 3 * row, .size = row}));

    expect_refused(to_folder("m.gguf", NULL), 3, "dropped-tensor", "v.break");
    struct command *command = expect_written(to_folder("m.gguf", "--family", "own.json"));
    expect_text(config_of("image_token_id"), "3");
    expect_contains(command->out, "no token <|video_pad|>");
    expect_text(member_of(FOLDER "/tokenizer_config.json", "image_token"), "<|image_pad|>");
    expect_contains(read_text(FOLDER "/tokenizer_config.json"), "tokenizer_class");

    expect_written(to_folder("m.gguf", "--family", "own.json", "--tokenizer", "pack"));
    expect_text(member_of(FOLDER "/tokenizer_config.json", "image_token"), "<|image_pad|>");
    expect_text(member_of(FOLDER "/tokenizer_config.json", "eos_token"), "ab");

    replace_in_file("mmproj-m.gguf", "v.break", "a.sound");
    expect_text(losses_of(expect_written(to_folder("m.gguf", NULL))), "a.sound: the audio tower;");

    edit_text(PREPROCESSOR, "{", "{\"do_flip\":true,");
    remove_outputs();
    expect_refused(packtool("export", "pack", "-o", GGUF, "--family", "own.json", "--json", "--strict"), 3,
                   "ignored-setting", "preprocessor.do_flip");
    edit_text("own.json", "qwen3_vl\"", "other\"");
    expect_contains(expect_written(to_gguf("pack", "--family", "own.json"))->out, "own.json was not used");
}

TEST(faults_of_a_description)
{
    static const char *const rows[][3] = {
        {"\"gguf\":\"clip\",", "", "lacks \"joins\" or \"gguf\""},
        {"\"<|image_pad|>\"}", "null,\"x\":3}", "v.break"},
        {"\"token_rows\"", "\"joins\":{\"llama\":{\"class\":\"A\"}},\"token_rows\"",
         "must give llama its class"},
        {"\"token_rows\"",
         "\"joins\":{\"qwen3_vl\":{\"class\":\"A\",\"model_type\":\"b\",\"text_type\":\"c\",\"prefix\":\"d."
         "\"}},"
         "\"token_rows\"",
         "under a prefix that this family lacks"},
    };
    write_seeing(usual_model());
    export_pair("m");
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][2]);
        write_text("own.json", own_description);
        edit_text("own.json", rows[i][0], rows[i][1]);
        expect_refused(to_folder("two/m.gguf", "--family", "own.json"), 2, "bad-description", rows[i][2]);
    }
}

#define batch(...) \
    packtool("batch", "in", "-o", "made", "--to", "gguf", "--no-tokenizer", "--json", __VA_ARGS__)

TEST(a_batch_owns_both_files)
{
    write_seeing(usual_model());
    make_folder("in");
    move_file("pack", "in/eye");
    expect_exit(batch("--no-mmproj"), 0);
    write_text("made/mmproj-eye.gguf", "the user's");
    expect_contains(batch(NULL)->out, "output-exists");
    expect_text(read_text("made/mmproj-eye.gguf"), "the user's");
    remove_tree("made/mmproj-eye.gguf");
    expect_json(expect_exit(batch(NULL), 0), "packs.0.action", "written");
    expect_json(expect_exit(batch(NULL), 0), "packs.0.action", "skipped");
    remove_tree("made/mmproj-eye.gguf");
    expect_json(expect_exit(batch(NULL), 0), "packs.0.action", "written");
    expect_clean(verify("made/mmproj-eye.gguf"));

    move_file("made", "in/made");
    struct command *command = expect_exit(packtool("batch", "in", "-o", "kept", "--json"), 0);
    expect_count(cJSON_GetArraySize(json_at(command->json, "packs")), 1);
    move_file("in/made", "made");
    expect_exit(batch("--no-mmproj"), 0);
    expect(!exists("made/mmproj-eye.gguf"));

    write_seeing(usual_model());
    move_file("pack", "in/mmproj-eye");
    expect_contains(batch("--force")->out, "is the name of this model's projector");
}

TEST(a_new_tokenizer_must_mark_pictures)
{
    write_seeing(usual_model());
    write_tokenizer("new", 2, "{'eos_token':'<end>'}");
    expect_contains(expect_exit(as_gguf("pack", "--tokenizer=new"), 0)->out, "lacks <|vision_start|>");
    expect(!exists(MMPROJ));
    edit_text("new/tokenizer.json", "<4>", "<|vision_start|>");
    edit_text("new/tokenizer.json", "<5>", "<|vision_end|>");
    expect_written(as_gguf("pack", "--tokenizer=new"));
    expect(exists(MMPROJ));
}

TEST(diff_takes_a_tower_under_any_of_its_prefixes)
{
    struct model model = usual_model();
    write_pack("pack", &model, 1);
    for (size_t i = 0; i < model.count; i++) {
        const char *rest = pt_after_prefix(model.tensors[i].name, TOWER);
        model.tensors[i].name = rest ? text("visual.%s", rest) : model.tensors[i].name;
    }
    write_pack("other", &model, 1);
    expect_exit(packtool("diff", "pack", "other"), 0);
}

TEST(usage_and_the_report)
{
    write_seeing(usual_model());
    export_pair("eye");
    expect_refused(to_folder("two/mmproj-eye.gguf", "--mmproj=two/eye.gguf"), 2, "usage",
                   "is a projector itself");
    expect_refused(to_gguf("pack", "--mmproj", "p.gguf"), 2, "usage", "only for --to safetensors");
    expect_refused(to_folder("pack", "--mmproj", "p.gguf", "--no-mmproj"), 2, "usage", "cannot go with");
    expect_contains(
        expect_exit(packtool("batch", "pack", "-o", "b", "--to=safetensors", "--mmproj=p"), 2)->err,
        "only for export");
    const char *out = expect_exit(packtool("export", "pack", "--no-tokenizer", "-o", GGUF, "-v"), 0)->out;
    expect_contains(out, "the projector has 58 tensors");
    expect_contains(out, "with the projector " MMPROJ "\n");
}

RUN(CASE(the_tower_is_a_second_file), CASE(a_container_and_the_processors_newer_file_give_the_same),
    CASE(an_adapter_is_merged_into_it), CASE(it_stays_in_floats),
    CASE(several_types_share_it_and_parts_do_not_cut_it), CASE(both_files_appear_or_neither),
    CASE(settings_that_llama_cpp_would_not_follow_are_refused),
    CASE(every_tensor_of_the_tower_is_accounted_for), CASE(the_two_go_back_into_one_folder),
    CASE(only_its_own_projector_is_taken_unasked), CASE(another_models_projector_is_refused),
    CASE(what_a_config_cannot_state_is_refused_and_sound_is_left_out),
    CASE(a_description_of_the_users_and_the_tokens_of_a_picture), CASE(faults_of_a_description),
    CASE(a_batch_owns_both_files), CASE(a_new_tokenizer_must_mark_pictures),
    CASE(diff_takes_a_tower_under_any_of_its_prefixes), CASE(usage_and_the_report))
