/* Containers whose digests are right and whose parts contradict each other. */
#include "tests/formats/container/containers.h"
#include "tests/support/command.h"
#include "tests/support/packs.h"

#define PACK "m.pack"
#define SOURCE \
    "{\"record\":\"source\",\"format\":\"toy\",\"variant\":null,\"family\":null,\"family_rules\":false," \
    "\"stored_tensor_count\":2}\n"
#define FILE_RECORD "{\"record\":\"file\",\"name\":\"sub/f\",\"size\":110}\n"
#define FACT \
    "{\"record\":\"fact\",\"name\":\"n\",\"witnesses\":[{\"name\":\"x\",\"value\":2},{\"name\":\"y\"," \
    "\"value\":null}]}\n"
#define TENSOR_A \
    "{\"record\":\"tensor\",\"name\":\"a\",\"shape\":[4,3],\"codec\":\"plain\",\"type\":\"F32\"}\n"
#define SEGMENT_A "{\"record\":\"segment\",\"layout\":\"verbatim\",\"parts\":[[0,10,48]]}\n"
#define TENSOR_B \
    "{\"record\":\"tensor\",\"name\":\"b\",\"shape\":[26],\"codec\":\"plain\",\"type\":\"F16\"}\n"
#define SEGMENT_B \
    "{\"record\":\"segment\",\"layout\":\"swapped\",\"big_endian\":true,\"parts\":[[0,58,52]]}\n"
#define MANIFEST SOURCE FILE_RECORD FACT TENSOR_A SEGMENT_A TENSOR_B SEGMENT_B

static struct draft good_draft(void)
{
    struct draft draft = {
        .manifest = deflated(MANIFEST), .residue = copy_bytes("0123456789", 10), .map = copy_bytes("\1", 1)};
    add_tensor(&draft.planes, "a", "F32", SHAPE(4, 3));
    add_tensor(&draft.planes, "b", "F16", SHAPE(26));
    struct bytes terms = {0};
    for (const struct tensor *plane = draft.planes.tensors; plane < draft.planes.tensors + 2; plane++) {
        add_bytes(&draft.plane_digests, leaf_sum(copy_bytes(plane->data, plane->size)).data, 16);
        add_bytes(&terms, tensor_digest(plane, false).data, 16);
    }
    draft.content_id = hash(terms);
    return draft;
}

static void expect_refusal(const struct draft *draft, const char *code, const char *says)
{
    write_sealed(PACK, draft);
    expect_finding(expect_codes(restore(PACK, "out"), code), code, says);
    expect_text(list_files("."), PACK);
}

TEST(a_container_written_from_the_document_restores)
{
    struct draft draft = good_draft();
    draft.manifest = deflated(replaced(MANIFEST, "\"size\"", "\"a later member\":[1.5],\"size\""));
    add_tensor(&draft.planes, "packtool.pad.0", "U8", SHAPE(4095))->data = NULL;
    write_sealed(PACK, &draft);
    struct outcome *outcome = expect_clean(verify(PACK));
    expect_text(content_id(outcome), hex(draft.content_id));
    expect_text(witnesses_of(outcome, "n"), "x=2, y=?");

    struct bytes source = copy_bytes("0123456789", 10);
    add_bytes(&source, draft.planes.tensors[0].data, 48);
    add_bytes(&source, draft.planes.tensors[1].data, 52);
    swap_blocks(find_type("F16"), source.data + 58, 52);
    expect_clean(restore(PACK, "out"));
    expect_bytes(read_file("out/sub/f"), source);
}

TEST(a_source_format_of_a_later_release_restores_and_is_not_exported)
{
    struct draft draft = good_draft();
    write_sealed(PACK, &draft);
    expect_clean(restore(PACK, "restored"));
    struct command *export =
        expect_exit(packtool("export", PACK, "--to", "safetensors", "-o", "out", "--json"), 3);
    expect_contains(json_text(export->json, "findings.0.message"), "the format toy");

    draft.manifest = deflated(replaced(replaced(MANIFEST, "toy", "safetensors"), "sub/f", "f.json"));
    write_sealed(PACK, &draft);
    expect_exit(packtool("export", PACK, "--to", "safetensors", "-o", "out"), 0);
}

TEST(faults_of_the_manifest)
{
    static const char *const rows[][4] = {
        {"\"fact\"", "\"omen\"", "newer-version", "record \"omen\""},
        {"\"plain\"", "\"wavelet\"", "newer-version", "codec \"wavelet\""},
        {"\"F32\"", "\"F33\"", "newer-version", "type \"F33\""},
        {"\"verbatim\"", "\"spiral\"", "newer-version", "layout \"spiral\""},
        {"sub/f", "../f", "unsafe-path", "\"../f\""},
        {"sub/f", "/f", "unsafe-path", "\"/f\""},
        {"sub/f", "sub//f", "unsafe-path", "\"sub//f\""},
        {"sub/f", "sub/.", "unsafe-path", "\"sub/.\""},
        {"\"record\":\"fact\",", "", "bad-container", "line 3 of the manifest lacks a member"},
        {"\"codec\":\"plain\",", "", "bad-container", "line 4 of the manifest lacks a member"},
        {"\"size\":110}", "\"size\":110", "bad-container", "not valid JSON"},
        {SOURCE, "", "bad-container", "line 1 of the manifest is out of order"},
        {FACT, SOURCE, "bad-container", "line 3 of the manifest is out of order"},
        {"\"toy\"", "null", "bad-container", "does not describe the source"},
        {"110", "-110", "bad-container", "does not describe a file"},
        {FACT, FILE_RECORD, "bad-container", "lists a file twice"},
        {"witnesses", "others", "bad-container", "does not describe a fact"},
        {"\"name\":\"a\",", "", "bad-container", "does not describe a tensor"},
        {"[4,3]", "[4,3.0]", "bad-container", "does not describe a tensor"},
        {"\"plain\"", "\"opaque\"", "bad-container", "opaque tensor no size"},
        {"\"plain\"", "\"ggml\"", "bad-container", "codec cannot hold"},
        {"\"plain\",\"type\":\"F32\"", "\"ggml\",\"type\":\"Q4_0\"", "bad-container", "codec cannot hold"},
        {"\"F32\"", "\"F32\",\"transposed\":true", "bad-container", "codec cannot hold"},
        {"[4,3]", "[4294967296,4294967296]", "bad-container", "codec cannot hold"},
        {"[4,3]", "[3,4]", "bad-container", "tensor a has another dtype or shape"},
        {"\"F32\"", "\"I32\"", "bad-container", "tensor a has another dtype or shape"},
        {"\"name\":\"a\"", "\"name\":\"c\"", "bad-container", "the entry c is missing"},
        {"\"name\":\"b\"", "\"name\":\"a\"", "bad-container", "the entry a is needed twice"},
        {TENSOR_A, TENSOR_A TENSOR_A TENSOR_A TENSOR_A TENSOR_A, "bad-container", "one tensor too many"},
        {TENSOR_B, "", "bad-container", "does not describe a segment"},
        {"[[0,10,48]]", "[]", "bad-container", "does not describe a segment"},
        {"\"verbatim\"", "\"verbatim\",\"params\":[\"2\"]", "bad-container", "does not describe a segment"},
        {"[0,10,48]", "[1,10,48]", "bad-container", "not a range of one of the files"},
        {"[0,10,48]", "[0,10]", "bad-container", "not a range of one of the files"},
        {"[0,10,48]", "[0,10,4],[0,14,4],[0,18,4],[0,22,4],[0,26,4],[0,30,4],[0,34,4],[0,38,4],[0,42,16]",
         "bad-container", "not a range"},
        {"[0,10,48]", "[0,10,44]", "bad-container", "tensor a does not fit its bytes"},
        {"[0,10,48]", "[0,10,24],[0,34,24]", "bad-container", "tensor a does not fit its bytes"},
        {SEGMENT_A, "", "bad-container", "does not fit its bytes"},
        {"\"verbatim\"", "\"verbatim\",\"big_endian\":true", "bad-container", "in the verbatim layout"},
        {"\"verbatim\"", "\"rope-rows\"", "bad-container", "in the rope-rows layout"},
        {"\"verbatim\"", "\"rope-rows\",\"params\":[1]", "bad-container", "in the rope-rows layout"},
        {"\"verbatim\"", "\"rope-rows\",\"params\":[6]", "bad-container", "in the rope-rows layout"},
        {"\"swapped\"", "\"transposed\"", "bad-container", "in the transposed layout"},
        {"[0,10,48]", "[0,11,48]", "bad-container", "byte 58 overlaps"},
        {"[0,58,52]", "[0,59,52]", "bad-container", "byte 59 overlaps another, or passes the end"},
        {"110", "111", "bad-container", "the residue does not have the size"},
        {"110", "40000", "bad-container", "map does not have the size"},
        {SEGMENT_B, "", "bad-container", "unfinished"},
        {"52]]}\n", "52]]}", "bad-container", "unfinished"},
        {MANIFEST, "", "bad-container", "unfinished"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        struct draft draft = good_draft();
        draft.manifest = deflated(replaced(MANIFEST, rows[i][0], rows[i][1]));
        expect_refusal(&draft, rows[i][2], rows[i][3]);
    }
}

TEST(faults_of_the_zlib_stream)
{
    struct draft draft = good_draft();
    draft.manifest.size--;
    expect_refusal(&draft, "bad-container", "whole zlib stream");
    draft.manifest = copy_bytes(MANIFEST, strlen(MANIFEST));
    expect_refusal(&draft, "bad-container", "whole zlib stream");
    draft.manifest = deflated(MANIFEST);
    add_number(&draft.manifest, 1, 0, false);
    expect_refusal(&draft, "bad-container", "unfinished");
}

TEST(the_manifest_has_limits)
{
    struct draft draft = good_draft();
    int room = (1 << 20) - (int)strlen(FACT) + 1;
    const char *longest = text("%*s" FACT, room, "");
    draft.manifest = deflated(replaced(MANIFEST, FACT, longest));
    write_sealed(PACK, &draft);
    expect_clean(verify(PACK));
    draft.manifest = deflated(replaced(MANIFEST, FACT, text(" %s", longest)));
    expect_refusal(&draft, "bad-container", "longer than 1 MiB");
    draft.manifest = deflated(replaced(MANIFEST, FACT, repeated(FACT, 4097)));
    expect_refusal(&draft, "bad-container", "line 4099 of the manifest does not describe a fact");
    draft.manifest = deflated(replaced(MANIFEST, FACT, repeated(longest, 65)));
    expect_refusal(&draft, "bad-container", "past the size");
}

TEST(a_newer_version_is_refused_as_newer)
{
    struct draft draft = good_draft();
    draft.start = "{\"__metadata__\":{\"packtool.version\":\"12\",";
    expect_refusal(&draft, "newer-version", "version 12");
    /* A later version need keep nothing else. */
    resize_file(PACK, 100);
    expect_count(expect_codes(measure(PACK), "newer-version")->findings.status, PT_STATUS_UNSUPPORTED);

    draft.start = "{\"__metadata__\":{\"packtool.version\":\"0\",";
    expect_refusal(&draft, "bad-container", "does not start with its version");
    draft.start = "{\"__metadata__\":{";
    expect_refusal(&draft, "bad-container", "does not start with its version");
}

TEST(missing_and_unclaimed_entries)
{
    static const char *const reserved[] = {"packtool.manifest", "packtool.residue", "packtool.residue.map",
                                           "packtool.digests"};
    for (size_t i = 0; i < COUNT(reserved); i++) {
        struct draft draft = good_draft();
        draft.omitted = reserved[i];
        draft.entry_after_table = i == 3;
        expect_refusal(&draft, "bad-container", text("the entry %s is missing", reserved[i]));
    }
    static const struct {
        const char *name;
        uint64_t size;
    } strays[] = {{"c", 3}, {"packtool.pad.0", 4096}};
    for (size_t i = 0; i < COUNT(strays); i++) {
        struct draft draft = good_draft();
        add_tensor(&draft.planes, strays[i].name, "U8", SHAPE(strays[i].size))->data = NULL;
        expect_refusal(&draft, "bad-container",
                       text("%s is in the header, but not in the manifest", strays[i].name));
    }
    struct draft draft = good_draft();
    add_tensor(&draft.planes, "b", "F16", SHAPE(26));
    expect_refusal(&draft, "bad-container", "b is in the header, but not in the manifest");
}

TEST(faults_of_the_table_and_the_map)
{
    struct draft draft = good_draft();
    draft.entry_after_table = true;
    expect_refusal(&draft, "bad-container", "not the last entry");
    draft = good_draft();
    draft.plane_digests.size -= 16;
    expect_refusal(&draft, "bad-container", "one for each plane");
    draft = good_draft();
    draft.content_id.data[15] ^= 1;
    expect_refusal(&draft, "bad-container", "the content id");
    draft = good_draft();
    draft.map.data[0] = 0;
    expect_refusal(&draft, "bad-container", "the residue does not have the size");
    draft.map.data[0] = 3;
    expect_refusal(&draft, "bad-container", "the residue does not have the size");
}

static struct draft with_stored_finding(const char *members)
{
    struct draft draft = good_draft();
    draft.manifest =
        deflated(replaced(MANIFEST, "\"format\"", text("\"caveats\":[{%s}],\"format\"", members)));
    return draft;
}

TEST(a_stored_finding_needs_its_members_and_one_of_a_later_release_is_passed_over)
{
    struct draft draft = with_stored_finding("\"code\":\"size-unconfirmed\",\"count\":1");
    expect_refusal(&draft, "bad-container", "does not describe a caveat");
    draft =
        with_stored_finding("\"code\":\"size-unconfirmed\",\"tensor\":\"a\",\"text\":\"is odd\",\"count\":1");
    write_sealed(PACK, &draft);
    expect_finding(expect_codes(verify(PACK), "size-unconfirmed"), "size-unconfirmed", "tensor a is odd");
    static const char *const others[] = {"a-later-code", "truncated"};
    for (size_t i = 0; i < COUNT(others); i++) {
        draft = with_stored_finding(text("\"code\":\"%s\",\"text\":\"is odd\",\"count\":1", others[i]));
        write_sealed(PACK, &draft);
        expect_clean(verify(PACK));
    }
}

TEST(a_flipped_bit_of_the_version_is_damage)
{
    const char *start = "{\"__metadata__\":{\"packtool.version\":\"";
    struct draft draft = good_draft();
    write_sealed(PACK, &draft);
    flip_bits(PACK, 8 + strlen(start), '1' ^ '3');
    expect_codes(measure(PACK), "digest-mismatch");
    draft.start = text("%s3\",", start);
    expect_refusal(&draft, "newer-version", "version 3");
}

RUN(CASE(a_container_written_from_the_document_restores),
    CASE(a_source_format_of_a_later_release_restores_and_is_not_exported), CASE(faults_of_the_manifest),
    CASE(faults_of_the_zlib_stream), CASE(the_manifest_has_limits), CASE(a_newer_version_is_refused_as_newer),
    CASE(missing_and_unclaimed_entries), CASE(faults_of_the_table_and_the_map),
    CASE(a_stored_finding_needs_its_members_and_one_of_a_later_release_is_passed_over),
    CASE(a_flipped_bit_of_the_version_is_damage))
