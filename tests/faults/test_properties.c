/* What holds for any pack, on packs drawn from seeds. A failure names its seed. */
#include "tests/faults/samples.h"
#include "tests/support/packs.h"
#include "tests/support/random.h"
#include "tests/support/safetensors.h"

enum { SEEDS = 150, CUTS = 4 };

static uint64_t dice;

static uint64_t below(uint64_t limit)
{
    return next_random(&dice) % limit;
}

static const struct type *any_type(bool for_gguf)
{
    size_t count = 1;
    while (all_types[count].name)
        count++;
    for (;;) {
        const struct type *type = &all_types[below(count)];
        /* 43 is no type of upstream's, and means different things to its forks. */
        if (for_gguf ? type->gguf_id >= 0 && type->gguf_id != 43 : type->in_safetensors)
            return type;
    }
}

/* Now and then a tensor is empty, or longer than a slab. */
static struct model any_tensors(bool for_gguf)
{
    static const char *const stems[] = {"w", "a.b.weight", "\u00e9 \u4e2d", "packtool.manifest",
                                        "x.packtool.codes"};
    struct model model = {0};
    for (uint64_t count = 3 + below(8); count > 0; count--) {
        const struct type *type = any_type(for_gguf);
        struct shape shape = {.rank = (unsigned)below(4) + (for_gguf || type->block_elements > 1)};
        for (unsigned axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = below(30) ? 1 + below(6) : 0;
        if (shape.rank == 2 && below(6) == 0)
            shape.dims[0] = below(200000) / type->block_bytes;
        if (shape.rank > 0)
            shape.dims[shape.rank - 1] *= type->block_elements;
        add_tensor_of(&model, text("%s%" PRIu64, stems[below(COUNT(stems))], count), type, shape);
    }
    return model;
}

static void write_any_gguf(struct gguf gguf)
{
    gguf.version = 1 + (unsigned)below(3);
    if (below(2))
        set_gguf_alignment(&gguf, (uint64_t)8 << below(8));
    size_t parts = 1 + below(3);
    if (parts == 1)
        write_gguf("pack/m.gguf", &gguf);
    else
        write_split_gguf("pack/m", &gguf, parts);
}

static void write_any_family(void)
{
    struct design design = tiny_design(sample_families[below(5)]);
    design.layers = 1 + below(3);
    design.kv_heads = 1 + below(3);
    design.heads = design.kv_heads * (1 + below(3));
    design.head_size = 32 * (1 + below(2));
    design.width = 32 * design.heads;
    design.mlp_width = 32 * (1 + below(9));
    design.vocabulary = 1 + below(300);
    design.tied |= below(2);
    bool as_gguf = below(3);
    bool in_blocks = as_gguf && strcmp(design.family, "gpt2") != 0;
    design.matrix_type = (const char *[]){"F32", "F16", "BF16", "Q4_0", "Q8_0"}[below(in_blocks ? 5 : 3)];
    struct model model = build_model(&design);
    if (!as_gguf) {
        write_pack("pack", &model, 1 + below(4));
        write_tokenizer_sample("pack", (unsigned)below(TOKENIZER_SAMPLES));
        return;
    }
    struct gguf gguf = convert_to_gguf(&design, &model);
    gguf.big_endian = below(4) == 0;
    write_any_gguf(gguf);
}

static void write_any_npu_pack(void)
{
    struct npu_spec spec = npu_sample((unsigned)below(NPU_SAMPLES));
    spec.seed = dice;
    spec.second_copy = false;
    spec.dims.layers = 1 + below(3);
    spec.dims.intermediate = 128 * (1 + below(4));
    spec.dims.vocab = 8 * (1 + below(40));
    npu_build(&spec, "pack");
}

static void write_any_pack(uint64_t seed)
{
    begin_row("seed %" PRIu64, seed);
    dice = seed;
    struct gguf gguf = {0};
    switch (seed % 5) {
    case 0:
        gguf.model = any_tensors(false);
        write_pack("pack", &gguf.model, 1 + below(3));
        break;
    case 1:
        gguf.model = any_tensors(true);
        set_gguf_string(&gguf, "general.architecture", "other");
        write_any_gguf(gguf);
        break;
    case 2:
        gguf.model = quantised_sample(seed / 5 % QUANTISED_SAMPLES, 1 + below(4));
        write_pack("pack", &gguf.model, 1 + below(2));
        break;
    case 3:
        write_any_family();
        break;
    default:
        write_any_npu_pack();
    }
}

static struct outcome *run_on_any_threads(enum operation operation, const char *path, const char *output)
{
    return run_job((struct job){operation, path, output,
                                .run = {.threads = 1 + (unsigned)below(4), .compare_all = true}});
}

TEST(any_pack_restores_exactly)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const void *mark = scratch_mark();
        write_any_pack(seed);
        const char *id = content_id(run_on_any_threads(IMPORT, "pack", "m.pack"));
        expect_clean(run_on_any_threads(RESTORE, "m.pack", "restored"));
        expect_same_files("restored", "pack");
        expect_text(content_id(run_on_any_threads(IMPORT, "m.pack", "again.pack")), id);
        expect_same_files("again.pack", "m.pack");
        scratch_release(mark);
    }
}

/* Only a cut that loses no weight may pass, as one in a GGUF file's last padding or in a side file does. */
static void check_cut(const char *pack, const char *file, uint64_t size, const char *id)
{
    const void *mark = scratch_mark();
    struct bytes whole = read_file(file);
    resize_file(file, size);
    struct outcome *outcome = import(pack, "out");
    if (pt_findings_ok(&outcome->findings)) {
        expect(!strstr(file, ".pack") && (!strstr(file, ".safetensors") || strstr(file, ".json")));
        expect_text(content_id(outcome), id);
        remove_tree("out");
    } else {
        expect(outcome->findings.status == PT_STATUS_DAMAGED ||
               outcome->findings.status == PT_STATUS_UNSUPPORTED);
        expect(!exists("out"));
    }
    patch_file(file, size, whole.data + size, whole.size - size);
    scratch_release(mark);
}

/* Anywhere, or near either end, where a format keeps its structure. */
static void cut_at_random(const char *pack, const char *file, const char *id, uint64_t seed)
{
    uint64_t size = file_size(file);
    for (int cut = 0; size > 0 && cut < CUTS; cut++) {
        uint64_t distance = below(cut < 2 && size > 300 ? 300 : size);
        uint64_t kept = cut % 2 ? distance : size - 1 - distance;
        name_row("seed %" PRIu64 ", %s cut to %" PRIu64 " of %" PRIu64, seed, file, kept, size);
        check_cut(pack, file, kept, id);
    }
}

TEST(any_cut_is_refused)
{
    for (uint64_t seed = SEEDS; seed < SEEDS + SEEDS / 2; seed++) {
        const void *mark = scratch_mark();
        write_any_pack(seed);
        const char *id = content_id(import("pack", "m.pack"));
        cut_at_random("m.pack", "m.pack", id, seed);
        char *names = list_files("pack");
        for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
            cut_at_random("pack", text("pack/%s", name), id, seed);
        scratch_release(mark);
    }
}

RUN(CASE(any_pack_restores_exactly), CASE(any_cut_is_refused))
