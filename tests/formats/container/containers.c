#include "tests/formats/container/containers.h"

#include <xxhash.h>
#include <zlib.h>

#include "tests/support/command.h"
#include "tests/support/safetensors.h"

enum { LEAF = 16384, PAGE = 4096, DIGEST = 16 };

struct entries *read_entries(const char *path)
{
    struct bytes file = read_file(path);
    uint64_t length = load_number(file.data, 8);
    cJSON *header = cJSON_ParseWithLength((const char *)file.data + 8, length);
    expect(header);
    struct entries *entries = scratch_alloc(sizeof *entries);
    for (const cJSON *member = header->child->next; member; member = member->next) {
        expect(entries->count < COUNT(entries->items));
        uint64_t begin = 8 + length + (uint64_t)cJSON_GetNumberValue(json_at(member, "data_offsets.0"));
        uint64_t end = 8 + length + (uint64_t)cJSON_GetNumberValue(json_at(member, "data_offsets.1"));
        entries->items[entries->count++] = (struct entry){text("%s", member->string),
                                                          text("%s", json_text(member, "dtype")),
                                                          json_text(member, "shape"),
                                                          begin,
                                                          {file.data + begin, end - begin, 0}};
    }
    cJSON_Delete(header);
    return entries;
}

const struct entry *find_entry(const struct entries *entries, const char *name)
{
    for (size_t i = 0; i < entries->count; i++) {
        if (strcmp(entries->items[i].name, name) == 0)
            return &entries->items[i];
    }
    fail_at(HERE, "the container has no entry %s", name);
}

static struct bytes stored(XXH128_hash_t digest)
{
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, digest);
    return copy_bytes(canonical.digest, DIGEST);
}

struct bytes hash(struct bytes bytes)
{
    return stored(XXH3_128bits(bytes.data, bytes.size));
}

struct bytes leaf_sum(struct bytes bytes)
{
    XXH128_hash_t sum = {0};
    for (size_t at = 0; at < bytes.size; at += LEAF) {
        size_t size = bytes.size - at < LEAF ? bytes.size - at : LEAF;
        XXH128_hash_t leaf = XXH3_128bits_withSeed(bytes.data + at, size, at / LEAF);
        sum.high64 += leaf.high64 + __builtin_add_overflow(sum.low64, leaf.low64, &sum.low64);
    }
    return stored(sum);
}

const char *hex(struct bytes bytes)
{
    struct bytes digits = {0};
    for (size_t i = 0; i < bytes.size; i++)
        add_text(&digits, "%02x", bytes.data[i]);
    return (const char *)digits.data;
}

static void join(struct bytes *to, struct bytes more)
{
    add_bytes(to, more.data, more.size);
}

struct bytes tensor_digest(const struct tensor *tensor, bool transposed)
{
    const char *words[] = {tensor->name, tensor->type->in_safetensors ? "plain" : "ggml", tensor->type->name,
                           transposed ? "transposed" : ""};
    struct bytes record = {0};
    for (size_t i = 0; i < COUNT(words); i++)
        add_bytes(&record, words[i], strlen(words[i]) + 1);
    add_number(&record, 8, tensor->shape.rank, false);
    for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
        add_number(&record, 8, tensor->shape.dims[axis], false);
    join(&record, leaf_sum((struct bytes){tensor->data, tensor->size, 0}));
    return hash(record);
}

struct bytes deflated(const char *manifest)
{
    uLongf size = compressBound(strlen(manifest));
    struct bytes stream = copy_bytes(NULL, size);
    expect(compress2(stream.data, &size, (const Bytef *)manifest, strlen(manifest), Z_BEST_SPEED) == Z_OK);
    stream.size = size;
    return stream;
}

static void add_reserved(struct model *entries, const struct draft *draft, const char *name,
                         struct bytes bytes)
{
    if (!draft->omitted || strcmp(name, draft->omitted) != 0)
        append_tensor(entries,
                      (struct tensor){name, find_type("U8"), SHAPE(bytes.size), bytes.data, bytes.size});
}

void write_sealed(const char *path, const struct draft *draft)
{
    struct model entries = model_part(&draft->planes, 0, 1);
    add_reserved(&entries, draft, "packtool.manifest", draft->manifest);
    add_reserved(&entries, draft, "packtool.residue", draft->residue);
    add_reserved(&entries, draft, "packtool.residue.map", draft->map);
    size_t table_size = draft->plane_digests.size + 8 * DIGEST;
    if (draft->entry_after_table)
        add_reserved(&entries, draft, "packtool.digests", copy_bytes(NULL, table_size));
    add_reserved(&entries, draft, draft->entry_after_table ? "after" : "packtool.digests",
                 copy_bytes(NULL, table_size));

    const char *json =
        replaced(safetensors_header(&entries), "{\"__metadata__\":{",
                 draft->start ? draft->start : "{\"__metadata__\":{\"packtool.version\":\"1\",");
    json = text("%s%*s", json, (int)(-(8 + strlen(json)) % PAGE), "");
    write_safetensors_with_header(path, json, &entries);

    struct bytes table = {0};
    join(&table, draft->plane_digests);
    join(&table, draft->content_id);
    join(&table, hash(copy_bytes("", 0)));
    join(&table, leaf_sum(draft->manifest));
    join(&table, leaf_sum(draft->map));
    join(&table, leaf_sum(draft->residue));
    join(&table, leaf_sum(copy_bytes(read_file(path).data, 8 + strlen(json))));
    join(&table, leaf_sum(table));
    add_bytes(&table, "\x70\x61\x63\x6b\x74\x6f\x6f\x6c\x00\x89\x0d\x0a\x1a\x65\x6e\x64", DIGEST);
    patch_file(path, file_size(path) - table.size, table.data, table.size);
}
