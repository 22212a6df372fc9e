/* The files of torch.save: the pickle's machine and its globals, both forms, the choice of a dict, views, and
 * shards. A zip's CRC would stop a mutated pickle, so most seeds are legacy files or have no CRCs. */
#include "tests/fuzz/entry.h"
#include "tests/support/pytorch.h"

static void save_each_form(struct torch torch)
{
    write_torch_legacy("pack/pytorch_model.bin", &torch);
    save_folder();
    write_torch_zip("pack/pytorch_model.bin", &torch);
    save_folder();
    torch.no_crcs = true;
    write_torch_zip("pack/m.pt", &torch);
    save_folder();
}

void write_seeds(void)
{
    save_each_form(torch_of_views());

    struct model model = {0};
    add_tensor(&model, "a.weight", "F16", SHAPE(3, 5));
    add_tensor(&model, "a.bias", "F32", SHAPE(3));
    struct torch trained = {0};
    open_dict(&trained);
    /* The other opcodes and globals, among the trainer's values. */
    pickle_raw(&trained,
               "\x95\0\0\0\0\0\0\0\0\x8C\x05other]("
               "\x88N\x8A\x01\xFF\x8B\x01\0\0\0\x07M\1\2G12345678C\1x\x96\1\0\0\0\0\0\0\0y"
               "\x8F(K\1\x90(K\2\x91\x94h\0\x85r\1\0\0\0j\1\0\0\0\x86\x8C\x08"
               "argparse\x8C\x09Namespace\x93)\x81}b"
               "ccollections\nOrderedDict\n](U\1kT\1\0\0\0v\x86"
               "e\x85R}b"
               "ctorch._utils\n_rebuild_parameter\nctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n"
               "_rebuild_sparse_tensor\nctorch\nTensor\n)}tR\x88N\x87Rctorch._utils\n_rebuild_tensor_"
               "v3\nctorch\nuint16\ne");
    pickle_text(&trained, "model");
    open_dict(&trained);
    pickle_tensors(&trained, &model);
    close_dict(&trained);
    pickle_text(&trained, "optimizer");
    open_dict(&trained);
    pickle_view(&trained, "exp_avg", 0, 0, SHAPE(15), SHAPE(1));
    close_dict(&trained);
    close_dict(&trained);
    save_each_form(trained);

    const char *shards[] = {"pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"};
    for (size_t i = 0; i < COUNT(shards); i++) {
        struct model part = model_part(&model, i, COUNT(shards));
        struct torch torch = torch_of(&part);
        write_torch_legacy(text("pack/%s", shards[i]), &torch);
    }
    write_index("pack/pytorch_model.bin.index.json", &model, shards, COUNT(shards));
    save_folder();
}

bool run_entry(void)
{
    return read_further(open_pack("pack"));
}
