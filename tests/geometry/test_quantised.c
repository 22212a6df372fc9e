/* Codes that need another tensor's scales are kept, and never given out as the weight. */
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define MODULE "model.layers.0.mlp.gate_proj."

static bool decodes(const struct outcome *outcome, const char *name)
{
    const struct pt_tensor *tensor = pt_pack_find(&outcome->pack, name);
    return tensor && pt_tensor_is_decodable(tensor);
}

static void expect_withheld(const char *pack, const char *name, const char *says)
{
    struct outcome *outcome = expect_codes(expect_round_trip(pack), "unknown-convention");
    expect_finding(outcome, "unknown-convention", says);
    expect(!decodes(outcome, name) && !decodes(measure("round.pack"), name));
    expect_lacks(notes_of(outcome), "no-float32");
    expect_count(run_job((struct job){MEASURE, pack, .strict = true})->findings.status,
                 PT_STATUS_UNSUPPORTED);
}

TEST(familiar_tensors_under_an_unknown_method)
{
    /* The weight is [44, 24]. */
    static const struct {
        const char *method, *codes, *type;
        uint64_t rows, columns;
        const char *scales, *scale_type;
    } rows[] = {
        {"gptq", "qweight", "I32", 3, 44, "scales", "F16"},
        {"compressed-tensors", "weight_packed", "I32", 44, 3, "weight_scale", "BF16"},
        {"compressed-tensors", "weight", "I8", 44, 24, "weight_scale", "F32"},
        {"fp8", "weight", "F8_E4M3", 44, 24, "weight_scale_inv", "F32"},
        {"fp8", "weight", "I8", 44, 12, "scale", "F8_E8M0"},
        {"modelopt", "weight", "U8", 44, 12, "weight_scale_2", "F32"},
        {"mlx", "weight", "U32", 44, 3, "scales", "F16"},
        {"bitsandbytes", "weight", "U8", 528, 1, "weight.absmax", "F32"},
        {"bitsandbytes", "weight", "BF16", 264, 1, "weight.absmax", "F32"},
        {"bitsandbytes", "weight", "I8", 44, 24, "SCB", "F32"},
    };
    for (size_t row = 0; row < COUNT(rows); row++) {
        begin_row("row %zu", row);
        struct design design = tiny_design("llama");
        struct model model = build_model(&design);
        remove_tensor(&model, MODULE "weight");
        add_tensor(&model, text(MODULE "%s", rows[row].codes), rows[row].type,
                   SHAPE(rows[row].rows, rows[row].columns));
        add_tensor(&model, text(MODULE "%s", rows[row].scales), rows[row].scale_type, SHAPE(44));
        set_config(&model, "quantization_config", text("{\"quant_method\": \"%s-next\"}", rows[row].method));
        write_pack("p", &model, 3);
        expect_withheld("p", MODULE "weight", text("method: %s-next", rows[row].method));
        expect_text(notes_of(measure("p")), "");
        expect(decodes(measure("p"), "model.layers.1.mlp.gate_proj.weight"));
    }
}

TEST(an_unknown_method_is_named_whatever_its_tensors_are_called)
{
    struct model model = {0};
    add_tensor(&model, "a.scale", "F16", SHAPE(3, 1));
    set_config(&model, "quantization_config", "{\"quant_method\": \"hqq\"}");
    write_pack("floats", &model, 1);
    expect_clean(measure("floats"));
    add_tensor(&model, "a.W_q", "U8", SHAPE(3, 8));
    write_pack("p", &model, 1);
    expect_finding(expect_codes(expect_round_trip("p"), "unknown-convention"), "unknown-convention",
                   "method: hqq");
}

TEST(a_quantisation_setting_counts_at_any_depth_and_under_any_key)
{
    const char *const rows[] = {"{\"a\": {\"b\": {\"c\": {\"d\": {\"e\": {\"f\": 1}}}}}}",
                                text("{\"%0300d\": 1}", 0)};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        struct model model = {0};
        add_tensor(&model, "a.W_q", "U8", SHAPE(3, 8));
        set_config(&model, "quantization_config",
                   text("{\"quant_method\": \"fp8\", \"later\": %s}", rows[i]));
        write_pack("p", &model, 1);
        expect_finding(measure("p"), "unknown-convention", "with the setting later.");
    }
}

TEST(stacked_experts_whose_names_do_not_end_in_weight)
{
    static const char *const suffixes[] = {"_scale_inv", "_scale", "_weight_scale", ".scale",
                                           ".weight_scale"};
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        begin_row("%s", suffixes[i]);
        struct model model = {0};
        add_tensor(&model, "experts.down_proj", "F8_E4M3", SHAPE(3, 5, 8));
        add_tensor(&model, "experts.down_proj_bias", "F32", SHAPE(3, 5));
        add_tensor(&model, text("experts.down_proj%s", suffixes[i]), "F32", SHAPE(3, 1, 1));
        add_tensor(&model, "experts.order", "I64", SHAPE(3));
        write_pack("p", &model, 1);
        expect_withheld("p", "experts.down_proj", "not stated");
        expect(decodes(measure("p"), "experts.order"));
    }
}

TEST(a_declared_method_withholds_codes_whose_scales_are_elsewhere)
{
    struct model model = {0};
    add_tensor(&model, "a.weight", "F8_E4M3", SHAPE(3, 8));
    write_pack("p", &model, 1);
    expect(decodes(expect_clean(measure("p")), "a.weight"));
    write_text("p/config.json", "{\"quantization_config\": {\"bits\": 8}}");
    expect_withheld("p", "a.weight", "unnamed");
}

TEST(a_float_weight_beside_a_scale_is_a_weight)
{
    struct model model = {0};
    add_tensor(&model, "a.weight", "BF16", SHAPE(3, 8));
    add_tensor(&model, "a.logit_scale", "F32", SCALAR);
    add_tensor(&model, "b.weight", "I8", SHAPE(5, 7));
    add_tensor(&model, "b.inner.scale", "F32", SCALAR);
    write_pack("p", &model, 1);
    expect_count(expect_clean(verify("p"))->proof.undecoded_tensors, 0);
}

TEST(the_unquantised_rest_is_still_checked)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    remove_tensor(&model, MODULE "weight");
    add_tensor(&model, MODULE "qweight", "I32", SHAPE(3, 44));
    remove_tensor(&model, "model.layers.0.mlp.up_proj.weight");
    write_pack("p", &model, 1);
    expect_finding(expect_codes(measure("p"), "missing-tensor unknown-convention"), "missing-tensor",
                   "up_proj");
}

/* In GGUF, X.scale multiplies X.weight. */
TEST(a_gguf_weight_with_a_scale_tensor)
{
    static const char *const rows[][3] = {
        {"llama", "blk.1.attn_q", "model.layers.1.self_attn.q_proj.weight"},
        {"gpt2", "blk.1.ffn_up", "h.1.mlp.c_fc.weight"},
        {"mpt", "blk.1.ffn_up", "blk.1.ffn_up.weight"},
    };
    for (size_t i = 0; i < 4 * COUNT(rows); i++) {
        const char *const *row = rows[i / 4];
        begin_row("%s, form %zu", row[0], i % 4);
        struct design design = tiny_design(row[0]);
        design.width = 64;
        struct model model = build_model(&design);
        struct gguf gguf = convert_to_gguf(&design, &model);
        gguf.big_endian = i % 2;
        const char *name = text("%s.weight", row[1]);
        struct shape shape = find_tensor(&gguf.model, name)->shape;
        remove_tensor(&gguf.model, name);
        add_tensor(&gguf.model, name, i % 4 < 2 ? "NVFP4" : "F16", shape);
        write_gguf("m.gguf", &gguf);
        expect(decodes(expect_clean(measure("m.gguf")), row[2]));
        add_tensor(&gguf.model, text("%s.scale", row[1]), "F32", SHAPE(1));
        write_gguf("m.gguf", &gguf);
        expect_withheld("m.gguf", row[2], ".scale");
        expect_count(verify("m.gguf")->proof.undecoded_tensors, 1);
    }
}

RUN(CASE(familiar_tensors_under_an_unknown_method),
    CASE(an_unknown_method_is_named_whatever_its_tensors_are_called),
    CASE(a_quantisation_setting_counts_at_any_depth_and_under_any_key),
    CASE(stacked_experts_whose_names_do_not_end_in_weight),
    CASE(a_declared_method_withholds_codes_whose_scales_are_elsewhere),
    CASE(a_float_weight_beside_a_scale_is_a_weight), CASE(the_unquantised_rest_is_still_checked),
    CASE(a_gguf_weight_with_a_scale_tensor))
