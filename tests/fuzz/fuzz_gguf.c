/* GGUF headers, whole or split, the family rules on their keys, and the keys as export reads them. Also
 * importance matrices, in both formats. */
#include "formats/gguf/gguf.h"
#include "formats/gguf/imatrix_file.h"
#include "tests/fuzz/entry.h"
#include "tests/support/imatrix.h"

static void save_gguf(const struct gguf *gguf, size_t parts)
{
    struct bytes seed = {0};
    for (size_t number = 1; number <= parts; number++) {
        struct gguf part = parts > 1 ? gguf_part(gguf, number, parts) : *gguf;
        size_t kept = write_gguf("part", &part).table_end;
        put_file(&seed, parts > 1 ? gguf_part_name("m", number, parts) : "m.gguf", read_file("part"), kept);
    }
    save_seed(seed);
}

static void save_imatrices(void)
{
    struct model means = {0};
    add_imatrix_entry(&means, "blk.0.attn_qkv.weight", 1, 5);
    add_imatrix_entry(&means, "blk.1.ffn_up_exps.weight", 2, 3);
    struct gguf gguf = imatrix_as_gguf(&means);
    write_gguf("whole", &gguf);
    struct bytes files[] = {read_file("whole"), imatrix_as_dat(&means)};
    for (size_t i = 0; i < COUNT(files); i++) {
        struct bytes seed = {0};
        put_bytes(&seed, "imatrix", 0, files[i]);
        save_seed(seed);
    }
}

void write_seeds(void)
{
    save_imatrices();
    for (unsigned variant = 0; variant < 4; variant++) {
        struct gguf gguf = {.version = variant % 3 + 1, .big_endian = variant == 2};
        set_gguf_string(&gguf, "general.architecture", "other");
        for (enum gguf_kind kind = variant % 2; kind <= GGUF_F64; kind += 2)
            add_gguf_key(&gguf, (struct gguf_key){text("k%d", kind), kind, 1, "s", GGUF_STRING, 2,
                                                  .nesting = variant / 2});
        if (variant == 3)
            set_gguf_alignment(&gguf, 8);
        add_tensor(&gguf.model, "a", "F16", SHAPE(2, 3, 5));
        add_tensor(&gguf.model, "b", variant % 2 ? "Q6_K" : "Q4_0", SHAPE(2, 256));
        save_gguf(&gguf, variant == 3 ? 2 : 1);
    }
    static const char *const families[] = {"llama", "qwen3", "gpt2"};
    for (size_t i = 0; i < COUNT(families); i++) {
        struct design design = tiny_design(families[i]);
        design.layers = 1;
        design.vocabulary = 5;
        struct model model = build_model(&design);
        struct gguf gguf = convert_to_gguf(&design, &model);
        save_gguf(&gguf, i + 1);
    }
}

static bool read_imatrix(void)
{
    const struct pt_imatrix_tensor tensors[] = {{"blk.0.attn_q.weight", PT_SHAPE(4, 5), true},
                                                {"blk.1.ffn_up_exps.weight", PT_SHAPE(2, 4, 3), true}};
    struct opened *opened = start_opening();
    struct pt_imatrix imatrix;
    bool is_open = pt_open_imatrix(&imatrix, "pack/imatrix", &opened->findings);
    bool ok = is_open && pt_check_imatrix(&imatrix, tensors, COUNT(tensors), &opened->findings);
    for (size_t i = 0; is_open && i < imatrix.entry_count; i++) {
        float values[5];
        struct pt_shape shape = tensors[i % 2].shape;
        insist(pt_read_imatrix(&imatrix, &imatrix.entries[i], shape, i % 2, values),
               "a sound imatrix can be read", opened);
        pt_normalise_importance(values, shape.dims[shape.rank - 1]);
        insist(values[0] >= 0x1p-14F && values[0] <= 0x1p24F, "importance stays in its range", opened);
    }
    pt_imatrix_free(&imatrix);
    return judge(ok, opened);
}

bool run_entry(void)
{
    if (is_file("pack/imatrix") && file_size("pack/imatrix") <= 1 << 20)
        return read_imatrix();
    struct opened *opened = open_pack("pack");
    if (!opened->ok || !pt_equal(opened->pack.format, "gguf"))
        return false;
    struct pt_gguf_keys keys;
    insist(pt_load_gguf_keys(&opened->pack, &keys), "the keys of a sound file can be read", opened);
    pt_gguf_keys_free(&keys);
    return !goes_deep(opened) || import_and_restore(opened);
}
