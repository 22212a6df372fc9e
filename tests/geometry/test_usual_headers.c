/* The quick readers of headers and indexes must never give another answer than the general ones. */
#include "formats/safetensors/usual.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

static bool quick;
static size_t taken;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(pt_read_usual_header) __real_pt_read_usual_header, __wrap_pt_read_usual_header;
__typeof__(pt_read_usual_index) __real_pt_read_usual_index, __wrap_pt_read_usual_index;

bool __wrap_pt_read_usual_header(char *json, size_t size, struct pt_arena *arena,
                                 struct pt_safetensors_header *header)
{
    bool ok = quick && __real_pt_read_usual_header(json, size, arena, header);
    taken += ok;
    return ok;
}

bool __wrap_pt_read_usual_index(char *json, size_t size, struct pt_arena *arena, struct pt_index *index)
{
    bool ok = quick && __real_pt_read_usual_index(json, size, arena, index);
    taken += ok;
    return ok;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define HEADER \
    "{\"__metadata__\":{\"k\":\"v\"},\"a\\u0010\":{\"dtype\":\"F16\",\"shape\":[2,10],\"data_offsets\":[0," \
    "40]}," \
    "\"\xC3\xA9\":{\"data_offsets\":[40,41],\"dtype\":\"U8\",\"shape\":[]}} "
#define INDEX \
    "{\"metadata\": {\"total_size\": 41, \"k\": \"v\"}, \"weight_map\": {\"a\\u0010\": " \
    "\"./m.safetensors\", " \
    "\"\xC3\xA9\": \"m.safetensors\"}}\n"

static void put_header(struct bytes json)
{
    struct bytes file = {0};
    add_bytes(&file, &(uint64_t){json.size}, 8);
    add_bytes(&file, json.data, json.size);
    add_bytes(&file, (const uint8_t[41]){0}, 41);
    write_file("p/m.safetensors", file);
}

static void put_index(struct bytes json)
{
    write_file("p/" INDEX_NAME, json);
}

static const char *answer(bool with_quick_readers)
{
    quick = with_quick_readers;
    const struct outcome *outcome = measure("p/" INDEX_NAME);
    const struct pt_pack *pack = &outcome->pack;
    const char *totals = witnesses_of(outcome, "tensor_bytes");
    const char *all = totals ? totals : "";
    for (const struct pt_finding *finding = outcome->findings.first; finding; finding = finding->next)
        all = text("%s\n%s", all, finding->message);
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        const struct pt_range *range = pack->map.segments.items[i].parts;
        all = text("%s\n%s %s %s %" PRIu64 " %" PRIu64, all, tensor->name, pt_tensor_type_name(tensor),
                   pt_shape_text(tensor->shape).text, range->offset, range->size);
    }
    return all;
}

/* Gives the number of texts that the quick readers took. */
static size_t compare(void (*put)(struct bytes), struct bytes json)
{
    taken = 0;
    put(json);
    expect_text(answer(true), answer(false));
    return taken;
}

static struct bytes bytes_of(const char *json)
{
    return copy_bytes(json, strlen(json));
}

static void change_each_byte(void (*put)(struct bytes), const char *json)
{
    static const char others[] = "\0\"\\,}]0-. \xFF";
    put_header(bytes_of(HEADER));
    put_index(bytes_of(INDEX));
    expect_count(compare(put, bytes_of(json)), 2);
    for (size_t at = 0; json[at]; at++) {
        /* The last turn takes the byte out. */
        for (size_t other = 0; other < sizeof others; other++) {
            const void *mark = scratch_mark();
            name_row("byte %zu, change %zu", at, other);
            struct bytes changed = bytes_of(json);
            changed.data[at] = (uint8_t)others[other];
            if (other + 1 == sizeof others)
                memmove(changed.data + at, changed.data + at + 1, --changed.size - at);
            compare(put, changed);
            scratch_release(mark);
        }
    }
}

TEST(a_header_with_any_byte_changed)
{
    change_each_byte(put_header, HEADER);
}

TEST(an_index_with_any_byte_changed)
{
    change_each_byte(put_index, INDEX);
}

TEST(what_is_unusual_is_left_to_the_general_readers)
{
    static const char *const rows[][2] = {
        {"[2,10]", "[2,10,9007199254740992,0]"},
        {"[2,10]", "[2e0,10]"},
        {"[2,10]", "[2,10],\"shape\":[2,10]"},
        {"\"shape\":[]", "\"dtype\":\"U8\""},
        {"\"U8\"", "\"Q8_0\""},
        {"\"U8\"", "\"U8\",\"more\":1"},
        {"\"v\"},", "\"v\"},\"__metadata__\":{},"},
        {"\"k\": \"v\"}", "\"k\": \"v\"}, \"weight_map\": {\"b\": \"c\"}"},
        {"\"k\": \"v\"", "\"total_size\": \"v\""},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        bool in_header = strstr(HEADER, rows[i][0]);
        put_header(bytes_of(in_header ? replaced(HEADER, rows[i][0], rows[i][1]) : HEADER));
        expect_count(
            compare(put_index, bytes_of(in_header ? INDEX : replaced(INDEX, rows[i][0], rows[i][1]))), 1);
    }
}

RUN(CASE(a_header_with_any_byte_changed), CASE(an_index_with_any_byte_changed),
    CASE(what_is_unusual_is_left_to_the_general_readers))
