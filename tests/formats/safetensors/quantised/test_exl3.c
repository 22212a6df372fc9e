/* EXL3 packs decode to upstream's known answers, and their slices, ranks and padding come together. */
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/formats/safetensors/quantised/checks.h"
#include "tests/formats/safetensors/quantised/vectors.h"
#include "tests/support/families.h"

#define MLP "model.layers.0.mlp."

static size_t check_cases(const struct vectors *vectors, bool with_upstream_weights)
{
    size_t count = 0;
    for (const cJSON *known = json_at(vectors->manifest, "cases")->child; known;
         known = known->next, count++) {
        begin_row("%s", known->string);
        write_file("pack/model.safetensors",
                   read_file(text("%s/linear/%s.safetensors", vectors->folder, known->string)));
        expect_clean(expect_round_trip("pack"));
        struct weights found = dumped("pack", "layer.weight");
        expect_text(text("%" PRIu64, found.shape.dims[0]), json_text(known, "out_features"));
        expect_text(sha256_of_floats(found.values, shape_elements(found.shape)),
                    json_text(known, "exact_f32_sha256"));
        expect_weights(dumped("round.pack", "layer.weight"), found);
        if (!with_upstream_weights)
            continue;
        struct model upstream =
            read_safetensors(text("%s/linear/%s.expected.safetensors", vectors->folder, known->string));
        expect_near_upstream(found.values, find_tensor(&upstream, "weight"));
        if (same(known->string, "real_llama32_1b"))
            expect(cosine_with(found.values, 128, find_tensor(&upstream, "original")) >= 0.98);
    }
    return count;
}

TEST(own_cases_match)
{
    expect_count(check_cases(own_vectors(), false), OWN_CASES);
}

TEST(shared_cases_match)
{
    expect_count(check_cases(shared_vectors(), true), SHARED_CASES);
}

TEST(tiny_llama_matches)
{
    const struct vectors *vectors = shared_vectors();
    const char *pack = shared_file("vectors/exl3/tiny-llama");
    expect_text(notes_of(expect_clean(expect_round_trip(pack))), "");
    struct command *measured = expect_exit(packtool("measure", pack, "--json"), 0);
    expect_json(measured, "format", "exl3");
    expect_json(measured, "family", "llama");
    expect_json(measured, "tensor_count", "21");

    struct model upstream = read_safetensors(shared_file("vectors/exl3/tiny-llama.expected.safetensors"));
    expect_count(upstream.count, 21);
    for (const struct tensor *tensor = upstream.tensors; tensor < upstream.tensors + upstream.count;
         tensor++) {
        name_row("%s", tensor->name);
        struct weights found = dumped(pack, tensor->name);
        expect_weights(dumped("round.pack", tensor->name), found);
        if (same(tensor->type->name, "BF16")) {
            expect_weights(found, ((struct weights){tensor->shape, floats_of(tensor)}));
            continue;
        }
        const cJSON *hash =
            cJSON_GetObjectItem(json_at(vectors->manifest, "tiny_llama_exact_f32_sha256"), tensor->name);
        expect_count(found.shape.dims[0], tensor->shape.dims[0]);
        expect_text(sha256_of_floats(found.values, shape_elements(found.shape)), hash->valuestring);
        expect_near_upstream(found.values, tensor);
    }
}

static struct model exl3_model(void)
{
    struct model model = {0};
    set_config(&model, "quantization_config", EXL3_CONFIG);
    return model;
}

/* Gives the content id. */
static const char *check_layer(struct trellis layer, size_t shards)
{
    name_row("rate %u, codebook %d", layer.rate, layer.codebook);
    struct model model = exl3_model();
    add_trellis(&model, LAYER, layer);
    return content_id(expect_pack(&model, shards, trellis_weights(&model, LAYER)));
}

TEST(every_rate_and_codebook)
{
    for (enum pt_codebook codebook = 0; codebook < PT_CODEBOOK_COUNT; codebook++) {
        for (unsigned rate = 16; rate <= 128; rate += codebook == PT_CODEBOOK_MUL1 && rate < 64 ? 8 : 16)
            check_layer((struct trellis){384, 256, rate, .codebook = codebook}, 1 + rate / 16 % 3);
    }
}

TEST(the_codebook_counts_in_the_content_id)
{
    const char *ids[PT_CODEBOOK_COUNT];
    for (enum pt_codebook codebook = 0; codebook < PT_CODEBOOK_COUNT; codebook++)
        ids[codebook] = check_layer((struct trellis){128, 256, 32, .codebook = codebook}, 1);
    expect(!same(ids[0], ids[1]) && !same(ids[1], ids[2]) && !same(ids[0], ids[2]));
    expect_text(check_layer((struct trellis){128, 256, 32, .codebook = PT_CODEBOOK_MCG}, 3),
                ids[PT_CODEBOOK_MCG]);
}

TEST(legacy_signs_on_either_side)
{
    for (unsigned sides = 1; sides < 4; sides++)
        check_layer((struct trellis){256, 384, 48, PT_CODEBOOK_3INST, sides & 1, sides & 2}, 1);
}

TEST(scales_win_over_signs)
{
    struct model model = exl3_model();
    add_trellis(&model, LAYER, (struct trellis){256, 128, .rate = 32});
    struct weights weights = trellis_weights(&model, LAYER);
    add_tensor(&model, LAYER ".su", "I16", SHAPE(8));
    add_tensor(&model, LAYER ".sv", "I16", SHAPE(16));
    expect_pack(&model, 1, weights);
}

/* Above 4 MiB of trellis. */
TEST(a_layer_of_several_slabs)
{
    const char *id =
        check_layer((struct trellis){1152, 3968, 128, PT_CODEBOOK_MUL1, .output_signs = true}, 1);
    expect_text(content_id(run_job((struct job){VERIFY, "pack", .run.threads = 3})), id);
}

static uint64_t padded(uint64_t size)
{
    return ceil_div(size, 128) * 128;
}

/* No size is a multiple of 128. */
static struct design llama_design(void)
{
    struct design design = tiny_design("llama");
    design.width = 200;
    design.mlp_width = 600;
    design.head_size = 54;
    design.vocabulary = 401;
    design.layers = 1;
    design.matrix_type = design.vector_type = "F16";
    return design;
}

/* With the projections and the head quantised, at several rates, and their biases padded. */
static struct model quantised(const struct model *plain)
{
    struct model model = *plain;
    model.count = model.capacity = 0;
    set_config(&model, "quantization_config", EXL3_CONFIG);
    for (size_t i = 0; i < plain->count; i++) {
        const struct tensor *tensor = &plain->tensors[i];
        const uint64_t *dims = tensor->shape.dims;
        if (!strstr(tensor->name, "_proj") && !strstr(tensor->name, "lm_head"))
            append_tensor(&model, *tensor);
        else if (tensor->shape.rank == 1)
            add_padded_bias(&model, replaced(tensor->name, ".bias", ""), dims[0]);
        else
            add_trellis(&model, replaced(tensor->name, ".weight", ""),
                        (struct trellis){padded(dims[0]), padded(dims[1]), 16 + (unsigned)i % 5 * 8,
                                         .codebook = PT_CODEBOOK_MUL1});
    }
    return model;
}

static void check_cut(const struct model *model, const struct tensor *plain)
{
    name_row("%s", plain->name);
    const uint64_t *dims = plain->shape.dims;
    const struct tensor *stored = tensor_if_any(model, plain->name);
    if (!stored)
        expect_decodes(plain->name, corner_of(trellis_weights(model, replaced(plain->name, ".weight", "")),
                                              dims[0], dims[1]));
    else if (stored->shape.rank == 2)
        expect_decodes(plain->name,
                       corner_of((struct weights){stored->shape, floats_of(stored)}, dims[0], dims[1]));
    else
        expect_decodes(plain->name, ((struct weights){plain->shape, floats_of(stored)}));
}

static void remove_module(struct model *model, const char *module)
{
    const char *suffixes[] = {"trellis", "suh", "svh", "mul1"};
    for (size_t i = 0; i < COUNT(suffixes); i++)
        remove_tensor(model, text("%s.%s", module, suffixes[i]));
}

TEST(padding_is_cut_from_weights_and_biases)
{
    struct design design = llama_design();
    design.attention_bias = design.mlp_bias = true;
    struct model plain = build_model(&design), model = quantised(&plain);
    expect_text(notes_of(expect_clean(expect_round_trip(written(&model, 3)))), "");
    for (size_t i = 0; i < plain.count; i++)
        check_cut(&model, &plain.tensors[i]);
    find_tensor(&model, MLP "up_proj.bias")->data[2 * design.mlp_width] = 1;
    expect_finding(expect_codes(measure(written(&model, 1)), "size-unconfirmed"), "size-unconfirmed",
                   "up_proj.bias");
}

TEST(padding_is_cut_from_a_layer_left_unquantised)
{
    struct design design = llama_design();
    struct model plain = build_model(&design), model = quantised(&plain);
    remove_module(&model, "lm_head");
    uint8_t *rows = add_part(&model, "lm_head", "weight", "F16", SHAPE(512, 256))->data;
    for (size_t row = 0; row < design.vocabulary; row++)
        memcpy(rows + 2 * 256 * row, find_tensor(&plain, "lm_head.weight")->data + 2 * design.width * row,
               2 * design.width);
    expect_clean(expect_round_trip(written(&model, 1)));
    check_cut(&model, find_tensor(&plain, "lm_head.weight"));

    rows[2 * 256 * 512 - 1] = 1;
    expect_codes(expect_round_trip(written(&model, 1)), "size-unconfirmed");
    rows[2 * 256 * 512 - 1] = 0;
    rows[2 * design.width] = 1;
    expect_codes(measure(written(&model, 1)), "size-unconfirmed");
    rows[2 * design.width] = 0;
    rows[2 * 256 * design.vocabulary - 1] = 1;
    expect_codes(expect_round_trip(written(&model, 1)), "nonzero-padding");
    check_cut(&model, find_tensor(&plain, "lm_head.weight"));
}

TEST(a_quantised_head_beside_a_tied_embedding_is_kept)
{
    struct design design = llama_design();
    struct model plain = build_model(&design), model = quantised(&plain);
    struct weights head = corner_of(trellis_weights(&model, "lm_head"), design.vocabulary, design.width);
    set_config(&model, "tie_word_embeddings", "true");
    expect_codes(expect_round_trip(written(&model, 1)), "tied-head-differs");

    remove_tensor(&model, "model.embed_tokens.weight");
    uint8_t *embedding = add_part(&model, "model.embed_tokens", "weight", "BF16", head.shape)->data;
    for (uint64_t i = 0; i < shape_elements(head.shape); i++)
        store_number(embedding + 2 * i, 2, bits_of(head.values[i]) >> 16);
    expect_clean(expect_round_trip(written(&model, 1)));
    expect_decodes("lm_head.weight", head);
}

/* Each slice has its own scales on both sides, and here its own rate and codebook. */
static struct weights add_slices(struct model *model, const char *module, unsigned axis, size_t count,
                                 const uint64_t *widths)
{
    struct weights whole = {0};
    for (size_t i = 0; i < count; i++) {
        const char *slice = text("%s.slice.%zu", module, i);
        add_trellis(model, slice,
                    (struct trellis){axis == 0 ? widths[i] : 256, axis == 0 ? 256 : widths[i],
                                     16 + (unsigned)i % 4 * 16, .codebook = i % PT_CODEBOOK_COUNT});
        whole = i == 0 ? trellis_weights(model, slice) : joined(whole, trellis_weights(model, slice), axis);
    }
    return whole;
}

TEST(mlp_slices_are_joined_and_then_cut)
{
    struct design design = llama_design();
    struct model plain = build_model(&design), model = quantised(&plain);
    const char *modules[] = {MLP "gate_proj", MLP "up_proj", MLP "down_proj"};
    struct weights weights[COUNT(modules)];
    for (size_t i = 0; i < COUNT(modules); i++) {
        remove_module(&model, modules[i]);
        weights[i] = add_slices(&model, modules[i], i == 2, 2, (const uint64_t[]){256, 384});
    }
    expect_text(notes_of(expect_clean(expect_round_trip(written(&model, 4)))), "");
    expect_decodes(MLP "gate_proj.weight", corner_of(weights[0], 600, 200));
    expect_decodes(MLP "up_proj.weight", corner_of(weights[1], 600, 200));
    expect_decodes(MLP "down_proj.weight", corner_of(weights[2], 200, 600));
    expect_json(packtool("measure", "pack", "--json"), "tensor_count", text("%zu", plain.count));
}

/* slice.10 sorts before slice.2. */
TEST(slices_are_joined_in_numerical_order)
{
    const uint64_t widths[12] = {128, 128, 128, 128, 128, 128, 128, 128, 128, 128, 128, 256};
    struct model model = exl3_model();
    struct weights down = add_slices(&model, MLP "down_proj", 1, COUNT(widths), widths);
    struct weights grouped = add_slices(&model, "layers.0.attn.wo_a", 0, 11, widths);
    expect_clean(expect_round_trip(written(&model, 1)));
    expect_decodes(MLP "down_proj.weight", down);
    expect_decodes("layers.0.attn.wo_a.weight", grouped);
}

static void check_ranks(const char *projection, struct trellis layer, unsigned ranks)
{
    name_row("%s in %u ranks", projection, ranks);
    const char *module = text("layers.0.ffn.experts.0.%s", projection);
    struct model model = exl3_model();
    add_trellis(&model, module, layer);
    struct weights weights = trellis_weights(&model, module);

    cut_into_ranks(&model, module, same(projection, "w2"), ranks);
    set_config(&model, "quantization_config",
               "{\"quant_method\": \"exl3\", \"version\": \"rank-sliced-deepseek-v4-v1\"}");
    set_config(&model, "hybrid_tr3_tail", text("{\"format\": \"exl3-trellis\", \"tp\": %u}", ranks));
    expect_clean(expect_round_trip(written(&model, ranks)));
    expect_decodes(text("%s.weight", module), weights);
}

TEST(ranks_make_the_tensor_that_was_cut)
{
    check_ranks("w1", (struct trellis){1024, 384, 48, .codebook = PT_CODEBOOK_MCG}, 4);
    check_ranks("w2", (struct trellis){384, 1024, 48, .codebook = PT_CODEBOOK_MCG}, 4);
    check_ranks("w3", (struct trellis){1408, 256, 24, PT_CODEBOOK_MUL1, true, true}, 11);
    check_ranks("w2", (struct trellis){256, 1408, 16, PT_CODEBOOK_3INST, true, true}, 11);
    check_ranks("w1", (struct trellis){256, 128, 48, .codebook = PT_CODEBOOK_MCG}, 1);
}

/* Upstream stores these architectures' routed up projections divided by 128, and says so nowhere in the pack.
 */
TEST(the_hidden_expert_scale_is_multiplied_back)
{
    /* These have no rules, which a few matrices would not meet. */
    const char *types[] = {"laguna_part", "mistral4_part", "olmoe_part"};
    const char *modules[] = {MLP "experts.3.up_proj",     MLP "experts.3.gate_proj",
                             MLP "experts.3.down_proj",   MLP "shared_experts.up_proj",
                             MLP "shared_expert.up_proj", MLP "up_proj"};
    const char *ids[COUNT(types)];
    for (size_t type = 0; type < COUNT(types); type++) {
        struct model model = exl3_model();
        set_config(&model, "model_type", text("\"%s\"", types[type]));
        for (size_t i = 0; i < COUNT(modules); i++)
            add_trellis(&model, modules[i],
                        (struct trellis){i == 2 ? 128 : 256, i == 2 ? 256 : 128, .rate = 32});
        ids[type] = content_id(expect_clean(expect_round_trip(written(&model, 1))));
        for (size_t i = 0; i < COUNT(modules); i++) {
            name_row("%s, %s", types[type], modules[i]);
            struct weights weights = trellis_weights(&model, modules[i]);
            for (uint64_t at = 0; type < 2 && i == 0 && at < 256 * 128; at++)
                weights.values[at] *= 128;
            expect_decodes(text("%s.weight", modules[i]), weights);
        }
    }
    expect(!same(ids[0], ids[2]));
}

TEST(a_config_that_cuts_real_outputs_is_no_witness_of_itself)
{
    struct design design = llama_design();
    struct model plain = build_model(&design), model = quantised(&plain);
    for (size_t i = 0; i < plain.count; i++) {
        const struct tensor *scales =
            tensor_if_any(&model, replaced(plain.tensors[i].name, ".weight", ".svh"));
        for (size_t row = plain.tensors[i].shape.dims[0]; scales && row < scales->shape.dims[0]; row++)
            store_number(scales->data + 2 * row, 2, row % 2 ? 0x8000 : 0);
    }
    expect_text(witnesses_of(expect_clean(measure(written(&model, 1))), "intermediate_size"),
                "config=600, tensor shapes=?");
    set_config(&model, "intermediate_size", "599");
    expect_finding(expect_codes(expect_round_trip(written(&model, 1)), "size-unconfirmed"),
                   "size-unconfirmed", "up_proj", "config's 599 outputs", "show 600");

    name_row("a matrix with no padding at all");
    set_config(&model, "intermediate_size", "600");
    remove_module(&model, "lm_head");
    add_trellis(&model, "lm_head", (struct trellis){512, 256, .rate = 32});
    expect_finding(expect_codes(measure(written(&model, 1)), "size-unconfirmed"), "size-unconfirmed",
                   "lm_head", "show 512");
}

RUN(CASE(own_cases_match), CASE(shared_cases_match), CASE(tiny_llama_matches), CASE(every_rate_and_codebook),
    CASE(the_codebook_counts_in_the_content_id), CASE(legacy_signs_on_either_side),
    CASE(scales_win_over_signs), CASE(a_layer_of_several_slabs), CASE(padding_is_cut_from_weights_and_biases),
    CASE(padding_is_cut_from_a_layer_left_unquantised),
    CASE(a_quantised_head_beside_a_tied_embedding_is_kept), CASE(mlp_slices_are_joined_and_then_cut),
    CASE(slices_are_joined_in_numerical_order), CASE(ranks_make_the_tensor_that_was_cut),
    CASE(the_hidden_expert_scale_is_multiplied_back),
    CASE(a_config_that_cuts_real_outputs_is_no_witness_of_itself))
