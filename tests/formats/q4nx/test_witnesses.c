/* What the file does not state: each matrix's codec, and the order of the codes. */
#include "tests/formats/q4nx/fixture.h"
#include "tests/support/random.h"

/* With no padding, which would show the order by itself. */
static struct q4nx_options whole_chunks(const char *family, enum q4nx_kind kind, enum q4nx_order order)
{
    struct q4nx_options options = q4nx_tiny_options(family, kind);
    options.design.vocabulary = 96;
    options.design.width = 256;
    options.design.mlp_width = 512;
    options.design.heads = 12;
    options.design.head_size = 64;
    options.order = order;
    return options;
}

static void change_matrices(struct q4nx_pack *pack, void (*change)(struct q4nx_matrix *matrix, uint64_t seed))
{
    for (size_t i = 0; i < pack->model.count; i++) {
        const char *name = pack->model.tensors[i].name;
        if (!strstr(name, "_proj.weight") && !(pt_equal(name, HEAD) && !pack->options.design.tied))
            continue;
        struct q4nx_matrix matrix = q4nx_get_matrix(pack, name);
        change(&matrix, i);
        q4nx_set_matrix(pack, name, &matrix);
    }
}

/* Signed codes that have nothing to do with their groups. */
static void draw_codes(struct q4nx_matrix *matrix, uint64_t seed)
{
    for (size_t i = 0; i < matrix->rows * matrix->columns; i++)
        matrix->codes[i] = (uint8_t)((next_random(&seed) % 4 + next_random(&seed) % 4 + 13) % 16);
}

TEST(each_statistic_shows_either_order)
{
    for (enum q4nx_order order = 0; order < 2; order++) {
        begin_row("order %d", order);
        const char *name = order == Q4NX_HALF_ORDER ? "half" : "column";
        struct q4nx_options options = whole_chunks("llama", Q4NX_AFFINE, order);
        options.design.tied = true;
        struct q4nx_pack pack = q4nx_build(&options);
        expect_text(witnesses_of(expect_q4nx_values(measure(written(&pack)), &pack), "code_order_5120"),
                    text("offsets against codes=%s, extreme codes=%s, scales against codes=%s, head against "
                         "embedding=%s",
                         name, name, name, name));
        options = q4nx_tiny_options("qwen2", Q4NX_SIGNED);
        options.order = order;
        pack = q4nx_build(&options);
        change_matrices(&pack, draw_codes);
        expect_text(witnesses_of(expect_q4nx_values(measure(written(&pack)), &pack), "code_order_5120"),
                    text("extreme codes=?, scales against codes=?, padding=%s", name));
    }
}

TEST(codes_that_show_no_order_are_kept_unless_their_writer_marked_them)
{
    struct q4nx_options options = whole_chunks("qwen2", Q4NX_SIGNED, Q4NX_HALF_ORDER);
    struct q4nx_pack pack = q4nx_build(&options);
    change_matrices(&pack, draw_codes);
    expect_text(order_of(measure(written(&pack))), "unknown");
    expect_kept(Q_PROJ, "no witness shows the order");

    pack.metadata = "{\"format\":\"q4nx\"}";
    expect_q4nx_values(expect_clean(measure(written(&pack))), &pack);
    pack.metadata = NULL;
    set_config(&pack.model, "q4nx_source", "{\"layout\": \"q4nx-1\"}");
    expect_q4nx_values(expect_clean(measure(written(&pack))), &pack);
}

TEST(a_tied_head_shows_the_order_though_the_config_is_silent)
{
    for (enum q4nx_order order = 0; order < 2; order++) {
        begin_row("order %d", order);
        struct q4nx_options options = whole_chunks("qwen2", Q4NX_SIGNED, order);
        options.design.tied = true;
        options.design.layers = 12;
        struct q4nx_pack pack = q4nx_build(&options);
        change_matrices(&pack, draw_codes);
        set_config(&pack.model, "tie_word_embeddings", NULL);
        expect_text(witnesses_of(expect_q4nx_values(measure(written(&pack)), &pack), "code_order_5120"),
                    text("extreme codes=?, scales against codes=?, head against embedding=%s",
                         order ? "column" : "half"));
    }
}

TEST(witnesses_that_disagree_leave_the_bytes_undecoded)
{
    struct q4nx_options options = whole_chunks("llama", Q4NX_AFFINE, Q4NX_COLUMN_ORDER);
    struct q4nx_pack pack = q4nx_build(&options);
    set_config(&pack.model, "q4nx_source", "{\"layout\": \"q4nx-1\"}");
    expect_text(order_of(measure(written(&pack))), "conflict");
    expect_kept(HEAD, "disagree");

    options = whole_chunks("qwen3", Q4NX_K, Q4NX_HALF_ORDER);
    pack = q4nx_build(&options);
    written(&pack);
    expect_kept(HEAD, "disagree");
}

TEST(one_matrix_in_the_other_order_is_kept_alone)
{
    struct q4nx_options options = whole_chunks("llama", Q4NX_AFFINE, Q4NX_HALF_ORDER);
    struct q4nx_pack pack = q4nx_build(&options);
    q4nx_requantise(&pack, GATE_PROJ, Q4NX_AFFINE, Q4NX_COLUMN_ORDER);
    expect_text(type_of(measure(written(&pack)), DOWN_PROJ), "U4g32-BF16-offset");
    expect_kept(GATE_PROJ, "another order than the other");
}

TEST(each_matrix_has_its_own_codec_and_each_kind_its_own_order)
{
    struct q4nx_pack pack = tiny_q4nx("qwen3", Q4NX_AFFINE);
    q4nx_requantise(&pack, GATE_PROJ, Q4NX_SIGNED, Q4NX_HALF_ORDER);
    q4nx_requantise(&pack, HEAD, Q4NX_INT8, Q4NX_COLUMN_ORDER);
    struct outcome *outcome = expect_q4nx_values(expect_round_trip(written(&pack)), &pack);
    expect_text(outcome->pack.variant, "mixed");
    expect_finding(expect_codes(outcome, "foreign-codec"), "foreign-codec", "and 1 more are",
                   "qwen3 kernels take affine");
}

static void make_scales_positive(struct q4nx_matrix *matrix, uint64_t seed)
{
    (void)seed;
    for (size_t i = 0; i < matrix->rows * matrix->columns / 32; i++)
        matrix->scales[i] = matrix->scales[i] < 0 ? -matrix->scales[i] : matrix->scales[i];
}

static void flip_top_bits(struct q4nx_matrix *matrix, uint64_t seed)
{
    (void)seed;
    for (size_t i = 0; i < matrix->rows * matrix->columns; i++)
        matrix->codes[i] ^= 8;
}

TEST(without_offsets_or_negative_scales_the_codes_decide)
{
    struct q4nx_pack pack = tiny_q4nx("qwen2", Q4NX_SIGNED);
    change_matrices(&pack, make_scales_positive);
    expect_q4nx_values(expect_clean(verify(written(&pack))), &pack);
    change_matrices(&pack, flip_top_bits);
    written(&pack);
    expect_kept(Q_PROJ, "nothing shows that its codes are signed");
    pack = tiny_q4nx("qwen3", Q4NX_SIGNED);
    change_matrices(&pack, make_scales_positive);
    written(&pack);
    expect_kept(Q_PROJ, "nothing shows that its codes are signed");
}

TEST(signed_codes_in_offset_form_are_doubted)
{
    struct q4nx_options options = whole_chunks("qwen2", Q4NX_SIGNED, Q4NX_HALF_ORDER);
    struct q4nx_pack pack = q4nx_build(&options);
    change_matrices(&pack, flip_top_bits);
    expect_finding(verify(written(&pack)), "odd-codes", "from their zero points");
}

static void change_offsets(struct q4nx_pack *pack, float of_offset, float of_scale)
{
    struct q4nx_matrix matrix = q4nx_get_matrix(pack, Q_PROJ);
    for (size_t i = 0; i < matrix.rows * matrix.columns / 32; i++)
        matrix.minima[i] = of_offset * matrix.minima[i] + of_scale * matrix.scales[i];
    q4nx_set_matrix(pack, Q_PROJ, &matrix);
    written(pack);
}

TEST(the_faults_of_a_converter_are_noticed)
{
    struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
    change_offsets(&pack, -1, 0);
    expect_finding(expect_codes(measure("pack"), "odd-codes"), "odd-codes", Q_PROJ, "far from zero");
    expect_exit(packtool("export", "pack", "--to", "safetensors", "-o", "out"), 3);
    change_offsets(&pack, 0, 1);
    expect_kept(Q_PROJ, "offsets repeat its scales");
}

TEST(blank_rows_do_not_hide_a_codec)
{
    struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
    struct tensor *head = find_tensor(&pack.model, HEAD);
    const size_t chunk_bytes = q4nx_chunk_bytes(Q4NX_AFFINE);
    struct bytes whole = copy_bytes(head->data, head->size);
    for (size_t at = 0; at < head->size; at += chunk_bytes) {
        memset(head->data, 0, head->size);
        memcpy(head->data + at, whole.data + at, chunk_bytes);
        expect_text(type_of(expect_clean(measure(written(&pack))), HEAD), "U4g32-BF16-offset");
    }
    memset(head->data, 0, head->size);
    expect_clean(measure(written(&pack)));
    expect_finding(verify("pack"), "all-zero", HEAD);
}

TEST(a_head_that_is_not_the_embedding_it_is_tied_to_is_doubted)
{
    struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
    set_config(&pack.model, "tie_word_embeddings", "true");
    expect_finding(expect_codes(verify(written(&pack)), "tied-head-differs"), "tied-head-differs", HEAD);
    pack.options.design.tied = true;
    pack = q4nx_build(&pack.options);
    expect_clean(verify(written(&pack)));
}

TEST(what_fastflowlm_would_misread_is_named)
{
    struct q4nx_options options = q4nx_tiny_options("qwen2", Q4NX_SIGNED);
    options.pad_mlp_to_512 = false;
    struct q4nx_pack pack = q4nx_build(&options);
    expect_finding(expect_q4nx_values(measure(written(&pack)), &pack), "foreign-codec",
                   "5 more are without the MLP's padding");

    pack = tiny_q4nx("llama", Q4NX_AFFINE);
    remove_tensor(&pack.model, DOWN_PROJ);
    add_tensor(&pack.model, DOWN_PROJ, "BF16", SHAPE(288, 160));
    expect_finding(expect_codes(measure(written(&pack)), "foreign-codec"), "foreign-codec", DOWN_PROJ,
                   "is stored as BF16");
}

RUN(CASE(each_statistic_shows_either_order),
    CASE(codes_that_show_no_order_are_kept_unless_their_writer_marked_them),
    CASE(a_tied_head_shows_the_order_though_the_config_is_silent),
    CASE(witnesses_that_disagree_leave_the_bytes_undecoded),
    CASE(one_matrix_in_the_other_order_is_kept_alone),
    CASE(each_matrix_has_its_own_codec_and_each_kind_its_own_order),
    CASE(without_offsets_or_negative_scales_the_codes_decide), CASE(signed_codes_in_offset_form_are_doubted),
    CASE(the_faults_of_a_converter_are_noticed), CASE(blank_rows_do_not_hide_a_codec),
    CASE(a_head_that_is_not_the_embedding_it_is_tied_to_is_doubted),
    CASE(what_fastflowlm_would_misread_is_named))
