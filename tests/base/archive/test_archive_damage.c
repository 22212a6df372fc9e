/* Archives that are cut, corrupt, encrypted or past a limit. */
#include "tests/base/archive/sample.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

TEST(any_cut_is_called_a_cut)
{
    struct members members = sample_members(50);
    for (enum form form = 0; form < FORMS; form++) {
        struct bytes whole = build_archive(form, &members);
        write_file("a", whole);
        expect_clean(measure("a"));
        /* One block of a tar's end mark will do; and it takes so many bytes to know the form. */
        size_t longest = whole.size - (form == TAR ? 1024 : 1), shortest = form == TAR ? 265 : 30;
        for (size_t size = longest; size >= shortest; size--) {
            const void *mark = scratch_mark();
            name_row("%s of %zu bytes, cut to %zu", form_names[form], whole.size, size);
            resize_file("a", size);
            expect_refusal(measure("a"), "bad-archive", "is cut", text("after %zu bytes", size));
            scratch_release(mark);
        }
    }
}

/* A plain tar has no checksum of its files, and libarchive writes zstd with none. */
TEST(no_flipped_bit_gives_other_weights)
{
    static const enum form checked[] = {TAR_GZIP, TAR_XZ, ZIP_STORED, ZIP_STREAMED, ZIP_DEFLATED};
    struct members members = sample_members(20);
    const char *id = content_id(verify("p"));
    for (size_t i = 0; i < COUNT(checked); i++) {
        struct bytes whole = build_archive(checked[i], &members);
        write_file("a", whole);
        size_t called_corrupt = 0;
        for (size_t at = 0; at < whole.size; at++) {
            const void *mark = scratch_mark();
            name_row("%s, byte %zu", form_names[checked[i]], at);
            flip_bits("a", at, (uint8_t)(1 << at % 8));
            struct outcome *outcome = verify("a");
            expect(outcome->findings.status != PT_STATUS_ERROR);
            if (pt_findings_ok(&outcome->findings))
                expect_text(content_id(outcome), id);
            called_corrupt += count_findings(outcome, "bad-archive") > 0;
            flip_bits("a", at, (uint8_t)(1 << at % 8));
            scratch_release(mark);
        }
        expect(called_corrupt > whole.size / 2);
    }
}

TEST(a_large_stored_member_is_checked_before_there_is_an_output)
{
    struct members members = sample_members(300000);
    for (enum form form = ZIP_STORED; form <= ZIP_STREAMED; form++) {
        name_row("%s", form_names[form]);
        expect_clean(verify_archive(form, &members));
        flip_bits("a", MIB, 1);
        expect_clean(measure("a")); /* it reads only headers */
        expect_refusal(verify("a"), "bad-archive", "model.safetensors", "CRC-32");
        expect_codes(import("a", "m.pack"), "bad-archive");
        expect(!exists("m.pack"));
    }
}

TEST(a_checksum_far_past_the_tars_end_is_reached)
{
    struct members members = sample_members(7);
    struct bytes tar = build_archive(TAR, &members);
    add_bytes(&tar, NULL, MIB);
    for (enum form form = TAR_GZIP; form <= TAR_XZ; form++) {
        name_row("%s", form_names[form]);
        write_file("a", compress_as(form, tar));
        expect_clean(measure("a"));
        flip_bits("a", file_size("a") - (form == TAR_GZIP ? 6 : 26), 1);
        expect_refusal(measure("a"), "bad-archive", "is corrupt");
    }
}

TEST(damaged_tar_headers)
{
    struct members members = sample_members(7);
    add_text_member(&members, "notes.txt", "words");
    for (enum form form = TAR; form <= TAR_ZSTD; form++) {
        name_row("%s", form_names[form]);
        struct bytes tar = build_archive(TAR, &members);
        tar.data[1024] ^= 1;
        write_file("a", compress_as(form, tar));
        expect_refusal(measure("a"), "bad-archive", "is corrupt");

        tar = build_archive(TAR, &members);
        memset(tar.data + 2048, 0, 512);
        write_file("a", compress_as(form, tar));
        expect_refusal(measure("a"), "bad-archive", "more data follows");

        write_file("a", compress_as(form, copy_bytes(tar.data, 2048)));
        expect_refusal(measure("a"), "bad-archive", "is cut");
    }
    expect_clean(verify_archive(TAR, &members));
    flip_bits("a", 0, 1);
    expect_refusal(measure("a"), "bad-archive", "first header");
}

TEST(a_tar_that_ends_in_zeros_was_not_finished)
{
    struct members members = sample_members(7);
    expect_clean(verify_archive(TAR, &members));
    uint64_t size = file_size("a");
    resize_file("a", size + 4 * MIB);
    expect_clean(measure("a"));
    resize_file("a", size + 4 * MIB + 1);
    expect_refusal(measure("a"), "bad-archive", "unfinished");
}

TEST(a_member_must_have_the_size_that_it_claims)
{
    struct members members = sample_members(7);
    for (uint64_t claimed = 8; claimed <= 10; claimed += 2) {
        for (enum form form = ZIP_STORED; form <= ZIP_DEFLATED; form++) {
            name_row("%s, %" PRIu64 " bytes for 9", form_names[form], claimed);
            members.items[0].claimed_size = claimed;
            expect_refusal(verify_archive(form, &members), "bad-archive", "README.md", "corrupt");
        }
    }
}

TEST(what_is_not_read_is_named)
{
    struct members members = sample_members(7);
    members.items[1].zip_flags = 1;
    expect_refusal(verify_archive(ZIP_STORED, &members), "unsupported-archive", "encrypted");
    members.items[1].zip_flags = 0;
    members.items[1].zip_method = 9;
    expect_refusal(verify_archive(ZIP_DEFLATED, &members), "unsupported-archive", "deflation-64");
    for (enum form form = TAR_GZIP; form <= TAR_ZSTD; form++) {
        name_row("%s", form_names[form]);
        write_file("a", compress_as(form, read_file("p/model.safetensors")));
        expect_refusal(measure("a"), "unsupported-archive", "not a tar archive");
    }
    static const char *const rows[][2] = {{"BZh91AY&SY", "bzip2"},     {"BZh11AY&SY", "bzip2"},
                                          {"\x04\x22\x4D\x18", "LZ4"}, {"7z\xBC\xAF\x27\x1C", "7-Zip"},
                                          {"Rar!\x1A\x07", "RAR"},     {"PK\x07\x08", "split zip"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        write_text("a", text("%s and so on", rows[i][0]));
        expect_refusal(measure("a"), "unsupported-archive", rows[i][1]);
    }
    expect_codes(verify_archive(ZIP_STORED, &(struct members){0}), "not-a-pack");
}

/* At the limit the claim is believed, and then found false. */
TEST(expansion_is_limited_before_it_starts)
{
    struct members members = sample_members(7);
    uint64_t limit = 256 * MIB + 100 * build_archive(ZIP_DEFLATED, &members).size;
    members.items[1].claimed_size = limit - members.items[0].data.size;
    expect_codes(verify_archive(ZIP_DEFLATED, &members), "bad-archive");
    members.items[1].claimed_size++;
    expect_refusal(verify_archive(ZIP_DEFLATED, &members), "limit-exceeded", text("is %" PRIu64, limit));
    members.items[1].claimed_size = 257 * MIB;
    for (enum form form = TAR_GZIP; form <= TAR_ZSTD; form++)
        expect_refusal(verify_archive(form, &members), "limit-exceeded", "expands");
}

/* Frames may follow each other, so a long stream is cheap to make. */
static void write_repeating(const struct members *members, size_t times)
{
    struct bytes tar = build_archive(TAR, members), archive = {0};
    struct bytes frame = compress_as(TAR_ZSTD, copy_bytes(tar.data, tar.size - KIB));
    struct bytes end = compress_as(TAR_ZSTD, copy_bytes(NULL, KIB));
    for (size_t i = 0; i < times; i++)
        add_bytes(&archive, frame.data, frame.size);
    add_bytes(&archive, end.data, end.size);
    write_file("a", archive);
}

TEST(what_is_skipped_counts_as_expansion)
{
    write_repeating(MEMBERS({"label", copy_bytes(NULL, 4 * MIB), .type = 'D'}), 100);
    expect_refusal(measure("a"), "limit-exceeded", "expands");
}

TEST(members_and_names_are_limited)
{
    struct members members = {0};
    for (size_t i = 0; i < 1000; i++)
        add_member(&members, (struct member){"d", .type = FOLDER});
    write_repeating(&members, 100);
    expect_codes(measure("a"), "not-a-pack");
    members.count = 11;
    write_repeating(&members, 9091);
    expect_refusal(measure("a"), "limit-exceeded", "100000 members");

    write_repeating(MEMBERS({repeated("n", 4095), .type = FOLDER}), 4097);
    expect_codes(measure("a"), "not-a-pack");
    write_repeating(MEMBERS({repeated("n", 4095), .type = FOLDER}), 4098);
    expect_refusal(measure("a"), "limit-exceeded", "bytes of names");
    expect_refusal(verify_archive(TAR, MEMBERS({.name = repeated("n", 4096)})), "limit-exceeded",
                   "4096 bytes");
}

RUN(CASE(any_cut_is_called_a_cut), CASE(no_flipped_bit_gives_other_weights),
    CASE(a_large_stored_member_is_checked_before_there_is_an_output),
    CASE(a_checksum_far_past_the_tars_end_is_reached), CASE(damaged_tar_headers),
    CASE(a_tar_that_ends_in_zeros_was_not_finished), CASE(a_member_must_have_the_size_that_it_claims),
    CASE(what_is_not_read_is_named), CASE(expansion_is_limited_before_it_starts),
    CASE(what_is_skipped_counts_as_expansion), CASE(members_and_names_are_limited))
