/* Each family's shape rules and defaults, against models built from the published rules. */
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

static const char *const families[] = {"llama", "mistral", "qwen2", "qwen3", "gpt2"};

static struct outcome *measure_model(const struct model *model)
{
    write_pack("p", model, 1);
    return measure("p");
}

static struct outcome *expect_follows_rules(const struct model *model)
{
    struct outcome *outcome = expect_clean(measure_model(model));
    expect_text(notes_of(outcome), "");
    expect(outcome->pack.family_rules);
    return outcome;
}

/* With every bias that the family can have. */
static struct design fullest_design(const char *family)
{
    struct design design = tiny_design(family);
    design.hollow = true;
    design.mlp_bias = pt_equal(family, "llama");
    design.attention_bias = design.mlp_bias || pt_equal(family, "qwen3");
    design.tied = false;
    design.prefix = pt_equal(family, "gpt2") ? "transformer." : "model.";
    return design;
}

static void expect_only_misshapen(const struct design *design, const char *name, struct shape shape)
{
    struct model model = build_model(design);
    const char *right = text("%s", pt_shape_text((struct pt_shape){find_tensor(&model, name)->shape.rank,
                                                                   find_tensor(&model, name)->shape.dims})
                                       .text);
    reshape_tensor(&model, name, shape);
    struct outcome *outcome = measure_model(&model);
    /* The embeddings and the first layer are also witnesses of the dimensions. */
    bool is_witness =
        strstr(name, ".0.") || strstr(name, "embed_tokens") || strstr(name, ".wte.") || strstr(name, ".wpe.");
    expect_codes(outcome, is_witness && count_findings(outcome, "witness-conflict")
                              ? "shape-mismatch witness-conflict"
                              : "shape-mismatch");
    expect_count(count_findings(outcome, "shape-mismatch"), 1);
    expect_finding(
        outcome, "shape-mismatch",
        text("tensor %s has shape %s", name, pt_shape_text((struct pt_shape){shape.rank, shape.dims}).text),
        text("rules give %s", right));
}

TEST(each_axis_of_each_tensor_is_checked)
{
    for (size_t f = 0; f < COUNT(families); f++) {
        struct design design = fullest_design(families[f]);
        design.layers = 2;
        struct model model = build_model(&design);
        expect_text(expect_follows_rules(&model)->pack.family, families[f]);
        for (const struct tensor *tensor = model.tensors; tensor < model.tensors + model.count; tensor++) {
            const void *mark = scratch_mark();
            /* The last turn adds an axis of 1. */
            for (unsigned axis = 0; axis <= tensor->shape.rank; axis++) {
                name_row("%s, %s, axis %u", families[f], tensor->name, axis);
                struct shape shape = tensor->shape;
                shape.dims[axis]++;
                shape.rank += axis == shape.rank;
                expect_only_misshapen(&design, tensor->name, shape);
            }
            scratch_release(mark);
        }
    }
}

TEST(each_tensor_is_needed)
{
    for (size_t f = 0; f < COUNT(families); f++) {
        struct design design = fullest_design(families[f]);
        design.layers = 2;
        struct model whole = build_model(&design);
        for (size_t i = 0; i < whole.count; i++) {
            const void *mark = scratch_mark();
            name_row("%s, %s", families[f], whole.tensors[i].name);
            struct model model = build_model(&design);
            remove_tensor(&model, whole.tensors[i].name);
            struct outcome *outcome = expect_codes(measure_model(&model), "missing-tensor");
            expect_count(outcome->findings.errors, 1);
            expect_text(outcome->findings.first->tensor, whole.tensors[i].name);
            scratch_release(mark);
        }
    }
}

TEST(a_mismatch_shows_its_rule_and_every_fault_is_named)
{
    struct design design = fullest_design("llama");
    struct model model = build_model(&design);
    reshape_tensor(&model, "model.layers.1.self_attn.o_proj.weight", SHAPE(60, 24));
    reshape_tensor(&model, "model.norm.weight", SHAPE(25));
    remove_tensor(&model, "model.layers.2.mlp.up_proj.bias");
    struct outcome *outcome = expect_codes(measure_model(&model), "missing-tensor shape-mismatch");
    expect_count(outcome->findings.errors, 3);
    expect_finding(outcome, "shape-mismatch", "model.safetensors",
                   "[hidden_size, num_attention_heads*head_dim] = [24, 6*10]");
    expect_finding(outcome, "missing-tensor", "because mlp_bias is true", "[44]");
}

/* The table of defaults in the transformers classes. */
static const struct design default_designs[] = {
    {"llama", 32000, 4096, 11008, 32, 32, 32, 128, .tied = false},
    {"mistral", 32000, 4096, 14336, 32, 32, 8, 128, .tied = false},
    {"qwen2", 151936, 4096, 22016, 32, 32, 32, 128, .tied = false},
    {"qwen3", 151936, 4096, 22016, 32, 32, 32, 128, .tied = false},
    {"gpt2", 50257, 768, 3072, 12, 12, .positions = 1024, .tied = true},
};

TEST(a_config_of_nothing_but_the_model_type_takes_the_defaults)
{
    for (size_t f = 0; f < COUNT(default_designs); f++) {
        name_row("%s", families[f]);
        struct design design = default_designs[f];
        design.hollow = true;
        design.prefix = fullest_design(design.family).prefix;
        design.matrix_type = design.vector_type = "BF16";
        struct model model = build_model(&design);
        model.config_count = 1;
        struct outcome *outcome = expect_follows_rules(&model);
        expect_contains(witnesses_of(outcome, design.tied ? "n_head" : "num_attention_heads"),
                        text("family default=%" PRIu64, design.heads));
        if (!design.tied) {
            remove_tensor(&model, "lm_head.weight");
            expect_codes(measure_model(&model), "missing-tensor");
        }
    }
}

TEST(defaults_that_follow_from_other_dimensions)
{
    /* In the tiny design, there are 6 heads and the width is 24. */
    static const struct {
        const char *family, *key, *json;
        uint64_t value;
    } rows[] = {
        {"llama", "num_key_value_heads", NULL, 6},
        {"llama", "num_key_value_heads", "null", 6},
        {"mistral", "num_key_value_heads", NULL, 8},
        {"qwen2", "num_key_value_heads", NULL, 32},
        {"qwen2", "num_key_value_heads", "null", 6},
        {"qwen3", "num_key_value_heads", NULL, 32},
        {"qwen3", "num_key_value_heads", "null", 6},
        {"llama", "head_dim", NULL, 4},
        {"llama", "head_dim", "null", 4},
        {"mistral", "head_dim", NULL, 4},
        {"mistral", "head_dim", "null", 4},
        {"qwen2", "head_dim", NULL, 4},
        {"qwen3", "head_dim", NULL, 128},
        {"gpt2", "n_inner", NULL, 96},
        {"gpt2", "n_inner", "null", 96},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        struct design design = tiny_design(rows[i].family);
        struct model model = build_model(&design);
        set_config(&model, rows[i].key, rows[i].json);
        expect_count(measure_model(&model)->findings.status, PT_STATUS_DAMAGED);

        *(pt_equal(rows[i].key, "head_dim")  ? &design.head_size
          : pt_equal(rows[i].key, "n_inner") ? &design.mlp_width
                                             : &design.kv_heads) = rows[i].value;
        model = build_model(&design);
        set_config(&model, rows[i].key, rows[i].json);
        expect_contains(witnesses_of(expect_follows_rules(&model), rows[i].key),
                        text("family default=%" PRIu64, rows[i].value));
    }
}

TEST(a_bias_that_the_config_does_not_call_for_is_a_note)
{
    static const struct {
        const char *family;
        bool switches_on;
        size_t extra_in_a_layer;
    } rows[] = {{"llama", false, 7},
                {"mistral", true, 7},
                {"qwen2", true, 4},
                {"qwen3", false, 7},
                {"qwen3", true, 3}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        struct design design = tiny_design(rows[i].family);
        design.attention_bias = design.mlp_bias = true;
        struct model model = build_model(&design);
        set_config(&model, "attention_bias", rows[i].switches_on ? "true" : NULL);
        set_config(&model, "mlp_bias", rows[i].switches_on ? "true" : "false");
        expect_count(count_findings(expect_clean(measure_model(&model)), "extra-tensor"),
                     3 * rows[i].extra_in_a_layer);
    }
}

TEST(each_prefix_has_its_head)
{
    static const char *const rows[][3] = {
        {"llama", "model.", "lm_head.weight"},
        {"mistral", "language_model.model.", "language_model.lm_head.weight"},
        {"qwen3", "model.language_model.", "lm_head.weight"},
        {"gpt2", "transformer.", "lm_head.weight"},
        {"qwen2", "", NULL},
        {"gpt2", "", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s under \"%s\"", rows[i][0], rows[i][1]);
        struct design design = fullest_design(rows[i][0]);
        design.prefix = rows[i][1];
        struct model model = build_model(&design);
        remove_tensor(&model, "lm_head.weight");
        if (rows[i][2]) {
            expect_finding(expect_codes(measure_model(&model), "missing-tensor"), "missing-tensor",
                           text("tensor %s ", rows[i][2]), "tie_word_embeddings is false");
            add_tensor(&model, rows[i][2], "F32", SHAPE(37, 24));
        }
        expect_follows_rules(&model);
    }
}

TEST(a_pack_has_one_prefix)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    find_tensor(&model, "model.layers.1.mlp.up_proj.weight")->name = "layers.1.mlp.up_proj.weight";
    find_tensor(&model, "model.layers.2.mlp.up_proj.weight")->name = "model.layers.02.mlp.up_proj.weight";
    struct outcome *outcome = expect_codes(measure_model(&model), "missing-tensor");
    expect_count(outcome->findings.errors, 2);
    expect_count(count_findings(outcome, "extra-tensor"), 2);
}

TEST(a_tied_pack_stores_the_embedding_or_the_head_or_both)
{
    for (unsigned stored = 0; stored < 4; stored++) {
        name_row("embedding %u, head %u", stored & 1, stored >> 1);
        struct design design = tiny_design("qwen3");
        struct model model = build_model(&design);
        set_config(&model, "tie_word_embeddings", "true");
        if (!(stored & 1))
            remove_tensor(&model, "model.embed_tokens.weight");
        if (!(stored & 2))
            remove_tensor(&model, "lm_head.weight");
        struct outcome *outcome = expect_codes(measure_model(&model), stored ? "" : "missing-tensor");
        expect_text(outcome->pack.tied_head, stored == 3 ? "lm_head.weight" : NULL);
        if (stored & 2) {
            reshape_tensor(&model, "lm_head.weight", SHAPE(24, 37));
            expect_codes(measure_model(&model), "shape-mismatch");
        }
    }
}

TEST(a_classifier_needs_no_head)
{
    struct design design = tiny_design("qwen2");
    struct model model = build_model(&design);
    remove_tensor(&model, "lm_head.weight");
    add_tensor(&model, "score.weight", "F32", SHAPE(5, 24));
    set_config(&model, "architectures", "[\"Qwen2ForSequenceClassification\"]");
    expect_finding(expect_clean(measure_model(&model)), "extra-tensor", "score.weight");
    set_config(&model, "architectures", "[\"Qwen2ForCausalLM\"]");
    expect_codes(measure_model(&model), "missing-tensor");
}

TEST(stray_buffers_are_no_news)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    add_tensor(&model, "model.layers.1.self_attn.rotary_emb.inv_freq", "BF16", SHAPE(5));
    add_tensor(&model, "model.rotary_emb.inv_freq", "F32", SHAPE(5));
    add_tensor(&model, "model.embeddings.position_ids", "I64", SHAPE(1, 13));
    expect_follows_rules(&model);

    design = tiny_design("gpt2");
    model = build_model(&design);
    add_tensor(&model, "h.0.attn.bias", "BOOL", SHAPE(1, 1, 13, 13));
    add_tensor(&model, "h.2.attn.masked_bias", "F32", SCALAR);
    expect_follows_rules(&model);
}

TEST(a_pack_without_rules_imports_with_a_note)
{
    static const char *const rows[][2] = {{"\"t5\"", "no rules for the family t5"},
                                          {"\"gpt2\"", "no tensor has that family's names"},
                                          {"7", "names no model_type"},
                                          {NULL, "names no model_type"}};
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    reshape_tensor(&model, "model.norm.weight", SHAPE(25));
    for (size_t i = 0; i < COUNT(rows); i++) {
        set_config(&model, "model_type", rows[i][0]);
        write_pack("p", &model, 1);
        struct outcome *outcome = expect_clean(expect_round_trip("p"));
        expect_finding(outcome, "unknown-family", rows[i][1]);
        expect(!outcome->pack.family_rules);
    }
    remove_tree("p/config.json");
    expect_finding(expect_clean(measure("p")), "unknown-family", "no config.json");
}

RUN(CASE(each_axis_of_each_tensor_is_checked), CASE(each_tensor_is_needed),
    CASE(a_mismatch_shows_its_rule_and_every_fault_is_named),
    CASE(a_config_of_nothing_but_the_model_type_takes_the_defaults),
    CASE(defaults_that_follow_from_other_dimensions),
    CASE(a_bias_that_the_config_does_not_call_for_is_a_note), CASE(each_prefix_has_its_head),
    CASE(a_pack_has_one_prefix), CASE(a_tied_pack_stores_the_embedding_or_the_head_or_both),
    CASE(a_classifier_needs_no_head), CASE(stray_buffers_are_no_news),
    CASE(a_pack_without_rules_imports_with_a_note))
