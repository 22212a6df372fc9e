/* measure --fit. The weights are compared with real exports, and the cache with the formulas of docs/fit.md.
 */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/geometry/inventories.h"
#include "tests/pipeline/export/toy.h"
#include "tests/support/hub.h"
#include "tests/support/lora.h"

#define PLENTY "1T"
#define fit(pack, ...) expect_exit(packtool("measure", pack, "--json", "--fit", __VA_ARGS__), 0)
#define fit_text(pack, ...) expect_exit(packtool("measure", pack, "--fit", __VA_ARGS__), 0)->out

enum { OWN_CONTEXT = 20000 };

static const char *spelt(uint64_t count)
{
    return text("%" PRIu64, count);
}

static uint64_t count_in(const cJSON *object, const char *path)
{
    expect(cJSON_IsNumber(json_at(object, path)));
    return (uint64_t)json_at(object, path)->valuedouble;
}

/* NULL if it is not listed. */
static const cJSON *choice(const struct command *run, const char *type)
{
    const cJSON *item = json_at(run->json, "fit.types.0");
    while (item && strcmp(json_text(item, "type"), type) != 0)
        item = item->next;
    return item;
}

static const char *types_of(const struct command *run)
{
    const char *types = "";
    for (const cJSON *item = json_at(run->json, "fit.types.0"); item; item = item->next)
        types = text("%s%s%s", types, *types ? " " : "", json_text(item, "type"));
    return types;
}

static uint64_t total_of(const struct command *run, const char *type)
{
    return count_in(choice(run, type), "total_bytes");
}

/* Its rows are whole blocks of 256, so that every recipe has a size of its own. */
static struct design wide_design(const char *family)
{
    struct design design = runnable_design(family);
    design.width = 256;
    design.mlp_width = 768;
    design.heads = 8;
    design.kv_heads = 2;
    design.head_size = 64;
    design.layers = 3;
    return design;
}

static struct model start(const char *family)
{
    struct design design = wide_design(family);
    struct model model = build_model(&design);
    set_config(&model, "max_position_embeddings", spelt(OWN_CONTEXT));
    write_model(&model);
    return model;
}

static uint64_t dense_cache(uint64_t cells)
{
    struct design design = wide_design("llama");
    return cells * design.layers * 2 * design.kv_heads * design.head_size * 2;
}

static uint64_t tensor_bytes(const char *pack)
{
    uint64_t bytes = 0;
    const struct command *run = expect_exit(packtool("measure", pack, "--tensors", "--json"), 0);
    for (const cJSON *tensor = json_at(run->json, "tensors.0"); tensor; tensor = tensor->next) {
        bytes += (count_in(tensor, "bytes") + 31) / 32 * 32;
    }
    return bytes;
}

static void expect_sizes_of_exports(const struct command *run)
{
    for (const cJSON *item = json_at(run->json, "fit.types.0"); item; item = item->next) {
        name_row("%s", json_text(item, "type"));
        expect_exit(to_gguf("pack", "--type", json_text(item, "type")), 0);
        expect_count(count_in(item, "weights_bytes"), tensor_bytes(GGUF));
    }
}

TEST(a_source_counts_as_its_export_in_each_type)
{
    start("llama");
    const struct command *run = fit("pack", PLENTY);
    expect_text(types_of(run), "auto f16 q8_0 q6_k q5_k_m q4_k_m iq4_xs q3_k_m q2_k");
    expect_json(run, "fit.needs_export", "true");
    expect_json(run, "fit.command", "packtool export pack -o pack.gguf");
    expect_json(run, "findings", "[]");
    expect_sizes_of_exports(run);
    expect_contains(fit_text("pack", PLENTY),
                    "It needs no --type. Give llama.cpp -c 8192. Run `packtool export pack -o pack.gguf`.\n");

    expect_clean(import("pack", "p.pack"));
    expect_text(json_text(fit("p.pack", PLENTY)->json, "fit.types"), json_text(run->json, "fit.types"));
    expect_json(expect_exit(packtool("measure", "pack", "--json"), 0), "fit", NULL);
}

TEST(it_fits_up_to_the_last_byte)
{
    start("llama");
    const struct command *run = fit("pack", PLENTY);
    uint64_t total = count_in(run->json, "fit.total_bytes");
    expect_count(total, count_in(run->json, "fit.weights_bytes") + count_in(run->json, "fit.cache_bytes") +
                            count_in(run->json, "fit.working_bytes"));
    expect_json(fit("pack", spelt(total)), "fit.fits", "true");
    expect_json(fit("pack", spelt(total - 1)), "fit.fits", "false");
    expect_contains(fit_text("pack", spelt(total)), "ok: it fits in ");

    uint64_t enough = total_of(run, "q4_k_m");
    expect_json(fit("pack", spelt(enough)), "fit.best", "q4_k_m");
    expect_json(fit("pack", spelt(enough - 1)), "fit.best", "iq4_xs");
    const char *report = fit_text("pack", spelt(enough));
    expect_contains(report, "with 8,192 tokens of context, but q4_k_m would\n");
    expect_contains(report, "`packtool export pack --type q4_k_m -o pack-q4_k_m.gguf`");
    expect_lacks(report, "already quantised");
}

TEST(where_nothing_fits_it_gives_the_longest_context)
{
    start("llama");
    const char *memory = spelt(total_of(fit("pack", PLENTY, "--context", "3072"), "q2_k"));
    const struct command *run = fit("pack", memory);
    expect_json(run, "fit.best", "null");
    expect_count(count_in(choice(run, "q2_k"), "longest_context"), 3072);
    expect_json(fit("pack", memory, "--context", "3073"), "fit.best", "null");
    /* The weights are small beside the cache, so a better type costs little context. */
    const char *best = "q2_k";
    for (const cJSON *type = json_at(run->json, "fit.types")->child; pt_equal(best, "q2_k") && type;
         type = type->next)
        best = count_in(type, "longest_context") >= 3072 / 4 * 3 ? json_text(type, "type") : best;
    expect(!pt_equal(best, "q2_k") && !pt_equal(best, "auto"));
    expect_contains(fit_text("pack", memory), text("as %s. Give llama.cpp -c %" PRIu64 ".", best,
                                                   count_in(choice(run, best), "longest_context")));
    expect_contains(json_text(run->json, "fit.command"), text("--type %s", best));

    expect_contains(fit_text("pack", spelt(total_of(fit("pack", PLENTY, "--context", "512"), "q2_k"))),
                    "It fits with 512 tokens, as q2_k.");

    memory = spelt(total_of(fit("pack", PLENTY, "--context", "256"), "q2_k"));
    expect_contains(fit_text("pack", memory), "None of these fits with a context that is of use.");
    expect_json(fit("pack", memory), "fit.command", "null");
    expect_json(fit("pack", PLENTY), "fit.longest_context", spelt(OWN_CONTEXT));
}

TEST(the_default_context_is_stated_and_no_longer_than_the_models)
{
    struct model model = start("llama");
    expect_json(fit("pack", PLENTY), "fit.context", "8192");
    expect_contains(fit_text("pack", PLENTY), "for the default context");
    expect_lacks(fit_text("pack", PLENTY, "--context", "8k"), "default");
    set_config(&model, "max_position_embeddings", "1500");
    write_model(&model);
    expect_json(fit("pack", PLENTY), "fit.context", "1500");
    expect_contains(fit_text("pack", PLENTY, "--context", "1501"), "made for at most 1,500 tokens");
    expect_lacks(fit_text("pack", PLENTY, "--context", "1500"), "made for");
}

TEST(sizes_and_contexts_take_units)
{
    start("llama");
    static const char *const contexts[][2] = {
        {"32k", "32768"}, {"128K", "131072"}, {"1M", "1048576"}, {"4095m", "4293918720"}, {"77", "77"}};
    for (size_t i = 0; i < COUNT(contexts); i++)
        expect_json(expect_exit(packtool("measure", "pack", "--context", contexts[i][0], "--json"), 0),
                    "cache.context", contexts[i][1]);
    static const char *const bad[] = {"0", "0k", "k", "4096M", "32kb", "1G", "1.5k", "-1", "4294967296"};
    for (size_t i = 0; i < COUNT(bad); i++)
        expect_contains(expect_exit(packtool("measure", "pack", "--context", bad[i]), 2)->err, "32k");
    expect_json(fit("pack", "1.5G"), "fit.memory_bytes", "1500000000");
    expect_json(fit("pack", "1GiB"), "fit.memory_bytes", "1073741824");
    expect_contains(expect_exit(packtool("measure", "pack", "--fit", "0"), 2)->err, "8G");
    expect_exit(packtool("measure", "pack", "--fit", "8X"), 2);
    expect_exit(packtool("verify", "pack", "--fit", "8G"), 2);
}

TEST(the_cache_is_padded_and_an_ignored_window_saves_nothing)
{
    start("llama");
    expect_json(fit("pack", PLENTY, "--context", "1024"), "fit.cache_bytes", spelt(dense_cache(1024)));
    expect_json(fit("pack", PLENTY, "--context", "1025"), "fit.cache_bytes", spelt(dense_cache(1280)));
    struct model model = start("mistral");
    set_config(&model, "sliding_window", "300");
    write_model(&model);
    const struct command *run = fit("pack", PLENTY, "--context", "4k");
    expect_json(run, "fit.cache_bytes", spelt(dense_cache(4096)));
    expect_json(run, "fit.model_context", "300");
}

static const struct command *fit_toy(const char *kind, const char *context)
{
    struct model model = toy_model();
    add_counting(&model, "w.weight", SHAPE(5, 32), 1);
    write_model(&model);
    describe_toy(text("`layer_kind`: {%s},", kind), "[`w.weight`, `x.weight`, `5, 32`]");
    return fit("pack", PLENTY, "--context", context, TOY);
}

TEST(each_kind_of_layer_has_its_cache)
{
    static const struct {
        const char *kind, *context;
        int bytes;
    } rows[] = {
        {"`attention`: `'sliding'`, `window`: 300, `values`: 7", "9000", 1024 * 7 * 2},
        {"`attention`: `'sliding'`, `window`: 300, `values`: 7", "600", 768 * 7 * 2},
        {"`attention`: `'latent'`, `values`: 7, `gguf_values`: 13", "9000", 9216 * 13 * 2},
        {"`attention`: `'indexed'`, `values`: 7, `index_values`: 3", "9000", 9216 * 10 * 2},
        {"`attention`: `'indexed'`, `values`: 7, `index_values`: 3, `gguf_index_values`: 9", "9000",
         9216 * 16 * 2},
        {"`attention`: `'compressed'`, `window`: 100, `ratio`: 8, `values`: 7, `index_values`: 3", "9000",
         (768 * 7 + 1280 * 10) * 2},
        {"`attention`: `'recurrent'`, `state_bytes`: 1000, `gguf_extra_values`: 17", "9000", 1000 + 17 * 4},
        {"`attention`: `'convolution'`, `gguf_extra_values`: 17", "9000", 17 * 4},
        {"`values`: 0", "9000", 0},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].kind);
        const struct command *run = fit_toy(rows[i].kind, rows[i].context);
        expect_json(run, "fit.cache_bytes", text("%d", rows[i].bytes));
        expect_contains(json_text(run->json, "fit.command"), TOY);
    }
}

static uint64_t toy_working(const char *kind, const char *context)
{
    return count_in(fit_toy(kind, context)->json, "fit.working_bytes");
}

TEST(the_working_memory_has_masks_products_and_scores)
{
    enum { TOY_WIDTH = 32, TOY_LOGITS = 11, TOY_PRODUCT = 5, VALUES = 3 * TOY_PRODUCT + 6 * TOY_WIDTH };
    expect_count(toy_working("`values`: 7", "2k"), 512 * (4 * VALUES + 2 * 2048) + 4 * TOY_LOGITS);
    expect_count(toy_working("`values`: 7", "100"), 100 * (4 * VALUES + 2 * 256) + 4 * TOY_LOGITS);
    expect_count(toy_working("`values`: 0", "2k"), 2048 * (4 * VALUES + 2 * 2048));
    expect_count(toy_working("`values`: 7, `top_k`: 9, `ratio`: 4", "2k"),
                 512 * (4 * (TOY_PRODUCT + 2 * 2048 / 4 + 6 * TOY_WIDTH) + 2 * 2048) + 4 * TOY_LOGITS);
}

static void expect_unknown(const struct command *run, const char *reason)
{
    expect_json(run, "fit.fits", "null");
    expect_json(run, "fit.types", "[]");
    expect_json(run, "fit.total_bytes", "null");
    expect_contains(json_text(run->json, "fit.reason"), reason);
}

TEST(a_cache_that_is_not_described_gives_no_answer)
{
    static const char *const kinds[] = {"", "`attention`: `'linear'`, `values`: 0",
                                        "`attention`: `'convolution'`, `values`: 0"};
    for (size_t i = 0; i < COUNT(kinds); i++)
        expect_unknown(fit_toy(kinds[i], "1k"), "do not say what layer 0 keeps");
    expect_contains(fit_text("pack", PLENTY, TOY), "layer_kind");
    expect_json(fit_toy("`attention`: `'none'`", "1k"), "fit.fits", "true");
}

TEST(without_rules_only_a_gguf_files_weights_are_known)
{
    struct model model = start("llama");
    expect_written(to_gguf("pack", NULL));
    expect_json(fit(GGUF, PLENTY), "fit.fits", "true");
    uint64_t weights = tensor_bytes(GGUF);
    expect_unknown(fit(GGUF, spelt(weights), "--no-family-rules"), "none apply");
    expect_json(fit(GGUF, spelt(weights - 1), "--no-family-rules"), "fit.fits", "false");
    expect_contains(fit_text(GGUF, "1K", "--no-family-rules"), "does not fit in 1.0 kB\n");

    set_config(&model, "model_type", "\"unheard_of\"");
    write_model(&model);
    expect_unknown(fit("pack", "1000"), "no GGUF mapping for the family unheard_of");
    expect_contains(fit_text("pack", PLENTY), "whether it fits in 1.0 TB is not known");
}

TEST(what_an_export_refuses_gives_no_answer_until_it_is_allowed)
{
    struct model model = start("llama");
    set_config(&model, "hidden_act", "\"relu\"");
    write_model(&model);
    expect_unknown(fit("pack", PLENTY), "hidden_act");
    expect_contains(fit_text("pack", PLENTY), "With --allow ignored-setting");
    const struct command *run = fit("pack", PLENTY, "--allow=ignored-setting");
    expect_json(run, "fit.fits", "true");
    expect_contains(json_text(run->json, "fit.command"), " --allow ignored-setting ");

    start("llama");
    write_text("pack/adapter_config.json", "{\"peft_type\": \"LORA\", \"r\": 2}");
    struct model adapter = {0};
    add_tensor(&adapter, "base_model.model.model.layers.0.mlp.up_proj.lora_A.weight", "F32", SHAPE(2, 256));
    write_safetensors("pack/adapter_model.safetensors", &adapter);
    expect_exit(to_gguf("pack", NULL), 3);
    expect_unknown(fit("pack", PLENTY), "adapter");
    expect_json(fit("pack", PLENTY, "--allow=unmerged-adapter"), "fit.fits", "true");
}

TEST(a_warning_that_would_stop_an_export_gives_no_answer)
{
    struct design design = wide_design("llama");
    struct model model = build_model(&design);
    struct affine layer = random_affine("up", (struct affine){design.mlp_width, design.width, 32, .bits = 4});
    layer.zeros[5] = 16;
    remove_tensor(&model, "model.layers.1.mlp.up_proj.weight");
    add_gptq(&model, "model.layers.1.mlp.up_proj", &layer, 1);
    set_config(&model, "quantization_config", gptq_config(&layer, 1));
    write_model(&model);
    expect_unknown(fit("pack", PLENTY), "has all bits set");
    expect_json(fit("pack", PLENTY, "--allow=ambiguous-zeros"), "fit.fits", "true");
}

TEST(a_damaged_pack_or_several_get_no_answer)
{
    start("llama");
    expect_written(to_gguf("pack", NULL));
    write_file("two/a.gguf", read_file(GGUF));
    write_file("two/b.gguf", read_file(GGUF));
    expect_contains(expect_exit(packtool("measure", "two", "--fit", PLENTY), 2)->err, "--select");
    const char *memory = spelt(total_of(fit(GGUF, PLENTY), "q8_0"));
    expect_contains(json_text(fit("two", memory, "--select", "a.gguf")->json, "fit.command"),
                    "--select=a.gguf");

    struct bytes cut = read_file(GGUF);
    cut.size -= 100;
    write_file(GGUF, cut);
    expect_json(expect_exit(packtool("measure", GGUF, "--fit", PLENTY, "--json"), 1), "fit", NULL);
}

TEST(a_quantised_file_counts_as_it_is_and_only_goes_down)
{
    start("llama");
    expect_written(to_gguf("pack", "--type=q5_k_m"));
    const struct command *run = fit(GGUF, PLENTY);
    expect_json(run, "fit.weights_bytes", spelt(tensor_bytes(GGUF)));
    expect_json(run, "fit.command", "null");
    expect_text(types_of(run), "auto q4_k_m iq4_xs q3_k_m q2_k");
    expect_text(json_text(choice(run, "q4_k_m"), "requantises"), "true");
    expect_contains(fit_text(GGUF, PLENTY), "It needs no export.");
    expect_lacks(fit_text(GGUF, PLENTY), "already quantised");

    const char *path = "it's a model with a long name, and no room.gguf";
    move_file(GGUF, path);
    const char *report =
        expect_exit(packtool("measure", path, "--fit", spelt(total_of(run, "q3_k_m"))), 0)->out;
    expect_contains(report, "already quantised");
    expect_contains(report, "'it'\\''s a model with a long name, and no room.gguf' --type q3_k_m ");
}

/* With a large embedding, so that q8_0 would save memory while it widens the quantised matrices. */
static void write_gptq(bool symmetric)
{
    struct design design = wide_design("llama");
    design.vocabulary = 3001;
    design.layers = 9;
    struct model model = build_model(&design);
    for (uint64_t number = 0; number < design.layers; number++) {
        const char *module = text("model.layers.%" PRIu64 ".mlp.up_proj", number);
        struct affine layer = random_affine(
            module, (struct affine){design.mlp_width, design.width, 32, 4, .symmetric = symmetric});
        remove_tensor(&model, text("%s.weight", module));
        add_gptq(&model, module, &layer, 2);
        set_config(&model, "quantization_config", gptq_config(&layer, 2));
    }
    write_model(&model);
}

TEST(carried_codes_count_as_the_type_that_holds_them)
{
    uint64_t weights[2];
    for (unsigned symmetric = 0; symmetric < 2; symmetric++) {
        write_gptq(symmetric);
        const struct command *run = fit("pack", PLENTY, "--allow=odd-codes");
        expect(!choice(run, "f16") && !choice(run, "q8_0") && choice(run, "q2_k"));
        expect_text(json_text(choice(run, "q6_k"), "requantises"), "false");
        weights[symmetric] = count_in(run->json, "fit.weights_bytes");
        expect_exit(to_gguf("pack", "--allow=odd-codes"), 0);
        expect_count(weights[symmetric], tensor_bytes(GGUF));
        expect_exit(to_gguf("pack", "--allow=odd-codes", "--type=q4_k_m"), 0);
        expect_count(count_in(choice(run, "q4_k_m"), "weights_bytes"), tensor_bytes(GGUF));
    }
    expect(weights[1] < weights[0]);
}

TEST(a_tower_is_not_counted_and_that_is_said)
{
    struct inventory seeing = inventory_of("gemma3");
    struct inventory blind = inventory_of("gemma3_text");
    write_pack("seeing", &seeing.model, 1);
    write_pack("blind", &blind.model, 1);
    const char *allow = "--allow=ignored-setting,unloadable";
    expect_contains(fit_text("seeing", PLENTY, allow), "tower is not counted");
    expect_lacks(fit_text("blind", PLENTY, allow), "tower");
    expect_count(count_in(fit("seeing", PLENTY, allow)->json, "fit.weights_bytes"),
                 count_in(fit("blind", PLENTY, allow)->json, "fit.weights_bytes"));
}

static uint64_t fetched_by(const char *option)
{
    hub_clear();
    const struct command *run =
        expect_exit(packtool("measure", "hf://org/name", "--json", "--allow=odd-codes", option), 0);
    expect_json(run, "fit.fits", option ? "true" : NULL);
    return hub_fetched("");
}

TEST(from_the_hub_it_fetches_the_headers_and_at_most_a_sample)
{
    start_hub();
    start("llama");
    expect_written(to_gguf("pack", "--type=q8_0"));
    write_file("file/m.gguf", read_file(GGUF));
    write_text("pack/tokenizer.json", text("{%*s}", 900000, ""));
    static const char *const folders[] = {"pack", "file"};
    for (size_t i = 0; i < COUNT(folders); i++) {
        hub_publish("org/name", folders[i], "");
        expect_count(fetched_by("--fit=" PLENTY), fetched_by(NULL));
    }
    write_gptq(true);
    hub_publish("org/name", "pack", "");
    struct design design = wide_design("llama");
    expect(fetched_by("--fit=" PLENTY) <= fetched_by(NULL) + design.mlp_width * design.width / 4);
}

TEST(an_adapter_is_pointed_to_its_base)
{
    struct model model = runnable_model("llama");
    struct lora lora = begin_lora(&model);
    adapt(&lora, (struct lora_module){.name = "model.layers.0.self_attn.q_proj"});
    write_lora("lora", &lora);
    expect_contains(fit_text("lora", PLENTY), "the pack is an adapter. Measure its base");
}

RUN(CASE(an_adapter_is_pointed_to_its_base), CASE(a_source_counts_as_its_export_in_each_type),
    CASE(it_fits_up_to_the_last_byte), CASE(where_nothing_fits_it_gives_the_longest_context),
    CASE(the_default_context_is_stated_and_no_longer_than_the_models), CASE(sizes_and_contexts_take_units),
    CASE(the_cache_is_padded_and_an_ignored_window_saves_nothing), CASE(each_kind_of_layer_has_its_cache),
    CASE(the_working_memory_has_masks_products_and_scores),
    CASE(a_cache_that_is_not_described_gives_no_answer),
    CASE(without_rules_only_a_gguf_files_weights_are_known),
    CASE(what_an_export_refuses_gives_no_answer_until_it_is_allowed),
    CASE(a_warning_that_would_stop_an_export_gives_no_answer), CASE(a_damaged_pack_or_several_get_no_answer),
    CASE(a_quantised_file_counts_as_it_is_and_only_goes_down),
    CASE(carried_codes_count_as_the_type_that_holds_them), CASE(a_tower_is_not_counted_and_that_is_said),
    CASE(from_the_hub_it_fetches_the_headers_and_at_most_a_sample))
