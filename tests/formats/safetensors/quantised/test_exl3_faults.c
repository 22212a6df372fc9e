/* EXL3's witnesses and refusals, each alone, beside a pack that passes. */
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/formats/safetensors/quantised/checks.h"

#define CONFIG "quantization_config"
#define BLOCK "model.layers.0."
#define MLP BLOCK "mlp."
#define EXPERT "layers.0.ffn.experts.0."

static struct model empty(void)
{
    struct model model = {0};
    set_config(&model, CONFIG, EXL3_CONFIG);
    return model;
}

static void add_layer(struct model *model, const char *module, uint64_t rows, uint64_t columns)
{
    add_trellis(model, module, (struct trellis){rows, columns, 48, .codebook = PT_CODEBOOK_MCG});
}

static struct model one_layer(void)
{
    struct model model = empty();
    add_layer(&model, LAYER, 256, 128);
    return model;
}

static void remove_layer(struct model *model, const char *module)
{
    const char *suffixes[] = {"trellis", "suh", "svh", "mcg"};
    for (size_t i = 0; i < COUNT(suffixes); i++)
        remove_tensor(model, text("%s.%s", module, suffixes[i]));
}

TEST(every_missing_part_is_named)
{
    const char *parts[] = {LAYER ".trellis", LAYER ".suh", LAYER ".svh", LAYER ".mcg"};
    for (size_t i = 0; i < COUNT(parts); i++) {
        struct model model = one_layer();
        edit_config(&model, CONFIG, "{", "{\"codebook\": \"mcg\", ");
        expect_sound(&model);
        remove_tensor(&model, parts[i]);
        expect_fault(&model, "missing-tensor", parts[i]);
    }
}

TEST(parts_of_the_wrong_shape_or_type)
{
    const struct {
        const char *part, *type;
        struct shape shape;
        const char *code, *says;
    } rows[] = {
        {"suh", "F16", SHAPE(256), "size-mismatch", "must have [128]"},
        {"svh", "F16", SHAPE(128), "size-mismatch", "must have [256]"},
        {"bias", "F16", SHAPE(250), "size-mismatch", "must have [256]"},
        {"suh", "BF16", SHAPE(128), "bad-quantisation", "must be F16"},
        {"mcg", "I32", SHAPE(2), "bad-quantisation", "one I32"},
        {"mcg", "I32", SCALAR, "bad-quantisation", "0xCBAC1FED"},
        {"mul1", "I32", SCALAR, "bad-quantisation", "one codebook"},
        {"trellis", "F16", SHAPE(8, 16, 48), "bad-quantisation", "must be I16"},
        {"trellis", "I16", SHAPE(8, 16, 48, 1), "bad-quantisation", "three axes"},
        {"trellis", "I16", SHAPE(9, 16, 48), "size-mismatch", "multiples of 128"},
        {"trellis", "I16", SHAPE(8, 12, 48), "size-mismatch", "multiples of 128"},
        {"trellis", "I16", SHAPE(8, 16, 40), "bad-quantisation", "only the mul1"},
        {"trellis", "I16", SHAPE(8, 16, 72), "unsupported-format", "4.5 bits"},
        {"trellis", "I16", SHAPE(8, 16, 8), "unsupported-format", "0.5 bits"},
        {"trellis", "I16", SHAPE(8, 16, 144), "unsupported-format", "9 bits"},
        {"trellis", "I16", SHAPE(100, 41), "unsupported-format", "exl3_ngram_trellis"},
        {"tile_order", "I32", SCALAR, "unsupported-format", "placement"},
        {"scale", "F32", SCALAR, "unsupported-format", "pre-release"},
        {"lora", "F16", SHAPE(4), "unsupported-format", "unknown addition"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%zu", i);
        struct model model = one_layer();
        const char *name = text(LAYER ".%s", rows[i].part);
        if (pt_is_one_of(rows[i].part, (const char *const[]){"trellis", "suh", "svh", "mcg", NULL}))
            remove_tensor(&model, name);
        add_tensor(&model, name, rows[i].type, rows[i].shape);
        expect_fault(&model, rows[i].code, name, rows[i].says);
    }
    struct model model = one_layer();
    add_tensor(&model, LAYER ".bias", "F32", SHAPE(256));
    expect_sound(&model);
    add_tensor(&model, "model.embed_tokens.bq_q", "U8", SHAPE(9, 64));
    expect_fault(&model, "unsupported-format", "bq_q");
}

TEST(sides_have_limits)
{
    const struct {
        uint64_t rows, columns;
        const char *says;
    } layers[] = {{128, 1 << 17, NULL},
                  {128, (1 << 17) + 128, "cannot hold"},
                  {1 << 24, 128, NULL},
                  {(1 << 24) + 128, 128, "a side of more than"}};
    for (size_t i = 0; i < COUNT(layers); i++) {
        struct model model = empty();
        model.hollow = true;
        add_trellis(&model, LAYER, (struct trellis){layers[i].rows, layers[i].columns, .rate = 16});
        if (layers[i].says)
            expect_fault(&model, "limit-exceeded", layers[i].says);
        else
            expect_sound(&model);
    }
}

TEST(all_faults_come_in_one_run)
{
    struct model model = one_layer();
    add_layer(&model, "a", 128, 256);
    add_layer(&model, EXPERT "w1", 512, 128);
    cut_into_ranks(&model, EXPERT "w1", 0, 4);
    remove_layer(&model, EXPERT "w1.rank2");
    remove_tensor(&model, "a.svh");
    reshape_tensor(&model, "a.suh", SHAPE(128));
    find_tensor(&model, LAYER ".mcg")->data[0] ^= 1;
    struct outcome *outcome =
        expect_codes(measure(written(&model, 2)), "bad-quantisation missing-tensor size-mismatch");
    expect_count(outcome->findings.errors, 4);
}

static const char inventory[] =
    "{\"tensor_storage\": {\"" LAYER "\": {\"stored_tensors\": {"
    "\"" LAYER ".trellis\": {\"shape\": [8, 16, 48], \"n_bytes\": 12288}, \"" LAYER
    ".suh\": {\"shape\": [128]}}, "
    "\"quant_format\": \"exl3\", \"bits_per_weight\": 3, \"mcg_multiplier\": 3417055213}}}";

static struct outcome *measured_with(const struct model *model, const char *listing)
{
    written(model, 1);
    write_text("pack/quantization_config.json", listing);
    return measure("pack");
}

TEST(the_inventory_is_a_witness)
{
    const char *const rows[][4] = {
        {".suh", ".bias", "missing-tensor", "bias is listed"},
        {"[8, 16, 48]", "[16, 8, 48]", "witness-conflict", "[16, 8, 48]"},
        {"12288", "12290", "witness-conflict", "12290"},
        {"weight\": 3", "weight\": 3.5", "witness-conflict", "3.5 bits"},
        {"3417055213", "3417055211", "witness-conflict", "3417055211"},
        {"mcg_multiplier\": 3417055213", "mul1_multiplier\": 2212286765", "witness-conflict",
         "mul1_multiplier"},
        {"\"exl3\"", "\"exl3_trellis_embed\"", "unsupported-format", "exl3_trellis_embed"},
        {"}}}", "}}", "unreadable-witness", "JSON"},
    };
    struct model model = one_layer();
    add_layer(&model, "unlisted", 128, 384);
    expect_clean(measured_with(&model, inventory));
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        expect_finding(
            expect_codes(measured_with(&model, replaced(inventory, rows[i][0], rows[i][1])), rows[i][2]),
            rows[i][2], rows[i][3]);
    }
    remove_tensor(&model, LAYER ".mcg");
    expect_finding(expect_codes(measured_with(&model, inventory), "witness-conflict"), "witness-conflict",
                   "no marker");
}

TEST(an_inventory_may_have_more_values_than_a_tree)
{
    struct model model = one_layer();
    const char *module = text("\"other\": [%s0], ", repeated("0,", 99999));
    const char *listing =
        replaced(inventory, "\"tensor_storage\": {", text("\"tensor_storage\": {%s", repeated(module, 41)));
    expect_codes(measured_with(&model, replaced(listing, "12288", "12290")), "witness-conflict");
}

TEST(the_marker_decides_the_codebook)
{
    struct model model = one_layer();
    edit_config(&model, CONFIG, "{", "{\"codebook\": \"mul1\", ");
    expect_codes(expect_round_trip(written(&model, 1)), "codebook-differs");
    expect_decodes(WEIGHT, trellis_weights(&model, LAYER));

    /* Spliced from an older conversion, as the inventory confirms. */
    remove_tensor(&model, LAYER ".mcg");
    expect_codes(measured_with(&model, replaced(inventory, "mcg_multiplier", "other")), "codebook-differs");
}

TEST(stated_bits_never_refuse_a_pack)
{
    struct model model = one_layer();
    add_trellis(&model, "lm_head", (struct trellis){384, 128, .rate = 96});
    edit_config(&model, CONFIG, "{", "{\"bits\": 3.0, \"head_bits\": 8, ");
    struct outcome *outcome = expect_sound(&model);
    expect_text(witnesses_of(outcome, "bits"), "trellis shapes=3.00, config=3.00");
    expect_text(witnesses_of(outcome, "head_bits"), "trellis shapes=6.00, config=?");
}

TEST(neighbours_must_fit_without_a_config)
{
    const struct {
        const char *module;
        uint64_t rows, columns;
        unsigned bound_axis;
    } layers[] = {{BLOCK "self_attn.q_proj", 512, 256, 1},
                  {BLOCK "self_attn.k_proj", 128, 256, 1},
                  {BLOCK "self_attn.v_proj", 128, 256, 1},
                  {BLOCK "self_attn.o_proj", 256, 512, 0},
                  {MLP "gate_proj", 384, 256, 0},
                  {MLP "up_proj", 384, 256, 0},
                  {MLP "down_proj", 256, 384, 1},
                  {EXPERT "w1", 128, 256, 0},
                  {EXPERT "w3", 128, 256, 0},
                  {EXPERT "w2", 256, 128, 1},
                  {"layers.0.ffn.experts.7.w1", 128, 256, 0},
                  {"layers.0.ffn.experts.9.w1", 128, 256, 1}};
    for (size_t wrong = 0; wrong <= COUNT(layers); wrong++) {
        name_row("%zu", wrong);
        struct model model = empty();
        for (size_t i = 0; i < COUNT(layers); i++)
            add_layer(&model, layers[i].module,
                      layers[i].rows + (i == wrong && layers[i].bound_axis == 0 ? 128 : 0),
                      layers[i].columns + (i == wrong && layers[i].bound_axis == 1 ? 128 : 0));
        if (wrong < COUNT(layers))
            expect_fault(&model, "shape-mismatch", layers[wrong].module);
        else
            expect_sound(&model);
    }
}

TEST(padding_that_cannot_be_cut_is_a_warning)
{
    struct model model = one_layer();
    set_config(&model, "hidden_size", "128");
    expect_sound(&model);
    set_config(&model, "hidden_size", "129");
    expect_fault(&model, "size-unconfirmed", "256 stored outputs");
}

TEST(a_size_against_the_config_is_a_warning_without_rules)
{
    struct model model = empty();
    add_layer(&model, "lm_head", 384, 128);
    set_config(&model, "vocab_size", "300");
    expect_sound(&model);
    set_config(&model, "vocab_size", "512");
    expect_fault(&model, "size-unconfirmed", "the config gives 512");
}

TEST(a_tower_is_not_cut_to_the_text_models_size)
{
    const char *towers[] = {"vision_tower", "visual", "audio_tower"};
    for (size_t i = 0; i < COUNT(towers); i++) {
        struct model model = empty();
        const char *module = text("%s.layers.0.self_attn.q_proj", towers[i]);
        add_layer(&model, module, 128, 256);
        set_config(&model, "text_config", "{\"hidden_size\": 200}");
        expect_codes(expect_round_trip(written(&model, 1)), "size-unconfirmed");
        expect_decodes(text("%s.weight", module), trellis_weights(&model, module));
    }
}

static struct model in_ranks(const char *module, unsigned axis)
{
    struct model model = empty();
    add_layer(&model, module, axis == 0 ? 384 : 256, axis == 0 ? 256 : 384);
    cut_into_ranks(&model, module, axis, 3);
    set_config(&model, "hybrid_tr3_tail", "{\"tp\": 3}");
    expect_sound(&model);
    return model;
}

TEST(a_missing_rank_is_named)
{
    for (unsigned rank = 0; rank < 3; rank++) {
        struct model model = in_ranks(EXPERT "w1", 0);
        const char *lost = text(EXPERT "w1.rank%u", rank);
        remove_layer(&model, lost);
        expect_finding(measure(written(&model, 1)), "missing-tensor", lost);
        set_config(&model, "hybrid_tr3_tail", NULL);
        add_layer(&model, EXPERT "w2", 256, 384);
        cut_into_ranks(&model, EXPERT "w2", 1, 3);
        expect_fault(&model, "missing-tensor", lost);
    }
    struct model model = in_ranks(EXPERT "w1", 0);
    set_config(&model, "hybrid_tr3_tail", "{\"tp\": 2}");
    expect_fault(&model, "witness-conflict", "rank_count");
}

TEST(ranks_must_repeat_their_scales_and_their_marker)
{
    for (unsigned axis = 0; axis < 2; axis++) {
        const char *module = axis == 0 ? EXPERT "w1" : EXPERT "w2",
                   *repeated_side = axis == 0 ? "suh" : "svh";
        struct model model = in_ranks(module, axis);
        find_tensor(&model, text("%s.rank2.%s", module, axis == 0 ? "svh" : "suh"))->data[0] ^= 1;
        expect_clean(verify(written(&model, 1)));
        find_tensor(&model, text("%s.rank2.%s", module, repeated_side))->data[510] ^= 1;
        expect_finding(expect_codes(verify(written(&model, 1)), "bad-quantisation"), "bad-quantisation",
                       module, repeated_side, "rank 2");
        expect_exit(packtool("import", "pack", "-o", "out.pack"), PT_STATUS_DAMAGED);

        model = in_ranks(module, axis);
        remove_tensor(&model, text("%s.rank1.mcg", module));
        expect_fault(&model, "bad-quantisation", "rank1", "3inst");
    }
}

TEST(a_file_named_for_a_rank_holds_that_rank)
{
    const struct {
        const char *files[3], *says;
    } rows[] = {{{"l-tp3-rank0.safetensors", "l-tp3-rank1.safetensors", "l-tp3-rank2.safetensors"}, NULL},
                {{"l-rank2-a.safetensors", "l-rank2-b.safetensors", "l-rank.safetensors"}, NULL},
                {{"l-tp3-rank0.safetensors", "l-tp3-rank1.safetensors", "l-tp3-rank12.safetensors"},
                 "is of rank 2, but its file is named for rank 12"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%zu", i);
        struct model model = in_ranks(EXPERT "w1", 0);
        const char *folder = text("ranks-%zu", i);
        write_shards(folder, &model, rows[i].files, 3, INDEX_NAME);
        write_text(text("%s/config.json", folder), config_text(&model));
        if (rows[i].says)
            expect_finding(expect_codes(measure(folder), "shard-mismatch"), "shard-mismatch", rows[i].says);
        else
            expect_clean(measure(folder));
    }
}

static struct model in_slices(const char *module)
{
    struct model model = empty();
    add_layer(&model, text("%s.slice.0", module), 128, 256);
    add_layer(&model, text("%s.slice.1", module), 128, 256);
    return model;
}

TEST(slices_must_make_one_matrix)
{
    const struct {
        const char *slice;
        uint64_t columns;
        const char *code, *says;
    } rows[] = {{MLP "up_proj.slice.2", 256, "", NULL},
                {MLP "up_proj.slice.2", 384, "size-mismatch", "384 inputs"},
                {MLP "up_proj.slice.3", 256, "missing-tensor", "slice.2.trellis"},
                {MLP "up_proj.slice.01", 256, "duplicate-tensor", "another slice"},
                {MLP "up_proj.slice.1024", 256, "limit-exceeded", "1024"},
                {MLP "up_proj", 256, "duplicate-tensor", "holds too"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%zu", i);
        struct model model = in_slices(MLP "up_proj");
        add_layer(&model, rows[i].slice, 128, rows[i].columns);
        if (rows[i].says)
            expect_fault(&model, rows[i].code, rows[i].says);
        else
            expect_sound(&model);
    }
    struct model model = in_slices(MLP "up_proj");
    set_config(&model, "intermediate_size", "256");
    expect_sound(&model);
    set_config(&model, "intermediate_size", "257");
    expect_fault(&model, "shape-mismatch", "config gives 257");
    model = in_slices(LAYER);
    expect_fault(&model, "unsupported-format", "axis of the cut");
}

/* Each group's slice would have padding of its own, in the middle of the matrix. */
TEST(output_groups_must_be_whole_blocks)
{
    struct model model = in_slices("layers.0.attn.wo_a");
    set_config(&model, "o_groups", "2");
    set_config(&model, "o_lora_rank", "128");
    expect_sound(&model);
    set_config(&model, "o_lora_rank", "100");
    expect_fault(&model, "unsupported-format", "wo_a");
}

TEST(the_biases_of_slices_are_joined)
{
    struct model model = in_slices(MLP "up_proj");
    set_config(&model, "intermediate_size", "200");
    set_config(&model, "hidden_size", "256");
    struct weights first = {SHAPE(1, 128),
                            floats_of(add_tensor(&model, MLP "up_proj.slice.0.bias", "F16", SHAPE(128)))};
    expect_fault(&model, "unsupported-format", "do not join");
    struct weights second = {SHAPE(1, 128),
                             floats_of(add_padded_bias(&model, MLP "up_proj.slice.1", 200 - 128))};
    expect_clean(expect_round_trip(written(&model, 2)));
    expect_decodes(MLP "up_proj.bias", ((struct weights){SHAPE(200), joined(first, second, 1).values}));

    model = in_slices(MLP "down_proj");
    add_tensor(&model, MLP "down_proj.slice.1.bias", "F16", SHAPE(128));
    expect_sound(&model);
    add_tensor(&model, MLP "down_proj.slice.0.bias", "F16", SHAPE(128));
    expect_fault(&model, "unsupported-format", "do not join");
}

TEST(the_hidden_scale_is_not_left_in_an_unquantised_expert)
{
    struct model model = one_layer();
    set_config(&model, "model_type", "\"laguna_part\"");
    add_tensor(&model, MLP "experts.0.gate_proj.weight", "F16", SHAPE(128, 256));
    expect_sound(&model);
    add_tensor(&model, MLP "experts.0.up_proj.weight", "F16", SHAPE(128, 256));
    expect_fault(&model, "unsupported-format", "up_proj.weight", "128");

    remove_tensor(&model, MLP "experts.0.up_proj.weight");
    add_trellis(&model, MLP "experts.0.up_proj", (struct trellis){128, 256, .rate = 48});
    expect_sound(&model);
    add_tensor(&model, MLP "experts.0.up_proj.bias", "F16", SHAPE(128));
    expect_fault(&model, "unsupported-format", "up_proj.bias", "128");
}

TEST(files_that_the_index_omits)
{
    struct model model = one_layer(), other = {0};
    written(&model, 2);
    add_tensor(&other, "trace", "F16", SHAPE(5));
    write_safetensors("pack/extra.safetensors", &other);
    expect_clean(measure("pack"));
    add_tensor(&other, LAYER ".suh", "F16", SHAPE(128));
    write_safetensors("pack/extra.safetensors", &other);
    expect_finding(expect_codes(measure("pack"), "duplicate-tensor"), "duplicate-tensor", "extra.safetensors",
                   "suh");
    remove_tensor(&other, LAYER ".suh");
    add_tensor(&other, "ngram.trellis", "I16", SHAPE(7, 41));
    write_safetensors("pack/extra.safetensors", &other);
    expect_finding(expect_codes(measure("pack"), "unsupported-format"), "unsupported-format",
                   "exl3_ngram_trellis");
}

TEST(deepseek_v4_s_head_is_a_head)
{
    struct model model = one_layer();
    add_trellis(&model, "head", (struct trellis){384, 128, .rate = 96});
    expect_text(witnesses_of(expect_sound(&model), "bits"), "trellis shapes=3.00");
}

RUN(CASE(every_missing_part_is_named), CASE(parts_of_the_wrong_shape_or_type), CASE(sides_have_limits),
    CASE(all_faults_come_in_one_run), CASE(the_inventory_is_a_witness),
    CASE(an_inventory_may_have_more_values_than_a_tree), CASE(the_marker_decides_the_codebook),
    CASE(stated_bits_never_refuse_a_pack), CASE(neighbours_must_fit_without_a_config),
    CASE(padding_that_cannot_be_cut_is_a_warning), CASE(a_size_against_the_config_is_a_warning_without_rules),
    CASE(a_tower_is_not_cut_to_the_text_models_size), CASE(a_missing_rank_is_named),
    CASE(ranks_must_repeat_their_scales_and_their_marker), CASE(a_file_named_for_a_rank_holds_that_rank),
    CASE(slices_must_make_one_matrix), CASE(output_groups_must_be_whole_blocks),
    CASE(the_biases_of_slices_are_joined), CASE(the_hidden_scale_is_not_left_in_an_unquantised_expert),
    CASE(files_that_the_index_omits), CASE(deepseek_v4_s_head_is_a_head))
