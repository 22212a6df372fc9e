/* GGUF headers, whole or split, the family rules on their keys, and the keys as export reads them. */
#include "formats/gguf/gguf.h"
#include "tests/fuzz/entry.h"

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

void write_seeds(void)
{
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

bool run_entry(void)
{
    struct opened *opened = open_pack("pack");
    if (!opened->ok || !pt_equal(opened->pack.format, "gguf"))
        return false;
    struct pt_gguf_keys keys;
    insist(pt_load_gguf_keys(&opened->pack, &keys), "the keys of a sound file can be read", opened);
    pt_gguf_keys_free(&keys);
    return !goes_deep(opened) || import_and_restore(opened);
}
