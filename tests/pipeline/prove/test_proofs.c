/* The proofs can fail: wrong decoders, wrong layouts and implausible values are all caught. */
#include <math.h>

#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define FILE_NAME "m.safetensors"
enum { ELEMENTS = 601 * 499, CHUNK = 256, MARKER = 1000 };

/* The linker sends the pass's loads here, so that a test can spoil a slab after it was unpacked. */
bool load_slab(const struct pt_slab *slab, const struct pt_pack *pack) __asm__("__wrap_pt_slab_load");
bool real_load_slab(const struct pt_slab *slab, const struct pt_pack *pack) __asm__("__real_pt_slab_load");
static void (*spoil)(const struct pt_slab *slab);

bool load_slab(const struct pt_slab *slab, const struct pt_pack *pack)
{
    bool ok = real_load_slab(slab, pack);
    if (ok && spoil)
        spoil(slab);
    return ok;
}

/* Wrong by one bit for the marker alone, and by the sign for a zero. */
static void decode_f32_wrongly(const uint8_t *restrict source, float *restrict values, size_t count)
{
    memcpy(values, source, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] == MARKER ? nextafterf(MARKER, INFINITY)
                    : values[i] == 0    ? -values[i]
                                        : values[i];
}

static void decode_as_ones(const uint8_t *restrict source, float *restrict values, size_t blocks)
{
    (void)source;
    for (size_t i = 0; i < 32 * blocks; i++)
        values[i] = 1;
}

static struct pt_decoders *decoders_with(enum pt_type type, pt_decode_fn *decode)
{
    struct pt_decoders *decoders = scratch_alloc(sizeof *decoders);
    pt_decoders_init(decoders, pt_cpu_best_level());
    decoders->decode[type] = decode;
    return decoders;
}

/* The matrix "w", with `value` at `count` elements from `first`. */
static void write_matrix(uint64_t first, uint64_t count, float value)
{
    struct model model = {0};
    struct tensor *tensor = add_tensor(&model, "w", "F32", SHAPE(601, 499));
    for (uint64_t i = first; i < first + count; i++)
        memcpy(tensor->data + 4 * i, &value, 4);
    write_safetensors(FILE_NAME, &model);
}

static struct outcome *import_wrongly(bool full, unsigned threads)
{
    struct pt_run run = {threads, decoders_with(PT_F32, decode_f32_wrongly), .compare_all = full};
    return run_job((struct job){IMPORT, FILE_NAME, "out.pack", .run = run});
}

TEST(the_sample_has_the_first_and_last_values)
{
    static const uint64_t places[] = {0, CHUNK - 1, ELEMENTS / CHUNK * CHUNK, ELEMENTS - 1};
    for (size_t i = 0; i < 2 * COUNT(places); i++) {
        name_row("element %" PRIu64, places[i / 2]);
        write_matrix(places[i / 2], 1, MARKER);
        struct outcome *outcome = expect_codes(import_wrongly(i % 2, 2), "value-mismatch");
        expect_finding(outcome, "value-mismatch", "tensor w (F32)", "1000.00006",
                       text("element %" PRIu64 ",", places[i / 2]), "reference gives 1000");
        expect_count(outcome->findings.status, PT_STATUS_ERROR);
        expect_text(list_files("."), FILE_NAME);
    }
}

TEST(the_sample_reaches_every_eighth_of_a_tensor)
{
    enum { EIGHTH = ELEMENTS / 8 };
    for (uint64_t part = 0; part < 8; part++) {
        name_row("part %" PRIu64, part);
        uint64_t first = PT_MAX(part * EIGHTH, CHUNK);
        write_matrix(first, PT_MIN((part + 1) * EIGHTH, ELEMENTS - CHUNK) - first, MARKER);
        struct outcome *alone = expect_codes(import_wrongly(false, 1), "value-mismatch");
        expect_text(expect_codes(import_wrongly(false, 4), "value-mismatch")->findings.first->message,
                    alone->findings.first->message);
    }
}

TEST(full_finds_what_the_sample_passes_over)
{
    size_t passed_over = 0;
    for (uint64_t place = 65535; place < ELEMENTS; place += 65537) {
        begin_row("element %" PRIu64, place);
        write_matrix(place, 1, MARKER);
        expect_finding(expect_codes(import_wrongly(true, 2), "value-mismatch"), "value-mismatch",
                       text("element %" PRIu64 ",", place));
        passed_over += pt_findings_ok(&import_wrongly(false, 2)->findings);
    }
    expect(passed_over > 0);
}

TEST(the_sign_of_a_zero_counts)
{
    write_matrix(7, 1, 0);
    expect_finding(expect_codes(import_wrongly(false, 1), "value-mismatch"), "value-mismatch",
                   "-0 at element 7");
}

TEST(a_wrong_block_decoder_is_caught_in_a_source_and_in_a_container)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "right", "Q8_0", SHAPE(5, 96));
    add_tensor(&gguf.model, "wrong", "Q4_0", SHAPE(7, 64));
    write_gguf("m.gguf", &gguf);
    expect_clean(import("m.gguf", "m.pack"));
    for (int i = 0; i < 2; i++) {
        struct pt_run run = {.decoders = decoders_with(PT_Q4_0, decode_as_ones)};
        struct outcome *outcome = run_job((struct job){VERIFY, i ? "m.pack" : "m.gguf", .run = run});
        expect_finding(expect_codes(outcome, "value-mismatch"), "value-mismatch", "tensor wrong (Q4_0)");
        expect_count(outcome->proof.value_faults, 1);
    }
}

TEST(counts_do_not_depend_on_threads)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "a", "Q5_K", SHAPE(1201, 1280));
    add_tensor(&gguf.model, "b", "BF16", SHAPE(811, 677));
    add_tensor(&gguf.model, "c", "F32", SHAPE(99));
    write_gguf("m.gguf", &gguf);
    uint64_t total = 1201 * 1280 + 811 * 677 + 99;
    uint64_t sample = expect_clean(verify("m.gguf"))->proof.values_compared;
    expect(sample > 2 * 16 * CHUNK && sample < total / 10);
    for (unsigned i = 2; i < 8; i++) {
        struct pt_run run = {.threads = i, .compare_all = i % 2};
        struct outcome *outcome = expect_clean(run_job((struct job){VERIFY, "m.gguf", .run = run}));
        expect_count(outcome->proof.values_compared, i % 2 ? total : sample);
        expect_count(outcome->proof.values_total, total);
        expect_count(outcome->proof.verbatim_bytes, model_bytes(&gguf.model));
    }
}

static void spoil_k_rows(const struct pt_slab *slab)
{
    /* Byte 5 of canonical row 1, which is row 2 in the file. */
    if (pt_equal(slab->pieces[0].tensor->name, "model.layers.1.self_attn.k_proj.weight"))
        slab->pieces[0].planes[0].bytes[24 * 4 + 5] ^= 1;
}

TEST(a_wrong_unpacking_fails_the_round_trip_and_the_values)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    size_t index = (size_t)(find_tensor(&gguf.model, "blk.1.attn_k.weight") - gguf.model.tensors);
    uint64_t start = write_gguf("m.gguf", &gguf).tensors[index].data;
    spoil = spoil_k_rows;
    struct outcome *outcome = import("m.gguf", "out.pack");
    spoil = NULL;
    expect_codes(outcome, "round-trip-mismatch value-mismatch");
    expect_finding(outcome, "round-trip-mismatch", "layers.1.self_attn.k_proj",
                   text("byte %" PRIu64, start + 2 * 24 * 4 + 5));
    expect_finding(outcome, "value-mismatch", "element 25,");
    expect(!outcome->proof.identified && !exists("out.pack"));
}

TEST(every_nan_and_infinity_is_counted)
{
    static const struct {
        const char *type;
        unsigned width;
        uint64_t bits, values;
    } rows[] = {
        {"F32", 4, 0x7FC00001, 1}, {"F32", 4, 0xFF800000, 1}, {"F32", 4, 0x7F7FFFFF, 0},
        {"F16", 2, 0x7C00, 1},     {"F16", 2, 0x7BFF, 0},     {"BF16", 2, 0xFFC1, 1},
        {"F8_E4M3", 1, 0x7F, 1},   {"F8_E4M3", 1, 0x7E, 0},   {"F64", 8, 0x7FE0000000000000, 1},
        {"I32", 4, 0x7FC00000, 0}, {"Q8_0", 2, 0x7E00, 32},   {"Q4_K", 2, 0x7C00, 256},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s %" PRIx64, rows[i].type, rows[i].bits);
        struct gguf gguf = {0};
        struct tensor *tensor = add_tensor(&gguf.model, "w", rows[i].type, SHAPE(601, 512));
        uint64_t blocks = tensor->size / tensor->type->block_bytes;
        const uint64_t places[] = {blocks / 3, blocks / 2 + 1, blocks - 1};
        for (size_t n = 0; n < COUNT(places); n++)
            memcpy(tensor->data + places[n] * tensor->type->block_bytes, &rows[i].bits, rows[i].width);
        write_gguf("m.gguf", &gguf);
        struct outcome *outcome = run_job((struct job){VERIFY, "m.gguf", .run.threads = 2});
        expect_count(expect_codes(outcome, rows[i].values ? "non-finite" : "")->proof.nonfinite_values,
                     3 * rows[i].values);
        if (rows[i].values)
            expect_finding(outcome, "non-finite", "tensor w",
                           text("%" PRIu64 " of its 307712", 3 * rows[i].values));
    }
}

TEST(a_weight_whose_top_exponent_bit_changed_is_damage)
{
    static const struct {
        const char *name, *type;
        uint32_t bits;
        bool is_damage;
    } rows[] = {{"w.weight", "F32", 0x70000000, true},   {"w.weight", "F32", 0xEFFFFFFF, false},
                {"w.weight", "BF16", 0xFCC6, true},      {"w.weight", "BF16", 0x6FFF, false},
                {"attn.mask", "F32", 0xFF7FFFFF, false}, {"w.weight", "F16", 0x7BFF, false}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s %s %" PRIx32, rows[i].name, rows[i].type, rows[i].bits);
        struct model model = {0};
        struct tensor *tensor = add_tensor(&model, rows[i].name, rows[i].type, SHAPE(601, 512));
        memcpy(tensor->data + tensor->size / 8 * 4, &rows[i].bits, tensor->type->block_bytes);
        write_pack("p", &model, 1);
        struct outcome *outcome = expect_codes(verify("p"), rows[i].is_damage ? "huge-value" : "");
        expect_count(outcome->findings.status, rows[i].is_damage ? PT_STATUS_DAMAGED : PT_STATUS_OK);
        if (rows[i].is_damage)
            expect_finding(expect_round_trip_allowing("p", "huge-value"), "huge-value", "in 1 of its 307712");
    }
    struct model rope = {0};
    memcpy(add_tensor(&rope, "rope_freqs.weight", "F32", SHAPE(32))->data, &(float){1e30F}, sizeof(float));
    write_pack("rope", &rope, 1);
    expect_codes(verify("rope"), "");
}

TEST(only_a_matrix_of_weights_is_suspect_for_being_zero)
{
    struct model model = {.hollow = true};
    add_tensor(&model, "bias", "F32", SHAPE(50));
    add_tensor(&model, "indices", "I64", SHAPE(3, 5));
    add_tensor(&model, "one", "F32", SHAPE(1, 1));
    add_tensor(&model, "mask_token", "F32", SHAPE(1, 384));
    add_tensor(&model, "w", "BF16", SHAPE(601, 499));
    write_safetensors(FILE_NAME, &model);
    patch_file(FILE_NAME, file_size(FILE_NAME) - 1001, "\x80", 1); /* minus zero */
    struct outcome *outcome = expect_codes(verify(FILE_NAME), "all-zero zero-run");
    expect_count(outcome->proof.zero_matrices, 1);
    expect_finding(outcome, "all-zero", "tensor w", "[601, 499]");
    patch_file(FILE_NAME, file_size(FILE_NAME) - 5002, "\x01", 1);
    expect_codes(verify(FILE_NAME), "zero-run");
}

TEST(a_tied_head_must_correlate_with_the_embedding)
{
    struct design design = tiny_design("qwen3");
    struct model model = build_model(&design);
    write_pack("untied", &model, 2);
    expect(!expect_clean(verify("untied"))->proof.tied_head_compared);

    set_config(&model, "tie_word_embeddings", "true");
    write_pack("p", &model, 2);
    expect_finding(expect_codes(expect_round_trip("p"), "tied-head-differs"), "tied-head-differs",
                   "lm_head.weight", "model.embed_tokens.weight");
    expect_codes(verify("round.pack"), "tied-head-differs");

    /* The same weights, cut to BF16. */
    const struct tensor *embedding = find_tensor(&model, "model.embed_tokens.weight");
    struct tensor *head = find_tensor(&model, "lm_head.weight");
    head->type = find_type("BF16");
    head->size /= 2;
    for (uint64_t at = 0; at < head->size; at += 2)
        memcpy(head->data + at, embedding->data + 2 * at + 2, 2);
    write_pack("p", &model, 2);
    struct outcome *outcome = expect_clean(verify("p"));
    expect(outcome->proof.tied_head_compared && outcome->proof.tied_head_correlation > 0.9999);
}

TEST(a_nan_is_damage_unless_it_is_allowed)
{
    write_matrix(5, 1, NAN);
    expect_count(expect_codes(import(FILE_NAME, "out.pack"), "non-finite")->findings.status,
                 PT_STATUS_DAMAGED);
    expect_text(list_files("."), FILE_NAME);
    struct outcome *outcome = expect_round_trip_allowing(FILE_NAME, "non-finite");
    expect_count(expect_codes(outcome, "non-finite")->findings.status, PT_STATUS_OK);
    outcome = run_job((struct job){VERIFY, "round.pack", .strict = true});
    expect_count(expect_codes(outcome, "non-finite")->findings.status, PT_STATUS_DAMAGED);
}

static bool resize_source(void *size, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    resize_file(FILE_NAME, *(const uint64_t *)size);
    return true;
}

TEST(a_source_that_changes_meanwhile_is_refused)
{
    for (int grows = 0; grows < 2; grows++) {
        write_matrix(0, 0, 0);
        uint64_t size = grows ? file_size(FILE_NAME) + 1 : 5000;
        struct pt_run run = {.progress = resize_source, .progress_context = &size};
        struct outcome *outcome = run_job((struct job){IMPORT, FILE_NAME, "out.pack", .run = run});
        expect_finding(expect_codes(outcome, "source-changed"), "source-changed",
                       grows ? "changed" : "shrank");
        expect_text(list_files("."), FILE_NAME);
    }
}

static bool count_down(void *calls, uint64_t done, uint64_t total)
{
    return done <= total && (*(int *)calls)-- > 0;
}

TEST(an_interruption_at_any_step_leaves_nothing)
{
    write_matrix(0, 0, 0);
    expect_clean(import(FILE_NAME, "m.pack"));
    for (enum operation operation = IMPORT; operation <= RESTORE; operation++) {
        int steps = 0;
        for (; !exists("out"); steps++) {
            expect_text(list_files("."), "m.pack " FILE_NAME);
            int calls = steps;
            struct pt_run run = {.progress = count_down, .progress_context = &calls};
            struct outcome *outcome = run_job(
                (struct job){operation, operation == IMPORT ? FILE_NAME : "m.pack", "out", .run = run});
            expect_codes(outcome, calls < 0 ? "interrupted" : "");
        }
        expect(steps > 5);
        remove_tree("out");
    }
}

RUN(CASE(the_sample_has_the_first_and_last_values), CASE(the_sample_reaches_every_eighth_of_a_tensor),
    CASE(full_finds_what_the_sample_passes_over), CASE(the_sign_of_a_zero_counts),
    CASE(a_wrong_block_decoder_is_caught_in_a_source_and_in_a_container),
    CASE(counts_do_not_depend_on_threads), CASE(a_wrong_unpacking_fails_the_round_trip_and_the_values),
    CASE(every_nan_and_infinity_is_counted), CASE(a_weight_whose_top_exponent_bit_changed_is_damage),
    CASE(only_a_matrix_of_weights_is_suspect_for_being_zero),
    CASE(a_tied_head_must_correlate_with_the_embedding), CASE(a_nan_is_damage_unless_it_is_allowed),
    CASE(a_source_that_changes_meanwhile_is_refused), CASE(an_interruption_at_any_step_leaves_nothing))
