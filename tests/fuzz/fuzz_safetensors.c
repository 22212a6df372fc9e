/* A folder of safetensors: the JSON scanner, headers, shards and their index, the choice of a pack, side
 * files, settings, every family's rules, the quantised conventions and EXL3. */
#include "tests/fuzz/entry.h"
#include "tests/support/header_oracle.h"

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

static void compare_with_oracle(const struct pt_file *file, const struct opened *opened)
{
    struct pt_findings findings;
    pt_findings_init(&findings, NULL);
    struct pt_arena arena = {.findings = &findings};
    struct pt_safetensors_header header = {0};
    if (pt_safetensors_read_header(file, &arena, &header) && !findings.first) {
        char *json = pt_file_load(file, sizeof(uint64_t), header.data_start - sizeof(uint64_t), &findings);
        insist(json && oracle_agrees(json, &header), "cJSON reads the header alike", opened);
        free(json);
    }
    free(header.entries.items);
    pt_arena_free(&arena);
    pt_findings_free(&findings);
}

bool run_entry(void)
{
    struct opened *opened = open_pack("pack");
    for (size_t i = 0; opened->ok && i < opened->pack.map.files.count; i++) {
        if (pt_ends_with(opened->pack.map.files.items[i].name, ".safetensors"))
            compare_with_oracle(&opened->pack.map.files.items[i], opened);
    }
    return read_further(opened);
}
