/* golden fp8-ds-mla: the cache's codec both ways, against published bytes. */
#include <math.h>
#include <stdlib.h>

#include "tests/pipeline/vectors/arrays.h"

#define PACK "any.safetensors"

static void write_any_pack(void)
{
    struct model model = {0};
    add_tensor(&model, "w", "F32", SHAPE(3));
    write_safetensors(PACK, &model);
}

static void encode(struct array entries, const char *page_entries)
{
    write_any_pack();
    write_array(INPUT, "entries", "F32", entries);
    expect_exit(
        golden(PACK, "fp8-ds-mla", "--input", INPUT, "--page-entries", page_entries, "-o", WANT, "--force"),
        0);
}

static struct array decode(struct bytes bytes, struct shape shape)
{
    write_any_pack();
    struct model model = {0};
    memcpy(add_tensor(&model, "pages", "U8", shape)->data, bytes.data, bytes.size);
    write_safetensors(INPUT, &model);
    expect_exit(golden(PACK, "fp8-ds-mla", "--input", INPUT, "-o", "decoded.safetensors", "--force"), 0);
    expect_exit(golden(PACK, "fp8-ds-mla", "--check", "decoded.safetensors"), 0);
    return read_array("decoded.safetensors", "decoded");
}

static struct bytes from_hex(const char *hex)
{
    struct bytes bytes = {0};
    for (; *hex; hex += 2)
        add_number(&bytes, 1, strtoul(text("%.2s", hex), NULL, 16), false);
    return bytes;
}

static void expect_same_floats(const double *found, struct array expected)
{
    for (size_t i = 0; i < expected.count; i++)
        expect_count(bits_of((float)found[i]), bits_of((float)expected.values[i]));
}

static void expect_group(struct array input, double fill, unsigned scale, const char *hex)
{
    struct array entry = new_array(SHAPE(512));
    for (size_t i = 0; i < 64; i++)
        entry.values[128 + i] = i < input.count ? input.values[i] : fill;
    encode(entry, "1");
    struct bytes page = read_array(WANT, "pages").bytes;
    expect_count(page.data[576 + 2], scale);
    expect_bytes(copy_bytes(page.data + 128, input.count), from_hex(hex));
}

TEST(groups_at_the_edges)
{
    static struct {
        double input[6];
        unsigned scale;
        const char *hex;
    } rows[] = {
        {{1}, 119, "78"},
        {{3}, 120, "7c"},
        {{0, -0.0}, 105, "0080"},
        {{450, 1}, 128, "7630"},
        {{448.5, 1}, 127, "7e38"},
        {{448, 17.03125}, 127, "7e58"},
        {{448, 17, 19, -21, 432, 400}, 127, "7e585ada7e7c"},
        {{448, 0x1p-9, 0x1p-10, 0x3p-10, -0x1p-11, 0xFp-10}, 127, "7e0100028008"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].hex);
        expect_group((struct array){.count = strlen(rows[i].hex) / 2, .values = rows[i].input}, 0,
                     rows[i].scale, rows[i].hex);
    }
}

TEST(known_groups)
{
    const cJSON *cases = known_answer("fp8_ds_mla.groups.cases");
    expect_count(cJSON_GetArraySize(cases), 13);
    for (const cJSON *each = cases->child; each; each = each->next) {
        name_row("%s", json_text(each, "name"));
        expect_group(array_of_json(json_at(each, "input")), number_at(each, "fill"),
                     (unsigned)number_at(each, "scale_byte"), json_text(each, "e4m3_hex"));
        expect_same_floats(read_array(WANT, "decoded").values + 128, array_of_json(json_at(each, "decoded")));
    }
}

TEST(the_known_page_both_ways)
{
    const cJSON *known = known_answer("fp8_ds_mla.page");
    struct array entries = new_array(SHAPE(2, 512));
    for (int i = 0; i < 1024; i++)
        entries.values[i] = ldexp((i % 512 * 7919 + i / 512 * 104729) % 4093 - 2046, i % 512 / 64 - 13);
    encode(entries, "2");
    struct bytes page = from_hex(json_text(known, "hex"));
    struct array first = array_of_json(json_at(known, "decoded_entry_0"));
    expect_count(page.size, number_at(known, "used_bytes"));
    expect_same_floats(decode(page, SHAPE(1, page.size)).values, first);
    add_bytes(&page, NULL, (size_t)number_at(known, "stride") - page.size);
    expect_bytes(read_array(WANT, "pages").bytes, page);
    expect_same_floats(read_array(WANT, "decoded").values, first);
    expect_equal(decode(page, SHAPE(1, page.size)), read_array(WANT, "decoded"));
}

TEST(known_strides)
{
    for (const cJSON *each = known_answer("fp8_ds_mla.page_strides")->child; each; each = each->next) {
        uint64_t count = (uint64_t)number_at(each, "entries");
        encode(new_array(SHAPE(count + 1, 512)), json_text(each, "entries"));
        struct array pages = read_array(WANT, "pages");
        expect_count(pages.shape.dims[0], 2);
        expect_count(pages.shape.dims[1], number_at(each, "stride"));
        /* The last entry's last scale, and the first scale of the next page. */
        expect_count(pages.values[(size_t)number_at(each, "used_bytes") - 2], 105);
        expect_count(pages.values[pages.shape.dims[1] + 576 * count], 105);
        expect_count(decode(pages.bytes, pages.shape).shape.dims[0], 2 * count);
    }
}

TEST(the_known_v32_entry)
{
    const cJSON *known = known_answer("fp8_ds_mla.v32_decode");
    struct bytes entry = from_hex(json_text(known, "hex"));
    struct array expected = array_of_json(json_at(known, "decoded"));
    struct array found = decode(entry, SHAPE(1, 656));
    expect_count(found.count, expected.count);
    expect_same_floats(found.values, expected);
    for (size_t i = 0; i < 4; i++)
        expect_count(load_number(entry.data + 512 + 4 * i, 4),
                     bits_of((float)number_at(known, text("scales.%zu", i))));
}

TEST(a_v32_entry_has_a_float_scale_for_each_128)
{
    struct bytes entry = from_hex(repeated("38", 512));
    for (int i = 0; i < 4; i++)
        add_number(&entry, 4, bits_of(0.3F + (float)i), false);
    for (int i = 0; i < 64; i++)
        add_number(&entry, 2, bits_of((float)i) >> 16, false);
    struct array found = decode(entry, SHAPE(656));
    for (int i = 0; i < 576; i++) {
        int group = i / 128;
        expect(found.values[i] == (i < 512 ? 0.3F + (float)group : (float)(i - 512)));
    }
}

TEST(a_check_names_the_byte)
{
    static const struct {
        size_t byte;
        const char *says; /* NULL if the byte is free */
    } rows[] = {
        {576 + 70, "at [0, 646], not"},
        {2 * 576 + 8 + 3, "the scale of the 64 from value 192 of entry 1"},
        {1728 + 448 + 7, "the BF16 code of value 451 of entry 2"},
        {1728 + 447, "the E4M3 code of value 447 of entry 2"},
        {2 * 576 + 7, NULL},
        {1727, NULL},
        {1728 + 576, NULL},
    };
    write_any_pack();
    expect_exit(golden(PACK, "fp8-ds-mla", "--length", "3", "--page-entries", "2", "-o", WANT), 0);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("byte %zu", rows[i].byte);
        struct array pages = read_array(WANT, "pages");
        pages.values[rows[i].byte] = pages.bytes.data[rows[i].byte] ^ 1;
        write_array(MINE, "pages", "U8", pages);
        struct command *command = golden(PACK, "fp8-ds-mla", "--input", WANT, "--check", MINE);
        if (rows[i].says)
            expect_refusal(command, 1, "different", rows[i].says);
        else
            expect_exit(command, 0);
    }
}

TEST(pages_may_lack_their_padding_but_no_more)
{
    write_any_pack();
    expect_exit(golden(PACK, "fp8-ds-mla", "--length", "4", "--page-entries", "2", "-o", WANT), 0);
    struct array padded = read_array(WANT, "pages");
    struct array tight = new_array(SHAPE(2, 2, 584));
    for (size_t i = 0; i < tight.count; i++)
        tight.values[i] = padded.values[i / 1168 * 1728 + i % 1168];
    write_array(MINE, "pages", "U8", tight);
    expect_exit(golden(PACK, "fp8-ds-mla", "--input", WANT, "--check", MINE), 0);
    write_array(MINE, "pages", "I32", tight);
    expect_refusal(golden(PACK, "fp8-ds-mla", "--input", WANT, "--check", MINE), 1, "different", "is I32");
    write_array(MINE, "pages", "U8", new_array(SHAPE(2, 1152)));
    expect_refusal(golden(PACK, "fp8-ds-mla", "--input", WANT, "--check", MINE), 1, "different",
                   "1168 without");
}

TEST(a_decoder_alone_can_be_checked)
{
    write_any_pack();
    expect_exit(golden(PACK, "fp8-ds-mla", "-o", WANT), 0);
    struct array decoded = read_array(WANT, "decoded");
    write_array(MINE, "decoded", "BF16", decoded);
    expect_exit(golden(PACK, "fp8-ds-mla", "--check", MINE), 0);
    decoded.values[513] += 1;
    write_array(MINE, "decoded", "F64", decoded);
    expect_refusal(golden(PACK, "fp8-ds-mla", "--check", MINE), 1, "different", "at [1, 1]");
}

TEST(what_has_no_one_encoding_is_refused)
{
    struct array entry = new_array(SHAPE(512));
    entry.values[500] = 0x1.FEp127;
    encode(entry, "1");
    const double values[] = {NAN, -INFINITY, 0x1.FFp127};
    for (size_t i = 0; i < COUNT(values); i++) {
        entry.values[500] = values[i];
        write_array(INPUT, "entries", "F32", entry);
        expect_refusal(golden(PACK, "fp8-ds-mla", "--input", INPUT, "-o", "no"), 2, "bad-vectors",
                       "finite in");
    }
    write_array(INPUT, "pages", "U8", new_array(SHAPE(2, 600)));
    expect_refusal(golden(PACK, "fp8-ds-mla", "--input", INPUT, "-o", "no"), 2, "bad-vectors", "[2, 600]");
    write_array(INPUT, "pages", "U8", new_array(SHAPE(2, 1728)));
    expect_refusal(golden(PACK, "fp8-ds-mla", "--input", INPUT, "--page-entries", "3", "-o", "no"), 2,
                   "bad-vectors", "2 entries by their size, not 3");
    expect(!exists("no"));
}

RUN(CASE(groups_at_the_edges), CASE(known_groups), CASE(the_known_page_both_ways), CASE(known_strides),
    CASE(the_known_v32_entry), CASE(a_v32_entry_has_a_float_scale_for_each_128), CASE(a_check_names_the_byte),
    CASE(pages_may_lack_their_padding_but_no_more), CASE(a_decoder_alone_can_be_checked),
    CASE(what_has_no_one_encoding_is_refused))
