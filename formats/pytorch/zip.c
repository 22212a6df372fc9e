/* The form from torch 1.6 on: a zip whose one folder has the pickle as data.pkl, and each storage as
 * data/KEY. libarchive would read it from end to end, and gives neither offsets nor CRCs. */
#include <inttypes.h>
#include <strings.h>
#include <zlib.h>

#include "base/archive/zip_record.h"
#include "formats/pytorch/pytorch.h"

#define SAVE_AGAIN "Load it in torch, and save it again."

/* The sizes of the records, and offsets in them. */
enum {
    END_BYTES = 22,
    END_COMMENT_AT = 20,
    LOCATOR_BYTES = 20,
    LOCATOR_DISK_AT = 4,
    LOCATOR_OFFSET_AT = 8,
    LOCATOR_DISKS_AT = 16,
    END64_BYTES = 56,
    END64_LENGTH_AT = 4,
    END64_UNCOUNTED_BYTES = 12,
    ENTRY_BYTES = 46,
    ENTRY_FLAGS_AT = 8,
    ENTRY_METHOD_AT = 10,
    ENTRY_CRC_AT = 16,
    ENTRY_PACKED_AT = 20,
    ENTRY_SIZE_AT = 24,
    ENTRY_NAME_AT = 28,
    ENTRY_EXTRA_AT = 30,
    ENTRY_COMMENT_AT = 32,
    ENTRY_DISK_AT = 34,
    ENTRY_ATTRIBUTES_AT = 38,
    ENTRY_OFFSET_AT = 42,
    RECORD_DATE_AT = 12,
    MAX_DESCRIPTOR_BYTES = 24,
    MAX_TAIL_BYTES = END64_BYTES + LOCATOR_BYTES + END_BYTES + UINT16_MAX,
};
/* Three flags stand for kinds of encryption, and one for a patch. */
enum { IS_ENCODED = 0x2061, HAS_DESCRIPTOR = 8, ZIP64_FIELD = 1, IS_FOLDER = 0x10 };

/* The numbers that both end records have. */
enum { DISK, DIRECTORY_DISK, COUNT_ON_DISK, MEMBER_COUNT, DIRECTORY_SIZE, DIRECTORY_OFFSET, END_NUMBERS };
static const struct {
    unsigned at, width, at64, width64;
} end_numbers[END_NUMBERS] = {{4, 2, 16, 4},  {6, 2, 20, 4},  {8, 2, 24, 8},
                              {10, 2, 32, 8}, {12, 4, 40, 8}, {16, 4, 48, 8}};

struct member {
    const char *name; /* within the folder */
    const char *path;
    uint64_t record, offset, packed_size, size;
    uint32_t crc;
    unsigned flags, method;
};

struct zip {
    struct pt_torch_file *torch;
    const struct pt_file *file;
    uint64_t directory, directory_size, count;
    PT_LIST(struct member) members; /* by name at first, and then by offset */
    bool has_crcs;
};

/* torch pads each record with an extra field "FB", which a long name hides. It also writes no date. */
bool pt_is_torch_zip(const struct pt_file_ends *ends)
{
    const uint8_t *head = ends->head;
    size_t name_end = PT_ZIP_RECORD_BYTES + pt_load_le(head + PT_ZIP_NAME_LENGTH_AT, 2);
    return memcmp(head, PT_ZIP_RECORD_MAGIC, 4) == 0 && pt_load_le(head + PT_ZIP_EXTRA_LENGTH_AT, 2) >= 4 &&
           (name_end + 2 < sizeof ends->head ? memcmp(head + name_end, "FB", 2) == 0
                                             : pt_load_le(head + RECORD_DATE_AT, 2) == 0);
}

static bool refuse(const struct zip *zip, enum pt_code code, const struct member *member, const char *problem)
{
    return pt_fail(zip->torch->findings, code, zip->file->name, NULL, "%s%.100s%s%s",
                   member ? "its member " : "", member ? member->path : "", member ? " " : "", problem);
}

/* torch follows the locator, and other programs look just before it. Both must come to `end64`. */
static bool is_located(const uint8_t *end64, uint64_t offset)
{
    const uint8_t *locator = end64 + END64_BYTES;
    return memcmp(end64, "PK\6\6", 4) == 0 &&
           pt_load_le(end64 + END64_LENGTH_AT, 8) == END64_BYTES - END64_UNCOUNTED_BYTES &&
           pt_load_le(locator + LOCATOR_DISK_AT, 4) == 0 &&
           pt_load_le(locator + LOCATOR_OFFSET_AT, 8) == offset &&
           pt_load_le(locator + LOCATOR_DISKS_AT, 4) == 1;
}

/* `end64` may be NULL. If it is not, `end` has each number too, or all ones in its place. */
static bool take_end_numbers(struct zip *zip, const uint8_t *end, const uint8_t *end64)
{
    uint64_t numbers[END_NUMBERS];
    bool agree = true;
    for (size_t i = 0; i < END_NUMBERS; i++) {
        uint64_t narrow = pt_load_le(end + end_numbers[i].at, end_numbers[i].width);
        numbers[i] = end64 ? pt_load_le(end64 + end_numbers[i].at64, end_numbers[i].width64) : narrow;
        agree &= narrow == numbers[i] || narrow == (UINT64_C(1) << 8 * end_numbers[i].width) - 1;
    }
    zip->count = numbers[MEMBER_COUNT];
    zip->directory_size = numbers[DIRECTORY_SIZE];
    zip->directory = numbers[DIRECTORY_OFFSET];
    return agree && numbers[DISK] == 0 && numbers[DIRECTORY_DISK] == 0 &&
           numbers[COUNT_ON_DISK] == zip->count;
}

/* `tail` is the file's last `size` bytes. */
static bool parse_end(struct zip *zip, const uint8_t *tail, size_t size)
{
    size_t at = size < END_BYTES ? 0 : size - END_BYTES;
    while (at > 0 && memcmp(tail + at, "PK\5\6", 4) != 0)
        at--;
    if (at == 0)
        return refuse(
            zip, PT_TRUNCATED, NULL,
            pt_all_zero(tail + size - PT_MIN(size, END_BYTES), PT_MIN(size, END_BYTES))
                ? "ends with zeros where its zip's directory should be, as an unfinished download does"
                : "is cut: its zip has no directory at its end");
    const uint8_t *end = tail + at;
    uint64_t start = zip->file->size - size;
    zip->torch->described_size = start + at + END_BYTES + pt_load_le(end + END_COMMENT_AT, 2);
    if (zip->torch->described_size != zip->file->size)
        return zip->torch->described_size < zip->file->size
                   ? refuse(zip, PT_TRAILING_BYTES, NULL, "has bytes after the end of its zip")
                   : refuse(zip, PT_TRUNCATED, NULL, "is cut inside its zip's comment");
    bool is_zip64 = at >= END64_BYTES + LOCATOR_BYTES && memcmp(end - LOCATOR_BYTES, "PK\6\7", 4) == 0;
    at -= is_zip64 ? END64_BYTES + LOCATOR_BYTES : 0;
    bool agree = take_end_numbers(zip, end, is_zip64 ? tail + at : NULL) &&
                 (!is_zip64 || is_located(tail + at, start + at));
    if (zip->directory > start + at || zip->directory_size != start + at - zip->directory)
        return refuse(
            zip, PT_BAD_OFFSET, NULL,
            "does not have its zip's directory where the last record says, so bytes were lost or added");
    if (!agree)
        return refuse(zip, PT_BAD_HEADER, NULL,
                      "has records at the end of its zip that contradict each other");
    return zip->directory_size <= PT_MAX_PICKLE_BYTES ||
           refuse(zip, PT_LIMIT_EXCEEDED, NULL, "has a zip's directory of more than 100 MB");
}

static bool find_directory(struct zip *zip)
{
    size_t size = PT_MIN(zip->file->size, (uint64_t)MAX_TAIL_BYTES);
    char *tail = pt_file_load(zip->file, zip->file->size - size, size, zip->torch->findings);
    bool ok = tail && parse_end(zip, (const uint8_t *)tail, size);
    free(tail);
    return ok;
}

/* The extra field 1 has each of these numbers whose own place is all ones. torch reads only the first. */
static void widen(struct member *member, const uint8_t *extra, size_t size)
{
    uint64_t *const numbers[] = {&member->size, &member->packed_size, &member->record};
    bool is_zip64 = false;
    for (size_t at = 0, end = 0; !is_zip64 && at + 4 <= size; at = end) {
        end = PT_MIN(at + 4 + pt_load_le(extra + at + 2, 2), size);
        is_zip64 = pt_load_le(extra + at, 2) == ZIP64_FIELD;
        at += 4;
        for (size_t i = 0; is_zip64 && i < PT_COUNT(numbers) && at + 8 <= end; i++) {
            if (*numbers[i] == UINT32_MAX) {
                *numbers[i] = pt_load_le(extra + at, 8);
                at += 8;
            }
        }
    }
}

static bool parse_directory(struct zip *zip, const uint8_t *entry, size_t left)
{
    while (left >= ENTRY_BYTES && memcmp(entry, "PK\1\2", 4) == 0) {
        size_t name_size = pt_load_le(entry + ENTRY_NAME_AT, 2);
        size_t extra_size = pt_load_le(entry + ENTRY_EXTRA_AT, 2);
        size_t size = ENTRY_BYTES + name_size + extra_size + pt_load_le(entry + ENTRY_COMMENT_AT, 2);
        if (size > left || memchr(entry + ENTRY_BYTES, 0, name_size) ||
            pt_load_le(entry + ENTRY_DISK_AT, 2) != 0)
            break;
        struct member member = {.path = pt_arena_format(&zip->torch->pickle.arena, "%.*s", (int)name_size,
                                                        (const char *)entry + ENTRY_BYTES),
                                .record = pt_load_le(entry + ENTRY_OFFSET_AT, 4),
                                .packed_size = pt_load_le(entry + ENTRY_PACKED_AT, 4),
                                .size = pt_load_le(entry + ENTRY_SIZE_AT, 4),
                                .crc = (uint32_t)pt_load_le(entry + ENTRY_CRC_AT, 4),
                                .flags = (unsigned)pt_load_le(entry + ENTRY_FLAGS_AT, 2),
                                .method = (unsigned)pt_load_le(entry + ENTRY_METHOD_AT, 2)};
        widen(&member, entry + ENTRY_BYTES + name_size, extra_size);
        /* torch reads nothing of what is marked as a folder, and takes whatever was in its memory. */
        if (entry[ENTRY_ATTRIBUTES_AT] & IS_FOLDER && member.size > 0)
            break;
        if (!member.path || !PT_PUSH(&zip->members, zip->torch->findings, member))
            return false;
        entry += size;
        left -= size;
    }
    return (left == 0 && zip->members.count == zip->count && zip->count > 0) ||
           refuse(zip, PT_BAD_HEADER, NULL, "has a broken directory in its zip");
}

static bool read_directory(struct zip *zip)
{
    char *bytes = pt_file_load(zip->file, zip->directory, zip->directory_size, zip->torch->findings);
    bool ok = bytes && parse_directory(zip, (const uint8_t *)bytes, zip->directory_size);
    free(bytes);
    return ok;
}

static int by_name(const void *a, const void *b)
{
    return strcasecmp(((const struct member *)a)->name, ((const struct member *)b)->name);
}

static int by_record(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    return (a->record > b->record) - (a->record < b->record);
}

static const struct member *find(const struct zip *zip, const char *name)
{
    for (size_t i = 0; i < zip->members.count; i++) {
        if (pt_equal(zip->members.items[i].name, name))
            return &zip->members.items[i];
    }
    return NULL;
}

/* torch finds a name in any case, and takes the first of two, where other programs take the last. */
static bool settle_names(struct zip *zip)
{
    struct member *members = zip->members.items;
    size_t folder = strcspn(members->path, "/") + 1;
    bool is_one_folder = members->path[folder - 1] == '/';
    for (size_t i = 0; i < zip->members.count; i++) {
        is_one_folder &= strncmp(members[i].path, members->path, folder) == 0;
        members[i].name = is_one_folder ? members[i].path + folder : "";
    }
    if (!is_one_folder || !find(zip, "data.pkl"))
        return refuse(zip, PT_UNSUPPORTED_FORMAT, NULL,
                      "is a zip that torch.save did not write: it is not one folder with a data.pkl");
    if (find(zip, "constants.pkl"))
        return pt_fail_advised(zip->torch->findings, PT_UNSUPPORTED_FORMAT,
                               "If you trust it, load it with torch.jit.load, and save its state_dict().",
                               zip->file->name, NULL,
                               "is a TorchScript archive, which holds a program and no state dict");
    pt_sort(members, zip->members.count, sizeof *members, by_name);
    for (size_t i = 0; i < zip->members.count; i++) {
        if (i > 0 && by_name(&members[i - 1], &members[i]) == 0)
            return refuse(zip, PT_DUPLICATE_KEY, &members[i], "is there twice, in one case or another");
        if (strcasecmp(members[i].name, "byteorder") == 0 && !pt_equal(members[i].name, "byteorder"))
            return refuse(zip, PT_BAD_HEADER, &members[i], "has capitals in its name");
        if (members[i].method != 0 || members[i].flags & IS_ENCODED)
            return pt_fail_advised(zip->torch->findings, PT_UNSUPPORTED_FORMAT, SAVE_AGAIN, zip->file->name,
                                   NULL, "was zipped again: its member %.100s is compressed or encrypted",
                                   members[i].path);
    }
    pt_sort(members, zip->members.count, sizeof *members, by_record);
    return find(zip, "version") || find(zip, ".data/version") ||
           refuse(zip, PT_BAD_HEADER, NULL, "has no member `version`, without which torch does not load it");
}

/* A member's record with its name, or else the directory's start; and what may be the descriptor before that.
 */
static struct pt_range seam_before(const struct zip *zip, size_t index)
{
    const struct member *member = index < zip->members.count ? &zip->members.items[index] : NULL;
    uint64_t at = member ? member->record : zip->directory;
    uint64_t before = PT_MIN(at, (uint64_t)MAX_DESCRIPTOR_BYTES);
    return (struct pt_range){0, at - before,
                             before + (member ? PT_ZIP_RECORD_BYTES + strlen(member->path) : 0)};
}

/* After the data may come a mark, and then come the CRC and two sizes of 4 or 8 bytes. `next` is where the
 * next record lies, and `bytes` is that place in memory. */
static bool check_descriptor(const struct zip *zip, const struct member *member, uint64_t next,
                             const uint8_t *bytes)
{
    if (member->offset > next || member->size > next - member->offset)
        return refuse(zip, PT_BAD_OFFSET, member, "overlaps what follows it");
    uint64_t gap = next - member->offset - member->size;
    size_t width = gap >= 20 ? 8 : 4;
    bool fits = gap == 0;
    if (member->flags & HAS_DESCRIPTOR)
        fits = (gap == 4 + 2 * width || gap == 8 + 2 * width) &&
               pt_load_le(bytes - width, (unsigned)width) == member->size &&
               pt_load_le(bytes - 2 * width, (unsigned)width) == member->size &&
               pt_load_le(bytes - 2 * width - 4, 4) == member->crc;
    return fits || refuse(zip, PT_WITNESS_CONFLICT, member,
                          "does not end with the size and the CRC that the zip's directory gives it");
}

static bool check_record(const struct zip *zip, struct member *member, const uint8_t *record)
{
    size_t name_size = strlen(member->path);
    if (memcmp(record, PT_ZIP_RECORD_MAGIC, 4) != 0 ||
        pt_load_le(record + PT_ZIP_NAME_LENGTH_AT, 2) != name_size ||
        memcmp(record + PT_ZIP_RECORD_BYTES, member->path, name_size) != 0 ||
        member->packed_size != member->size ||
        (!(member->flags & HAS_DESCRIPTOR) && pt_load_le(record + PT_ZIP_CRC_AT, 4) != member->crc))
        return refuse(zip, PT_BAD_HEADER, member,
                      pt_all_zero(record, PT_ZIP_RECORD_BYTES)
                          ? "starts with zeros, as in an unfinished download"
                          : "does not start as the zip's directory says");
    member->offset =
        member->record + PT_ZIP_RECORD_BYTES + name_size + pt_load_le(record + PT_ZIP_EXTRA_LENGTH_AT, 2);
    return true;
}

/* Only a member's own record says how much padding precedes its data, so each costs a read. */
static bool place_members(struct zip *zip)
{
    for (size_t i = 0; i <= zip->members.count; i++) {
        struct pt_range seam = seam_before(zip, i);
        if (seam.offset > zip->directory || seam.size > zip->directory - seam.offset)
            return refuse(zip, PT_BAD_OFFSET, &zip->members.items[i], "lies past the zip's directory");
        pt_file_expect(zip->file, seam.offset, seam.size);
    }
    bool ok = true;
    for (size_t i = 0; ok && i <= zip->members.count; i++) {
        struct member *member = i < zip->members.count ? &zip->members.items[i] : NULL;
        struct pt_range seam = seam_before(zip, i);
        uint64_t at = member ? member->record : zip->directory;
        uint8_t *bytes = (uint8_t *)pt_file_load(zip->file, seam.offset, seam.size, zip->torch->findings);
        ok = bytes && (!member || check_record(zip, member, bytes + (at - seam.offset))) &&
             (i == 0 || check_descriptor(zip, &zip->members.items[i - 1], at, bytes + (at - seam.offset)));
        free(bytes);
    }
    return ok;
}

/* Checks its CRC too, since a damaged pickle could be refused for any reason. Free the result. */
static char *load_member(const struct zip *zip, const struct member *member)
{
    if (member->size > PT_MAX_PICKLE_BYTES) {
        refuse(zip, PT_LIMIT_EXCEEDED, member, "has more than 100 MB");
        return NULL;
    }
    char *bytes = pt_file_load(zip->file, member->offset, member->size, zip->torch->findings);
    if (!bytes || !zip->has_crcs || crc32_z(0, (const uint8_t *)bytes, member->size) == member->crc)
        return bytes;
    refuse(zip, PT_CRC_MISMATCH, member, "is damaged: it does not have the CRC-32 that the file states");
    free(bytes);
    return NULL;
}

static bool check_byte_order(const struct zip *zip)
{
    const struct member *member = find(zip, "byteorder");
    char *order = member ? load_member(zip, member) : NULL;
    bool ok = !member ||
              (order &&
               (pt_equal(order, "little") ||
                pt_fail_advised(zip->torch->findings, PT_UNSUPPORTED_FORMAT, SAVE_AGAIN, zip->file->name,
                                NULL, "has the byte order \"%.10s\", and only \"little\" is read", order)));
    free(order);
    return ok;
}

static bool read_pickle(const struct zip *zip, const struct member *member)
{
    struct pt_torch_file *torch = zip->torch;
    struct pt_file held = {zip->file->name, member->size, .fd = -1,
                           .held = (uint8_t *)load_member(zip, member)};
    struct pt_cursor cursor;
    pt_cursor_init(&cursor, &held, torch->findings);
    bool ok =
        held.held && pt_read_pickle(&torch->pickle, &cursor, &torch->root) &&
        (pt_cursor_left(&cursor) == 0 || refuse(zip, PT_BAD_HEADER, member, "has bytes after its pickle"));
    free(held.held);
    return ok && pt_judge_globals(&torch->pickle, torch->root) && pt_settle_storages(torch);
}

static bool place_storages(const struct zip *zip)
{
    struct pt_torch_file *torch = zip->torch;
    size_t filled = 0;
    size_t with_crc = 0;
    for (size_t i = 0, count = 0; i < zip->members.count; i++) {
        const struct member *member = &zip->members.items[i];
        const char *key = pt_after_prefix(member->name, "data/");
        if (!key || !*key)
            continue;
        struct pt_storage *const *storage = pt_find_storage(torch, key, &count);
        if (!storage)
            return refuse(zip, PT_WITNESS_CONFLICT, member, "is a storage that the pickle does not describe");
        if ((*storage)->size != member->size)
            return pt_fail(
                torch->findings, PT_SIZE_MISMATCH, zip->file->name, pt_tensor_in_storage(torch, key),
                "has a storage of %" PRIu64 " bytes by the pickle, but the member %.100s has %" PRIu64,
                (*storage)->size, member->path, member->size);
        pt_place_storage(torch, key, member->offset);
        filled += member->size > 0;
        with_crc += member->crc != 0;
    }
    if (zip->has_crcs && filled > 0 && with_crc == 0)
        return pt_fail_advised(torch->findings, PT_NOT_WEIGHTS,
                               "Save it again, without torch.serialization.skip_data.", zip->file->name, NULL,
                               "has room for its weights, but they were never written: no storage has a CRC, "
                               "as under skip_data");
    return pt_check_storages_placed(torch);
}

static bool add_checksums(const struct zip *zip)
{
    struct pt_torch_file *torch = zip->torch;
    for (size_t i = 0; zip->has_crcs && i < zip->members.count; i++) {
        const struct member *member = &zip->members.items[i];
        if (member->size > 0 &&
            !PT_PUSH(&torch->pack->checksums, torch->findings,
                     (struct pt_checksum){{torch->index, member->offset, member->size}, member->crc, 0}))
            return false;
    }
    return true;
}

bool pt_read_torch_zip(struct pt_torch_file *torch)
{
    struct zip zip = {torch, .file = torch->file};
    bool ok = find_directory(&zip) && read_directory(&zip) && settle_names(&zip) && place_members(&zip);
    /* After set_crc32_options(False), every CRC is 0. */
    for (size_t i = 0; i < zip.members.count; i++)
        zip.has_crcs |= zip.members.items[i].crc != 0;
    ok = ok && check_byte_order(&zip) && read_pickle(&zip, find(&zip, "data.pkl")) && place_storages(&zip) &&
         add_checksums(&zip);
    free(zip.members.items);
    return ok;
}
