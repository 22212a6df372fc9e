#include "tests/support/pytorch.h"

#include <string.h>

#include "tests/support/files.h"

/* Stands in the pickle for the end of a persistent id, which has one more item in a legacy file. */
#define END_OF_ID "<end of id>"

unsigned add_storage(struct torch *torch, const char *type, uint64_t elements)
{
    add_tensor(&torch->storages, text("%zu", torch->storages.count), type, SHAPE(elements));
    return (unsigned)torch->storages.count - 1;
}

void pickle_text(struct torch *torch, const char *string)
{
    pickle_raw(torch, "X");
    add_number(&torch->pickle, 4, strlen(string), false);
    add_text(&torch->pickle, "%s", string);
}

static void pickle_count(struct torch *torch, uint64_t count)
{
    add_text(&torch->pickle, "%s", count <= UINT8_MAX ? "K" : count <= INT32_MAX ? "J" : "\x8A\x08");
    add_number(&torch->pickle, count <= UINT8_MAX ? 1 : count <= INT32_MAX ? 4 : 8, count, false);
}

static void pickle_counts(struct torch *torch, struct shape counts)
{
    pickle_raw(torch, "(");
    for (unsigned i = 0; i < counts.rank; i++)
        pickle_count(torch, counts.dims[i]);
    pickle_raw(torch, "t");
}

static const char *class_of(const struct type *type)
{
    static const char *const classes[][2] = {{"F32", "Float"}, {"F16", "Half"}, {"BF16", "BFloat16"},
                                             {"I32", "Int"},   {"I64", "Long"}, {"U8", "Byte"}};
    for (size_t i = 0; i < COUNT(classes); i++) {
        if (strcmp(classes[i][0], type->name) == 0)
            return classes[i][1];
    }
    die("the builder has no storage of %s", type->name);
}

void pickle_view(struct torch *torch, const char *name, unsigned storage, uint64_t first, struct shape shape,
                 struct shape strides)
{
    const struct tensor *stored = &torch->storages.tensors[storage];
    pickle_text(torch, name);
    pickle_raw(torch, "ctorch._utils\n_rebuild_tensor_v2\n((");
    pickle_text(torch, "storage");
    add_text(&torch->pickle, "ctorch\n%sStorage\n", class_of(stored->type));
    pickle_text(torch, text("%u", storage));
    pickle_text(torch, "cpu");
    pickle_count(torch, shape_elements(stored->shape));
    pickle_raw(torch, END_OF_ID);
    pickle_count(torch, first);
    pickle_counts(torch, shape);
    pickle_counts(torch, strides);
    pickle_raw(torch, "\x89"
                      "ccollections\nOrderedDict\n)RtR");
}

void pickle_tensors(struct torch *torch, const struct model *model)
{
    for (size_t i = 0; i < model->count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        struct shape strides = tensor->shape;
        uint64_t stride = 1;
        for (unsigned axis = strides.rank; axis-- > 0; stride *= tensor->shape.dims[axis])
            strides.dims[axis] = stride;
        append_tensor(&torch->storages, *tensor);
        pickle_view(torch, tensor->name, (unsigned)torch->storages.count - 1, 0, tensor->shape, strides);
    }
}

struct torch torch_of(const struct model *model)
{
    struct torch torch = {0};
    open_dict(&torch);
    pickle_tensors(&torch, model);
    close_dict(&torch);
    return torch;
}

struct torch torch_of_views(void)
{
    struct torch torch = {0};
    unsigned shared = add_storage(&torch, "F32", 35);
    open_dict(&torch);
    pickle_view(&torch, "rows", shared, 7, SHAPE(2, 7), SHAPE(7, 1));
    pickle_view(&torch, "whole", shared, 0, SHAPE(5, 7), SHAPE(7, 1));
    pickle_view(&torch, "again", shared, 0, SHAPE(5, 7), SHAPE(7, 1));
    pickle_view(&torch, "turned", shared, 0, SHAPE(7, 5), SHAPE(1, 7));
    pickle_view(&torch, "columns", shared, 2, SHAPE(5, 3), SHAPE(7, 1));
    pickle_view(&torch, "expanded", shared, 3, SHAPE(2, 5, 4), SHAPE(0, 7, 0));
    pickle_view(&torch, "part", add_storage(&torch, "F16", 19), 4, SHAPE(1, 11), SHAPE(1000, 1));
    pickle_view(&torch, "own turned", add_storage(&torch, "BF16", 18), 0, SHAPE(3, 6), SHAPE(1, 3));
    pickle_view(&torch, "empty", add_storage(&torch, "I64", 0), 0, SHAPE(0, 2), SHAPE(2, 1));
    close_dict(&torch);
    return torch;
}

static struct bytes finish_pickle(const struct torch *torch, const char *end_of_id)
{
    struct bytes whole = copy_bytes("\x80\x02", 2);
    const uint8_t *at = torch->pickle.data;
    const uint8_t *end = at + torch->pickle.size;
    for (const uint8_t *id; (id = memmem(at, (size_t)(end - at), END_OF_ID, strlen(END_OF_ID)));
         at = id + strlen(END_OF_ID)) {
        add_bytes(&whole, at, (size_t)(id - at));
        add_text(&whole, "%s", end_of_id);
    }
    add_bytes(&whole, at, (size_t)(end - at));
    add_text(&whole, ".");
    return whole;
}

static uint32_t crc_of(struct bytes bytes)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes.size; i++) {
        crc ^= bytes.data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    }
    return ~crc;
}

struct zip {
    const struct torch *torch;
    struct bytes file, directory;
    uint64_t count;
};

/* Pairs of a width and a value. */
static void add_fields(struct bytes *bytes, const uint64_t *fields, size_t count)
{
    for (size_t i = 0; i < count; i += 2)
        add_number(bytes, (unsigned)fields[i], fields[i + 1], false);
}
#define ADD_FIELDS(bytes, ...) \
    add_fields(bytes, (uint64_t[]){__VA_ARGS__}, COUNT(((uint64_t[]){__VA_ARGS__})))

static void add_member(struct zip *zip, const char *name, struct bytes data, bool has_crc)
{
    if (zip->torch->lacking && strcmp(name, zip->torch->lacking) == 0)
        return;
    const char *path = text("archive/%s", name);
    uint64_t record = zip->file.size;
    uint64_t flags = data.size ? 0x0808 : 0x0800;
    uint64_t crc = has_crc && !zip->torch->no_crcs ? crc_of(data) : 0;
    uint64_t padding = -(record + 30 + strlen(path) + 4) % 64;
    ADD_FIELDS(&zip->file, 4, 0x04034B50, 2, 0, 2, flags, 6, 0, 4, 0, 8, 0, 2, strlen(path), 2, 4 + padding);
    add_text(&zip->file, "%sFB", path);
    add_number(&zip->file, 2, padding, false);
    add_text(&zip->file, "%s", repeated("Z", padding));
    add_bytes(&zip->file, data.data, data.size);
    if (data.size)
        ADD_FIELDS(&zip->file, 4, 0x08074B50, 4, crc, 4, data.size, 4, data.size);
    /* Every other member has its offset as one past 4 GiB does. */
    bool is_far = zip->count++ % 2;
    ADD_FIELDS(&zip->directory, 4, 0x02014B50, 4, 0, 2, flags, 6, 0, 4, crc, 4, data.size, 4, data.size, 2,
               strlen(path), 2, is_far ? 12 : 0, 6, 0, 4, 0, 4, is_far ? UINT32_MAX : record);
    add_text(&zip->directory, "%s", path);
    if (is_far)
        ADD_FIELDS(&zip->directory, 2, 1, 2, 8, 8, record);
}

void write_torch_zip(const char *path, const struct torch *torch)
{
    struct zip zip = {.torch = torch};
    const char *order = torch->byte_order ? torch->byte_order : "little";
    add_member(&zip, "data.pkl", finish_pickle(torch, "tQ"), true);
    add_member(&zip, "byteorder", copy_bytes(order, strlen(order)), true);
    for (size_t i = 0; i < torch->storages.count; i++) {
        const struct tensor *storage = &torch->storages.tensors[i];
        add_member(&zip, text("data/%zu", i), (struct bytes){storage->data, storage->size, 0},
                   !torch->no_storage_crcs);
    }
    add_member(&zip, "version", copy_bytes("3\n", 2), true);
    if (torch->extra_member)
        add_member(&zip, torch->extra_member, copy_bytes("extra", 5), true);
    uint64_t start = zip.file.size;
    uint64_t size = zip.directory.size;
    add_bytes(&zip.file, zip.directory.data, size);
    ADD_FIELDS(&zip.file, 4, 0x06064B50, 8, 44, 2, 0x031E, 2, 45, 8, 0, 8, zip.count, 8, zip.count, 8, size,
               8, start);
    ADD_FIELDS(&zip.file, 4, 0x07064B50, 4, 0, 8, start + size, 4, 1);
    ADD_FIELDS(&zip.file, 4, 0x06054B50, 4, 0, 2, zip.count, 2, zip.count, 4, size, 4, start, 2, 0);
    write_file(path, zip.file);
}

void write_torch_legacy(const char *path, const struct torch *torch)
{
    struct torch file = {0};
    pickle_raw(&file, "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.\x80\x02M\xE9\x03.\x80\x02}"
                      "U\x0Dlittle_endian");
    add_text(&file.pickle, "%ss.", torch->byte_order ? "\x89" : "\x88");
    struct bytes object = finish_pickle(torch, "NtQ");
    add_bytes(&file.pickle, object.data, object.size);
    /* The storages need not lie in the tensors' order. */
    pickle_raw(&file, "\x80\x02](");
    for (size_t i = torch->storages.count; i-- > 0;)
        pickle_text(&file, text("%zu", i));
    pickle_raw(&file, "e.");
    for (size_t i = torch->storages.count; i-- > 0;) {
        const struct tensor *storage = &torch->storages.tensors[i];
        add_number(&file.pickle, 8, shape_elements(storage->shape), false);
        add_bytes(&file.pickle, storage->data, storage->size);
    }
    write_file(path, file.pickle);
}
