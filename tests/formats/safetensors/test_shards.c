/* Sharded safetensors: the index, the file names and the shards as witnesses of each other. */
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define INDEX "p/" INDEX_NAME
#define SHARD_1 "model-00001-of-00003.safetensors"
#define SHARD_2 "model-00002-of-00003.safetensors"
#define SHARD_3 "model-00003-of-00003.safetensors"

/* t0 to t5, two for each of three shards. */
static struct model six_tensors(void)
{
    struct model model = {0};
    for (uint64_t i = 0; i < 6; i++)
        add_tensor(&model, text("t%" PRIu64, i), "F16", SHAPE(3 + i, 11));
    return model;
}

static struct model write_three_shards(void)
{
    struct model model = six_tensors();
    write_pack("p", &model, 3);
    return model;
}

static void write_named_shards(const char *const *names, size_t count, const char *index)
{
    struct model model = six_tensors();
    write_shards("p", &model, names, count, index);
}

TEST(all_witnesses_agree_on_a_whole_pack)
{
    write_three_shards();
    struct outcome *outcome = expect_clean(expect_round_trip("p"));
    expect_text(witnesses_of(outcome, "shard_count"), "index=3, file names=3, files present=3");
    expect_text(witnesses_of(outcome, "stored_tensor_count"), "index=6, headers=6");
    expect_text(witnesses_of(outcome, "tensor_bytes"), "dtypes and shapes=726, data offsets=726, index=726");
}

TEST(any_one_file_stands_for_the_pack)
{
    write_three_shards();
    write_text("p/tokenizer.json", "{}");
    expect_clean(import("p", "whole.pack"));
    static const char *const names[] = {SHARD_1, SHARD_2, SHARD_3, INDEX_NAME};
    for (size_t i = 0; i < COUNT(names); i++) {
        name_row("%s", names[i]);
        remove_tree("one.pack");
        expect_clean(import(text("p/%s", names[i]), "one.pack"));
        expect_same_files("one.pack", "whole.pack");
    }
}

TEST(faults_of_the_index)
{
    static const struct {
        const char *from, *to, *code, *says[2];
    } rows[] = {
        {"\"t2\": \"" SHARD_2 "\",", "", "index-mismatch", {SHARD_2 ": tensor t2", "does not list it"}},
        {"\"t0\"", "\"a\": \"" SHARD_3 "\", \"t0\"", "index-mismatch", {"tensor a ", "no shard holds it"}},
        {"\"t0\"", "\"z\": \"" SHARD_3 "\", \"t0\"", "index-mismatch", {"tensor z ", "no shard holds it"}},
        {"\"t2\": \"" SHARD_2,
         "\"t2\": \"" SHARD_3,
         "index-mismatch",
         {"listed in " SHARD_3, "stored in " SHARD_2}},
        {"\"t0\"", "\"t4\": \"" SHARD_3 "\", \"t0\"", "duplicate-key", {"tensor t4", "twice"}},
        {"\"" SHARD_2 "\"", "7", "bad-index", {"tensor t2", "not mapped to a file"}},
        {"weight_map", "weights", "bad-index", {"no weight_map"}},
        {"\"weight_map\"", "\"weight_map\": {}, \"old\"", "bad-index", {"empty"}},
        {"\n  }\n}", "", "bad-index", {INDEX_NAME, "not valid JSON"}},
        {SHARD_2, "../p/" SHARD_2, "unsafe-path", {"../p/" SHARD_2}},
        {SHARD_2, "/" SHARD_2, "unsafe-path", {"\"/" SHARD_2}},
        {SHARD_2, "", "unsafe-path", {"\"\""}},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_three_shards();
        edit_text(INDEX, rows[i].from, rows[i].to);
        expect_finding(expect_codes(measure("p"), rows[i].code), rows[i].code, rows[i].says[0],
                       rows[i].says[1]);
        expect_codes(measure("p/" SHARD_3), rows[i].code);
    }
}

TEST(harmless_oddities_of_the_index)
{
    static const char *const rows[][3] = {
        {"726", "999", "index=?"},
        {"726", "726.0", "index=726"},
        {"726", "\"726\"", "data offsets=726"},
        {"\"metadata\"", "\"other\"", "data offsets=726"},
        {SHARD_2, "./" SHARD_2, "index=726"},
        {"{", "\xEF\xBB\xBF{", "index=726"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        write_three_shards();
        edit_text(INDEX, rows[i][0], rows[i][1]);
        expect(pt_ends_with(witnesses_of(expect_clean(expect_round_trip("p")), "tensor_bytes"), rows[i][2]));
    }
}

TEST(a_missing_shard_is_one_fault)
{
    write_three_shards();
    remove_tree("p/" SHARD_2);
    struct outcome *outcome = expect_codes(measure("p"), "missing-file");
    expect_count(outcome->findings.errors, 1);
    expect_finding(outcome, "missing-file", SHARD_2, "the index lists it");
    expect_text(witnesses_of(outcome, "shard_count"), "index=3, file names=3, files present=2");
    expect_count(outcome->pack.tensors.count, 4);

    remove_tree(INDEX);
    expect_finding(expect_codes(measure("p"), "missing-file"), "missing-file", SHARD_2, "names count it");
}

TEST(a_tensor_in_two_shards)
{
    struct model model = write_three_shards();
    struct model last = model_part(&model, 2, 3);
    append_tensor(&last, model.tensors[0]);
    write_safetensors("p/" SHARD_3, &last);
    expect_finding(expect_codes(measure("p"), "duplicate-tensor"), "duplicate-tensor", "t0", SHARD_1,
                   SHARD_3);
}

TEST(swapped_shards)
{
    write_three_shards();
    move_file("p/" SHARD_1, "aside");
    move_file("p/" SHARD_3, "p/" SHARD_1);
    move_file("aside", "p/" SHARD_3);
    expect_count(expect_codes(measure("p"), "index-mismatch")->findings.errors, 4);
}

TEST(other_numberings_are_whole_packs)
{
    static const struct {
        const char *names[3], *index;
        bool numbered;
    } rows[] = {
        {{SHARD_1, SHARD_2, SHARD_3}, INDEX_NAME, true},
        {{"m-1-of-3.safetensors", "m-2-of-3.safetensors", "m-3-of-3.safetensors"}, INDEX_NAME, true},
        {{"m-00-of-03.safetensors", "m-01-of-03.safetensors", "m-02-of-03.safetensors"}, INDEX_NAME, true},
        {{"m-00-of-02.safetensors", "m-01-of-02.safetensors", "m-02-of-02.safetensors"}, INDEX_NAME, true},
        {{"m-01-of-003.safetensors", "m-02-of-003.safetensors", "m-03-of-003.safetensors"},
         "m.safetensors.index.json",
         true},
        {{"model.safetensors-1-of-3.safetensors", "model.safetensors-2-of-3.safetensors",
          "model.safetensors-3-of-3.safetensors"},
         INDEX_NAME,
         true},
        {{"m-1-of-2.safetensors", "m-2-of-2.safetensors", "mtp.safetensors"}, INDEX_NAME, false},
        {{"a.safetensors", "model.safetensors", "sub/c.safetensors"}, INDEX_NAME, false},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        for (int indexed = !rows[i].numbered; indexed < 2; indexed++) {
            begin_row("%s, %s an index", rows[i].names[0], indexed ? "with" : "without");
            write_named_shards(rows[i].names, 3, indexed ? rows[i].index : NULL);
            struct outcome *outcome = expect_clean(expect_round_trip("p"));
            expect_count(outcome->pack.tensors.count, 6);
            expect_count(count_findings(outcome, "no-index"), !indexed);
            expect_text(content_id(verify(text("p/%s", rows[i].names[1]))), content_id(outcome));
        }
    }
}

TEST(a_high_number_does_not_show_whether_the_others_are_padded)
{
    for (int digits = 1; digits <= 2; digits++) {
        begin_row("%d digits", digits);
        for (int number = 1; number <= 12; number++) {
            struct model model = {0};
            add_tensor(&model, text("t%d", number), "F16", SHAPE(3));
            write_safetensors(text("m-%0*d-of-12.safetensors", digits, number), &model);
        }
        expect_count(expect_clean(measure("m-11-of-12.safetensors"))->pack.tensors.count, 12);
    }
}

TEST(file_names_against_the_count)
{
    write_named_shards((const char *[]){SHARD_1, SHARD_2}, 2, INDEX_NAME);
    struct outcome *outcome = expect_codes(measure("p"), "shard-mismatch");
    expect_finding(outcome, "shard-mismatch", "lists 2 shards", "there are 3");
    expect_text(witnesses_of(outcome, "shard_count"), "index=2, file names=3, files present=2");

    begin_row("a number past the count");
    write_named_shards((const char *[]){SHARD_1, SHARD_2, shard_name(7, 3)}, 3, INDEX_NAME);
    expect_finding(expect_codes(measure("p"), "shard-mismatch"), "shard-mismatch", "numbered 7", "set of 3");
    remove_tree(INDEX);
    expect_finding(expect_codes(measure(text("p/%s", shard_name(7, 3))), "shard-mismatch"), "shard-mismatch",
                   "shard 7 of only 3");
}

TEST(an_index_of_other_files_is_left_out)
{
    struct model model = six_tensors();
    write_pack("p", &model, 1);
    write_index(INDEX, &model, (const char *[]){SHARD_1, SHARD_2, SHARD_3}, 3);
    struct outcome *outcome = expect_clean(measure("p"));
    expect_text(files_of(outcome), "model.safetensors");
    expect_text(left_out_of(outcome), INDEX_NAME);

    write_safetensors("p/adapter.safetensors", &model);
    write_text(INDEX, "broken");
    expect_text(files_of(expect_clean(measure("p/adapter.safetensors"))), "adapter.safetensors");
}

TEST(an_index_that_links_nowhere)
{
    make_link("../blobs/gone", INDEX);
    expect_finding(expect_codes(measure("p"), "missing-file"), "missing-file", INDEX_NAME, "leads nowhere");
}

TEST(faults_in_several_shards_are_all_named)
{
    struct model model = six_tensors();
    write_pack("p", &model, 6);
    remove_tree(text("p/%s", shard_name(1, 6)));
    write_text(text("p/%s", shard_name(2, 6)), "version https://git-lfs.github.com/spec/v1\n");
    resize_file(text("p/%s", shard_name(3, 6)), 150);
    resize_file(text("p/%s", shard_name(4, 6)), 5000);
    edit_text(INDEX, "t5", "t9");
    write_text("p/config.json", "{");
    struct outcome *outcome = expect_codes(
        measure("p"), "bad-config index-mismatch missing-file not-weights trailing-bytes truncated");
    expect_finding(outcome, "missing-file", shard_name(1, 6));
    expect_finding(outcome, "not-weights", shard_name(2, 6));
    expect_finding(outcome, "truncated", shard_name(3, 6));
    expect_finding(outcome, "trailing-bytes", shard_name(4, 6));
    expect_finding(outcome, "index-mismatch", "tensor t5");
    expect_finding(outcome, "index-mismatch", "tensor t9");
    expect_count(outcome->findings.errors, 7);
}

TEST(a_stale_index_points_at_the_shards_on_disk)
{
    static const char *const listed[] = {"model-00001-of-00002.safetensors",
                                         "model-00002-of-00002.safetensors"};
    struct model model = write_three_shards();
    write_index(INDEX, &model, listed, 2);
    expect_finding(measure("p"), "missing-file", "may be stale", "-of-00003.safetensors");
    expect_count(measure("p/" SHARD_1)->findings.status, PT_STATUS_OK);
}

TEST(a_variant_s_shards_go_with_its_index)
{
    static const char *const rows[][3] = {{"model.fp16-00001-of-00002.safetensors",
                                           "model.fp16-00002-of-00002.safetensors",
                                           "model.safetensors.index.fp16.json"},
                                          {"diffusion_pytorch_model-00001-of-00002.fp16.safetensors",
                                           "diffusion_pytorch_model-00002-of-00002.fp16.safetensors",
                                           "diffusion_pytorch_model.safetensors.index.fp16.json"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        write_named_shards(rows[i], 2, rows[i][2]);
        const char *const paths[] = {"p", text("p/%s", rows[i][1])};
        for (size_t path = 0; path < COUNT(paths); path++)
            expect_text(witnesses_of(expect_clean(measure(paths[path])), "shard_count"),
                        "index=2, file names=2, files present=2");
    }
}

TEST(the_single_file_comes_before_a_stale_or_broken_index)
{
    static const char *const names[] = {"model.safetensors", "diffusion_pytorch_model.safetensors"};
    struct model model = six_tensors();
    for (size_t i = 0; i < COUNT(names); i++) {
        begin_row("%s", names[i]);
        const char *index = text("p/%s.index.json", names[i]);
        write_index(index, &model, (const char *[]){SHARD_1, SHARD_2, SHARD_3}, 3);
        expect_codes(measure("p"), "missing-file");
        write_safetensors(text("p/%s", names[i]), &model);
        expect_count(expect_clean(measure("p"))->pack.tensors.count, 6);
        write_text(index, "");
        struct outcome *outcome = measure("p");
        expect_count(outcome->findings.status, PT_STATUS_OK);
        expect_contains(text("%s %s", codes_of(outcome), left_out_of(outcome)), "index.json");
    }
}

TEST(names_from_0_do_not_show_whether_the_last_is_there)
{
    const char *const names[] = {"model-00000-of-00002.safetensors", "model-00001-of-00002.safetensors",
                                 "model-00002-of-00002.safetensors"};
    write_named_shards(names, 3, NULL);
    expect_text(witnesses_of(measure("p"), "shard_count"), "file names=3, files present=3");
    remove_tree(text("p/%s", names[2]));
    expect_text(witnesses_of(measure("p"), "shard_count"), "file names=?, files present=2");
    expect_finding(measure("p"), "no-index", "a last one may be missing");
}

RUN(CASE(a_stale_index_points_at_the_shards_on_disk), CASE(all_witnesses_agree_on_a_whole_pack),
    CASE(any_one_file_stands_for_the_pack), CASE(faults_of_the_index), CASE(harmless_oddities_of_the_index),
    CASE(a_missing_shard_is_one_fault), CASE(a_tensor_in_two_shards), CASE(swapped_shards),
    CASE(other_numberings_are_whole_packs), CASE(a_high_number_does_not_show_whether_the_others_are_padded),
    CASE(file_names_against_the_count), CASE(an_index_of_other_files_is_left_out),
    CASE(an_index_that_links_nowhere), CASE(faults_in_several_shards_are_all_named),
    CASE(a_variant_s_shards_go_with_its_index), CASE(the_single_file_comes_before_a_stale_or_broken_index),
    CASE(names_from_0_do_not_show_whether_the_last_is_there))
