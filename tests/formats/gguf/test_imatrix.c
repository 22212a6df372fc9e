/* Importance matrices: both files, what is refused in them, and whether one is a model's. */
#include <math.h>

#include "formats/gguf/imatrix_file.h"
#include "tests/support/imatrix.h"
#include "tests/support/safetensors.h"
#include "tests/support/test.h"

#define UP "blk.0.ffn_up.weight"
#define EXPERTS "blk.0.ffn_down_exps.weight"

enum { UP_COLUMNS = 5, EXPERT_COUNT = 3, EXPERT_COLUMNS = 7 };

struct opened {
    struct pt_findings findings;
    struct pt_imatrix imatrix;
    bool ok;
};

static void close_imatrix(void *memory)
{
    struct opened *opened = memory;
    pt_imatrix_free(&opened->imatrix);
    pt_findings_free(&opened->findings);
}

static struct opened *open_imatrix(const char *path)
{
    struct opened *opened = scratch_object(sizeof *opened, close_imatrix);
    pt_findings_init(&opened->findings, NULL);
    opened->ok = pt_open_imatrix(&opened->imatrix, path, &opened->findings);
    expect(opened->ok == pt_findings_ok(&opened->findings));
    return opened;
}

static struct opened *open_gguf(const struct gguf *gguf)
{
    write_gguf("in/m", gguf);
    return open_imatrix("in/m");
}

static struct opened *open_bytes(struct bytes bytes)
{
    write_file("in/m", bytes);
    return open_imatrix("in/m");
}

static struct opened *open_means(const struct model *means, bool as_dat)
{
    struct gguf gguf = imatrix_as_gguf(means);
    return as_dat ? open_bytes(imatrix_as_dat(means)) : open_gguf(&gguf);
}

/* Each finding as "CODE MESSAGE", a line each. */
static const char *findings_of(const struct opened *opened)
{
    const char *all = "";
    for (const struct pt_finding *finding = opened->findings.first; finding; finding = finding->next)
        all = text("%s%s %s\n", all, pt_code_info(finding->code)->name, finding->message);
    return all;
}

static void check_refused(struct place place, const struct opened *opened, const char *says)
{
    check_contains(place, findings_of(opened), says, true);
    check_contains(place, findings_of(opened), "bad-imatrix ", true);
    check_count(place, "errors", opened->findings.errors, 1);
}
#define expect_refused(opened, says) check_refused(HERE, opened, says)
#define expect_accepted(opened) expect_text(findings_of(opened), "")

static float *floats_of(const struct model *model, const char *name)
{
    return (float *)(void *)find_tensor(model, name)->data;
}

/* The second expert saw no token. */
static struct model two_entries(void)
{
    struct model means = {0};
    add_imatrix_entry(&means, UP, 1, UP_COLUMNS);
    float *experts = add_imatrix_entry(&means, EXPERTS, EXPERT_COUNT, EXPERT_COLUMNS);
    memset(experts + EXPERT_COLUMNS, 0, EXPERT_COLUMNS * sizeof *experts);
    return means;
}

static struct gguf two_gguf_entries(void)
{
    struct model means = two_entries();
    return imatrix_as_gguf(&means);
}

static void expect_means(const struct opened *opened, const char *name, struct pt_shape shape,
                         const float *expected)
{
    expect_accepted(opened);
    size_t columns = shape.dims[shape.rank - 1];
    float *found = scratch_alloc(columns * sizeof *found);
    for (uint64_t matrix = 0; matrix < (shape.rank == 3 ? shape.dims[0] : 1); matrix++) {
        memset(found, 0xFF, columns * sizeof *found);
        expect(
            pt_read_imatrix(&opened->imatrix, pt_imatrix_find(&opened->imatrix, name), shape, matrix, found));
        expect_bytes(copy_bytes(found, columns * 4), copy_bytes(expected + matrix * columns, columns * 4));
    }
}

TEST(every_form_of_the_file_gives_the_same_means)
{
    struct model means = two_entries();
    add_imatrix_entry(&means, "long", 2, 9001);
    struct gguf swapped = imatrix_as_gguf(&means);
    swapped.big_endian = true;
    struct gguf with_extras = imatrix_as_gguf(&means);
    add_tensor(&with_extras.model, UP ".in_sum", "F32", SHAPE(UP_COLUMNS));
    add_tensor(&with_extras.model, UP ".stats", "F32", SHAPE(12));
    floats_of(&with_extras.model, UP ".in_sum")[0] = -1;
    floats_of(&with_extras.model, UP ".stats")[0] = NAN;
    for (unsigned form = 0; form < 4; form++) {
        name_row("form %u", form);
        const struct opened *opened =
            form < 2 ? open_means(&means, form) : open_gguf(form == 2 ? &swapped : &with_extras);
        expect_means(opened, UP, PT_SHAPE(11, UP_COLUMNS), floats_of(&means, UP));
        expect_means(opened, EXPERTS, PT_SHAPE(EXPERT_COUNT, 2, EXPERT_COLUMNS), floats_of(&means, EXPERTS));
        expect_means(opened, "long", PT_SHAPE(2, 4, 9001), floats_of(&means, "long"));
        expect_means(opened, UP, PT_SHAPE(11, 6), (float[6]){0});
        expect(!pt_imatrix_find(&opened->imatrix, "blk.1.ffn_up.weight"));
        expect_text(opened->imatrix.name, "m");
        expect_text(opened->imatrix.dataset, "wiki.txt");
        expect_count(opened->imatrix.chunk_count, 6);
        expect_count(opened->imatrix.entry_count, 3);
    }
}

TEST(the_heads_of_a_stack_share_one_count)
{
    struct model means = {0};
    const float *expected = add_imatrix_entry(&means, "blk.0.attn_k_b.weight", 1, 12);
    expect_means(open_means(&means, false), "blk.0.attn_k_b.weight", PT_SHAPE(3, 5, 4), expected);
}

TEST(an_old_dat_file_has_no_ending_and_may_count_no_calls)
{
    struct model means = {0};
    const float *values = add_imatrix_entry(&means, UP, 1, 2);
    struct bytes bytes = imatrix_as_dat(&means);
    bytes.size -= 16;
    bytes.data[8 + strlen(UP)] = 0;
    const struct opened *opened = open_bytes(bytes);
    expect_means(opened, UP, PT_SHAPE(3, 2), (float[]){3 * values[0], 3 * values[1]});
    expect_text(opened->imatrix.dataset, NULL);
    bytes.data[11 + strlen(UP)] = 0x80;
    expect_refused(open_bytes(bytes), "has a count that is negative");
}

TEST(a_cut_or_lengthened_file_is_refused)
{
    struct model means = two_entries();
    struct bytes dat = imatrix_as_dat(&means);
    for (size_t size = 9; size < dat.size; size++) {
        name_row("dat, %zu bytes", size);
        if (size != dat.size - 16)
            expect_refused(open_bytes(copy_bytes(dat.data, size)), "is cut short");
    }
    add_bytes(&dat, "x", 1);
    expect_refused(open_bytes(dat), "has 1 byte after its end");

    struct gguf gguf = imatrix_as_gguf(&means);
    struct gguf_places places = write_gguf("whole", &gguf);
    struct bytes whole = read_file("whole");
    size_t end = places.tensors[3].data + 4 * EXPERT_COUNT;
    for (size_t size = 4; size < end; size++) {
        name_row("GGUF, %zu bytes", size);
        expect_refused(open_bytes(copy_bytes(whole.data, size)),
                       size < places.table_end ? "m: " : "is cut short");
    }
    expect_accepted(open_bytes(copy_bytes(whole.data, end)));
    add_bytes(&whole, NULL, places.tensors[3].data + 34 - whole.size);
    expect_refused(open_bytes(whole), "has 2 bytes after its end");
}

TEST(every_value_is_checked)
{
    static const struct {
        float value;
        const char *says;
    } rows[] = {{NAN, "NaN"}, {INFINITY, "infinite"}, {-1, "negative"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct model means = two_entries();
        add_imatrix_entry(&means, "long", 2, 9001)[18001] = rows[i].value;
        const char *says = text("long has a sum of squares that is %s, at position 18001", rows[i].says);
        expect_refused(open_means(&means, false), says);
        expect_refused(open_means(&means, true), says);
        struct gguf gguf = two_gguf_entries();
        floats_of(&gguf.model, EXPERTS ".counts")[2] = rows[i].value;
        expect_refused(open_gguf(&gguf), text(EXPERTS " has a count that is %s", rows[i].says));
    }
}

TEST(an_entry_without_tokens_is_absent)
{
    struct gguf gguf = two_gguf_entries();
    floats_of(&gguf.model, UP ".counts")[0] = 0;
    expect_refused(open_gguf(&gguf), "has sums over a count of 0 tokens");
    memset(floats_of(&gguf.model, UP ".in_sum2"), 0, UP_COLUMNS * sizeof(float));
    const struct opened *opened = open_gguf(&gguf);
    expect(opened->ok && !pt_imatrix_find(&opened->imatrix, UP));
    gguf.model.count = 2;
    expect_refused(open_gguf(&gguf), "has no entry that counted a token");
}

TEST(the_tensors_of_a_gguf_file_must_pair_up)
{
    static const char *const names[] = {UP ".in_sum2", UP ".counts"};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct gguf gguf = two_gguf_entries();
        append_tensor(&gguf.model, *find_tensor(&gguf.model, names[i]));
        expect_refused(open_gguf(&gguf), text("%s is there twice", names[i]));
        gguf.model.count--;
        remove_tensor(&gguf.model, names[i]);
        expect_refused(open_gguf(&gguf), text("%s is missing", names[i]));
        add_tensor(&gguf.model, names[i], "F16", SHAPE(1));
        expect_refused(open_gguf(&gguf), "has type 1, and not F32");
        gguf.model.count--;
        add_tensor(&gguf.model, names[i], "F32", SHAPE(0));
        expect_refused(open_gguf(&gguf), "which do not go with");
    }
    struct gguf gguf = two_gguf_entries();
    reshape_tensor(&gguf.model, UP ".counts", SHAPE(2, 1));
    expect_refused(open_gguf(&gguf), "has 5 sums, which do not go with its 2 counts");
    gguf = two_gguf_entries();
    patch_file("whole", write_gguf("whole", &gguf).tensors[1].offset, "\x10", 1);
    expect_refused(open_imatrix("whole"), "overlaps the next tensor");
    add_gguf_key(&gguf, gguf.keys[0]);
    expect_refused(open_gguf(&gguf), "has the key general.type twice");
}

TEST(the_entries_of_a_dat_file_need_a_name_and_sums)
{
    static const struct {
        const char *name;
        uint64_t columns;
        const char *says;
    } rows[] = {{UP, 4, "has two entries"},
                {"", 4, "that is empty"},
                {"\xFF", 4, "is not UTF-8"},
                {"a", 0, "has no sums"},
                {NULL, 4, "has a name of 70000 bytes"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct model means = two_entries();
        add_imatrix_entry(&means, rows[i].name ? rows[i].name : repeated("n", 70000), 1, rows[i].columns);
        expect_refused(open_bytes(imatrix_as_dat(&means)), rows[i].says);
    }
}

TEST(another_kind_of_file_is_named)
{
    static const char *const rows[][2] = {
        {"", "is empty"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "is a Git LFS pointer"},
        {"<!DOCTYPE html><html>", "is a saved web page"},
        {" \n = Caf\xC3\xA9 = \n", "is text"},
        {"\x1F\x8B\x08\x01\x02", "neither a GGUF file nor a .dat file"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_refused(open_bytes(copy_bytes(rows[i][0], strlen(rows[i][0]))), rows[i][1]);
    expect_refused(open_bytes(copy_bytes(NULL, 100)), "starts with zeros");
    expect_refused(open_imatrix("in"), "is a folder");
    expect_count(open_imatrix("nothing")->findings.status, PT_STATUS_ERROR);
    struct gguf gguf = {0};
    expect_refused(open_gguf(&gguf), "is a GGUF file without tensors");
    add_tensor(&gguf.model, UP, "F16", SHAPE(2, 3));
    expect_refused(open_gguf(&gguf), "is a GGUF file of weights, such as " UP);
    write_pack("pack", &gguf.model, 1);
    expect_refused(open_imatrix("pack/model.safetensors"), "is a safetensors file");
}

/* Each word is "LAYER.KIND" or a name of no layer, less ".weight". It may go on with "=MATRICESxCOLUMNS", and
 * a
 * "?" before it marks a tensor that is not expected. */
static size_t parse_tensors(const char *words, struct pt_imatrix_tensor *tensors)
{
    size_t count = 0;
    char *rest = text("%s", words);
    for (char *word = strsep(&rest, " "); word; word = strsep(&rest, " ")) {
        uint64_t *dims = scratch_alloc(3 * sizeof *dims);
        const char *name = strsep(&word, "=");
        dims[0] = word ? strtoull(word, &word, 10) : 1;
        dims[1] = 5;
        dims[2] = word ? strtoull(word + 1, NULL, 10) : 8;
        bool is_expected = *name != '?';
        name += !is_expected;
        name = text("%s%s%s", *name <= '9' ? "blk." : "", name, strstr(name, ".weight") ? "" : ".weight");
        struct pt_shape shape = dims[0] > 1 ? (struct pt_shape){3, dims} : (struct pt_shape){2, dims + 1};
        tensors[count++] = (struct pt_imatrix_tensor){name, shape, is_expected};
    }
    return count;
}

static struct opened *open_entries(const char *words)
{
    struct pt_imatrix_tensor entries[8];
    struct model means = {0};
    for (size_t i = 0, count = parse_tensors(words, entries); i < count; i++) {
        struct pt_shape shape = entries[i].shape;
        add_imatrix_entry(&means, entries[i].name, shape.rank == 3 ? shape.dims[0] : 1,
                          shape.dims[shape.rank - 1]);
    }
    return open_means(&means, false);
}

TEST(only_the_models_own_is_accepted)
{
    static const struct {
        const char *model, *imatrix, *says;
    } rows[] = {
        {"?token_embd ?output 0.ffn_up 1.ffn_up", "0.ffn_up 1.ffn_up", NULL},
        {"0.ffn_up 1.ffn_up 2.ffn_up=2x4", "0.ffn_up 1.ffn_up=1x9 2.ffn_up=4x2",
         "has 1 x 9 values for blk.1.ffn_up.weight, whose shape [5, 8] needs 1 x 8 (and 1 more)"},
        {"0.ffn_up 1.ffn_up 2.ffn_up 10.ffn_up", "0.ffn_up 1.ffn_up",
         "has no entry for blk.2.ffn_up.weight (and 1 more): it covers 2 layers, and the model has 11"},
        {"0.ffn_up 1.ffn_up", "0.ffn_up",
         "has no entry for blk.1.ffn_up.weight: it covers 1 layer, and the model has 2"},
        {"0.ffn_up", "0.ffn_up 1.ffn_up",
         "has an entry for blk.1.ffn_up.weight, which this model lacks: it covers 2 layers, and the model "
         "has 1"},
        {"0.ffn_up", "0.ssm_in",
         "has no entry for any tensor of this model; its first entry is for blk.0.ssm_in.weight"},
        {"?token_embd 0.ffn_up", "output 0.ffn_up", NULL},
        {"?token_embd 0.ffn_up", "output=1x6 0.ffn_up",
         "has 1 x 6 values for token_embd.weight, whose shape [5, 8] needs 1 x 8"},
        {"0.ffn_up ?1.ffn_up ?1.nextn.eh_proj", "0.ffn_up", NULL},
        {"0.ffn_up", "0.ffn_up 1.ffn_up 1.nextn.eh_proj", NULL},
        {"0.attn_q 0.ffn_up_exps=2x8 1.attn_q", "0.attn_q 1.attn_q", NULL},
        {"0.attn_q 0.ffn_up 1.attn_q 1.ffn_up", "0.attn_q 0.ffn_up 1.attn_q", NULL},
        {"0.attn_q 0.ffn_up 1.attn_q 1.ffn_up", "0.attn_q 1.attn_q 1.ffn_up",
         "has no entry for blk.0.ffn_up.weight"},
        {"0.attn_q 0.attn_v 0.ffn_gate_exps=2x8 0.ffn_gate 0.ffn_up 1.ffn_up",
         "0.attn_qkv 0.ffn_gate_up_exps=2x8 0.ffn_up 1.ffn_up", NULL},
        {"0.attn_qkv 0.ffn_gate_up_exps=2x8 0.ffn_up 1.ffn_up",
         "0.attn_q 0.attn_k 0.ffn_up_exps=2x8 0.ffn_gate 0.ffn_up 1.ffn_up", NULL},
        {"0.attn_q 0.attn_k_b=2x3 0.attn_v_b=2x8 1.attn_q", "0.attn_q 0.attn_kv_b 1.attn_q", NULL},
        {"0.attn_q", "0.attn_q 0.attn_q.weight.lora_a", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s for %s", rows[i].imatrix, rows[i].model);
        struct pt_imatrix_tensor tensors[8];
        size_t count = parse_tensors(rows[i].model, tensors);
        struct opened *opened = open_entries(rows[i].imatrix);
        bool ok = pt_check_imatrix(&opened->imatrix, tensors, count, &opened->findings);
        expect_text(findings_of(opened), rows[i].says ? text("wrong-imatrix m: %s\n", rows[i].says) : "");
        expect(ok == !rows[i].says);
        opened->findings.policy.allowed[PT_WRONG_IMATRIX] = true;
        expect(pt_check_imatrix(&opened->imatrix, tensors, count, &opened->findings));
    }
}

TEST(a_matrix_prefers_its_own_entry_to_a_siblings)
{
    const struct pt_imatrix *imatrix = &open_entries("0.attn_qkv 0.attn_v 1.attn_q")->imatrix;
    expect_text(pt_imatrix_find(imatrix, "blk.0.attn_v.weight")->name, "blk.0.attn_v.weight");
    expect_text(pt_imatrix_find(imatrix, "blk.0.attn_k.weight")->name, "blk.0.attn_qkv.weight");
    expect_text(pt_imatrix_find(imatrix, "blk.1.attn_qkv.weight")->name, "blk.1.attn_q.weight");
    expect(!pt_imatrix_find(imatrix, "blk.0.attn_output.weight"));
}

TEST(importance_has_a_mean_of_one_and_a_floor)
{
    float values[] = {0, 0x1p127F, 0x1p127F, 0};
    pt_normalise_importance(values, COUNT(values));
    expect(values[0] == 0x1p-14F && values[1] == 2);
    float zeros[3] = {0};
    pt_normalise_importance(zeros, COUNT(zeros));
    expect(zeros[0] == 1 && zeros[2] == 1);
}

static bool agrees_with(const float *mean_squares, const float *gains)
{
    struct model means = {0};
    float *experts = add_imatrix_entry(&means, EXPERTS, 2, 4);
    memset(experts, 0, 4 * sizeof *experts);
    memcpy(experts + 4, mean_squares, 4 * sizeof *experts);
    const struct pt_imatrix *imatrix = &open_means(&means, false)->imatrix;
    bool agrees = false;
    expect(pt_compare_imatrix_with_norm(imatrix, imatrix->entries, PT_SHAPE(2, 3, 4), gains, &agrees));
    return agrees;
}

TEST(a_norm_is_a_witness)
{
    /* Inputs with the mean squares 0.5, 1.5, 1 and 1. */
    static const float means[] = {0.125F, 6, 1, 9};
    expect(agrees_with(means, (float[]){0.5F, -2, 1, 3}));
    expect(agrees_with(means, (float[]){0.5F, 2, 0.85F, 3}));
    expect(!agrees_with(means, (float[]){0.5F, 2, 0.7F, 3}));
    expect(!agrees_with(means, (float[]){2, 0.5F, 1, 3}));
    expect(agrees_with(means, (float[]){0.7F, 2.8F, 1.4F, 4.2F}));
    expect(!agrees_with(means, (float[]){0.75F, 3, 1.5F, 4.5F}));
    expect(!agrees_with(means, (float[4]){0}));
    /* The last input is large, and its gain of 0.001 has changed. */
    static const float with_outlier[] = {0.25F, 0.25F, 0.25F, 3.25e-6F};
    expect(agrees_with(with_outlier, (float[]){1, 1, 1, 0}));
    expect(agrees_with(with_outlier, (float[]){1, 1, 1, 0.003F}));
    expect(agrees_with((float[4]){0}, (float[]){1, 1, 1, 1}));
}

RUN(CASE(a_norm_is_a_witness), CASE(every_form_of_the_file_gives_the_same_means),
    CASE(the_heads_of_a_stack_share_one_count), CASE(an_old_dat_file_has_no_ending_and_may_count_no_calls),
    CASE(a_cut_or_lengthened_file_is_refused), CASE(every_value_is_checked),
    CASE(an_entry_without_tokens_is_absent), CASE(the_tensors_of_a_gguf_file_must_pair_up),
    CASE(the_entries_of_a_dat_file_need_a_name_and_sums), CASE(another_kind_of_file_is_named),
    CASE(only_the_models_own_is_accepted), CASE(a_matrix_prefers_its_own_entry_to_a_siblings),
    CASE(importance_has_a_mean_of_one_and_a_floor))
