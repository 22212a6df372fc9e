/* One GGUF file: versions, byte orders, keys, the tensor table and the file's length. */
#include "tests/support/gguf.h"
#include "tests/support/packs.h"

#define FILE_NAME "one.gguf"

/* The tensors have 60, 204 and 14 bytes, so each is padded. */
static struct gguf three_tensors(void)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "toy");
    add_tensor(&gguf.model, "a", "F32", SHAPE(3, 5));
    add_tensor(&gguf.model, "b", "Q8_0", SHAPE(2, 96));
    add_tensor(&gguf.model, "c", "F16", SHAPE(7));
    return gguf;
}

static void add_a_key_of_each_kind(struct gguf *gguf)
{
    for (enum gguf_kind kind = GGUF_U8; kind <= GGUF_F64; kind++) {
        if (kind == GGUF_ARRAY)
            continue;
        add_gguf_key(
            gguf, (struct gguf_key){text("one.%d", kind), kind, .bits = UINT64_MAX - kind, .string = "\xFF"});
        add_gguf_key(gguf, (struct gguf_key){text("list.%d", kind), GGUF_ARRAY, .bits = 77, .string = "word",
                                             .item_kind = kind, .count = kind});
    }
}

static void patch_number(uint64_t offset, unsigned width, uint64_t value)
{
    struct bytes bytes = {0};
    add_number(&bytes, width, value, false);
    patch_file(FILE_NAME, offset, bytes.data, width);
}

static struct outcome *measure_gguf(const struct gguf *gguf)
{
    write_gguf(FILE_NAME, gguf);
    return measure(FILE_NAME);
}

TEST(versions_byte_orders_and_alignments_give_one_id)
{
    static const uint64_t alignments[] = {0, 1, 8, 64, 4096};
    struct gguf plain = three_tensors();
    write_gguf(FILE_NAME, &plain);
    const char *id = content_id(verify(FILE_NAME));
    for (unsigned form = 0; form < 6; form++) {
        for (size_t i = 0; i < COUNT(alignments); i++) {
            struct gguf gguf = three_tensors();
            gguf.version = 1 + form / 2;
            gguf.big_endian = form % 2;
            const char *variant = text("v%u%s", gguf.version, gguf.big_endian ? " big-endian" : "");
            begin_row("%s, alignment %" PRIu64, variant, alignments[i]);
            add_a_key_of_each_kind(&gguf);
            if (alignments[i])
                set_gguf_alignment(&gguf, alignments[i]);
            write_gguf(FILE_NAME, &gguf);
            struct outcome *outcome = expect_clean(expect_round_trip(FILE_NAME));
            expect_text(content_id(outcome), id);
            expect_text(outcome->pack.variant, variant);
            expect_text(pt_shape_text(pt_pack_find(&outcome->pack, "b")->shape).text, "[2, 96]");
            expect_count(outcome->proof.round_trip_bytes, gguf.big_endian ? 60 + 204 + 14 : 0);
        }
    }
}

TEST(long_values_are_passed_over)
{
    struct gguf gguf = three_tensors();
    set_gguf_string(&gguf, "tokenizer.chat_template", repeated("x", 70001));
    add_gguf_key(&gguf, (struct gguf_key){"tokens", GGUF_ARRAY, .string = "abc", .item_kind = GGUF_STRING,
                                          .count = 9001});
    write_gguf(FILE_NAME, &gguf);
    expect_count(expect_clean(expect_round_trip(FILE_NAME))->pack.tensors.count, 3);
}

TEST(a_file_with_no_tensors_may_be_unpadded)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "llama");
    struct gguf_places places = write_gguf(FILE_NAME, &gguf);
    expect(places.keys_end < places.data_start);
    expect_count(expect_clean(expect_round_trip(FILE_NAME))->pack.tensors.count, 0);
    resize_file(FILE_NAME, places.keys_end);
    expect_text(expect_clean(expect_round_trip(FILE_NAME))->pack.family, "llama");
    resize_file(FILE_NAME, places.keys_end - 1);
    expect_finding(expect_codes(measure(FILE_NAME), "truncated"), "truncated", "general.architecture");
}

TEST(scalars_and_empty_tensors)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "no-rows", "Q4_0", SHAPE(0, 64));
    add_tensor(&gguf.model, "scalar", "F32", SCALAR);
    add_tensor(&gguf.model, "no-columns", "Q8_0", SHAPE(3, 0));
    add_tensor(&gguf.model, "four", "F16", SHAPE(2, 3, 5, 7));
    add_tensor(&gguf.model, "last", "F32", SHAPE(0));
    write_gguf(FILE_NAME, &gguf);
    expect_count(expect_clean(expect_round_trip(FILE_NAME))->proof.values_total, 1 + 210);
}

TEST(every_cut_is_refused)
{
    for (unsigned version = 1; version <= 3; version += 2) {
        struct gguf gguf = three_tensors();
        gguf.version = version;
        gguf.big_endian = version == 3;
        add_a_key_of_each_kind(&gguf);
        uint64_t end = write_gguf(FILE_NAME, &gguf).tensors[2].data + 14;
        for (uint64_t size = file_size(FILE_NAME); size-- > 0;) {
            const void *mark = scratch_mark();
            name_row("version %u, %" PRIu64 " bytes", version, size);
            resize_file(FILE_NAME, size);
            /* Only padding follows the last tensor. */
            expect_codes(verify(FILE_NAME), size < end ? "truncated" : "");
            scratch_release(mark);
        }
    }
}

TEST(damaged_fields_are_named)
{
    struct gguf gguf = three_tensors();
    struct gguf_places at = write_gguf(FILE_NAME, &gguf);
    const struct {
        uint64_t offset;
        unsigned width;
        uint64_t value;
        const char *code, *says[3];
    } rows[] = {
        {4, 4, 0, "bad-header", {"version 0"}},
        {4, 4, 4, "newer-version", {"version 4"}},
        {4, 4, 0x04000000, "newer-version", {"version 4,"}},
        {8, 8, 1000, "truncated", {"1000 tensors"}},
        {8, 8, UINT64_MAX, "bad-header", {"18446744073709551615 tensors"}},
        {16, 8, 1ULL << 40, "bad-header", {"1099511627776 keys"}},
        {24, 8, 65536, "bad-header", {"a key's name at byte 24", "65536"}},
        {24, 8, 0, "bad-header", {"byte 24", "empty name"}},
        {33, 1, 0, "bad-header", {"byte 24", "NUL"}},
        {52, 4, 13, "bad-header", {"general.architecture", "value type 13"}},
        {56, 8, UINT64_MAX, "truncated", {"the value of general.architecture"}},
        {at.tensors[1].name + 8, 1, 0xFF, "bad-header", {"a tensor's name", "not UTF-8"}},
        {at.tensors[1].name + 8, 1, 'a', "duplicate-tensor", {"tensor a", "twice"}},
        {at.tensors[1].rank, 4, 9, "bad-header", {"tensor b", "9 axes"}},
        {at.tensors[1].rank + 12, 8, 1ULL << 63, "size-mismatch", {"tensor b", "2^53"}},
        {at.tensors[1].rank + 12, 8, 1ULL << 50, "size-mismatch", {"tensor b", "2^53"}},
        {at.tensors[1].rank + 4, 8, 95, "size-mismatch", {"[2, 95]", "whole blocks of Q8_0"}},
        {at.tensors[1].rank + 12,
         8,
         3,
         "size-mismatch",
         {"has 224 bytes", "next tensor, c", "[3, 96] needs 320"}},
        {at.tensors[1].type, 4, 2, "size-mismatch", {"has 224 bytes", "Q4_0 [2, 96] needs 128"}},
        {at.tensors[2].offset, 8, 1ULL << 63, "bad-offset", {"tensor c", "9223372036854775808"}},
        {at.tensors[2].rank + 4, 8, 17, "truncated", {"tensor c"}},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_gguf(FILE_NAME, &gguf);
        patch_number(rows[i].offset, rows[i].width, rows[i].value);
        expect_finding(expect_codes(measure(FILE_NAME), rows[i].code), rows[i].code, FILE_NAME,
                       rows[i].says[0], rows[i].says[1], rows[i].says[2]);
    }
}

TEST(offsets_must_be_aligned_and_gapless)
{
    struct gguf gguf = three_tensors();
    struct gguf_places at = write_gguf(FILE_NAME, &gguf);
    expect_text(witnesses_of(measure(FILE_NAME), "tensor_spacing"),
                "types and shapes=288, gaps between offsets=288");
    patch_number(at.tensors[2].offset, 8, 290);
    struct outcome *outcome = expect_codes(measure(FILE_NAME), "bad-offset size-mismatch");
    expect_finding(outcome, "bad-offset", "tensor c", "290", "alignment, 32");
    expect_text(witnesses_of(outcome, "tensor_spacing"), "types and shapes=288, gaps between offsets=290");

    name_row("two tensors share bytes");
    patch_number(at.tensors[2].offset, 8, 64);
    expect_finding(expect_codes(measure(FILE_NAME), "extra-bytes size-mismatch"), "size-mismatch",
                   "b has 0 bytes");

    name_row("a gap before the first");
    gguf.model.count = 1;
    patch_number(write_gguf(FILE_NAME, &gguf).tensors[0].offset, 8, 32);
    resize_file(FILE_NAME, file_size(FILE_NAME) + 32);
    expect_finding(expect_codes(measure(FILE_NAME), "bad-offset"), "bad-offset", "must be 0", "is 32");
}

TEST(extra_bytes_are_damage_and_are_kept_if_allowed)
{
    struct gguf gguf = three_tensors();
    struct gguf_places at = write_gguf(FILE_NAME, &gguf);
    patch_file(FILE_NAME, at.tensors[0].data + 61, "?", 1);
    expect_clean(expect_round_trip(FILE_NAME));
    patch_file(FILE_NAME, file_size(FILE_NAME), "extra", 5);
    expect_finding(expect_codes(expect_round_trip_allowing(FILE_NAME, "extra-bytes"), "extra-bytes"),
                   "extra-bytes", "5 bytes after");
    expect_count(measure(FILE_NAME)->findings.status, PT_STATUS_DAMAGED);
}

TEST(faults_of_keys)
{
    static const struct {
        struct gguf_key key;
        const char *code, *says;
    } rows[] = {
        {{"general.architecture", GGUF_STRING, .string = "toy"},
         "duplicate-key",
         "general.architecture twice"},
        {{"general.alignment", GGUF_U32, .bits = 0}, "bad-header", "general.alignment"},
        {{"general.alignment", GGUF_I32, .bits = 0xFFFFFFE0}, "bad-header", "general.alignment"},
        {{"general.alignment", GGUF_U64, .bits = 1ULL << 32}, "bad-header", "general.alignment"},
        {{"general.alignment", GGUF_STRING, .string = "32"}, "bad-header", "general.alignment"},
        {{"list", GGUF_ARRAY, .item_kind = 13}, "bad-header", "list has value type 13"},
        {{"deep", GGUF_ARRAY, .nesting = 8}, "limit-exceeded", "deeper than 8"},
        {{"deep", GGUF_ARRAY, .nesting = 7}, "nonstandard-gguf", "an array of arrays"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        struct gguf gguf = three_tensors();
        add_gguf_key(&gguf, rows[i].key);
        expect_finding(expect_codes(measure_gguf(&gguf), rows[i].code), rows[i].code, rows[i].says);
    }
}

TEST(counts_have_limits)
{
    struct gguf gguf = {0};
    write_gguf(FILE_NAME, &gguf);
    resize_file(FILE_NAME, 200000000);
    patch_number(8, 8, 4000001);
    expect_finding(expect_codes(measure(FILE_NAME), "limit-exceeded"), "limit-exceeded", "4000001 tensors");
    patch_number(16, 8, 65537);
    expect_finding(expect_codes(measure(FILE_NAME), "limit-exceeded"), "limit-exceeded", "65537 keys");
}

static void expect_nonstandard(const char *says)
{
    expect_finding(expect_codes(expect_round_trip(FILE_NAME), "nonstandard-gguf"), "nonstandard-gguf", says);
}

TEST(what_only_ggml_refuses_is_a_warning)
{
    struct gguf gguf = three_tensors();
    gguf.model.tensors[1].name = repeated("n", 63);
    expect_clean(measure_gguf(&gguf));
    for (size_t length = 64; length <= 65535; length += 65535 - 64) {
        gguf.model.tensors[1].name = repeated("n", length);
        write_gguf(FILE_NAME, &gguf);
        expect_nonstandard("more than 63 bytes");
    }

    gguf = three_tensors();
    set_gguf_alignment(&gguf, 24);
    write_gguf(FILE_NAME, &gguf);
    expect_nonstandard("no power of two");

    gguf = three_tensors();
    add_tensor(&gguf.model, "five", "F32", SHAPE(2, 3, 4, 5, 6));
    write_gguf(FILE_NAME, &gguf);
    expect_nonstandard("more than 4 axes");
}

TEST(data_in_another_order_than_the_table)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "a", "F32", SHAPE(8));
    add_tensor(&gguf.model, "b", "F32", SHAPE(8));
    struct gguf_places at = write_gguf(FILE_NAME, &gguf);
    patch_number(at.tensors[0].offset, 8, 32);
    patch_number(at.tensors[1].offset, 8, 0);
    expect_nonstandard("another order");
    expect_bytes(values_of(measure(FILE_NAME), "a"), copy_bytes(gguf.model.tensors[1].data, 32));
}

RUN(CASE(versions_byte_orders_and_alignments_give_one_id), CASE(long_values_are_passed_over),
    CASE(a_file_with_no_tensors_may_be_unpadded), CASE(scalars_and_empty_tensors), CASE(every_cut_is_refused),
    CASE(damaged_fields_are_named), CASE(offsets_must_be_aligned_and_gapless),
    CASE(extra_bytes_are_damage_and_are_kept_if_allowed), CASE(faults_of_keys), CASE(counts_have_limits),
    CASE(what_only_ggml_refuses_is_a_warning), CASE(data_in_another_order_than_the_table))
