#include "tests/faults/repairs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#define TOKENIZER "{\"model\": {\"type\": \"BPE\", \"vocab\": {}, \"merges\": []}}\n"
#define TEMPLATE "{% if a %}a{% endif %}{% if b %}<think>{% endif %}"

const char *published_commit;

void copy_folder(const char *from, const char *to)
{
    char *names = list_files(from);
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
        copy_file(text("%s/%s", from, name), text("%s/%s", to, name));
}

void publish(void)
{
    struct model model = {0};
    add_tensor(&model, "a", "F32", SHAPE(500, 600));
    add_tensor(&model, "b", "F32", SHAPE(130, 700));
    set_config(&model, "layers", "2");
    write_pack("pack", &model, 2);
    write_text("pack/tokenizer.json", TOKENIZER);
    write_text("pack/chat_template.jinja", TEMPLATE);
    copy_folder("pack", "all");
    write_text("all/vocab.json", "{}");
    write_text("all/README.md", "A model.\nOf ours.\n");
    write_safetensors("all/model.fp16.safetensors", &model);
    write_text("all/onnx/config.json", "{}");
    write_text("all/onnx/model.onnx", "\x08\x01");
    start_hub();
    published_commit = hub_publish("org/name", "all", "");
}

void publish_more(void)
{
    publish();
    write_text("all/run.sh", "#!/bin/sh\nserve --temperature 0.6\n");
    write_text("all/modeling_z.py", "import torch\nclass Z: pass\n");
    write_file("all/table.dat", copy_bytes("\0\1\2\3\4\5\6\7", 8));
    published_commit = hub_publish("org/name", "all", "");
}

void publish_quantisations(void)
{
    write_llama_gguf("all/m-Q4.gguf", 1);
    write_llama_gguf("all/m-Q5.gguf", 1);
    flip_a_weight("all/m-Q5.gguf");
    write_llama_gguf("all/large/m-Q8.gguf", 3);
    write_text("all/config.json", "{\"model_type\": \"llama\"}");
    write_text("all/.gitattributes", "*.gguf filter=lfs\n");
    start_hub();
    published_commit = hub_publish("org/name", "all", "");
}

void begin(const char *row)
{
    name_row("%s", row);
    remove_tree("own");
    remove_tree("hf-home");
    hub_clear();
}

void begin_copy(const char *row)
{
    begin(row);
    copy_folder("pack", "own");
}

const char *hub_digest(const char *name)
{
    if (pt_ends_with(name, ".safetensors"))
        return sha256_of(text("pack/%s", name));
    copy_file(text("pack/%s", name), "as.json");
    return etag_of("as.json");
}

const char *blob(const char *name)
{
    return text(CACHED "/blobs/%s", hub_digest(name));
}

const char *snapshot(const char *name)
{
    return text(CACHED "/snapshots/%s/%s", published_commit, name);
}

void begin_cache(const char *row)
{
    begin(row);
    char *names = list_files("pack");
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " ")) {
        copy_file(text("pack/%s", name), blob(name));
        make_link(text("../../blobs/%s", hub_digest(name)), snapshot(name));
    }
    write_text(CACHED "/refs/main", published_commit);
}

void begin_local_dir(const char *row)
{
    begin_copy(row);
    char *names = list_files("pack");
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
        write_text(text(RECORDS "%s.metadata", name),
                   text("%s\n%s\n%lld.5\n", published_commit, hub_digest(name), (long long)time(NULL) + 60));
}

void make_clone(const char *url)
{
    write_text("own/.git/config", text("[remote \"origin\"]\n\turl = %s\n", url));
    write_text("own/.git/HEAD", "ref: refs/heads/main\n");
    write_text("own/.git/packed-refs", text("# pack-refs\n%s refs/heads/main\n", published_commit));
}

void write_pointer(const char *path, const char *real)
{
    write_text(path, text("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %" PRIu64 "\n",
                          sha256_of(real), file_size(real)));
}

void cut(const char *path, uint64_t lost)
{
    resize_file(path, file_size(path) - lost);
}

void train(const char *path)
{
    struct bytes bytes = read_file(path);
    for (size_t at = bytes.size - 4; at > 1000; at -= 4)
        bytes.data[at] ^= 1;
    write_file(path, bytes);
}

void postdate(const char *path)
{
    struct timespec later = {.tv_sec = time(NULL) + 600};
    expect(utimensat(AT_FDCWD, path, (struct timespec[]){later, later}, 0) == 0);
}

void lose_tail(void)
{
    cut("own/" FIRST, LOST_TAIL);
}

void lose_shard(void)
{
    remove_tree("own/" SECOND);
}

static const char *faults_of(const struct command *command)
{
    struct bytes list = copy_bytes("", 0);
    const cJSON *finding = NULL;
    cJSON_ArrayForEach (finding, json_at(command->json, "findings")) {
        if (!pt_equal(json_text(finding, "severity"), "note"))
            add_text(&list, "%s%s %s %s", list.size ? "; " : "", json_text(finding, "severity"),
                     json_text(finding, "code"), json_text(finding, "file"));
    }
    return list.size ? (const char *)list.data : "";
}

struct command *check_report(struct place place, struct command *command, int status, const char *faults)
{
    check_exit(place, command, status);
    check_text(place, faults_of(command), faults);
    return command;
}
