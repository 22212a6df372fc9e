/* freeze FOLDER: adds a container and its record for each sample that FOLDER lacks. It never replaces one.
 * The record is taken from the source pack, not from the container. */
#include <ctype.h>
#include <stdio.h>

#include "tests/formats/npu/builder/builder.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/frozen/record.h"
#include "tests/geometry/inventories.h"
#include "tests/golden/gpu/samples.h"
#include "tests/pipeline/export/toy.h"
#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/pytorch.h"

#define SOURCE "source"

static const char *folder;

static void freeze(const char *name, const char *option)
{
    const char *container = text("%s/%s.pack", folder, name);
    if (!exists(container)) {
        name_row("%s", name);
        expect_exit(packtool("import", SOURCE, "-o", container, "--verify=full", "--keep-all", option), 0);
        write_text(text("%s/%s.txt", folder, name), record_of(verify(SOURCE), SOURCE));
        printf("%s\n", container);
    }
    remove_tree(SOURCE);
}

static const char *file_name_for(const char *title)
{
    char *name = text("%s", title);
    char *end = name;
    for (; *title; title++) {
        if (isalnum((unsigned char)*title))
            *end++ = (char)tolower((unsigned char)*title);
        else if (end[-1] != '-')
            *end++ = '-';
    }
    *end = '\0';
    return name;
}

static void freeze_types(void)
{
    struct model model = {0};
    struct gguf little = {0};
    for (const struct type *type = all_types; type->name; type++) {
        enum pt_type known = PT_F32;
        if (type->in_safetensors)
            add_tensor_of(&model, type->name, type, SHAPE(3, 20));
        if (type->gguf_id >= 0 && pt_type_from_name(type->name, &known))
            add_tensor_of(&little.model, type->name, type, SHAPE(2, 256));
    }
    write_pack(SOURCE, &model, 2);
    freeze("safetensors-types", NULL);
    write_gguf(SOURCE "/m.gguf", &little);
    freeze("gguf-types", NULL);
    struct gguf big = {.big_endian = true};
    add_tensor(&big.model, "blocks", "Q4_K", SHAPE(3, 256));
    add_tensor(&big.model, "plain", "F16", SHAPE(5, 7));
    write_gguf(SOURCE "/m.gguf", &big);
    freeze("gguf-big-endian", NULL);
}

/* Changes one byte of a tile's padding, which a container keeps as a patch. */
static void soil_padding(void)
{
    const struct pt_file_map *map = &measure(SOURCE)->pack.map;
    const struct pt_segment *tiles = map->segments.items;
    while (tiles->layout != PT_LAYOUT_NPU_TILES)
        tiles++;
    const char *file = text(SOURCE "/%s", map->files.items[tiles->parts->file].name);
    for (uint64_t at = tiles->parts->offset; at < tiles->parts->offset + tiles->parts->size; at += 31) {
        flip_bits(file, at, 1);
        if (pt_equal(codes_of(verify(SOURCE)), "nonzero-padding"))
            return;
        flip_bits(file, at, 1);
    }
    die("the tiles have no padding");
}

static void freeze_npu(const char *name, enum npu_line line)
{
    struct npu_spec spec = npu_tiny_spec(50);
    spec.line = line;
    spec.second_copy = false;
    npu_build(&spec, SOURCE);
    if (line == NPU_1_9)
        soil_padding();
    freeze(name, NULL);
}

static void freeze_families(void)
{
    struct inventory inventory = qwen4_exp_inventory(12);
    write_pack(SOURCE, &inventory.model, 3);
    freeze("joined-shards", NULL);
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack(SOURCE, &model, 1);
    freeze("rules-waived", "--no-family-rules");
    inventory = inventory_of("gemma2");
    write_gguf(SOURCE "/m.gguf", &inventory.gguf);
    freeze("gemma-plus-one", NULL);
}

/* Pending transpositions of codes, and a weight that is not decoded, with its stored finding. */
static void freeze_conv1d(void)
{
    struct model model = {0};
    struct affine layer = random_affine("m", (struct affine){24, 96, 32, .bits = 4});
    set_config(&model, "model_type", "\"openai-gpt\"");
    add_awq(&model, "h.0.mlp.c_fc", &layer);
    add_bnb(&model, "h.0.mlp.c_proj", (struct bnb){24, 80, 64, .type = "F16"});
    add_tensor(&model, "h.0.attn.c_proj.weight", "F8_E4M3", SHAPE(5, 7));
    add_tensor(&model, "h.0.attn.c_proj.weight_scale", "F32", SHAPE(1));
    write_pack(SOURCE, &model, 1);
    freeze("conv1d-and-opaque", NULL);
}

/* It keeps the description that it was imported with. */
static void freeze_own_family(void)
{
    struct model model = toy_model();
    add_counting(&model, "w.weight", SHAPE(2, 3), 1);
    write_pack(SOURCE, &model, 1);
    describe_toy("", "[`w.weight`, `x.weight`, `2, 3`, `3, 2`]");
    freeze("own-family", TOY);
}

TEST(freeze_what_is_missing)
{
    static const char *const too_large[] = {
        "every safetensors dtype", "every ggml type", "big-endian GGUF", "NPU 1.9", "ONNX MatMulNBits", NULL};
    const char *title = NULL;
    for (unsigned index = 0; (title = write_sample(index, SOURCE)); index++) {
        if (!pt_is_one_of(title, too_large))
            freeze(file_name_for(title), NULL);
    }
    remove_tree(SOURCE);
    freeze_types();
    freeze_npu("npu-1-9", NPU_1_9);
    freeze_npu("onnx-matmulnbits", NPU_ONNX);
    freeze_families();
    freeze_conv1d();
    freeze_own_family();
    struct torch views = torch_of_views();
    write_torch_zip(SOURCE "/pytorch_model.bin", &views);
    freeze("pytorch-views", NULL);
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] != '/')
        die("usage: freeze /ABSOLUTE/FOLDER");
    folder = argv[1];
    make_folder(folder);
    const struct CMUnitTest steps[] = {CASE(freeze_what_is_missing)};
    return cmocka_run_group_tests(steps, NULL, NULL);
}
