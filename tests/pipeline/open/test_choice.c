/* Which pack a path means, and which of a folder's files belong to it. */
#include <sys/stat.h>

#include "tests/support/gguf.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

static struct gguf two_tensors(void)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "a", "F32", SHAPE(3, 5));
    add_tensor(&gguf.model, "b", "F16", SHAPE(7));
    return gguf;
}

static struct outcome *choose(const char *path, const char *select)
{
    return run_job((struct job){MEASURE, .path = path, .select = select});
}

TEST(the_content_decides_the_format)
{
    struct gguf gguf = two_tensors();
    write_gguf("g/weights.safetensors", &gguf);
    write_safetensors("s/weights.gguf", &gguf.model);
    make_folder("c");
    expect_clean(import("s", "c/weights.safetensors"));
    write_gguf("blob/sha256-0123", &gguf);
    static const char *const rows[][2] = {
        {"g", "gguf"}, {"s", "safetensors"}, {"c", "container"}, {"blob", "gguf"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_text(expect_clean(measure(rows[i][0]))->pack.format, rows[i][1]);
        expect_text(measure(text("%s/%s", rows[i][0], list_files(rows[i][0])))->pack.format, rows[i][1]);
    }
}

TEST(files_that_are_not_weights)
{
    static const char *const rows[][4] = {
        {"m.safetensors", "version https://git-lfs.github.com/spec/v1\n", "not-weights", "Git LFS pointer"},
        {"m.gguf", "version https://git-lfs.github.com/spec/v1\n", "not-weights", "Git LFS pointer"},
        {"m.gguf", "\n<!DOCTYPE html><html>", "not-weights", "web page"},
        {"m.pack", "<html lang=en>", "not-weights", "web page"},
        {"m.bin", "PK\x03\x04 and so on", "unsupported-format", "zip"},
        {"m", "\x89HDF\r\n and so on", "unsupported-format", "HDF5"},
        {"m.gguf", "lmgg and so on", "unsupported-format", "GGML"},
        {"m.gguf", "fmgg and so on", "unsupported-format", "GGMF"},
        {"m.bin", "tjgg and so on", "unsupported-format", "GGJT"},
        {"m.onnx", "some protobuf", "unsupported-format", "m.onnx"},
        {"notes.txt", "some words", "not-a-pack", "notes.txt"},
        {"m.gguf", "Entry not found", "not-weights", "error message"},
        {"m.gguf", "Entry was found", "bad-header", "456e747279207761"},
        {"m.gguf", "", "truncated", "0 bytes"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_text(rows[i][0], rows[i][1]);
        expect_finding(expect_codes(measure(rows[i][0]), rows[i][2]), rows[i][2], rows[i][3]);
    }
    resize_file("m.gguf", 5000);
    expect_finding(expect_codes(measure("m.gguf"), "bad-header"), "bad-header", "unfinished download");
}

TEST(paths_that_hold_no_pack)
{
    expect_finding(expect_codes(measure("absent"), "io-error"), "io-error", "absent", "No such file");
    make_folder("p");
    expect_codes(measure("p"), "not-a-pack");
    expect(mkfifo("p/pipe.gguf", 0600) == 0);
    expect_codes(measure("p"), "not-a-pack");
    expect_finding(expect_codes(measure("p/pipe.gguf"), "not-a-pack"), "not-a-pack", "neither a file nor");
    write_text("p/tf_model.h5", "\x89HDF");
    expect_finding(expect_codes(measure("p"), "unsupported-format"), "unsupported-format", "tf_model.h5");
    make_link("gone", "p/m.gguf");
    expect_finding(expect_codes(measure("p"), "missing-file"), "missing-file", "m.gguf", "leads nowhere");
}

TEST(select_chooses_among_several)
{
    struct gguf gguf = two_tensors();
    write_gguf("p/m-Q4_K.gguf", &gguf);
    write_gguf("p/old-m-Q4_K.gguf", &gguf);
    write_split_gguf("p/m-F16", &gguf, 2);
    expect_finding(expect_codes(measure("p"), "several-packs"), "several-packs", "3 packs", "old-m-Q4_K.gguf",
                   "m-F16-00001-of-00002.gguf");
    expect_text(files_of(expect_clean(choose("p", "f16"))),
                "m-F16-00001-of-00002.gguf m-F16-00002-of-00002.gguf");
    expect_text(files_of(expect_clean(choose("p", "m-Q4_K.gguf"))), "m-Q4_K.gguf");
    expect_finding(expect_codes(choose("p", "Q4_K"), "several-packs"), "several-packs", "2 packs that match");
    expect_finding(expect_codes(choose("p", "Q8_0"), "usage"), "usage", "Q8_0", "m-Q4_K.gguf");
    expect_finding(expect_codes(choose("p/m-Q4_K.gguf", "Q4"), "usage"), "usage", "is a file");
}

TEST(the_standard_names_come_first)
{
    struct gguf gguf = two_tensors();
    write_gguf("p/a.gguf", &gguf);
    write_gguf("p/._a.gguf", &gguf);
    expect_clean(import("p", "p/a.pack"));
    expect_text(files_of(expect_clean(measure("p"))), "a.gguf");

    write_safetensors("p/consolidated.safetensors", &gguf.model);
    expect_codes(measure("p"), "several-packs");
    write_pack("p", &gguf.model, 2);
    struct outcome *outcome = expect_clean(measure("p"));
    expect_text(files_of(outcome), text(INDEX_NAME " %s %s", shard_name(1, 2), shard_name(2, 2)));
    expect_text(left_out_of(outcome), "._a.gguf a.gguf a.pack consolidated.safetensors");
    write_pack("p", &gguf.model, 1);
    expect_finding(measure("p"), "several-packs", "model.safetensors, " INDEX_NAME);
    expect_text(files_of(expect_clean(choose("p", "model.safetensors"))), "model.safetensors");
    remove_tree(text("p/%s", shard_name(1, 2)));
    remove_tree(text("p/%s", shard_name(2, 2)));
    expect_text(files_of(expect_clean(measure("p"))), "model.safetensors");
    expect_text(files_of(expect_clean(choose("p", "consolidated"))), "consolidated.safetensors");
}

#define SIDE_FILES \
    ".gitattributes LICENSE README.md chat_template.jinja merges.txt model.safetensors tokenizer.json " \
    "tokenizer.model.v3"

TEST(side_files_are_kept_and_the_rest_is_listed)
{
    char *names = text(SIDE_FILES " .hidden.json logo.png onnx/config.json pytorch_model.bin.index.json");
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
        write_text(text("p/%s", name), pt_equal(name, "merges.txt") ? "" : text("\"%s\"", name));
    make_link("gone", "p/vocab.json");
    struct gguf gguf = two_tensors();
    write_pack("p", &gguf.model, 1);

    expect_count(import("p", "p.pack")->findings.status, PT_STATUS_DAMAGED);
    struct outcome *outcome =
        expect_codes(run_job((struct job){IMPORT, "p", "p.pack", .allow = "bad-side-file"}), "bad-side-file");
    expect_finding(outcome, "bad-side-file", "vocab.json", "leads nowhere");
    expect_text(left_out_of(outcome), ".hidden.json logo.png onnx/ pytorch_model.bin.index.json vocab.json");
    expect_codes(restore("p.pack", "again"), "bad-side-file");
    expect_text(list_files("again"), SIDE_FILES);
    expect_text(read_text("again/tokenizer.json"), "\"tokenizer.json\"");
}

TEST(a_file_named_alone_takes_no_stranger_s_config)
{
    struct gguf gguf = two_tensors();
    write_safetensors("p/lora.safetensors", &gguf.model);
    write_gguf("p/m.gguf", &gguf);
    write_pack("p", &gguf.model, 1);
    write_text("p/config.json", "broken");
    expect_text(files_of(expect_clean(measure("p/lora.safetensors"))), "lora.safetensors");
    expect_text(files_of(expect_clean(measure("p/m.gguf"))), "m.gguf");
    expect_codes(measure("p/model.safetensors"), "bad-config");
}

TEST(siblings_lie_beside_a_link_not_its_target)
{
    struct gguf gguf = two_tensors();
    write_pack("p", &gguf.model, 2);
    char *names = list_files("p");
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " ")) {
        copy_file(text("p/%s", name), text("blobs/%s.blob", name));
        make_link(text("../blobs/%s.blob", name), text("snapshot/%s", name));
    }
    expect_clean(import(text("snapshot/%s", shard_name(2, 2)), "p.pack"));
    expect_clean(restore("p.pack", "again"));
    expect_same_files("again", "p");
}

TEST(a_side_file_that_is_plainly_broken_is_damage)
{
    static const struct {
        const char *content, *says;
    } rows[] = {
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"},
        {"", "is empty"},
        {"\n<!DOCTYPE html><html></html>", "saved web page"},
        {"{\"version\": \"1.0\", \"model\": {\"type\": \"BP", "does not end"},
        {"{\"version\": \"1.0\", \"model\": {\"type\": \"BPE\"}}\r\n", NULL},
    };
    struct model model = {0};
    add_tensor(&model, "w", "F16", SHAPE(3, 11));
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        begin_row("row %zu", i);
        write_pack("p", &model, 1);
        write_text("p/tokenizer.json", rows[i].content);
        expect_count(measure("p")->findings.status, rows[i].says ? PT_STATUS_DAMAGED : PT_STATUS_OK);
        struct outcome *outcome = expect_round_trip_allowing("p", "bad-side-file");
        if (rows[i].says)
            expect_finding(expect_codes(outcome, "bad-side-file"), "bad-side-file", rows[i].says);
        else
            expect_clean(outcome);
    }
}

RUN(CASE(a_side_file_that_is_plainly_broken_is_damage), CASE(the_content_decides_the_format),
    CASE(files_that_are_not_weights), CASE(paths_that_hold_no_pack), CASE(select_chooses_among_several),
    CASE(the_standard_names_come_first), CASE(side_files_are_kept_and_the_rest_is_listed),
    CASE(a_file_named_alone_takes_no_stranger_s_config), CASE(siblings_lie_beside_a_link_not_its_target))
