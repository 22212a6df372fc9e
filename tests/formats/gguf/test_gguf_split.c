/* Split GGUF files: the names, the split keys and the parts as witnesses of each other. */
#include "tests/support/families.h"
#include "tests/support/packs.h"

static struct gguf tiny_llama(void)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    return convert_to_gguf(&design, &model);
}

static const char *part_path(size_t number)
{
    return gguf_part_name("p/m", number, 3);
}

TEST(any_part_stands_for_the_whole)
{
    struct gguf gguf = tiny_llama();
    write_gguf("whole.gguf", &gguf);
    const char *id = content_id(verify("whole.gguf"));
    write_split_gguf("p/m", &gguf, 3);
    struct outcome *outcome = expect_clean(expect_round_trip("p"));
    expect_text(content_id(outcome), id);
    expect_text(witnesses_of(outcome, "shard_count"), "file names=3, split.count=3, files present=3");
    expect_text(witnesses_of(outcome, "stored_tensor_count"), "headers=30, split.tensors.count=30");
    for (size_t number = 1; number <= 3; number++) {
        remove_tree("one.pack");
        expect_clean(import(part_path(number), "one.pack"));
        expect_same_files("one.pack", "round.pack");
    }
}

TEST(the_first_part_may_hold_only_keys_and_have_its_own_alignment)
{
    struct gguf gguf = tiny_llama();
    write_gguf("whole.gguf", &gguf);
    struct gguf first = gguf_part(&gguf, 1, 2);
    struct gguf second = gguf_part(&gguf, 2, 2);
    first.model.count = 0;
    set_gguf_alignment(&first, 256);
    second.model = gguf.model;
    write_gguf(gguf_part_name("p/m", 1, 2), &first);
    write_gguf(gguf_part_name("p/m", 2, 2), &second);
    expect_text(content_id(expect_clean(expect_round_trip("p"))), content_id(verify("whole.gguf")));
}

TEST(a_merged_file_keeps_its_split_keys)
{
    struct gguf gguf = tiny_llama();
    write_gguf("whole.gguf", &gguf);
    for (uint64_t count = 0; count < 2; count++) {
        struct gguf merged = gguf_part(&gguf, 1, 1);
        set_gguf_key(&merged, (struct gguf_key){"split.count", GGUF_U16, .bits = count});
        write_gguf("merged.gguf", &merged);
        expect_text(content_id(expect_clean(verify("merged.gguf"))), content_id(verify("whole.gguf")));
    }
}

TEST(a_missing_part_is_one_fault)
{
    struct gguf gguf = tiny_llama();
    for (size_t number = 1; number <= 3; number++) {
        begin_row("part %zu", number);
        write_split_gguf("p/m", &gguf, 3);
        remove_tree(part_path(number));
        struct outcome *outcome = expect_codes(measure("p"), "missing-file");
        expect_count(outcome->findings.errors, 1);
        expect_finding(outcome, "missing-file", gguf_part_name("m", number, 3));
        expect_count(outcome->pack.tensors.count, 20);
    }
}

TEST(a_renamed_part_is_no_whole_model)
{
    struct gguf gguf = tiny_llama();
    for (size_t number = 1; number <= 3; number++) {
        struct gguf part = gguf_part(&gguf, number, 3);
        write_gguf("renamed.gguf", &part);
        expect_finding(expect_codes(measure("renamed.gguf"), "missing-file"), "missing-file",
                       text("part %zu of 3", number), gguf_part_name("PREFIX", number, 3));
    }
}

TEST(each_split_key_is_checked_in_each_part)
{
    static const struct {
        const char *key;
        int value; /* -1 removes it */
        const char *says;
    } rows[] = {
        {"split.no", 6, "part 7 by split.no"},
        {"split.no", -1, "no split.no"},
        {"split.count", 5, "3 parts by its name, but of 5"},
        {"split.count", -1, "3 parts by its name, but of 1"},
        {"split.tensors.count", 31, "is 31, but the parts hold 30"},
    };
    struct gguf gguf = tiny_llama();
    for (size_t i = 0; i < COUNT(rows) * 3; i++) {
        size_t number = 1 + i % 3;
        begin_row("row %zu, part %zu", i / 3, number);
        write_split_gguf("p/m", &gguf, 3);
        struct gguf part = gguf_part(&gguf, number, 3);
        remove_gguf_key(&part, rows[i / 3].key);
        if (rows[i / 3].value >= 0)
            set_gguf_u32(&part, rows[i / 3].key, (uint64_t)rows[i / 3].value);
        write_gguf(part_path(number), &part);
        expect_finding(expect_codes(measure("p"), "shard-mismatch"), "shard-mismatch",
                       gguf_part_name("m", number, 3), rows[i / 3].says);
    }
}

TEST(a_part_s_number_must_be_in_range)
{
    struct gguf gguf = tiny_llama();
    for (size_t number = 0; number <= 4; number += 4) {
        write_gguf(part_path(number), &gguf);
        expect_finding(expect_codes(measure(part_path(number)), "shard-mismatch"), "shard-mismatch",
                       text("part %zu,", number), "1 to 3");
    }
}

TEST(a_tensor_in_two_parts)
{
    struct gguf gguf = tiny_llama();
    append_tensor(&gguf.model, gguf.model.tensors[0]);
    write_split_gguf("p/m", &gguf, 3);
    expect_finding(expect_codes(measure("p"), "duplicate-tensor"), "duplicate-tensor",
                   "model.embed_tokens.weight", "00001-of", "00003-of");
}

TEST(faults_in_several_parts_are_all_named)
{
    struct gguf gguf = tiny_llama();
    write_split_gguf("p/m", &gguf, 3);
    resize_file(part_path(1), file_size(part_path(1)) - 64);
    write_text(part_path(2), "version https://git-lfs.github.com/spec/v1\n");
    flip_bits(part_path(3), 4, 4);
    expect_count(expect_codes(measure("p"), "newer-version not-weights truncated")->findings.errors, 3);
}

RUN(CASE(any_part_stands_for_the_whole), CASE(the_first_part_may_hold_only_keys_and_have_its_own_alignment),
    CASE(a_merged_file_keeps_its_split_keys), CASE(a_missing_part_is_one_fault),
    CASE(a_renamed_part_is_no_whole_model), CASE(each_split_key_is_checked_in_each_part),
    CASE(a_part_s_number_must_be_in_range), CASE(a_tensor_in_two_parts),
    CASE(faults_in_several_parts_are_all_named))
