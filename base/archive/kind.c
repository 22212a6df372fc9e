#include "base/archive/kind.h"

#include "base/archive/zip_record.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"

enum { TAR_SUM_AT = 148, TAR_SUM_BYTES = 8, TAR_MAGIC_AT = 257, ZIP_LAST_METHOD = 99 };

/* A safetensors file starts with its header's length, which can spell the magic of zip or gzip. */
static bool is_safetensors(const uint8_t *head)
{
    return pt_load_le(head + 4, 4) == 0 && head[8] && strchr("{ \t\r\n", head[8]);
}

/* The oldest tar has a checksum and no magic; a damaged one has a magic and no checksum. */
static bool is_tar(const uint8_t *head)
{
    if (memcmp(head + TAR_MAGIC_AT, "ustar\00000", 8) == 0 || memcmp(head + TAR_MAGIC_AT, "ustar  ", 8) == 0)
        return true;
    unsigned long sum = ' ' * TAR_SUM_BYTES;
    for (size_t i = 0; i < PT_TAR_BLOCK; i++)
        sum += i < TAR_SUM_AT || i >= TAR_SUM_AT + TAR_SUM_BYTES ? head[i] : 0;
    char field[TAR_SUM_BYTES + 1] = {0};
    memcpy(field, head + TAR_SUM_AT, TAR_SUM_BYTES);
    return strtoul(field, NULL, 8) == sum;
}

/* torch.save() pads each record with an extra field "FB", which no archiver writes. */
static bool is_zip_of_files(const uint8_t *head, uint64_t size)
{
    size_t name_end = PT_ZIP_RECORD_BYTES + pt_load_le(head + PT_ZIP_NAME_LENGTH_AT, 2);
    if (size < PT_ZIP_RECORD_BYTES || pt_load_le(head + PT_ZIP_METHOD_AT, 2) > ZIP_LAST_METHOD)
        return false;
    return name_end + 2 > PT_TAR_BLOCK || pt_load_le(head + PT_ZIP_EXTRA_LENGTH_AT, 2) < 4 ||
           memcmp(head + name_end, "FB", 2) != 0;
}

static const struct pt_archive_kind *kind_of(const uint8_t *head, uint64_t size)
{
#define MAGIC(bytes) bytes, sizeof(bytes) - 1
    static const struct {
        const char *magic;
        size_t length;
        struct pt_archive_kind kind;
    } signs[] = {
        {MAGIC("\x1F\x8B\x08"), {PT_ARCHIVE_GZIP, "gzip"}},
        {MAGIC("\xFD\x37zXZ\0"), {PT_ARCHIVE_XZ, "xz"}},
        {MAGIC("\x28\xB5\x2F\xFD"), {PT_ARCHIVE_ZSTD, "zstd"}},
        {MAGIC("\x50\x2A\x4D\x18"), {PT_ARCHIVE_ZSTD, "zstd"}}, /* pzstd's skippable frame */
        {MAGIC("PK\x07\x08"), {PT_ARCHIVE_FOREIGN, "split zip"}},
        {MAGIC("\x04\x22\x4D\x18"), {PT_ARCHIVE_FOREIGN, "LZ4"}},
        {MAGIC("7z\xBC\xAF\x27\x1C"), {PT_ARCHIVE_FOREIGN, "7-Zip"}},
        {MAGIC("Rar!\x1A\x07"), {PT_ARCHIVE_FOREIGN, "RAR"}},
    };
#undef MAGIC
    static const struct pt_archive_kind tar = {PT_ARCHIVE_TAR, "tar"}, zip = {PT_ARCHIVE_ZIP, "zip"};
    static const struct pt_archive_kind bzip2 = {PT_ARCHIVE_FOREIGN, "bzip2"};
    if (is_safetensors(head))
        return NULL;
    if (memcmp(head, "BZh", 3) == 0 && memcmp(head + 4, "1AY&SY", 6) == 0) /* with the level between */
        return &bzip2;
    if (memcmp(head, PT_ZIP_RECORD_MAGIC, 4) == 0)
        return is_zip_of_files(head, size) ? &zip : NULL;
    for (size_t i = 0; i < PT_COUNT(signs); i++) {
        if (size >= signs[i].length && memcmp(head, signs[i].magic, signs[i].length) == 0)
            return &signs[i].kind;
    }
    return is_tar(head) ? &tar : NULL;
}

bool pt_find_archive_kind(const struct pt_file *file, const struct pt_archive_kind **kind,
                          struct pt_findings *findings)
{
    uint8_t head[PT_TAR_BLOCK] = {0};
    bool ok = pt_file_read(file, 0, head, PT_MIN(file->size, sizeof head), findings);
    *kind = ok ? kind_of(head, file->size) : NULL;
    /* One of torch's that was zipped again has only its name to show for it. */
    if (*kind && (*kind)->form == PT_ARCHIVE_ZIP &&
        pt_matches_any(file->name, PT_PATTERNS("*_model*.bin", "*.pt", "*.pth")))
        *kind = NULL;
    return ok;
}
