/* Safetensors headers, shards and their index, the choice of a folder's pack, and its side files. */
#include "tests/fuzz/entry.h"

static void save_folder(void)
{
    struct bytes seed = {0};
    put_folder(&seed, "pack", SIZE_MAX);
    save_seed(seed);
}

void write_seeds(void)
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

bool run_entry(void)
{
    return read_pack();
}
