/* The containers that import writes, against docs/container.md. */
#include "tests/formats/container/containers.h"
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

static struct bytes data_of(const struct tensor *tensor)
{
    return (struct bytes){tensor->data, tensor->size, 0};
}

static const char *side_digest(const char *pack)
{
    return pt_digest_text(expect_clean(verify(pack))->proof.side_digest, scratch_alloc(PT_DIGEST_TEXT_SIZE));
}

/* Slabs of block types end inside leaves. The names are in bytewise order. */
static struct gguf mixed_tensors(void)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "Z", "Q6_K", SHAPE(1301, 768));
    add_tensor(&gguf.model, "a.10", "Q8_0", SHAPE(3, 701, 352));
    add_tensor(&gguf.model, "a.9", "F32", SHAPE(331, 607));
    add_tensor(&gguf.model, "b", "F16", SHAPE(8192));
    add_tensor(&gguf.model, "\xC3\xA9", "I8", SHAPE(16385));
    return gguf;
}

TEST(the_document_s_example)
{
    static const float values[] = {1, 2, 3, 4, 5, 6};
    write_raw_safetensors("tiny.safetensors",
                          "{\"w\":{\"dtype\":\"F32\",\"shape\":[2,3],\"data_offsets\":[0,24]}}       ", 24);
    patch_file("tiny.safetensors", 72, values, sizeof values);
    struct outcome *outcome = import("tiny.safetensors", "tiny.pack");
    expect_text(content_id(outcome), "ac09450056a56ca24c7f4ed6c32d7013");
    expect_count(outcome->output_size, file_size("tiny.pack"));

    static const char *const names[] = {"w", "packtool.manifest", "packtool.residue", "packtool.residue.map",
                                        "packtool.digests"};
    const struct entries *entries = read_entries("tiny.pack");
    expect_count(entries->count, COUNT(names));
    for (size_t i = 0; i < COUNT(names); i++)
        expect_text(entries->items[i].name, names[i]);
    expect_count(entries->items[0].offset, 4096);
    expect_bytes(entries->items[0].bytes, copy_bytes(values, sizeof values));
    expect_bytes(entries->items[2].bytes, copy_bytes(read_file("tiny.safetensors").data, 72));
    expect_text(hex(entries->items[3].bytes), "01");
    expect_count(entries->items[4].bytes.size, 144);
    expect(pt_after_prefix(hex(entries->items[4].bytes),
                           "22f9f05544bb8065da5bf39245eec019ac09450056a56ca24c7f4ed6c32d7013"));
}

TEST(the_id_follows_the_document_at_any_thread_count)
{
    struct gguf gguf = mixed_tensors();
    struct bytes terms = {0};
    for (size_t i = 0; i < gguf.model.count; i++)
        add_bytes(&terms, tensor_digest(&gguf.model.tensors[i], false).data, 16);
    write_gguf("m.gguf", &gguf);
    expect_text(content_id(expect_round_trip("m.gguf")), hex(hash(terms)));
    for (unsigned threads = 2; threads <= 8; threads += 3) {
        name_row("%u threads", threads);
        struct pt_run run = {.threads = threads};
        remove_tree("again");
        struct outcome *outcome =
            run_job((struct job){IMPORT, "m.gguf", "m.pack", .force = true, .run = run});
        expect_text(content_id(outcome), hex(hash(terms)));
        expect_same_files("m.pack", "round.pack");
        expect_clean(run_job((struct job){RESTORE, "m.pack", "again", .run = run}));
        expect_same_files("again/m.gguf", "m.gguf");
    }
}

TEST(sharding_and_order_do_not_change_the_id)
{
    struct design design = tiny_design("qwen2");
    struct model model = build_model(&design);
    write_pack("one", &model, 1);
    const char *id = content_id(verify("one"));
    write_pack("seven", &model, 7);
    expect_text(content_id(expect_round_trip("seven")), id);

    struct model reversed = {0};
    for (size_t i = model.count; i-- > 0;)
        append_tensor(&reversed, model.tensors[i]);
    write_pack("reversed", &reversed, 2);
    expect_text(content_id(verify("reversed")), id);
    expect_text(side_digest("seven"), side_digest("one"));
    expect(!pt_equal(side_digest("reversed"), side_digest("one")));
}

TEST(name_shape_type_and_every_leaf_s_place_change_the_id)
{
    const char *ids[6];
    for (size_t change = 0; change < COUNT(ids); change++) {
        struct model model = {0};
        struct tensor *tensor = add_tensor(&model, "w", "I16", SHAPE(3, 8192));
        if (change == 1)
            tensor->name = "x";
        if (change == 2)
            tensor->shape = SHAPE(8192, 3);
        if (change == 3)
            tensor->type = find_type("U16");
        tensor->data[tensor->size - 1] ^= change == 4;
        if (change == 5) {
            struct bytes first = copy_bytes(tensor->data, 16384);
            memcpy(tensor->data, tensor->data + 16384, 16384);
            memcpy(tensor->data + 16384, first.data, 16384);
        }
        write_safetensors("m.safetensors", &model);
        ids[change] = content_id(verify("m.safetensors"));
        name_row("change %zu", change);
        expect(change == 0 || !pt_equal(ids[change], ids[0]));
    }
}

TEST(the_side_digest_follows_the_document)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.name", "toy");
    uint64_t keys_end = write_gguf("p/m.gguf", &gguf).keys_end;
    write_text("p/README.md", repeated("words ", 20000));
    write_text("p/a.txt", "");
    write_text("p/additional_chat_templates/a.jinja", "in a folder");
    write_text("p/additional_chat_templates.json", "{}");
    const char *names[] = {"", "README.md", "a.txt", "additional_chat_templates.json",
                           "additional_chat_templates/a.jinja"};
    struct bytes records = {0};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct bytes side = i ? read_file(text("p/%s", names[i]))
                              : copy_bytes(read_file("p/m.gguf").data + 24, keys_end - 24);
        add_bytes(&records, names[i], strlen(names[i]) + 1);
        add_number(&records, 8, side.size, false);
        add_bytes(&records, leaf_sum(side).data, 16);
    }
    expect_text(side_digest("p"), hex(hash(records)));
    expect_round_trip("p");
    expect_text(side_digest("round.pack"), hex(hash(records)));
}

TEST(a_container_holds_no_path_and_imports_to_itself)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    gguf.big_endian = true;
    write_split_gguf("here/m", &gguf, 2);
    write_split_gguf("far/away/m", &gguf, 2);
    expect_clean(import("here", "first.pack"));
    expect_clean(import("far/away/", "second.pack"));
    expect_same_files("second.pack", "first.pack");
    struct outcome *outcome = expect_clean(import("first.pack", "third.pack"));
    expect_same_files("third.pack", "first.pack");
    expect_text(outcome->pack.family, "llama");
    expect_text(witnesses_of(outcome, "hidden_size"), witnesses_of(measure("here"), "hidden_size"));
}

TEST(planes_are_named_and_aligned_as_documented)
{
    static const struct {
        const char *name, *type;
        uint64_t rows, columns;
        const char *entry, *dtype, *shape;
        uint64_t alignment;
    } rows[] = {
        {"odd", "I8", 3, 5, "odd", "I8", "[3,5]", 1},
        {"half", "F16", 1, 7, "half", "F16", "[1,7]", 2},
        {"blocks", "Q4_0", 3, 96, "blocks.packtool.blocks", "U8", "[3,54]", 1},
        {"single", "F32", 1, 3, "single", "F32", "[1,3]", 4},
        {"large", "I8", 1, 65537, "large", "I8", "[1,65537]", 4096},
        {"double", "F64", 1, 5, "double", "F64", "[1,5]", 8},
        {"larger", "F16", 3, 11003, "larger", "F16", "[3,11003]", 4096},
        {"page", "F32", 2, 512, "page", "F32", "[2,512]", 4096},
        {"empty", "Q8_0", 0, 32, "empty.packtool.blocks", "U8", "[0,1]", 1},
    };
    struct gguf gguf = {0};
    for (size_t i = 0; i < COUNT(rows); i++)
        add_tensor(&gguf.model, rows[i].name, rows[i].type, SHAPE(rows[i].rows, rows[i].columns));
    write_gguf("m.gguf", &gguf);
    expect_clean(expect_round_trip("m.gguf"));
    const struct entries *entries = read_entries("round.pack");
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].name);
        const struct entry *entry = find_entry(entries, rows[i].entry);
        expect_text(entry->dtype, rows[i].dtype);
        expect_text(entry->shape, rows[i].shape);
        expect_count(entry->offset % rows[i].alignment, 0);
        expect_bytes(entry->bytes, data_of(&gguf.model.tensors[i]));
    }
    expect_bytes(find_entry(entries, "packtool.pad.0")->bytes, copy_bytes(NULL, 4095));
}

TEST(names_that_collide_with_reserved_ones)
{
    static const char *const names[] = {
        "packtool.manifest", "packtool.digests", "packtool.residue",  "packtool.residue.map",
        "packtool.pad.0",    "__metadata__",     "q.packtool.blocks", "q.packtool.blocks.packtool.elements"};
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "q", "Q8_0", SHAPE(32));
    for (size_t i = 0; i < COUNT(names); i++)
        add_tensor(&gguf.model, names[i], "I8", SHAPE(65537 + i));
    write_gguf("m.gguf", &gguf);
    expect_clean(expect_round_trip("m.gguf"));
    const struct entries *entries = read_entries("round.pack");
    for (size_t i = 0; i < COUNT(names); i++) {
        expect_bytes(find_entry(entries, text("%s.packtool.elements", names[i]))->bytes,
                     data_of(find_tensor(&gguf.model, names[i])));
        expect_bytes(values_of(measure("round.pack"), names[i]), values_of(measure("m.gguf"), names[i]));
    }
}

TEST(pages_of_zeros_are_not_stored)
{
    /* 24 bytes of header, then zeros but for one byte in page 70 and one in the short page 150. */
    write_gguf("m.gguf", &(struct gguf){0});
    patch_file("m.gguf", 70 * 4096 + 4095, "x", 1);
    patch_file("m.gguf", 150 * 4096 + 9, "y", 1);
    expect_codes(expect_round_trip_allowing("m.gguf", "extra-bytes"), "extra-bytes");
    const struct entries *entries = read_entries("round.pack");
    expect_count(find_entry(entries, "packtool.residue")->bytes.size, 2 * 4096 + 10);
    expect_text(hex(find_entry(entries, "packtool.residue.map")->bytes),
                "01000000000000004000000000000000000040");

    name_row("zeros at the end");
    resize_file("m.gguf", 150 * 4096 + 9);
    expect_codes(expect_round_trip_allowing("m.gguf", "extra-bytes"), "extra-bytes");
    expect_count(find_entry(read_entries("round.pack"), "packtool.residue")->bytes.size, 2 * 4096);
}

TEST(what_a_container_cannot_be_made_of_or_stand_for)
{
    write_gguf("\xFF.gguf", &(struct gguf){0});
    expect_clean(verify("\xFF.gguf"));
    expect_finding(expect_codes(import("\xFF.gguf", "out.pack"), "limit-exceeded"), "limit-exceeded",
                   "not UTF-8");
    expect_finding(expect_codes(restore("\xFF.gguf", "out"), "not-a-container"), "not-a-container",
                   "gguf pack");
    expect_text(list_files("."), "\xFF.gguf");
}

TEST(a_header_that_safetensors_would_refuse_is_not_written)
{
    const char *stem = repeated("n", 65000);
    struct gguf gguf = {.model.hollow = true};
    for (int i = 0; i < 1540; i++)
        add_tensor(&gguf.model, text("%s%d", stem, i), "I8", SCALAR);
    write_gguf("m.gguf", &gguf);
    expect_finding(expect_codes(import("m.gguf", "out.pack"), "limit-exceeded nonstandard-gguf"),
                   "limit-exceeded", "out.pack", "allows 100000000");
    expect_text(list_files("."), "m.gguf");
}

RUN(CASE(the_document_s_example), CASE(the_id_follows_the_document_at_any_thread_count),
    CASE(sharding_and_order_do_not_change_the_id), CASE(name_shape_type_and_every_leaf_s_place_change_the_id),
    CASE(the_side_digest_follows_the_document), CASE(a_container_holds_no_path_and_imports_to_itself),
    CASE(planes_are_named_and_aligned_as_documented), CASE(names_that_collide_with_reserved_ones),
    CASE(pages_of_zeros_are_not_stored), CASE(what_a_container_cannot_be_made_of_or_stand_for),
    CASE(a_header_that_safetensors_would_refuse_is_not_written))
