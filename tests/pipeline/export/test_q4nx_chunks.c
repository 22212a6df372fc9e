/* The weights of a q4nx export: which codes are carried, what rounds, and how floats are encoded. */
#include <math.h>

#include "tests/formats/npu/builder/builder.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/pipeline/export/q4nx.h"
#include "tests/pipeline/export/quantising.h"
#include "tests/support/imatrix.h"
#include "tests/support/lora.h"

#define DOWN_MODULE "model.layers.1.mlp.down_proj"

static double error_in(const char *name)
{
    return error_between(values_of(measure("pack"), name), values_of(measure(FOLDER), name), NULL, 0);
}

static void expect_reported_error(const struct command *command, const char *name)
{
    expect(fabs(reported_number(command, name, "relative_error") / error_in(name) - 1) < 1e-4);
}

TEST(floats_get_their_familys_codec)
{
    static const struct {
        const char *family, *option, *codec;
        enum pt_type type;
    } rows[] = {
        {"llama", NULL, "affine", PT_AFFINE_GROUP},
        {"qwen2", NULL, "signed", PT_SIGNED_GROUP},
        {"qwen3", NULL, "affine", PT_AFFINE_GROUP},
        {"qwen2", "--float32-chunks", "float32", PT_FLOAT32_GROUP},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s %s", rows[i].family, rows[i].codec);
        struct design design = npu_design(rows[i].family);
        struct model model = npu_model(&design);
        write_npu_model(&model);
        struct command *command = expect_written(to_q4nx("pack", "--no-estimate", rows[i].option));
        struct outcome *output = expect_clean(verify(FOLDER));
        expect_text(output->pack.variant, rows[i].codec);
        expect_count(output->pack.tensors.count, model.count);
        for (const struct tensor *tensor = model.tensors; tensor < model.tensors + model.count; tensor++) {
            struct bytes source = values_of(measure("pack"), tensor->name);
            bool is_chunked = tensor->shape.rank == 2 && !pt_equal(tensor->name, EMBEDDING);
            expect_text(planned(command, tensor->name),
                        is_chunked ? text("%s rounded", rows[i].codec) : "BF16 exact");
            expect_bytes(values_of(output, tensor->name),
                         is_chunked ? quantised(source, rows[i].type, NULL, 0, false) : source);
        }
        expect_reported_error(command, DOWN_PROJ);
        expect(error_in(DOWN_PROJ) < 0.085);
    }
}

/* The slabs of this head end within rows, and its bands arrive on several threads. */
TEST(the_bytes_depend_on_neither_threads_nor_the_cpu_level)
{
    struct design design = npu_design("qwen3");
    design.vocabulary = 2011;
    design.matrix_type = "F32";
    design.tied = true;
    struct model model = npu_model(&design);
    write_npu_model(&model);
    expect_written(to_q4nx("pack", "--threads=5", "--no-estimate"));
    expect_bytes(values_of(expect_clean(verify(FOLDER)), HEAD),
                 quantised(values_of(measure("pack"), EMBEDDING), PT_AFFINE_GROUP, NULL, 0, false));
    expect_text(config_of("tie_word_embeddings"), "true");
    move_file(FOLDER, "first");
    expect_written(to_q4nx("pack", "--threads=1", "--cpu=portable", "--no-estimate"));
    expect_same_files(FOLDER, "first");
}

TEST(a_band_of_more_chunks_than_one_write_takes)
{
    struct design design = npu_design("llama");
    design.width = 32;
    design.mlp_width = 40 * 256 + 32;
    design.layers = 2;
    struct model model = npu_model(&design);
    write_npu_model(&model);
    expect_written(to_q4nx("pack", "--no-estimate"));
    expect_bytes(values_of(expect_clean(verify(FOLDER)), DOWN_PROJ),
                 quantised(values_of(measure("pack"), DOWN_PROJ), PT_AFFINE_GROUP, NULL, 0, false));
}

enum convention { GPTQ, MLX };

static void write_with_affine_down(const char *family, enum convention convention, struct affine layer,
                                   void (*change)(struct affine *layer))
{
    struct design design = npu_design(family);
    design.mlp_width = 384;
    struct model model = npu_model(&design);
    layer.rows = design.width;
    layer.columns = design.mlp_width;
    layer = random_affine(DOWN_MODULE, layer);
    if (change)
        change(&layer);
    remove_tensor(&model, DOWN_PROJ);
    if (convention == MLX)
        add_mlx(&model, DOWN_MODULE, &layer);
    else
        add_gptq(&model, DOWN_MODULE, &layer, 2);
    set_config(&model, convention == MLX ? "quantization" : "quantization_config",
               convention == MLX ? mlx_config(&layer) : gptq_config(&layer, 2));
    write_npu_model(&model);
}

static void move_one_zero_point(struct affine *layer)
{
    layer->zeros[layer->rows * layer->groups - 1]--;
}

TEST(codes_of_up_to_4_bits_are_carried)
{
    static const struct {
        const char *family;
        enum convention convention;
        struct affine layer;
        void (*change)(struct affine *layer);
        const char *option, *planned;
        bool is_carried;
    } rows[] = {
        {"llama", GPTQ, {.group = 128, .bits = 4}, NULL, NULL, "affine rounded", true},
        {"llama", GPTQ, {.group = 128, .bits = 4}, NULL, "--float32-chunks", "float32 exact", true},
        {"llama", GPTQ, {.group = 64, .bits = 3}, NULL, "--float32-chunks", "float32 exact", true},
        {"llama", GPTQ, {.group = 32, .bits = 2}, NULL, "--float32-chunks", "float32 exact", true},
        {"llama", GPTQ, {.group = 64, .bits = 4, "F32"}, NULL, "--float32-chunks", "float32 rounded", true},
        {"llama",
         GPTQ,
         {.group = 384, .bits = 4, "BF16", .symmetric = true},
         NULL,
         NULL,
         "affine exact",
         true},
        {"llama", MLX, {.group = 64, .bits = 4, "BF16"}, NULL, NULL, "affine exact", true},
        {"qwen2",
         GPTQ,
         {.group = 128, .bits = 4, "BF16", .symmetric = true},
         NULL,
         NULL,
         "signed exact",
         true},
        {"qwen2",
         GPTQ,
         {.group = 128, .bits = 3, "BF16", .symmetric = true},
         NULL,
         NULL,
         "signed exact",
         true},
        {"qwen2", GPTQ, {.group = 128, .bits = 4, .symmetric = true}, NULL, NULL, "signed rounded", true},
        {"qwen2",
         GPTQ,
         {.group = 32, .bits = 4, .symmetric = true},
         move_one_zero_point,
         NULL,
         "signed rounded",
         false},
        {"qwen2", MLX, {.group = 64, .bits = 4, "BF16"}, NULL, NULL, "signed rounded", false},
        {"llama", GPTQ, {.group = 128, .bits = 8}, NULL, NULL, "affine rounded", false},
        {"llama", GPTQ, {.group = 16, .bits = 4}, NULL, NULL, "affine rounded", false},
        {"llama", GPTQ, {.group = 128, .bits = 4, .shuffled = true}, NULL, NULL, "affine rounded", false},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_with_affine_down(rows[i].family, rows[i].convention, rows[i].layer, rows[i].change);
        struct command *command = expect_exit(to_q4nx("pack", "--allow=odd-codes", rows[i].option), 0);
        expect_text(planned(command, DOWN_PROJ), rows[i].planned);
        expect_count(reported(command, DOWN_PROJ, "added_error") == NULL, rows[i].is_carried);
        if (strstr(rows[i].planned, "exact"))
            expect_equal_values(FOLDER, "pack", DOWN_PROJ);
        else
            expect(error_in(DOWN_PROJ) > 0 && error_in(DOWN_PROJ) < (rows[i].is_carried ? 0.006 : 0.12));
    }
}

static void avoid_the_lowest_code(struct affine *layer)
{
    for (size_t i = 32; i < layer->rows * layer->columns; i++)
        layer->codes[i] = layer->codes[i] ? layer->codes[i] : 1;
    layer->codes[0] = 0;
    for (uint64_t at = 1; at < layer->scales.size; at += 2)
        layer->scales.data[at] &= 0x7F;
}

TEST(a_symmetric_source_gets_the_negative_scales_that_mark_the_signed_codec)
{
    write_with_affine_down("qwen2", GPTQ, (struct affine){.group = 128, .bits = 4, "BF16", .symmetric = true},
                           avoid_the_lowest_code);
    expect_exit(to_q4nx("pack", "--allow=odd-codes"), 0);
    expect_equal_values(FOLDER, "pack", DOWN_PROJ);
    const struct pt_pack *output = &measure(FOLDER)->pack;
    const struct pt_range *range =
        pt_segment_of_tensor(&output->map, pt_pack_index_of(output, pt_pack_find(output, DOWN_PROJ)))->parts;
    const uint8_t *scales = read_file(FOLDER "/model.q4nx").data + range->offset;
    for (size_t group = 0; group < 256; group++)
        expect_count(scales[2 * group + 1] >> 7, group > 0);

    struct bytes direct = {0};
    add_bytes(&direct, scales, range->size);
    uint64_t offset = range->offset;
    expect_text(planned(expect_exit(as_gguf("pack", "--allow=odd-codes"), 0), "blk.1.ffn_down.weight"),
                "Q4_0 exact");
    move_file(GGUF, "source.gguf");
    expect_exit(to_q4nx("source.gguf", "--allow=odd-codes"), 0);
    expect_bytes(copy_bytes(read_file(FOLDER "/model.q4nx").data + offset, direct.size), direct);
}

TEST(ggufs_4_bit_blocks_are_carried_and_its_others_are_quantised_again)
{
    static const struct {
        const char *family, *type, *option;
        double least, most;
    } rows[] = {
        {"llama", "q4_0", NULL, 0.001, 0.002},       {"qwen2", "q4_0", NULL, 0.001, 0.002},
        {"llama", "q4_1", NULL, 0.004, 0.006},       {"qwen3", "q4_k", NULL, 0.004, 0.006},
        {"llama", "q4_k", "--float32-chunks", 0, 0}, {"qwen2", "q4_0", "--float32-chunks", 0, 0},
        {"qwen2", "q4_1", NULL, 0.05, 0.1},          {"llama", "q8_0", NULL, 0.05, 0.1},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s %s", rows[i].family, rows[i].type);
        struct design design = npu_design(rows[i].family);
        design.width = 256;
        design.head_size = 32;
        struct model model = npu_model(&design);
        write_model(&model);
        write_chat_tokenizer("tokenizer");
        expect_written(to_gguf("pack", "--tensor-type", text("attn_q.weight=%s", rows[i].type)));
        remove_tree("pack");
        move_file(GGUF, "pack");
        expect_written(to_q4nx("pack", "--tokenizer=tokenizer", rows[i].option));
        expect(error_in(Q_PROJ) >= rows[i].least && error_in(Q_PROJ) <= rows[i].most);
    }
}

TEST(every_4_bit_kind_of_q4nx_is_carried)
{
    for (enum q4nx_kind kind = 0; kind < Q4NX_INT8; kind++) {
        begin_row("kind %d", kind);
        struct q4nx_pack pack = tiny_q4nx("qwen3", kind);
        write_chat_tokenizer(written(&pack));
        expect_exit(to_q4nx("pack", "--float32-chunks", "--exact", "--allow=odd-codes"), 0);
        expect_equal_values(FOLDER, "pack", NULL);
        expect_exit(to_q4nx("pack", "--allow=odd-codes"), 0);
        expect_clean(verify(FOLDER));
        expect(error_in(HEAD) < 0.006);
        if (kind == Q4NX_AFFINE)
            expect_same_files(FOLDER "/model.q4nx", WEIGHTS);
    }
}

TEST(affine_chunks_that_were_signed_become_so_again)
{
    struct q4nx_pack pack = tiny_q4nx("qwen2", Q4NX_SIGNED);
    write_chat_tokenizer(written(&pack));
    expect_written(to_q4nx("pack", "--float32-chunks"));
    move_file(FOLDER, "affine");
    expect_exit(to_q4nx("affine", "--exact"), 0);
    expect_same_files(FOLDER "/model.q4nx", WEIGHTS);
}

TEST(an_npu_pack_is_exact_in_float32_chunks)
{
    for (unsigned has_biases = 0; has_biases < 2; has_biases++) {
        begin_row("biases %u", has_biases);
        struct npu_spec spec = npu_small_spec();
        spec.qkv_bias = has_biases;
        npu_build(&spec, "pack");
        write_chat_tokenizer("pack");
        struct command *command = expect_written(to_q4nx("pack", "--float32-chunks"));
        expect_text(planned(command, DOWN_PROJ), "float32 exact");
        expect_text(reported(command, "model.layers.0.self_attn.k_proj.bias", "from"),
                    has_biases ? "BF16" : "made");
        expect_equal_values(FOLDER, "pack", DOWN_PROJ);
        expect_equal_values(FOLDER, "pack", HEAD);
        expect_text(config_of("q4nx_source.layout"), "q4nx-2");
        expect_clean(verify(FOLDER));
    }
}

TEST(tiles_of_another_size_are_put_into_bands)
{
    struct design design = npu_design("llama");
    design.width = 256;
    design.mlp_width = 384;
    struct model model = npu_model(&design);
    remove_tensor(&model, DOWN_PROJ);
    add_trellis(&model, DOWN_MODULE, (struct trellis){256, 384, .rate = 32});
    set_config(&model, "quantization_config", EXL3_CONFIG);
    write_npu_model(&model);
    expect_exit(to_q4nx("pack", "--no-estimate"), 0);
    expect_bytes(values_of(measure(FOLDER), DOWN_PROJ),
                 quantised(values_of(measure("pack"), DOWN_PROJ), PT_AFFINE_GROUP, NULL, 0, false));
    expect(!config_of("quantization_config"));
}

TEST(exact_refuses_what_would_round)
{
    struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE_F32);
    write_chat_tokenizer(written(&pack));
    expect_contains(
        expect_refused(to_q4nx("pack", "--exact"), 3, "would-round", "would change in affine chunks")->out,
        "add --float32-chunks");
    struct design design = npu_design("llama");
    struct model model = npu_model(&design);
    write_npu_model(&model);
    expect_refused(to_q4nx("pack", "--exact", "--float32-chunks"), 3, "would-round", HEAD);
    expect_lacks(expect_refused(to_q4nx("pack", "--exact"), 3, "would-round", HEAD)->out, "--float32-chunks");
}

TEST(importance_is_found_by_ggufs_names)
{
    struct design design = npu_design("qwen3");
    struct model model = npu_model(&design);
    write_npu_model(&model);
    struct command *command = expect_written(to_q4nx("pack", NULL));
    expect_text(reported(command, Q_PROJ, "importance"), "estimate");
    expect_text(reported(command, HEAD, "importance"), "estimate");

    struct gguf gguf = convert_to_gguf(&design, &model);
    struct model means = imatrix_of(&gguf);
    write_file("i.dat", imatrix_as_dat(&means));
    command = expect_exit(to_q4nx("pack", "--imatrix=i.dat", "--allow=wrong-imatrix"), 0);
    expect_text(reported(command, DOWN_PROJ, "importance"), "imatrix");
    float columns[160];
    memcpy(columns, find_tensor(&means, "blk.1.ffn_down.weight")->data, sizeof columns);
    struct bytes source = values_of(measure("pack"), DOWN_PROJ);
    expect(error_between(source, values_of(measure(FOLDER), DOWN_PROJ), columns, COUNT(columns)) <
           0.98 * error_between(source, quantised(source, PT_AFFINE_GROUP, NULL, 0, false), columns,
                                COUNT(columns)));

    remove_tensor(&means, "blk.1.ffn_down.weight");
    add_imatrix_entry(&means, "blk.1.ffn_down.weight", 1, 192);
    write_file("i.dat", imatrix_as_dat(&means));
    expect_refused(to_q4nx("pack", "--imatrix=i.dat"), 3, "wrong-imatrix", "ffn_down");
}

TEST(an_adapter_is_merged_first)
{
    struct design design = npu_design("llama");
    design.matrix_type = design.vector_type = "F32";
    struct model model = npu_model(&design);
    struct lora lora = begin_lora(&model);
    adapt_layers(&lora, design.layers, "mlp.down_proj");
    write_lora("lora", &lora);
    write_npu_model(&lora.merged);
    expect_written(to_q4nx("pack", NULL));
    move_file(FOLDER, "merged");
    write_npu_model(&model);
    expect_written(to_q4nx("pack", "--adapter=lora"));
    expect_same_files(FOLDER "/model.q4nx", "merged/model.q4nx");
    expect_refused(to_q4nx("lora", NULL), 3, "not-exportable", "is an adapter");
}

RUN(CASE(floats_get_their_familys_codec), CASE(the_bytes_depend_on_neither_threads_nor_the_cpu_level),
    CASE(a_band_of_more_chunks_than_one_write_takes), CASE(codes_of_up_to_4_bits_are_carried),
    CASE(a_symmetric_source_gets_the_negative_scales_that_mark_the_signed_codec),
    CASE(ggufs_4_bit_blocks_are_carried_and_its_others_are_quantised_again),
    CASE(every_4_bit_kind_of_q4nx_is_carried), CASE(affine_chunks_that_were_signed_become_so_again),
    CASE(an_npu_pack_is_exact_in_float32_chunks), CASE(tiles_of_another_size_are_put_into_bands),
    CASE(exact_refuses_what_would_round), CASE(importance_is_found_by_ggufs_names),
    CASE(an_adapter_is_merged_first))
