#include "tests/faults/writers.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/faults/samples.h"
#include "tests/support/lora.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define SHARD "hf/model-00002-of-00002.safetensors"
#define PART "gguf/m-00002-of-00002.gguf"
#define HEAD "lm_head.weight"

static char split_size[24]; /* that makes two parts */
static bool large;

static const struct writer writers[] = {
    {"import of safetensors", "hf", SHARD, "m.pack", ONE_FILE, {"import"}},
    {"import of GGUF", "gguf", PART, "m.pack", ONE_FILE, {"import"}},
    {"restore", "m.pack", "m.pack", "m", FOLDER, {"restore"}},
    {"export to GGUF", "hf", SHARD, "m.gguf", ONE_FILE, {"export", "--to", "gguf", "--adapter", "in/lora"}},
    {"split export",
     "m.pack",
     "m.pack",
     "m.gguf",
     FILES_BESIDE,
     {"export", "--to", "gguf", "--split-size", split_size}},
    {"export to safetensors", "gguf", PART, "m", FOLDER, {"export", "--to", "safetensors"}},
    {"dump", "hf", SHARD, "w.npy", ONE_FILE, {"dump", HEAD}},
    {"golden",
     "hf",
     SHARD,
     "v.safetensors",
     ONE_FILE,
     {"golden", "linear", "--tensor", HEAD, "--length", "2"}},
};

/* Two models of one shape, each of whose weight files differs from the other's. */
static void write_sources(const char *folder, bool other)
{
    struct model model = family_sample("llama");
    if (large) {
        struct shape shape = SHAPE(12000, find_tensor(&model, HEAD)->shape.dims[1]);
        reshape_tensor(&model, HEAD, shape);
        reshape_tensor(&model, "model.embed_tokens.weight", shape);
        set_config(&model, "vocab_size", "12000");
        set_config(&model, "eos_token_id", "6");
    }
    struct lora lora = begin_lora(&model);
    set_config(&lora.adapter, "use_dora", "true");
    adapt(&lora, (struct lora_module){"model.layers.0.self_attn.q_proj", .is_dora = true});
    save_whole(&lora, "model.norm.weight", "model.norm.weight",
               find_tensor(&model, "model.norm.weight")->shape);
    write_lora(text("%s/lora", folder), &lora);
    snprintf(split_size, sizeof split_size, "%" PRIu64 "K", model_bytes(&model) * 3 / 4000);
    for (size_t i = 0; other && i < model.count; i++)
        model.tensors[i].data[0] ^= 1;
    set_config(&model, "max_position_embeddings", other ? "64" : "32");
    const char *hf = text("%s/hf", folder);
    write_pack(hf, &model, 2);
    write_tokenizer_sample(hf, 2); /* with a subfolder */
    make_folder(text("%s/gguf", folder));
    expect_clean(import(hf, text("%s/m.pack", folder)));
    expect_exit(packtool("export", hf, "--to", "gguf", "--split-size", split_size, "-o",
                         text("%s/gguf/m.gguf", folder)),
                0);
    expect(exists(text("%s/" PART, folder)));
}

static const char *const *command_of(const struct writer *writer, const char *folder, bool force)
{
    const char **words = scratch_alloc((COUNT(writer->arguments) + 8) * sizeof *words);
    size_t count = 0;
    words[count++] = writer->arguments[0];
    words[count++] = text("%s/%s", folder, writer->source);
    for (const char *const *argument = writer->arguments + 1; *argument; argument++)
        words[count++] = *argument;
    words[count++] = "-o";
    words[count++] = text("out/%s", writer->output);
    words[count++] = "--threads";
    words[count++] = large ? "3" : "1";
    words[count] = force ? "--force" : NULL;
    return words;
}

static struct state state_after(const char *const *arguments, struct state before)
{
    put_state("out", before);
    expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0);
    return state_of("out");
}

static struct scene set_scene(const struct writer *writer, enum start start)
{
    bool force = start == EARLIER_OUTPUT;
    struct scene scene = {writer, start, .arguments = command_of(writer, "in", force),
                          .rival = command_of(writer, "other", force)};
    remove_tree("out");
    write_text("out/mine", "no part of any output");
    if (start != NOTHING && writer->kind == FOLDER)
        make_folder(text("out/%s", writer->output));
    if (force && writer->kind == FOLDER)
        write_text(text("out/%s/mine", writer->output), "nor this");
    scene.before = state_of("out");
    scene.rivals = state_after(scene.rival, scene.before);
    scene.before = force ? scene.rivals : scene.before;
    scene.after = state_after(scene.arguments, scene.before);
    expect(!same_state(scene.after, scene.rivals));
    return scene;
}

static void name_scene(const struct scene *scene, const char *more)
{
    static const char *const starts[] = {"", " over an earlier output", " into an empty folder"};
    name_row("%s%s%s%s", scene->writer->name, starts[scene->start],
             scene->old_system ? " on an old system" : "", more);
}

void for_each_scene(unsigned more, void (*visit)(const struct scene *scene))
{
    large = more & LARGE;
    write_sources("in", false);
    write_sources("other", true);
    unsigned kinds_seen = 0;
    for (const struct writer *writer = writers; writer < writers + COUNT(writers); writer++) {
        bool first = !(kinds_seen & 1U << writer->kind);
        kinds_seen |= 1U << writer->kind;
        enum start last = first && writer->kind == FOLDER ? EMPTY_FOLDER : EARLIER_OUTPUT;
        last = more & EVERY_START ? last : NOTHING;
        for (enum start start = NOTHING; start <= last; start++) {
            const void *mark = scratch_mark();
            name_row("%s", writer->name);
            struct scene scene = set_scene(writer, start);
            for (int old = 0; old <= (first && more & OLD_SYSTEMS); old++) {
                scene.old_system = old;
                name_scene(&scene, "");
                put_state("out", scene.before);
                visit(&scene);
            }
            scratch_release(mark);
        }
    }
}

void strike_each_call(const struct scene *scene, struct fault fault,
                      void (*judge)(const struct scene *scene, const struct trial *trial))
{
    fault.old_system = scene->old_system;
    for (bool struck = true; struck; fault.number++) {
        const void *mark = scratch_mark();
        name_scene(scene, text(", call %ld", fault.number));
        if (!same_state(state_of("out"), scene->before))
            put_state("out", scene->before);
        struct trial trial = run_with_fault(scene->arguments, fault);
        expect(!trial.named_unsynced);
        struck = trial.struck;
        if (struck) {
            judge(scene, &trial);
        } else {
            expect(fault.number > 0);
            expect_status(&trial, 0, "");
            expect_state(scene->after, &trial);
        }
        scratch_release(mark);
    }
}

static const char *name_at(struct state state, size_t index)
{
    char *names = text("%s", state.files);
    while (index-- > 0)
        strsep(&names, " ");
    return strsep(&names, " ");
}

struct state state_of(const char *folder)
{
    struct state state = {list_files(folder), NULL, 0};
    state.contents = scratch_alloc(strlen(state.files) * sizeof *state.contents);
    char *names = text("%s", state.files);
    for (const char *name = strsep(&names, " "); name && *name; name = strsep(&names, " "))
        state.contents[state.count++] =
            name[strlen(name) - 1] == '/' ? copy_bytes("", 0) : read_file(text("%s/%s", folder, name));
    return state;
}

struct state visible(struct state state)
{
    struct state kept = {"", scratch_alloc(state.count * sizeof *kept.contents), 0};
    for (size_t i = 0; i < state.count; i++) {
        const char *name = name_at(state, i);
        if (strstr(name, ".packtool-") || strstr(name, ".guard") || name[strlen(name) - 1] == '/')
            continue;
        kept.files = text("%s%s%s", kept.files, kept.count ? " " : "", name);
        kept.contents[kept.count++] = state.contents[i];
    }
    return kept;
}

struct state one_file(struct state state, size_t index)
{
    return (struct state){name_at(state, index), &state.contents[index], 1};
}

static bool same_bytes(struct bytes a, struct bytes b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

bool is_part_of(struct state part, struct state whole)
{
    size_t at = 0;
    for (size_t i = 0; i < part.count; i++) {
        while (at < whole.count && strcmp(name_at(whole, at), name_at(part, i)) != 0)
            at++;
        if (at == whole.count || !same_bytes(part.contents[i], whole.contents[at]))
            return false;
    }
    return true;
}

bool same_state(struct state a, struct state b)
{
    bool same = strcmp(a.files, b.files) == 0;
    for (size_t i = 0; same && i < a.count; i++)
        same = same_bytes(a.contents[i], b.contents[i]);
    return same;
}

void put_state(const char *folder, struct state state)
{
    remove_tree(folder);
    make_folder(folder);
    for (size_t i = 0; i < state.count; i++) {
        const char *path = text("%s/%s", folder, name_at(state, i));
        if (path[strlen(path) - 1] == '/')
            make_folder(path);
        else
            write_file(path, state.contents[i]);
    }
}

void check_state(struct place place, struct state expected, const struct trial *trial)
{
    struct state found = state_of("out");
    if (!same_state(found, expected))
        fail_at(place, "after status %d there is \"%s\", not the expected bytes of \"%s\"\n%.3000s",
                trial->status, found.files, expected.files, trial->report);
}

void need_nameless_files(void)
{
    int fd = open(".", O_TMPFILE | O_WRONLY, 0600);
    if (fd < 0 || close(fd) != 0 || !exists("/proc/self/fd")) {
        print_message("# the temporary folder has no nameless files, or /proc is not mounted\n");
        skip();
    }
}
