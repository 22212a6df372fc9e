#include "tests/pipeline/open/downloads.h"

#include <time.h>

#include "tests/support/digest.h"

struct model write_llama(const char *folder, size_t shards)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack(folder, &model, shards);
    return model;
}

void write_llama_gguf(const char *path, uint64_t layers)
{
    struct design design = tiny_design("llama");
    design.layers = layers;
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_gguf(path, &gguf);
}

const char *sha256_of(const char *path)
{
    return sha256_of_bytes(read_file(path));
}

const char *etag_of(const char *path)
{
    if (!pt_ends_with(path, ".json"))
        return sha256_of(path);
    struct bytes content = read_file(path);
    struct bytes blob = {0};
    add_text(&blob, "blob %zu", content.size);
    add_bytes(&blob, NULL, 1);
    add_bytes(&blob, content.data, content.size);
    return sha1_of_bytes(blob);
}

void add_snapshot(const char *entry, const char *commit, const char *folder)
{
    char *names = list_files(folder);
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " ")) {
        const char *path = text("%s/%s", folder, name);
        copy_file(path, text("%s/blobs/%s", entry, etag_of(path)));
        make_link(text("%s../../blobs/%s", strchr(name, '/') ? "../" : "", etag_of(path)),
                  text("%s/snapshots/%s/%s", entry, commit, name));
    }
    write_text(text("%s/refs/main", entry), commit);
}

void record_local_dir(const char *folder)
{
    char *names = list_files(folder);
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
        write_text(text("%s/.cache/huggingface/download/%s.metadata", folder, name),
                   text(COMMIT "\n%s\n%lld.25\n", etag_of(text("%s/%s", folder, name)),
                        (long long)time(NULL) + 600));
}

const char *add_to_ollama(const char *store, const char *name, const char *path)
{
    const char *blob = text("%s/blobs/sha256-%s", store, sha256_of(path));
    copy_file(path, blob);
    write_text(text("%s/manifests/host/%s", store, name),
               text("{\"layers\": [{\"mediaType\": \"application/vnd.ollama.image.template\", \"digest\": "
                    "\"sha256:%s\"},"
                    "{\"mediaType\": \"application/vnd.ollama.image.model\", \"digest\": \"sha256:%s\"}]}",
                    repeated("a", 64), sha256_of(path)));
    return blob;
}

void flip_a_weight(const char *path)
{
    flip_bits(path, file_size(path) - 4, 1);
}

const char *origins_of(const struct outcome *outcome)
{
    struct bytes list = {0};
    for (size_t i = 0; outcome->proof.origin.files && i < outcome->pack.map.files.count; i++)
        add_text(&list, "%s%s=%s", i ? " " : "", outcome->pack.map.files.items[i].name,
                 pt_origin_status_name(outcome->proof.origin.files[i].status));
    return (const char *)list.data;
}
