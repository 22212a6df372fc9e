#include "tests/faults/download_samples.h"

#include <stdlib.h>

#include "tests/faults/samples.h"
#include "tests/pipeline/open/downloads.h"

#define HUB_ENTRY "pack/models--org--name"

/* All zeros, as a fuzzer's seed keeps only the header. */
static struct model tiny_model(void)
{
    struct model model = {.hollow = true};
    add_tensor(&model, "a", "I32", SHAPE(2, 3));
    add_tensor(&model, "b", "F16", SHAPE(5));
    set_config(&model, "model_type", "\"other\"");
    return model;
}

void write_tiny_pack(const char *folder)
{
    struct model model = tiny_model();
    write_pack(folder, &model, 1);
}

static void write_tree(void)
{
    const char *snapshot = HUB_ENTRY "/snapshots/" COMMIT;
    write_tiny_pack(snapshot);
    write_text(HUB_ENTRY "/refs/main", COMMIT);
    write_text(
        HUB_ENTRY "/trees/" COMMIT ".json",
        quoted(text("{'files':{'config.json':{'blob_id':'%s'},'" WEIGHTS "':{'lfs_sha256':'%s'}}}",
                    etag_of(text("%s/config.json", snapshot)), etag_of(text("%s/" WEIGHTS, snapshot)))));
}

/* `earlier` is the name of the entry before it. */
static void add_index_entry(struct bytes *index, unsigned version, const char *earlier, const char *name,
                            const char *id)
{
    size_t start = index->size;
    add_bytes(index, NULL, 24);
    add_number(index, 4, 0100644, true);
    add_bytes(index, NULL, 12);
    for (; *id; id += 2)
        add_number(index, 1, strtoul((char[]){id[0], id[1], 0}, NULL, 16), true);
    add_number(index, 2, strlen(name) | (version == 3 ? 0x4000 : 0), true);
    add_bytes(index, NULL, version == 3 ? 2 : 0); /* the flags that 0x4000 announces */
    if (version == 4)
        add_number(index, 1, strlen(earlier), true);
    add_bytes(index, name, strlen(name) + 1);
    if (version < 4)
        add_bytes(index, NULL, (8 - (index->size - start) % 8) % 8);
}

/* Git may leave an index's checksum zero, and so mutation keeps it right. */
static void write_index_of_clone(unsigned version)
{
    write_text("pointer.json",
               text("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %" PRIu64 "\n",
                    sha256_of("pack/" WEIGHTS), file_size("pack/" WEIGHTS)));
    struct bytes index = copy_bytes("DIRC", 4);
    add_number(&index, 4, version, true);
    add_number(&index, 4, 2, true);
    add_index_entry(&index, version, "", "config.json", etag_of("pack/config.json"));
    add_index_entry(&index, version, "config.json", WEIGHTS, etag_of("pointer.json"));
    add_bytes(&index, NULL, 20);
    write_file("pack/.git/index", index);
    write_text("pack/.gitattributes", "*.safetensors filter=lfs\n");
}

static void write_lfs_object(void)
{
    const char *id = sha256_of("pack/" WEIGHTS);
    copy_file("pack/" WEIGHTS, text("pack/.git/lfs/objects/%.2s/%.2s/%s", id, id + 2, id));
}

static void write_ollama_store(void)
{
    struct gguf gguf = {.model = tiny_model()};
    set_gguf_string(&gguf, "general.architecture", "other");
    write_gguf("blob", &gguf);
    add_to_ollama("pack", "library/m/latest", "blob");
}

void write_download_sample(enum download kind)
{
    if (kind >= LOCAL_DIR && kind < OLLAMA)
        write_tiny_pack("pack");
    switch (kind) {
    case HUB_CACHE:
        write_tiny_pack("plain");
        add_snapshot(HUB_ENTRY, COMMIT, "plain");
        break;
    case HUB_CACHE_WITHOUT_LINKS:
        write_tree();
        break;
    case LOCAL_DIR:
        record_local_dir("pack");
        break;
    case GIT_INDEX_2:
    case GIT_INDEX_3:
    case GIT_INDEX_4:
        write_index_of_clone(2 + kind - GIT_INDEX_2);
        break;
    case GIT_OBJECTS:
        write_lfs_object();
        break;
    default:
        write_ollama_store();
    }
}
