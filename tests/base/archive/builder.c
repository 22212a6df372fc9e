#include "tests/base/archive/builder.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum { BLOCK = 512, TAR_NAME_BYTES = 100, HAS_DESCRIPTOR = 1 << 3, UTF8_NAME = 1 << 11 };

const char *const form_names[FORMS] = {"tar",        "tar.gz",       "tar.xz",      "tar.zst",
                                       "stored zip", "streamed zip", "deflated zip"};

void add_member(struct members *members, struct member member)
{
    if (members->count == members->capacity) {
        members->capacity = 2 * members->capacity + 8;
        struct member *items = scratch_alloc(members->capacity * sizeof *items);
        if (members->count)
            memcpy(items, members->items, members->count * sizeof *items);
        members->items = items;
    }
    members->items[members->count++] = member;
}

void add_text_member(struct members *members, const char *name, const char *string)
{
    add_member(members, (struct member){name, .data = copy_bytes(string, strlen(string))});
}

void add_folder(struct members *members, const char *folder, const char *prefix)
{
    char *rest = list_files(folder);
    for (const char *name; (name = strsep(&rest, " "));)
        add_member(members, (struct member){text("%s%s", prefix, name),
                                            .data = read_file(text("%s/%s", folder, name))});
}

static void add_tar_record(struct bytes *tar, struct member member)
{
    char header[BLOCK] = {0};
    memcpy(header, member.name, strnlen(member.name, TAR_NAME_BYTES));
    memcpy(header + 100, "0000644", 8);
    snprintf(header + 124, 12, "%011llo",
             (unsigned long long)(member.claimed_size ? member.claimed_size : member.data.size) &
                 077777777777);
    snprintf(header + 136, 12, "%011o", MEMBER_TIME);
    memset(header + 148, ' ', 8);
    header[156] = (char)(member.type ? member.type : '0');
    if (member.target)
        memcpy(header + 157, member.target, strnlen(member.target, TAR_NAME_BYTES));
    memcpy(header + 257, "ustar  ", 8);
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += (uint8_t)header[i];
    snprintf(header + 148, 8, "%06o", sum);
    add_bytes(tar, header, BLOCK);
    add_bytes(tar, member.data.data, member.data.size);
    add_bytes(tar, NULL, -member.data.size % BLOCK);
}

static struct bytes build_tar(const struct members *members)
{
    struct bytes tar = {0};
    for (size_t i = 0; i < members->count; i++) {
        const char *name = members->items[i].name;
        if (strlen(name) > TAR_NAME_BYTES)
            add_tar_record(&tar,
                           (struct member){"././@LongLink", copy_bytes(name, strlen(name) + 1), .type = 'L'});
        add_tar_record(&tar, members->items[i]);
    }
    add_bytes(&tar, NULL, 2 * BLOCK);
    return tar;
}

static struct bytes deflated(struct bytes bytes, int window_bits)
{
    z_stream stream = {.next_in = bytes.data, .avail_in = (uInt)bytes.size};
    if (deflateInit2(&stream, 1, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        die("cannot start deflate");
    stream.avail_out = (uInt)deflateBound(&stream, bytes.size);
    uint8_t *output = stream.next_out = scratch_alloc(stream.avail_out);
    if (deflate(&stream, Z_FINISH) != Z_STREAM_END || deflateEnd(&stream) != Z_OK)
        die("cannot deflate");
    return copy_bytes(output, stream.total_out);
}

static void add_le(struct bytes *bytes, unsigned width, uint64_t value)
{
    add_number(bytes, width, value, false);
}

static void add_zip_member(struct bytes *zip, struct bytes *directory, enum form form, struct member member)
{
    struct bytes data = member.target ? copy_bytes(member.target, strlen(member.target)) : member.data;
    bool deflates = form == ZIP_DEFLATED && member.type == REGULAR;
    struct bytes stored = deflates ? deflated(data, -MAX_WBITS) : data;
    const char *name = member.type == FOLDER ? text("%s/", member.name) : member.name;
    struct bytes start = {0}, sums = {0};
    add_le(&start, 2, 20);
    add_le(&start, 2, member.zip_flags | UTF8_NAME | (form == ZIP_STREAMED ? HAS_DESCRIPTOR : 0));
    add_le(&start, 2, member.zip_method ? member.zip_method : deflates ? Z_DEFLATED : 0);
    add_le(&start, 4, 0x21 << 16); /* 1 January 1980 */
    add_le(&sums, 4, crc32_z(0, data.data, data.size));
    add_le(&sums, 4, stored.size);
    add_le(&sums, 4, member.claimed_size ? member.claimed_size : data.size);

    add_bytes(directory, "PK\x01\x02\x14\x03", 6); /* made on Unix */
    add_bytes(directory, start.data, start.size);
    add_bytes(directory, sums.data, sums.size);
    add_le(directory, 2, strlen(name));
    add_bytes(directory, NULL, 8);
    add_le(directory, 4, (member.type == LINK ? 0120777U : member.type == FOLDER ? 040755U : 0100644U) << 16);
    add_le(directory, 4, zip->size);
    add_text(directory, "%s", name);

    add_bytes(zip, "PK\x03\x04", 4);
    add_bytes(zip, start.data, start.size);
    add_bytes(zip, form == ZIP_STREAMED ? NULL : sums.data, sums.size);
    add_le(zip, 4, strlen(name));
    add_text(zip, "%s", name);
    add_bytes(zip, stored.data, stored.size);
    if (form == ZIP_STREAMED) {
        add_bytes(zip, "PK\x07\x08", 4);
        add_bytes(zip, sums.data, sums.size);
    }
}

static struct bytes build_zip(enum form form, const struct members *members)
{
    struct bytes zip = {0}, directory = {0};
    for (size_t i = 0; i < members->count; i++)
        add_zip_member(&zip, &directory, form, members->items[i]);
    size_t start = zip.size;
    add_bytes(&zip, directory.data, directory.size);
    add_bytes(&zip, "PK\x05\x06\0\0\0", 8);
    add_le(&zip, 2, members->count);
    add_le(&zip, 2, members->count);
    add_le(&zip, 4, directory.size);
    add_le(&zip, 4, start);
    add_le(&zip, 2, 0);
    return zip;
}

struct bytes compress_as(enum form form, struct bytes bytes)
{
    if (form == TAR || form == TAR_GZIP)
        return form == TAR ? bytes : deflated(bytes, 16 + MAX_WBITS);
    size_t room = 2 * bytes.size + 1024, size = 0;
    uint8_t *output = scratch_alloc(room);
    struct archive *writer = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_filetype(entry, AE_IFREG);
    if (archive_write_add_filter(writer, form == TAR_XZ ? ARCHIVE_FILTER_XZ : ARCHIVE_FILTER_ZSTD) ||
        archive_write_set_options(writer, "compression-level=1") || archive_write_set_format_raw(writer) ||
        archive_write_open_memory(writer, output, room, &size) || archive_write_header(writer, entry) ||
        archive_write_data(writer, bytes.data, bytes.size) < 0 || archive_write_close(writer))
        die("cannot compress: %s", archive_error_string(writer));
    archive_entry_free(entry);
    archive_write_free(writer);
    return copy_bytes(output, size);
}

struct bytes build_archive(enum form form, const struct members *members)
{
    return form >= ZIP_STORED ? build_zip(form, members) : compress_as(form, build_tar(members));
}
