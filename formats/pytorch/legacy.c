/* The form before torch 1.6. Five pickles follow each other: a magic number, a version, a description of the
 * machine, the object, and the storages' keys. For each key there is then a u64 count of elements, and the
 * bytes. */
#include <inttypes.h>

#include "formats/pytorch/pytorch.h"

enum { VERSION = 1001, COUNT_BYTES = 8 };

bool pt_is_torch_legacy(const struct pt_file_ends *ends)
{
    static const uint8_t magic[] = {0x8A, 0x0A, 0x6C, 0xFC, 0x9C, 0x46, 0xF9, 0x20, 0x6A, 0xA8, 0x50, 0x19};
    /* From protocol 4, a frame's opcode and length come before it. */
    return ends->head[0] == 0x80 &&
           memcmp(ends->head + (ends->head[2] == 0x95 ? 11 : 2), magic, sizeof magic) == 0;
}

static bool says_big_endian(struct pt_object machine)
{
    bool is_big = false;
    for (size_t i = 0; machine.kind == PT_OBJECT_DICT && i < machine.items->count; i += 2) {
        const struct pt_object *pair = &machine.items->at[i];
        is_big |= pair[0].kind == PT_OBJECT_STRING && pt_equal(pair[0].text, "little_endian") &&
                  pair[1].kind == PT_OBJECT_BOOL && !pair[1].integer;
    }
    return is_big;
}

static bool read_pickles(struct pt_torch_file *torch, struct pt_cursor *cursor, struct pt_object *keys)
{
    const char *name = torch->file->name;
    struct pt_object magic;
    struct pt_object version;
    struct pt_object machine;
    if (!pt_read_pickle(&torch->pickle, cursor, &magic) || !pt_read_pickle(&torch->pickle, cursor, &version))
        return false;
    if (version.kind != PT_OBJECT_INTEGER || version.integer != VERSION)
        return pt_fail(torch->findings, PT_BAD_HEADER, name, NULL,
                       "does not have the version %d after its magic number", VERSION);
    if (!pt_read_pickle(&torch->pickle, cursor, &machine))
        return false;
    if (says_big_endian(machine))
        return pt_fail(torch->findings, PT_UNSUPPORTED_FORMAT, name, NULL,
                       "was saved on a big-endian machine");
    return pt_read_pickle(&torch->pickle, cursor, &torch->root) &&
           pt_read_pickle(&torch->pickle, cursor, keys) &&
           (keys->kind == PT_OBJECT_LIST ||
            pt_fail(torch->findings, PT_BAD_HEADER, name, NULL, "has no list of storages after its object"));
}

static const struct pt_storage *storage_of(const struct pt_torch_file *torch, struct pt_object key)
{
    size_t count = 0;
    struct pt_storage *const *mentions =
        key.kind == PT_OBJECT_STRING ? pt_find_storage(torch, key.text, &count) : NULL;
    return mentions ? *mentions : NULL;
}

static bool place_storages(struct pt_torch_file *torch, const struct pt_objects *keys, uint64_t end)
{
    const struct pt_file *file = torch->file;
    const char *first_cut = NULL;
    for (size_t i = 0; i < keys->count; i++) {
        const struct pt_storage *storage = storage_of(torch, keys->at[i]);
        if (!storage || storage->offset)
            return pt_fail(torch->findings, PT_WITNESS_CONFLICT, file->name, NULL,
                           "lists a storage twice, or one that its pickle does not describe");
        pt_place_storage(torch, storage->key, end + COUNT_BYTES);
        if (!pt_add(end + COUNT_BYTES, storage->size, &end) || end > INT64_MAX)
            return pt_fail(torch->findings, PT_SIZE_MISMATCH, file->name, NULL,
                           "describes more bytes than a file can have");
        first_cut = !first_cut && end > file->size ? storage->key : first_cut;
    }
    torch->described_size = end;
    if (first_cut) {
        const char *tensor = pt_tensor_in_storage(torch, first_cut);
        return pt_fail(torch->findings, PT_TRUNCATED, file->name, tensor,
                       "is %s: the file has %" PRIu64 " bytes, but its pickle describes %" PRIu64,
                       tensor ? "the first that is cut" : "cut", file->size, end);
    }
    if (end < file->size)
        pt_report(torch->findings, PT_TRAILING_BYTES, file->name, NULL,
                  "has %" PRIu64 " bytes, but its last storage ends at %" PRIu64, file->size, end);
    return pt_check_storages_placed(torch);
}

static bool check_counts(const struct pt_torch_file *torch, const struct pt_objects *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        pt_file_expect(torch->file, storage_of(torch, keys->at[i])->offset - COUNT_BYTES, COUNT_BYTES);
    for (size_t i = 0; i < keys->count; i++) {
        const struct pt_storage *storage = storage_of(torch, keys->at[i]);
        uint64_t count = 0;
        if (!pt_file_read(torch->file, storage->offset - COUNT_BYTES, &count, COUNT_BYTES, torch->findings))
            return false;
        if (count != storage->size / storage->class->width)
            return pt_fail(torch->findings, PT_SIZE_MISMATCH, torch->file->name,
                           pt_tensor_in_storage(torch, storage->key),
                           "has a storage of %" PRIu64 " elements by the pickle, but of %" PRIu64
                           " by the count at byte %" PRIu64,
                           storage->size / storage->class->width, count, storage->offset - COUNT_BYTES);
    }
    return true;
}

bool pt_read_torch_legacy(struct pt_torch_file *torch)
{
    struct pt_cursor cursor;
    struct pt_object keys;
    pt_cursor_init(&cursor, torch->file, torch->findings);
    return read_pickles(torch, &cursor, &keys) && pt_judge_globals(&torch->pickle, torch->root) &&
           pt_settle_storages(torch) && place_storages(torch, keys.items, cursor.position) &&
           check_counts(torch, keys.items);
}
