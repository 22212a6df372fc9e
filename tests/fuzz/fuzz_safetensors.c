/* A folder of safetensors: the JSON scanner, headers, shards and their index, the choice of a pack, side
 * files, settings, every family's rules, the quantised conventions and EXL3. */
#include <inttypes.h>

#include "formats/safetensors/usual.h"
#include "tests/fuzz/entry.h"

static void save_folder(void)
{
    struct bytes seed = {0};
    put_folder(&seed, "pack", SIZE_MAX);
    save_seed(seed);
}

static void write_folders(void)
{
    struct model model = {0};
    for (const struct type *type = all_types; type->in_safetensors; type++)
        add_tensor_of(&model, text("t.%s", type->name), type, SHAPE(3, 4));
    add_tensor(&model, "scalar", "F32", SCALAR);
    add_tensor(&model, "empty \\u00e9", "F16", SHAPE(0, 5));
    write_pack("pack", &model, 1);
    save_folder();

    model = model_part(&model, 2, 5);
    write_pack("pack", &model, 3);
    write_text("pack/generation_config.json", "\xEF\xBB\xBF{\"temperature\": NaN, \"top_p\": -1.5e-3}");
    write_file("pack/config.json", copy_bytes("\xFF\xFE{\0\"\0a\0\"\0:\0[\0]\0}\0\n\x00", 20));
    save_folder();

    write_pack("pack", &model, 2);
    write_safetensors("pack/consolidated.safetensors", &model);
    write_safetensors("pack/adapter_model.safetensors", &model);
    write_text("pack/pytorch_model.bin", "PK\x03\x04");
    write_text("pack/original/a.pth", "version https://git-lfs.github.com/spec/v1\nsize 12\n");
    write_text("pack/README.md", "<!DOCTYPE html>");
    save_folder();

    write_pack("pack", &model, 2);
    remove_tree("pack/" INDEX_NAME);
    save_folder();

    struct bytes seed = {0};
    write_safetensors("raw", &model);
    put_file(&seed, "m.safetensors", read_file("raw"), SIZE_MAX);
    save_seed(seed);
}

static void save_model(struct model model)
{
    struct bytes seed = {0};
    put_model(&seed, &model);
    save_seed(seed);
}

static void write_models(void)
{
    for (const char *const *family = sample_families; *family; family++)
        save_model(family_sample(*family));
    for (unsigned number = 0; number < QUANTISED_SAMPLES; number++)
        save_model(quantised_sample(number, 1));

    /* The older place for GPTQ's settings. */
    struct model model = quantised_sample(0, 1);
    struct bytes seed = {0};
    put_text(&seed, "quantize_config.json", model.config[0].json);
    model.config_count = 0;
    put_model(&seed, &model);
    save_seed(seed);

    /* EXL3 pads its matrices, and the family's rules give their true sizes. */
    model = family_sample("llama");
    struct model matrix = quantised_sample(10, 1);
    remove_tensor(&model, "model.layers.0.mlp.up_proj.weight");
    for (size_t i = 0; i < matrix.count; i++)
        append_tensor(&model, matrix.tensors[i]);
    set_config(&model, "quantization_config", matrix.config[0].json);
    save_model(model);
}

void write_seeds(void)
{
    write_folders();
    write_models();
}

static bool shortcuts_allowed;

#define SHORTCUT(name, result_type) \
    bool real_##name(char *, size_t, struct pt_arena *, result_type) __asm__("__real_" #name); \
    bool switched_##name(char *, size_t, struct pt_arena *, result_type) __asm__("__wrap_" #name); \
    bool switched_##name(char *json, size_t size, struct pt_arena *arena, result_type result) \
    { \
        return shortcuts_allowed && real_##name(json, size, arena, result); \
    }

SHORTCUT(pt_read_usual_header, struct pt_safetensors_header *)
SHORTCUT(pt_read_usual_index, struct pt_index *)

static const char *describe(const struct opened *opened)
{
    const struct pt_pack *pack = &opened->pack;
    struct bytes all = copy_bytes("", 0);
    for (const struct pt_finding *finding = opened->findings.first; finding; finding = finding->next)
        add_text(&all, "%s\n", finding->message);
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        add_text(&all, "%s %d %s\n", tensor->name, (int)tensor->type, pt_shape_text(tensor->shape).text);
    }
    for (size_t i = 0; i < pack->map.segments.count; i++) {
        const struct pt_segment *segment = &pack->map.segments.items[i];
        for (size_t part = 0; part < segment->part_count; part++)
            add_text(&all, "%" PRIu64 "\n", segment->parts[part].offset);
    }
    return (char *)all.data;
}

/* What the readers of usual headers and indexes accept, the general readers must read alike. */
bool run_entry(void)
{
    shortcuts_allowed = true;
    struct opened *opened = open_pack("pack");
    shortcuts_allowed = false;
    if (opened->ok) {
        struct opened *general = open_pack("pack");
        insist(general->ok && pt_equal(describe(opened), describe(general)), "both readers agree", general);
    }
    shortcuts_allowed = true;
    return read_further(opened);
}
