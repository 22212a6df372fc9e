/* Any changed or missing byte of a container is found, and nothing is made from it. */
#include "tests/formats/container/containers.h"
#include "tests/support/gguf.h"
#include "tests/support/packs.h"

#define PACK "m.pack"

/* With `padded`, one plane is large, so that a padding entry follows it. */
static const struct entries *write_container(bool padded)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.name", "toy");
    add_tensor(&gguf.model, "matrix", "F32", SHAPE(3, 5));
    add_tensor(&gguf.model, "blocks", "Q4_0", SHAPE(2, 64));
    add_tensor(&gguf.model, "vector", "F16", SHAPE(7));
    if (padded) {
        add_tensor(&gguf.model, "large", "I8", SHAPE(65537));
        add_tensor(&gguf.model, "larger", "I8", SHAPE(65539));
    }
    write_gguf("p/m.gguf", &gguf);
    write_text("p/README.md", "A toy.\n");
    expect_clean(import("p", PACK));
    remove_tree("p");
    return read_entries(PACK);
}

static void expect_flip_is_found(uint64_t offset, const struct entry *entry)
{
    const void *mark = scratch_mark();
    name_row("byte %" PRIu64 ", in %s", offset, entry ? entry->name : "the header");
    uint8_t mask = (uint8_t)(1 << offset % 8);
    flip_bits(PACK, offset, mask);
    struct outcome *outcome = verify(PACK);
    expect(!outcome->proof.identified);
    /* A changed digit of the version may read as a newer one. */
    if (offset != 8 + strlen("{\"__metadata__\":{\"packtool.version\":\"") ||
        !pt_equal(codes_of(outcome), "newer-version"))
        expect_count(outcome->findings.status, PT_STATUS_DAMAGED);
    if (entry && !pt_after_prefix(entry->name, "packtool.")) {
        expect_count(expect_codes(outcome, "digest-mismatch")->findings.errors, 1);
        expect_text(outcome->findings.first->tensor,
                    text("%.*s", (int)strcspn(entry->name, "."), entry->name));
    }
    flip_bits(PACK, offset, mask);
    scratch_release(mark);
}

/* Every byte, but every 509th and the last of a large plane. */
static void flip_every_byte(const struct entries *entries)
{
    uint64_t offset = 0;
    for (; offset < entries->items[0].offset; offset++)
        expect_flip_is_found(offset, NULL);
    for (const struct entry *entry = entries->items; entry < entries->items + entries->count; entry++) {
        expect_count(entry->offset, offset);
        for (uint64_t end = offset + entry->bytes.size; offset < end; offset++) {
            if (entry->bytes.size < 65536 || (end - 1 - offset) % 509 == 0 || offset == entry->offset)
                expect_flip_is_found(offset, entry);
        }
    }
    expect_count(offset, file_size(PACK));
    expect_clean(verify(PACK));
}

TEST(every_flipped_byte_is_found)
{
    flip_every_byte(write_container(false));
}

TEST(every_flipped_byte_of_padding_is_found)
{
    const struct entries *entries = write_container(true);
    expect_count(find_entry(entries, "packtool.pad.0")->bytes.size, 4095);
    expect_count(find_entry(entries, "packtool.pad.1")->bytes.size, 1);
    flip_every_byte(entries);
}

TEST(every_cut_is_refused)
{
    write_container(false);
    uint64_t whole = file_size(PACK);
    for (uint64_t size = whole; size-- > 0;) {
        const void *mark = scratch_mark();
        name_row("%" PRIu64 " bytes", size);
        resize_file(PACK, size);
        expect_codes(measure(PACK), "truncated");
        scratch_release(mark);
    }
}

TEST(an_added_byte_is_refused)
{
    write_container(false);
    patch_file(PACK, file_size(PACK), "", 1);
    expect_codes(measure(PACK), "trailing-bytes");
}

TEST(nothing_is_made_from_a_damaged_container)
{
    static const char *const rows[][2] = {
        {"larger", "tensor larger is damaged"},
        {"blocks.packtool.blocks", "tensor blocks is damaged"},
        {"packtool.pad.0", "padding"},
        {"packtool.manifest", "the manifest"},
        {"packtool.residue", "the residue,"},
        {"packtool.residue.map", "the residue's map"},
        {"packtool.digests", "the table of digests"},
    };
    const struct entries *entries = write_container(true);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        uint64_t offset = find_entry(entries, rows[i][0])->offset;
        flip_bits(PACK, offset, 0x10);
        expect_finding(expect_codes(restore(PACK, "out"), "digest-mismatch"), "digest-mismatch", rows[i][1]);
        expect_finding(expect_codes(import(PACK, "out.pack"), "digest-mismatch"), "digest-mismatch",
                       rows[i][1]);
        expect_text(list_files("."), PACK);
        flip_bits(PACK, offset, 0x10);
    }
}

TEST(each_damaged_tensor_is_named_in_one_run)
{
    const struct entries *entries = write_container(false);
    flip_bits(PACK, find_entry(entries, "matrix")->offset, 1);
    flip_bits(PACK, find_entry(entries, "vector")->offset, 1);
    flip_bits(PACK, find_entry(entries, "packtool.residue")->offset, 1);
    struct outcome *outcome = expect_codes(verify(PACK), "digest-mismatch");
    expect_count(outcome->findings.errors, 3);
    expect_finding(outcome, "digest-mismatch", "tensor matrix");
    expect_finding(outcome, "digest-mismatch", "tensor vector");
}

TEST(the_marks_and_the_header_s_length)
{
    write_container(false);
    flip_bits(PACK, file_size(PACK) - 1, 1);
    expect_finding(expect_codes(measure(PACK), "bad-container"), "bad-container", "does not end with");
    flip_bits(PACK, file_size(PACK) - 1, 1);
    flip_bits(PACK, 2, 1);
    expect_finding(expect_codes(measure(PACK), "bad-container"), "bad-container", "header's length");
}

RUN(CASE(every_flipped_byte_is_found), CASE(every_flipped_byte_of_padding_is_found),
    CASE(every_cut_is_refused), CASE(an_added_byte_is_refused),
    CASE(nothing_is_made_from_a_damaged_container), CASE(each_damaged_tensor_is_named_in_one_run),
    CASE(the_marks_and_the_header_s_length))
