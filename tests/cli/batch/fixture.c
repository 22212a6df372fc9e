#include "tests/cli/batch/fixture.h"

#include <fcntl.h>
#include <sys/stat.h>

void write_llama(const char *folder, unsigned seed)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    model.tensors[0].data[0] = (uint8_t)seed;
    write_pack(folder, &model, 1);
    write_text(text("%s/tokenizer_config.json", folder), "{\"model_max_length\": 64}");
}

void write_plain(const char *folder, uint64_t values)
{
    struct model model = {0};
    add_tensor(&model, "w", "F16", SHAPE(values));
    write_pack(folder, &model, 1);
}

void write_plain_gguf(const char *path, uint64_t values)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "w", "F16", SHAPE(values));
    write_gguf(path, &gguf);
}

static struct stat status_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        die("cannot examine %s", path);
    return status;
}

void change_weight(const char *file)
{
    struct stat status = status_of(file);
    flip_bits(file, file_size(file) - 4, 1);
    if (utimensat(AT_FDCWD, file, (struct timespec[]){status.st_atim, status.st_mtim}, 0) != 0)
        die("cannot set the times of %s", file);
}

void copy_in_place(const char *path)
{
    write_file("copy", read_file(path));
    move_file("copy", path);
}

uint64_t inode_of(const char *path)
{
    return status_of(path).st_ino;
}

const char *each_pack(const struct command *command, const char *key)
{
    struct bytes joined = copy_bytes("", 0);
    for (const cJSON *pack = json_at(command->json, "packs.0"); pack; pack = pack->next) {
        const char *value = json_text(pack, key);
        add_text(&joined, "%s%s", joined.size ? " " : "", value ? value : "-");
    }
    return (const char *)joined.data;
}

const char *outputs_in(const char *folder)
{
    struct bytes joined = copy_bytes("", 0);
    char *rest = list_files(folder);
    for (const char *name = strsep(&rest, " "); name; name = strsep(&rest, " ")) {
        if (*name != '.')
            add_text(&joined, "%s%s", joined.size ? " " : "", name);
    }
    return (const char *)joined.data;
}
