/* What downloaders keep beside a pack: Git's index, the Hub's refs, trees and metadata, Ollama's manifests.
 */
#include "formats/source/discover.h"
#include "tests/fuzz/entry.h"

#define ID "0123456789abcdef0123456789abcdef01234567"
#define SHA256 ID "0123456789abcdef01234567"
#define TENSORS "\n@@ %s tensors\nw F32 3 5\n"

/* Two entries, and a checksum of zeros, which is not checked. */
static struct bytes git_index(unsigned version)
{
    static const char *const names[] = {"model.json", "model.safetensors"};
    struct bytes index = copy_bytes("DIRC", 4);
    add_number(&index, 4, version, true);
    add_number(&index, 4, COUNT(names), true);
    for (size_t i = 0; i < COUNT(names); i++) {
        size_t start = index.size;
        add_bytes(&index, NULL, 24);
        add_number(&index, 4, 0100644, true);
        add_bytes(&index, NULL, 32);
        add_number(&index, 2, strlen(names[i]) | (version == 3 ? 0x4000 : 0), true);
        add_bytes(&index, NULL, version == 3 ? 2 : 0);
        if (version == 4)
            add_number(&index, 1, i ? strlen("json") : 0, true);
        add_text(&index, "%s", names[i] + (version == 4 && i ? strlen("model.") : 0));
        add_bytes(&index, NULL, version == 4 ? 1 : 8 - (index.size - start) % 8);
    }
    add_bytes(&index, NULL, 20);
    return index;
}

void write_seeds(void)
{
    for (unsigned version = 2; version <= 4; version++) {
        struct bytes clone = {0};
        add_text(&clone, TENSORS, "model.safetensors");
        put_text(&clone, ".gitattributes", "*.safetensors filter=lfs");
        put_bytes(&clone, ".git/index", 0, git_index(version));
        save_seed(clone);
    }
    struct bytes local = {0};
    add_text(&local, TENSORS, "model.safetensors");
    put_text(&local, ".cache/huggingface/download/model.safetensors.metadata",
             ID "\n" SHA256 "\n1700000000.5\n");
    save_seed(local);

    struct bytes entry = {0};
    add_text(&entry, TENSORS, "snapshots/c/model.safetensors");
    put_text(&entry, "refs/main", "c");
    put_text(&entry, "trees/c.json",
             "{\"files\": {\"model.safetensors\": {\"lfs_sha256\": \"" SHA256 "\"}}}");
    save_seed(entry);

    struct bytes store = {0};
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "w", "F32", SHAPE(3, 5));
    write_gguf("blob", &gguf);
    put_bytes(&store, "blobs/sha256-" SHA256, 0, read_file("blob"));
    put_text(
        &store, "manifests/host/library/m/1b",
        "{\"layers\": [{\"mediaType\": \"application/vnd.ollama.image.model\", \"digest\": \"sha256:" SHA256
        "\"}]}");
    save_seed(store);
}

bool run_entry(void)
{
    struct opened *opened = open_pack("pack");
    bool has_record = opened->ok && opened->pack.origin->records[0].kind != PT_RECORD_NONE;
    if (goes_deep(opened))
        judge(pt_verify_pack(&opened->pack, &opened->run, NULL, &opened->proof), opened);
    pt_found_packs found = {0};
    pt_discover_packs("pack", &found, &opened->pack.arena);
    for (size_t i = 0; i < found.count; i++)
        insist(*found.items[i].name && !strchr(found.items[i].name, '/'), "an output's name is one component",
               opened);
    free(found.items);
    return has_record;
}
