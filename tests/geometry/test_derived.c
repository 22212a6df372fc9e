/* What `measure` derives from the geometry: parameters, kinds of layer and the cache. */
#include "tests/geometry/inventories.h"
#include "tests/support/command.h"
#include "tests/support/families.h"

static struct command *derived(const char *pack)
{
    return expect_exit(packtool("measure", pack, "--context", "1000", "--json"), 0);
}

static const char *count_text(uint64_t count)
{
    return text("%" PRIu64, count);
}

static bool is_draft(const char *name)
{
    return strstr(name, "mtp.") || strstr(name, "layers.4.");
}

TEST(parameters_are_the_sum_of_the_tensors)
{
    for (const char *const *family = inventory_families; *family; family++) {
        begin_row("%s", *family);
        struct inventory it = inventory_of(*family);
        uint64_t sums[3] = {0};
        uint64_t idle = 0;
        for (const struct tensor *tensor = it.model.tensors; tensor < it.model.tensors + it.model.count;
             tensor++) {
            uint64_t elements = pt_equal(tensor->type->name, "F32") ? shape_elements(tensor->shape) : 0;
            size_t part = is_draft(tensor->name)                                         ? 1
                          : strstr(tensor->name, "vis") || strstr(tensor->name, "modal") ? 2
                                                                                         : 0;
            sums[part] += elements;
            if (part == 0)
                idle += elements * (strstr(tensor->name, ".experts.") ? EXPERTS - CHOSEN
                                    : strstr(tensor->name, ".shard_") ? EXPERTS
                                                                      : 0);
        }
        write_pack("p", &it.model, 1);
        expect_clean(import("p", "m.pack"));
        struct command *report = derived("p");
        expect_json(report, "parameters.total", count_text(sums[0]));
        expect_json(report, "parameters.mtp", count_text(sums[1]));
        expect_json(report, "parameters.vision", count_text(sums[2]));
        expect_json(report, "parameters.active", count_text(sums[0] - idle / EXPERTS));
        expect_json(report, "parameters.embedding", "1536");
        static const char *const keys[] = {"parameters", "layer_kinds", "cache"};
        for (size_t i = 0; i < COUNT(keys); i++)
            expect_json(derived("m.pack"), keys[i], json_text(report->json, keys[i]));
        if (!it.architecture)
            continue;
        write_gguf("m.gguf", &it.gguf);
        expect_clean(import("m.gguf", "gguf.pack"));
        expect_json(derived("gguf.pack"), "parameters.total", count_text(sums[0]));
        expect_json(derived("gguf.pack"), "parameters.active", count_text(sums[0] - idle / EXPERTS));
        expect_json(derived("gguf.pack"), "cache", json_text(report->json, "cache"));
    }
}

TEST(a_tied_head_counts_once)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack("p", &model, 1);
    expect_json(derived("p"), "parameters.total", count_text(model_bytes(&model) / 4));
    set_config(&model, "tie_word_embeddings", "true");
    write_pack("p", &model, 1);
    expect_json(derived("p"), "parameters.total",
                count_text(model_bytes(&model) / 4 - design.vocabulary * design.width));
}

#define YARN \
    "{\"type\": \"yarn\", \"factor\": 16, \"original_max_position_embeddings\": 65536, \"beta_fast\": 30}"

TEST(yarn_is_only_on_deepseek_v4_s_compressed_layers)
{
    static const char *const plain = "{\"width\":8,\"scaling\":null,\"base\":500,\"factor\":null,\"original_"
                                     "context\":null,\"beta_fast\":null,\"beta_slow\":null}";
    static const char *const scaled = "{\"width\":8,\"scaling\":\"yarn\",\"base\":7000,\"factor\":16,"
                                      "\"original_context\":65536,\"beta_fast\":30,\"beta_slow\":1}";
    const char *kinds = text(
        "[{\"attention\":\"sliding\",\"layers\":[0],\"window\":31,\"ratio\":null,\"top_k\":null,\"rope\":%s},"
        "{\"attention\":\"compressed\",\"layers\":[1,3],\"window\":31,\"ratio\":4,\"top_k\":29,\"rope\":%s},"
        "{\"attention\":\"compressed\",\"layers\":[2],\"window\":31,\"ratio\":128,\"top_k\":null,\"rope\":%s}"
        "]",
        plain, scaled, scaled);
    struct inventory it = inventory_of("deepseek_v4");
    set_config(&it.model, "rope_theta", "500");
    set_config(&it.model, "compress_rope_theta", "7000.0");
    set_config(&it.model, "rope_scaling", YARN);
    write_pack("p", &it.model, 1);
    expect_json(derived("p"), "layer_kinds", kinds);
    set_config(&it.model, "rope_scaling", "{\"main\": {\"rope_type\": \"default\"}, \"compress\": " YARN "}");
    write_pack("p", &it.model, 1);
    expect_json(derived("p"), "layer_kinds", kinds);
    /* 2 * (4*31*22 + 2*250*(22+10) + 7*22); and 4 * (2*8*4*(22+10) + 128*2*22). */
    expect_json(derived("p"), "cache", "{\"context\":1000,\"bytes\":{\"bf16\":37764},\"state_bytes\":30720}");
    expect_contains(expect_exit(packtool("measure", "p"), 0)->out,
                    "2 layers    compressed attention: window 31, ratio 4, top 29, rope 7000, yarn x16\n");

    static const struct {
        const char *key;
        uint64_t value;
    } keys[] = {{"rope.freq_base", 500},
                {"attention.compress_rope_freq_base", 7000},
                {"rope.scaling.factor", 16},
                {"rope.scaling.original_context_length", 65536},
                {"rope.scaling.yarn_beta_fast", 30}};
    for (size_t i = 0; i < COUNT(keys); i++)
        set_gguf_u32(&it.gguf, text("deepseek4.%s", keys[i].key), keys[i].value);
    write_gguf("m.gguf", &it.gguf);
    expect_json(derived("m.gguf"), "layer_kinds", kinds);
}

/* The published answers for DeepSeek-V4-Flash. */
TEST(the_released_model_s_cache)
{
    static const uint64_t rows[][3] = {
        {1, 25112, 44032},
        {3, 75336, 132096},
        {4, 115484, 203008},
        {127, 3655340, 6425344},
        {128, 3707168, 6516736},
        {129, 3707168, 6516736},
        {1048576, 4040494080, 7219838976},
    };
    struct inventory it = deepseek_v4_inventory((struct v4_design){.flash = true});
    write_pack("p", &it.model, 1);
    write_gguf("m.gguf", &it.gguf);
    struct command *report = NULL;
    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        const uint64_t *row = rows[i / 2];
        name_row("%" PRIu64 " tokens", row[0]);
        report = expect_exit(
            packtool("measure", i % 2 ? "m.gguf" : "p", "--context", count_text(row[0]), "--json"), 0);
        expect_json(report, "cache.bytes.fp8_ds_mla", count_text(row[1]));
        expect_json(report, "cache.bytes.bf16", count_text(row[2]));
        expect_json(report, "cache.state_bytes", "12206080");
    }
    /* 3,514.25 bytes a token, and 3,214,336 for the full windows. */
    expect_json(report, "cache.bytes.fp8_ds_mla_mxfp4", "3688172544");
    expect_contains(expect_exit(packtool("measure", "p", "--context", "1048576"), 0)->out,
                    "1,048,576 tokens: 7.2 GB as bf16, 4.0 GB as fp8_ds_mla,");
}

TEST(every_family_s_report_fits_on_two_screens)
{
    for (const char *const *family = inventory_families; *family; family++) {
        begin_row("%s", *family);
        struct inventory it = inventory_of(*family);
        write_pack("p", &it.model, 3);
        size_t lines = 0;
        for (const char *at = expect_exit(packtool("measure", "p", "--context", "9", "-v"), 0)->out; *at;
             at++)
            lines += *at == '\n';
        expect(lines > 24 && lines <= 48);
    }
}

/* A token takes 80 bytes in a layer of these. */
TEST(windows_and_ropes_of_the_other_families)
{
    static const struct {
        const char *family, *settings[2][2], *path, *expected;
        uint64_t cache_bytes;
    } rows[] = {
        {"mixtral", {{0}}, "0.rope.base", "1000000", 320000},
        {"mixtral", {{"sliding_window", "10"}}, "0.layers", "[0,1,2,3]", 3200},
        {"phi3", {{"partial_rotary_factor", "0.8"}}, "0.rope.width", "8", 320000},
        {"qwen3_moe", {{"sliding_window", "10"}}, "0.window", "null", 320000},
        {"qwen3_moe", {{"sliding_window", "10"}, {"use_sliding_window", "true"}}, "0.window", "10", 3200},
        {"gemma2", {{"sliding_window", "10"}}, "0.layers", "[0,2]", 161600},
        {"gemma3_text",
         {{"sliding_window", "10"}, {"sliding_window_pattern", "3"}},
         "1.layers",
         "[2]",
         82400},
        {"gemma3_text", {{"rope_scaling", YARN}}, "0.rope.scaling", "null", 320000},
        {"gemma3_text",
         {{"rope_scaling", YARN}, {"sliding_window_pattern", "1"}},
         "0.rope.factor",
         "16",
         320000},
        {"gpt_oss", {{0}}, "1.rope.factor", "32", 180480},
        {"deepseek_v3", {{"rope_scaling", YARN}}, "0.attention", "latent", 184000},
        {"qwen4_exp", {{0}}, "0.layers", "[0,1,3]", 80000},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        struct inventory it = inventory_of(rows[i].family);
        for (size_t n = 0; n < 2 && rows[i].settings[n][0]; n++)
            set_config(&it.model, rows[i].settings[n][0], rows[i].settings[n][1]);
        write_pack("p", &it.model, 1);
        struct command *report = derived("p");
        expect_json(report, text("layer_kinds.%s", rows[i].path), rows[i].expected);
        expect_json(report, "cache.bytes", text("{\"bf16\":%" PRIu64 "}", rows[i].cache_bytes));
    }
}

TEST(without_rules_nothing_is_derived)
{
    struct inventory it = inventory_of("phi3");
    set_config(&it.model, "model_type", "\"phi9\"");
    write_pack("p", &it.model, 1);
    struct command *report = derived("p");
    expect(!json_at(report->json, "parameters") && !json_at(report->json, "cache"));
    expect_contains(json_text(report->json, "findings"), "--context has no effect");
}

TEST(a_gguf_factor_with_no_type_is_linear)
{
    static const char *const keys[] = {"llama.rope.scale_linear", "llama.rope.scaling.factor"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        begin_row("%s", keys[i]);
        struct inventory it = inventory_of("mixtral");
        set_gguf_u32(&it.gguf, keys[i], 4);
        set_gguf_u32(&it.gguf, "llama.rope.scaling.original_context_length", 64);
        write_gguf("m.gguf", &it.gguf);
        expect_json(derived("m.gguf"), "layer_kinds.0.rope.scaling", "linear");
        expect_json(derived("m.gguf"), "layer_kinds.0.rope.factor", "4");
    }
}

RUN(CASE(parameters_are_the_sum_of_the_tensors), CASE(a_tied_head_counts_once),
    CASE(yarn_is_only_on_deepseek_v4_s_compressed_layers), CASE(windows_and_ropes_of_the_other_families),
    CASE(the_released_model_s_cache), CASE(every_family_s_report_fits_on_two_screens),
    CASE(without_rules_nothing_is_derived), CASE(a_gguf_factor_with_no_type_is_linear))
