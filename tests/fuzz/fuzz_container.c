/* The container's header, manifest, residue and patches. No mutation keeps a digest right, so here every
 * digest matches; the suite's tests of damage cover them. */
#include <zlib.h>

#include "formats/container/entries.h"
#include "tests/formats/container/containers.h"
#include "tests/fuzz/entry.h"

bool every_digest_matches(struct pt_digest a, struct pt_digest b) __asm__("__wrap_pt_digest_equal");
bool every_digest_matches(struct pt_digest a, struct pt_digest b)
{
    (void)a, (void)b;
    return true;
}

static const char *inflated(struct bytes stream)
{
    uLongf size = 1 << 16;
    char *manifest = scratch_alloc(size + 1);
    if (uncompress((Bytef *)manifest, &size, stream.data, stream.size) != Z_OK)
        die("cannot inflate the manifest");
    return manifest;
}

/* The container of "pack", as its manifest's text and a list of its other entries. */
static void save_container(bool whole)
{
    struct opened *opened = open_pack("pack");
    insist(opened->ok && import_and_restore(opened), "the seed imports", opened);
    const struct entries *entries = read_entries("out.pack");
    struct bytes seed = {0};
    struct model listed = {0};
    for (const struct entry *entry = entries->items; entry < entries->items + entries->count; entry++) {
        struct tensor tensor = {entry->name, find_type(entry->dtype), SCALAR, entry->bytes.data,
                                entry->bytes.size};
        for (char *at = text("%s", entry->shape); at[1] && at[1] != ']';)
            tensor.shape.dims[tensor.shape.rank++] = strtoull(at + 1, &at, 10);
        if (pt_equal(entry->name, PT_MANIFEST_ENTRY))
            put_text(&seed, "manifest", inflated(entry->bytes));
        else
            append_tensor(&listed, tensor);
    }
    put_text(&seed, "entries", list_tensors(&listed));
    if (whole) {
        seed.size = 0;
        put_file(&seed, "m.pack", read_file("out.pack"), SIZE_MAX);
    }
    save_seed(seed);
}

void write_seeds(void)
{
    for (unsigned number = 0; number < QUANTISED_SAMPLES; number++) {
        struct model model = quantised_sample(number, 1);
        write_pack("pack", &model, 1);
        save_container(false);
    }
    static const char *const families[] = {"llama", "gpt2"};
    for (size_t i = 0; i < COUNT(families); i++) {
        struct design design = tiny_design(families[i]);
        design.layers = 1;
        struct model model = build_model(&design);
        struct gguf gguf = convert_to_gguf(&design, &model);
        gguf.big_endian = i == 0;
        write_split_gguf("pack/m", &gguf, 2);
        save_container(false);
    }
    for (unsigned number = 1; number < NPU_SAMPLES; number += 2) {
        struct npu_spec spec = npu_sample(number);
        spec.dims.layers = 1;
        struct npu_built built = npu_build(&spec, "pack");
        if (spec.line != NPU_ONNX) /* in the head's padding, which makes a patch */
            flip_bits(text("pack/%s", built.fconst), built.fconst_bytes - 1, 1);
        save_container(false);
    }
    struct model model = {0};
    add_tensor(&model, "w", "F16", SHAPE(2, 3));
    write_pack("pack", &model, 1);
    save_container(true);
}

static void assemble(void)
{
    struct model listed = parse_tensors(read_text("pack/entries"));
    struct bytes manifest = deflated(read_text("pack/manifest"));
    struct model entries = {0};
    append_tensor(&entries, (struct tensor){PT_MANIFEST_ENTRY, find_type("U8"), SHAPE(manifest.size),
                                            manifest.data, manifest.size});
    for (size_t i = 0; i < listed.count; i++)
        append_tensor(&entries, listed.tensors[i]);
    const char *header = safetensors_header(&entries) + strlen("{\"__metadata__\":{");
    remove_tree("pack");
    write_safetensors_with_header("pack/m.pack", text(PT_HEADER_START PT_CONTAINER_VERSION "\",%s", header),
                                  &entries);
    patch_file("pack/m.pack", file_size("pack/m.pack") - PT_END_MAGIC_BYTES, PT_END_MAGIC,
               PT_END_MAGIC_BYTES);
}

bool run_entry(void)
{
    if (is_file("pack/entries") && is_file("pack/manifest"))
        assemble();
    opening_policy.purpose = PT_PURPOSE_LOOK;
    struct opened *opened = open_pack("pack");
    if (!goes_deep(opened) || !opened->pack.container)
        return opened->ok;
    /* Planes that no import would write may fail a proof, so these are not judged. */
    return pt_verify_pack(&opened->pack, &opened->run, NULL, &opened->proof) &&
           pt_restore_pack(&opened->pack, &opened->run, "restored", false);
}
