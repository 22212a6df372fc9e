/* `verify --against`, `repair`, and the advice that names it, against the mock Hub. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/faults/inject.h"
#include "tests/pipeline/open/downloads.h"
#include "tests/support/hub.h"

#define HUB "hf://org/name"
#define FIRST "model-00001-of-00002.safetensors"
#define SECOND "model-00002-of-00002.safetensors"
#define CACHED "hf-home/hub/models--org--name"
#define RECORDS "own/.cache/huggingface/download/"
#define TOKENIZER "{\"model\": {\"type\": \"BPE\", \"vocab\": {}, \"merges\": []}}\n"
#define TEMPLATE "{% if a %}a{% endif %}{% if b %}<think>{% endif %}"

enum { ROW_BYTES = 4 * 600, HOLE_AT = 100001, HOLE_BYTES = 70001, LOST_TAIL = 30011 };

/* A range is fetched in whole blocks. */
enum { ROUNDING = 2 * 4096 };

#define expect_fetched(file, lost, ranges) \
    expect(hub_fetched(file) >= (lost) && hub_fetched(file) <= (lost) + (uint64_t)ROUNDING * (ranges))

static const char *commit;

static void copy_file(const char *from, const char *to)
{
    write_file(to, read_file(from));
}

static void copy_folder(const char *from, const char *to)
{
    char *names = list_files(from);
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
        copy_file(text("%s/%s", from, name), text("%s/%s", to, name));
}

/* "pack" is what a user would download, and the repository has other weights too. */
static void publish(void)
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
    commit = hub_publish("org/name", "all", "");
}

static void publish_quantisations(void)
{
    write_llama_gguf("all/m-Q4.gguf", 1);
    write_llama_gguf("all/m-Q5.gguf", 1);
    flip_a_weight("all/m-Q5.gguf");
    write_llama_gguf("all/large/m-Q8.gguf", 3);
    write_text("all/config.json", "{\"model_type\": \"llama\"}");
    write_text("all/.gitattributes", "*.gguf filter=lfs\n");
    start_hub();
    commit = hub_publish("org/name", "all", "");
}

static void begin(const char *row)
{
    name_row("%s", row);
    remove_tree("own");
    remove_tree("hf-home");
    hub_clear();
}

static void begin_copy(const char *row)
{
    begin(row);
    copy_folder("pack", "own");
}

static const char *digest_of(const char *name)
{
    if (pt_ends_with(name, ".safetensors"))
        return sha256_of(text("pack/%s", name));
    copy_file(text("pack/%s", name), "as.json");
    return etag_of("as.json");
}

static const char *blob(const char *name)
{
    return text(CACHED "/blobs/%s", digest_of(name));
}

static const char *snapshot(const char *name)
{
    return text(CACHED "/snapshots/%s/%s", commit, name);
}

static void begin_cache(const char *row)
{
    begin(row);
    char *names = list_files("pack");
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " ")) {
        copy_file(text("pack/%s", name), blob(name));
        make_link(text("../../blobs/%s", digest_of(name)), snapshot(name));
    }
    write_text(CACHED "/refs/main", commit);
}

static void begin_local_dir(const char *row)
{
    begin_copy(row);
    char *names = list_files("pack");
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
        write_text(text(RECORDS "%s.metadata", name),
                   text("%s\n%s\n%lld.5\n", commit, digest_of(name), (long long)time(NULL) + 60));
}

static void make_clone(const char *url)
{
    write_text("own/.git/config", text("[remote \"origin\"]\n\turl = %s\n", url));
    write_text("own/.git/HEAD", "ref: refs/heads/main\n");
    write_text("own/.git/packed-refs", text("# pack-refs\n%s refs/heads/main\n", commit));
}

static void write_pointer(const char *path, const char *real)
{
    write_text(path, text("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %" PRIu64 "\n",
                          sha256_of(real), file_size(real)));
}

static void zero(const char *path, uint64_t offset, size_t size)
{
    patch_file(path, offset, scratch_alloc(size), size);
}

static void cut(const char *path, uint64_t lost)
{
    resize_file(path, file_size(path) - lost);
}

static void train(const char *path)
{
    struct bytes bytes = read_file(path);
    for (size_t at = bytes.size - 4; at > 1000; at -= 4)
        bytes.data[at] ^= 1;
    write_file(path, bytes);
}

static void postdate(const char *path)
{
    struct timespec later = {.tv_sec = time(NULL) + 600};
    expect(utimensat(AT_FDCWD, path, (struct timespec[]){later, later}, 0) == 0);
}

static uint64_t data_start(const char *path)
{
    return 8 + load_number(read_file(path).data, 8);
}

/* "error missing-file a; warning ...", without the notes. */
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

static struct command *check_report(struct place place, struct command *command, int status,
                                    const char *faults)
{
    check_exit(place, command, status);
    check_text(place, faults_of(command), faults);
    return command;
}

#define expect_report(status, faults, ...) check_report(HERE, packtool(__VA_ARGS__, "--json"), status, faults)
#define expect_mended(...) expect_report(0, "", "repair", __VA_ARGS__)
#define verify_own(status, faults) expect_report(status, faults, "verify", "own", "--against", HUB)

TEST(a_folder_with_no_record_is_compared_with_the_hub)
{
    publish();
    begin_copy("whole");
    struct command *command = verify_own(0, "");
    expect_json(command, "origin.status", "matched");
    expect_json(command, "origin.files.1.record", "hub");
    expect_json(command, "against.commit", commit);
    expect_json(command, "against.absent.0.name", "README.md");
    expect_json(command, "against.absent.0.needed", "false");
    expect_count(hub_fetched(""), 0);

    flip_a_weight("own/" SECOND);
    expect_report(0, "", "verify", "own");
    command = verify_own(1, "error origin-mismatch " SECOND);
    expect_contains(command->out, "another revision");
    expect_contains(command->out, "Run `packtool repair own --against " HUB "`.");

    begin_copy("missing");
    remove_tree("own/" SECOND);
    remove_tree("own/tokenizer.json");
    remove_tree("own/chat_template.jinja");
    verify_own(1, "error missing-file " SECOND "; warning changed-side-file chat_template.jinja; "
                  "error missing-file tokenizer.json");

    begin_copy("files of the user's");
    write_text("own/notes.txt", "mine");
    write_text("own/added_tokens.json", "{}");
    write_text("own/README.md", "A model.\r\nOf ours.\r\n");
    command =
        verify_own(0, "warning changed-side-file added_tokens.json; warning changed-side-file README.md");
    expect_contains(command->out, "only in its line ends");
    expect_lacks(command->out, "packtool repair");
    expect_report(0, "warning changed-side-file README.md; warning changed-side-file added_tokens.json",
                  "repair", "own", "--against", HUB);
    expect_contains(read_text("own/README.md"), "\r");

    expect_report(2, "error usage null", "verify", "own", "--against", HUB, "--no-origin");
    expect_report(2, "error usage null", "verify", "own", "--against", "org/name");
    expect_report(2, "error usage null", "repair", HUB);
    expect_report(4, "error not-on-hub null", "verify", "own", "--against", "hf://org/name/absent");
}

TEST(one_file_of_many_is_found_by_name_or_by_content)
{
    publish_quantisations();
    static const struct {
        const char *source, *name;
    } rows[] = {{"m-Q4.gguf", "m-Q4.gguf"},
                {"m-Q4.gguf", "m-Q4 (1).gguf"},
                {"m-Q5.gguf", "mine.gguf"},
                {"large/m-Q8.gguf", "m-Q8.gguf"},
                {"large/m-Q8.gguf", "mine"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *path = text("own/%s", rows[i].name);
        const char *source = text("all/%s", rows[i].source);
        begin(path);
        copy_file(source, path);
        write_text("own/config.json", "{\"of\": \"another model\"}");
        expect_json(expect_report(0, "", "verify", path, "--against", HUB), "origin.status", "matched");
        flip_a_weight(path);
        flip_bits(path, file_size(path) - 8, 1);
        /* Two files have that size, and neither that digest. */
        bool is_ambiguous = i == 2;
        if (is_ambiguous)
            expect_report(2, text("error unknown-origin %s", path), "verify", path, "--against", HUB);
        expect_mended(path, "--against", is_ambiguous ? HUB "/m-Q5.gguf" : HUB);
        expect_same_files(path, source);
        expect_count(hub_fetched(""), file_size(source));
    }
    begin("a renamed set");
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_split_gguf("all/split/m", &gguf, 2);
    write_split_gguf("own/mine", &gguf, 2);
    hub_publish("org/name", "all", "");
    expect_json(verify_own(0, ""), "origin.status", "matched");

    begin("a folder with other weights");
    write_llama_gguf("own/other.gguf", 2);
    verify_own(2, "error unknown-origin other.gguf");
    write_text("own/config.json", "{}");
    expect_report(2, "error unknown-origin other.gguf", "repair", "own", "--against", HUB, "--force");
    expect_text(read_text("own/config.json"), "{}");
    remove_tree("own/config.json");
    expect_mended("own", "--against", "hf://org/name/m-Q5.gguf");
    expect_text(list_files("own"), "m-Q5.gguf other.gguf");
    expect_report(2, "error unknown-origin other.gguf", "repair", "own", "--against", HUB);
}

static void make_hole(void)
{
    zero("own/" FIRST, HOLE_AT, HOLE_BYTES);
}

static void lose_a_page(void)
{
    zero("own/" FIRST, 8192, 4096);
}

static void lose_header(void)
{
    zero("own/" FIRST, 0, 4096);
}

static void lose_tail(void)
{
    cut("own/" FIRST, LOST_TAIL);
}

static void lose_both(void)
{
    make_hole();
    lose_tail();
}

static void leave_part(void)
{
    lose_tail();
    move_file("own/" FIRST, "own/" FIRST ".part");
    write_text("own/" FIRST, "");
}

static void leave_control_file(void)
{
    zero("own/" FIRST, file_size("own/" FIRST) - LOST_TAIL, LOST_TAIL);
    write_text("own/" FIRST ".aria2", "control");
}

static void add_bytes_at_end(void)
{
    patch_file("own/" FIRST, file_size("own/" FIRST), "more", 4);
}

static void lose_shard(void)
{
    remove_tree("own/" SECOND);
}

static void leave_pointer(void)
{
    write_pointer("own/" SECOND, "pack/" SECOND);
}

static void leave_page(void)
{
    write_text("own/config.json", "<!DOCTYPE html><html>");
}

static void flip_a_bit(void)
{
    flip_a_weight("own/" SECOND);
}

static void lose_index(void)
{
    remove_tree("own/" INDEX_NAME);
}

static void cut_tokenizer(void)
{
    cut("own/tokenizer.json", 9);
}

static void cut_template(void)
{
    cut("own/chat_template.jinja", 5);
}

static void lose_weights(void)
{
    lose_shard();
    lose_index();
    remove_tree("own/" FIRST);
}

TEST(each_kind_of_damage_costs_only_what_was_lost)
{
    publish();
    uint64_t second = file_size("pack/" SECOND);
    const struct {
        void (*damage)(void);
        const char *name, *file;
        uint64_t lost;
    } rows[] = {{make_hole, "zeros", FIRST, HOLE_BYTES},
                {lose_a_page, "zeros", FIRST, 4096},
                {lose_header, "zeros", FIRST, 4096},
                {lose_tail, "cut", FIRST, LOST_TAIL},
                {lose_both, "cut", FIRST, HOLE_BYTES + LOST_TAIL},
                {leave_part, "cut", FIRST, LOST_TAIL},
                {leave_control_file, "zeros", FIRST, LOST_TAIL},
                {add_bytes_at_end, "extra-bytes", FIRST, 0},
                {lose_shard, "missing", SECOND, second},
                {leave_pointer, "stand-in", SECOND, second},
                {leave_page, "stand-in", "config.json", file_size("pack/config.json")},
                {flip_a_bit, "changed", SECOND, second},
                {lose_index, "missing", INDEX_NAME, 2 * file_size("pack/" INDEX_NAME)},
                {cut_tokenizer, "cut", "tokenizer.json", 9},
                {cut_template, "cut", "chat_template.jinja", 5},
                {lose_weights, "missing", FIRST,
                 second + file_size("pack/" FIRST) + 2 * file_size("pack/" INDEX_NAME)}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_copy(text("row %zu", i));
        rows[i].damage();
        const char *path = text("own/%s", rows[i].file);
        bool has_mode = chmod(path, 0440) == 0;
        const char *before = list_files("own");
        struct command *plan =
            expect_exit(packtool("repair", "own", "--against", HUB, "--dry-run", "--json"), 1);
        expect_contains(plan->out, "Run `packtool repair own --against " HUB "`.");
        expect_text(list_files("own"), before);

        hub_clear();
        struct command *command = expect_mended("own", "--against", HUB);
        expect_contains(command->out, text("\"damage\":\"%s\",\"result\":\"mended\"", rows[i].name));
        expect_same_files("own", "pack");
        expect(hub_fetched("") <= rows[i].lost + (rows[i].lost ? 3 * ROUNDING / 2 : 0));
        expect_json(command, "repair.fetched_bytes", text("%" PRIu64, hub_fetched("")));
        struct stat status;
        expect(stat(path, &status) == 0 && (!has_mode || (status.st_mode & 0777) == 0440));
    }
    expect_contains(expect_exit(packtool("repair", "own", "--against", HUB), 0)->out, "ok: nothing to mend");
    expect_mended("own", "--against", "hf://org/name/README.md");
    expect_same_files("own/README.md", "all/README.md");
    cut_tokenizer();
    expect_mended("own/tokenizer.json", "--against", HUB);
    lose_tail();
    expect_contains(expect_exit(packtool("repair", "own", "--against", HUB), 0)->out,
                    "mended      " FIRST ", which was cut short: fetched 3");
}

static void edit_config(void)
{
    edit_text("own/config.json", "2", "3");
}

static void break_config(void)
{
    edit_text("own/config.json", "2", "2, \"mine\": true,");
}

static void shorten_template(void)
{
    cut("own/chat_template.jinja", strlen("{% if b %}<think>{% endif %}"));
}

static void train_first(void)
{
    train("own/" FIRST);
}

static void train_and_cut(void)
{
    train_first();
    lose_tail();
}

static void change_one_row(void)
{
    patch_file("own/" FIRST, data_start("own/" FIRST) + 4 * (uint64_t)ROW_BYTES, repeated("a", 400), 400);
}

static void prune_rows(void)
{
    zero("own/" FIRST, data_start("own/" FIRST) + 7 * (uint64_t)ROW_BYTES, 40 * (size_t)ROW_BYTES);
}

static void prune_columns(void)
{
    for (uint64_t row = 0, start = data_start("own/" FIRST); row < 100; row++)
        zero("own/" FIRST, start + row * ROW_BYTES + 400, 800);
}

static void rename_tensor(void)
{
    flip_bits("own/" FIRST, strlen("12345678{\""), 2);
}

static void flip_later(void)
{
    flip_a_weight("own/" FIRST);
    postdate("own/" FIRST);
}

TEST(what_may_be_the_users_work_needs_force)
{
    publish();
    static const struct {
        void (*edit)(void);
        const char *file, *says;
    } rows[] = {{edit_config, "config.json", "edited"},
                {break_config, "config.json", "edited"},
                {shorten_template, "chat_template.jinja", "edited"},
                {train_first, FIRST, "trained"},
                {train_and_cut, FIRST, "trained"},
                {change_one_row, FIRST, "trained"},
                {prune_rows, FIRST, "pruned"},
                {prune_columns, FIRST, "pruned"},
                {rename_tensor, FIRST, "header"},
                {flip_later, FIRST, "written after"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_local_dir(text("row %zu", i));
        rows[i].edit();
        const char *path = text("own/%s", rows[i].file);
        struct bytes edited = read_file(path);
        struct command *command =
            expect_report(1, text("error edited-file %s", rows[i].file), "repair", "own", "--against", HUB);
        expect_contains(json_text(command->json, "findings.0.message"), rows[i].says);
        expect_bytes(read_file(path), edited);
        expect_lacks(list_files("own"), "incomplete");
        expect(rows[i].edit != train_first || hub_fetched("") < edited.size / 10);
        expect_mended("own", "--against", HUB, "--force");
        expect_same_files(path, text("pack/%s", rows[i].file));
    }
    begin_copy("a part of trained weights is missing");
    train_first();
    lose_shard();
    expect_report(1, "error edited-file " FIRST "; error missing-file " SECOND, "repair", "own", "--against",
                  HUB);
    expect(!exists("own/" SECOND));

    begin_copy("a partial file of another model");
    lose_shard();
    write_text("own/" SECOND ".part", repeated("other", 1000));
    expect_mended("own", "--against", HUB);
    expect(exists("own/" SECOND ".part"));
    expect_same_files("own/" SECOND, "pack/" SECOND);
}

TEST(a_file_is_replaced_only_by_one_with_its_digest)
{
    publish();
    begin_copy("the server's bytes are wrong");
    lose_tail();
    struct bytes before = read_file("own/" FIRST);
    hub_fault("flip file=" FIRST " at=%zu", before.size + 5);
    expect_report(4, "error network-error " FIRST, "repair", "own", "--against", HUB);
    expect_bytes(read_file("own/" FIRST), before);
    expect_text(list_files("own"), list_files("pack"));

    begin_copy("a browser's copy of a part");
    move_file("own/" SECOND, "own/model-00002-of-00002 (1).safetensors");
    expect_mended("own", "--against", HUB);
    expect_same_files("own/" SECOND, "pack/" SECOND);
    expect_count(hub_fetched(""), 0);

    begin_copy("a link to another disk");
    lose_tail();
    move_file("own/" FIRST, "far");
    make_link("../far", "own/" FIRST);
    hub_fault("answer on=resolve status=404");
    expect_exit(packtool("repair", "own", "--against", HUB), 4);
    expect_contains(list_files("."), ".incomplete");
    hub_clear();
    expect_mended("own", "--against", HUB);
    expect_same_files("far", "pack/" FIRST);
    expect_lacks(list_files("."), ".incomplete");

    begin("a partial file is named");
    copy_file("all/model.fp16.safetensors", "own/model.fp16.safetensors.crdownload");
    cut("own/model.fp16.safetensors.crdownload", LOST_TAIL);
    expect_mended("own/model.fp16.safetensors.crdownload", "--against", HUB);
    expect_same_files("own/model.fp16.safetensors", "all/model.fp16.safetensors");
    expect_fetched("model.fp16.safetensors", LOST_TAIL, 1);
}

static void publish_more(void)
{
    publish();
    write_text("all/run.sh", "#!/bin/sh\nserve --temperature 0.6\n");
    write_text("all/modeling_z.py", "import torch\nclass Z: pass\n");
    write_file("all/table.dat", copy_bytes("\0\1\2\3\4\5\6\7", 8));
    commit = hub_publish("org/name", "all", "");
}

TEST(a_file_of_any_kind_may_be_the_users_work)
{
    publish_more();
    const struct {
        const char *file;
        struct bytes edited;
    } rows[] = {{"run.sh", copy_bytes("#!/bin/sh\nserve --temperature 0.7\n", 34)},
                {"run.sh", copy_bytes("#!/bin/sh\nserve --temperature 0.6\nexit\n", 39)},
                {"table.dat", copy_bytes("\0\1\2\3\4\5\6\7\10", 9)},
                {"table.dat", copy_bytes("\0zzzzzzz", 8)}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_copy(text("row %zu", i));
        const char *path = text("own/%s", rows[i].file);
        write_file(path, rows[i].edited);
        expect_report(1, text("error edited-file %s", rows[i].file), "repair", "own", "--against", HUB);
        expect_bytes(read_file(path), rows[i].edited);
    }
    begin_copy("a cut script");
    write_text("own/run.sh", "#!/bin/sh\nser");
    expect_mended("own", "--against", HUB);
    expect_same_files("own/run.sh", "all/run.sh");
}

TEST(a_few_values_may_be_the_users_work)
{
    publish();
    begin_copy("one value");
    uint64_t at = data_start("own/" FIRST) + 4 * (uint64_t)1001;
    flip_bits("own/" FIRST, at + 1, 3);
    flip_bits("own/" FIRST, at + 2, 3);
    expect_report(1, "error edited-file " FIRST, "repair", "own", "--against", HUB);

    begin_copy("a few zeros");
    zero("own/" FIRST, at, 600);
    expect_report(1, "error edited-file " FIRST, "repair", "own", "--against", HUB);
    begin_copy("a lost sector");
    zero("own/" FIRST, 5120, 512);
    expect_mended("own", "--against", HUB);

    begin_cache("a flipped bit in a cache that was copied");
    flip_a_weight(blob(FIRST));
    postdate(blob(FIRST));
    expect_mended("org/name");
}

TEST(an_entry_with_only_a_config_is_told_how_to_get_its_weights)
{
    publish();
    begin("only the config");
    copy_file("pack/config.json", blob("config.json"));
    make_link(text("../../blobs/%s", digest_of("config.json")), snapshot("config.json"));
    write_text(CACHED "/refs/main", commit);
    expect_contains(expect_exit(packtool("verify", "org/name"), 3)->err, "`packtool repair org/name`");
}

TEST(a_sentence_model_gets_its_modules)
{
    publish();
    write_text("all/modules.json", "[]");
    write_text("all/1_Pooling/config.json", "{}");
    hub_publish("org/name", "all", "");
    begin_copy("without them");
    verify_own(0, "warning changed-side-file 1_Pooling/config.json; warning changed-side-file modules.json");
    expect_mended("own", "--against", HUB);
    expect(exists("own/modules.json") && exists("own/1_Pooling/config.json"));
}

TEST(another_repository_is_not_taken_for_an_edit)
{
    publish();
    begin("all differ");
    write_llama("own", 1);
    move_file("own/" WEIGHTS, "own/model.fp16.safetensors");
    expect_contains(expect_exit(packtool("repair", "own", "--against", HUB), 1)->err, "check its name");
}

TEST(the_hubs_files_are_not_mixed_into_another_model)
{
    publish();
    begin_copy("a cut part comes before a trained one");
    lose_tail();
    train("own/" SECOND);
    remove_tree("own/tokenizer.json");
    expect_report(
        1, "error edited-file " SECOND "; error truncated " FIRST "; error missing-file tokenizer.json",
        "repair", "own", "--against", HUB);
    expect_count(file_size("own/" FIRST), file_size("pack/" FIRST) - LOST_TAIL);
    expect_mended("own", "--against", HUB, "--force");

    begin("another program's config");
    write_text("own/config.json", "{\"my\": \"app\"}");
    expect_exit(packtool("repair", "own", "--against", HUB), 1);
    expect_text(list_files("own"), "config.json");

    begin_copy("an edited config does not stop the mending of its weights");
    edit_config();
    lose_shard();
    expect_report(1, "error edited-file config.json", "repair", "own", "--against", HUB);
    expect_same_files("own/" SECOND, "pack/" SECOND);
}

TEST(a_link_does_not_place_a_file_outside_the_folder)
{
    publish();
    static const char *const contents[] = {NULL, "", "mine\n"};
    for (size_t i = 0; i < COUNT(contents); i++) {
        begin_copy(text("row %zu", i));
        remove_tree("own/config.json");
        make_link("../outside", "own/config.json");
        if (contents[i])
            write_text("outside", contents[i]);
        expect_mended("own", "--against", HUB, "--force");
        expect_same_files("own/config.json", "pack/config.json");
        expect_text(exists("outside") ? read_text("outside") : NULL, contents[i]);
    }
    begin_copy("a linked folder");
    make_folder("elsewhere");
    make_link("../elsewhere", "own/onnx");
    make_clone(text("%s/org/name", getenv("HF_ENDPOINT")));
    expect_report(4, "error bad-output onnx/model.onnx", "repair", "own", "--against",
                  "hf://org/name/onnx/model.onnx");
    expect_text(list_files("elsewhere"), "");
}

TEST(a_cut_file_is_named_even_if_it_parses_or_is_no_part_of_the_pack)
{
    publish_more();
    begin_copy("code");
    write_text("own/modeling_z.py", "import torch\n");
    verify_own(1, "error truncated modeling_z.py");
    write_text("own/modeling_z.py", "import numpy\n");
    verify_own(0, "warning changed-side-file modeling_z.py");

    begin_copy("other weights");
    copy_file("all/model.fp16.safetensors", "own/model.fp16.safetensors");
    expect_contains(verify_own(0, "")->out, "had only its size compared");
    cut("own/model.fp16.safetensors", LOST_TAIL);
    verify_own(0, "warning changed-side-file model.fp16.safetensors");
}

static void expect_whole_cache(void)
{
    expect_same_files(snapshot(""), "pack");
    expect_lacks(list_files(CACHED), "incomplete");
    expect_lacks(list_files(CACHED), ".link");
    char target[256] = "";
    expect(readlink(snapshot(SECOND), target, sizeof target - 1) > 0);
    expect_text(target, text("../../blobs/%s", digest_of(SECOND)));
}

TEST(the_cache_is_mended_as_its_downloader_keeps_it)
{
    publish();
    edit_text("all/config.json", "2", "5");
    hub_publish("org/name", "all", "");
    begin_cache("a hole, a partial blob, a lost link and a lost blob");
    zero(blob(FIRST), HOLE_AT, HOLE_BYTES);
    cut(blob(SECOND), LOST_TAIL);
    move_file(blob(SECOND), text("%s.0123abcd.incomplete", blob(SECOND)));
    remove_tree(snapshot(SECOND));
    remove_tree(snapshot("tokenizer.json"));
    remove_tree(blob("config.json"));
    expect_contains(packtool("verify", "org/name")->err, "-> Run `packtool repair org/name`.");
    expect_mended("org/name");
    expect_whole_cache();
    expect_fetched("", HOLE_BYTES + LOST_TAIL, 2);
    expect(exists(text("hf-home/hub/.locks/models--org--name/%s.lock", digest_of(FIRST))));
    expect_text(read_text(CACHED "/refs/main"), commit);
    expect_report(2, "error usage org/name", "repair", "org/name", "--against", "hf://org/name@main");

    begin_cache("a blob that other repositories share");
    cut(blob(SECOND), LOST_TAIL);
    move_file(blob(SECOND), "hf-home/shared");
    make_link("../../../shared", blob(SECOND));
    expect_mended(snapshot(FIRST));
    expect_whole_cache();
    expect_count(file_size("hf-home/shared"), file_size("pack/" SECOND) - LOST_TAIL);

    begin_cache("a snapshot without links");
    remove_tree(snapshot(FIRST));
    move_file(blob(FIRST), snapshot(FIRST));
    cut(snapshot(FIRST), LOST_TAIL);
    expect_mended(CACHED);
    expect_whole_cache();
    expect(!exists(blob(FIRST)));

    begin_cache("a blob that was written through its link");
    flip_a_weight(blob(SECOND));
    flip_bits(blob(SECOND), file_size(blob(SECOND)) - 3, 1);
    postdate(blob(SECOND));
    expect_report(1, "error edited-file " SECOND, "repair", "org/name");

    begin_cache("a downloader holds the lock");
    cut(blob(SECOND), LOST_TAIL);
    const char *path = text("hf-home/hub/.locks/models--org--name/%s.lock", digest_of(SECOND));
    write_text(path, "");
    int lock = open(path, O_RDWR | O_CLOEXEC);
    expect(flock(lock, LOCK_EX) == 0);
    struct command *command = start_packtool(ARGUMENTS("repair", "org/name"), NULL);
    for (int i = 0; i < 500 && hub_count("stage=tree") == 0; i++)
        usleep(10000);
    usleep(300000);
    copy_file("pack/" SECOND, "whole");
    move_file("whole", blob(SECOND));
    close(lock);
    expect_exit(finish_packtool(command), 0);
    expect_count(hub_fetched(""), 0);
}

TEST(a_local_dir_is_pinned_to_its_commit)
{
    publish();
    train("all/" SECOND);
    hub_publish("org/name", "all", "");
    begin_local_dir("a lost part");
    lose_shard();
    remove_tree(RECORDS SECOND ".metadata");
    copy_file("pack/" SECOND, text(RECORDS "aGFzaA==.%s.incomplete", digest_of(SECOND)));
    cut(text(RECORDS "aGFzaA==.%s.incomplete", digest_of(SECOND)), LOST_TAIL);
    write_text(RECORDS "model.fp16.safetensors.metadata", read_text(RECORDS FIRST ".metadata"));
    expect_contains(packtool("measure", "own")->err, "-> Run `packtool repair own --against hf://ORG/NAME`.");
    expect_report(2, "error unknown-origin own", "repair", "own");
    expect_mended("own", "--against", HUB);
    expect_fetched("", LOST_TAIL, 1);
    expect_contains(read_text(RECORDS SECOND ".metadata"), text("%s\n%s\n", commit, digest_of(SECOND)));
    expect_lacks(list_files("own"), "incomplete");
    verify_own(0, "");
    expect_report(1, "error origin-mismatch " SECOND, "verify", "own", "--against", "hf://org/name@main");
}

TEST(a_clone_gets_the_weights_that_a_loader_would)
{
    publish();
    const char *endpoint = getenv("HF_ENDPOINT");
    begin("pointers");
    copy_folder("all", "own");
    make_clone(text("%s/org/name.git", replaced(endpoint, "://", "://me:secret@")));
    static const char *const large[] = {FIRST, SECOND, "model.fp16.safetensors", "onnx/model.onnx"};
    for (size_t i = 0; i < COUNT(large); i++)
        write_pointer(text("own/%s", large[i]), text("all/%s", large[i]));
    const char *id = digest_of(FIRST);
    copy_file("pack/" FIRST, text("own/.git/lfs/objects/%.2s/%.2s/%s", id, id + 2, id));
    expect_contains(packtool("verify", "own")->err, "-> Run `packtool repair own`.");
    expect_lacks(expect_mended("own")->out, "secret");
    expect_count(hub_fetched(""), file_size("pack/" SECOND));
    expect_same_files("own/" FIRST, "pack/" FIRST);

    make_clone("git@hf.co:org/name");
    expect_mended("own");
    make_clone("https://127.0.0.3/org/name.git");
    expect_report(2, "error unknown-origin own", "repair", "own");
}

TEST(the_advice_is_a_command_that_can_be_pasted)
{
    publish_quantisations();
    copy_file("all/m-Q4.gguf", "it's mine/m-Q4.gguf");
    cut("it's mine/m-Q4.gguf", 100);
    const char *command = "`packtool repair 'it'\\''s mine' --against hf://ORG/NAME`";
    expect_contains(json_text(packtool("verify", "it's mine", "--json")->json, "findings.0.advice"), command);
    expect_contains(packtool("diff", "all/m-Q4.gguf", "it's mine")->err, command);
    expect_contains(packtool("batch", "it's mine", "-o", "out", "--json")->out, "`packtool repair 'it'");
    copy_file("all/m-Q5.gguf", "it's mine/m-Q5.gguf");
    expect_contains(packtool("measure", "it's mine")->err, " --select m-Q4.gguf --against ");
    expect_mended("it's mine", "--select", "q4", "--against", HUB);
    expect_fetched("", 100, 1);

    expect_exit(packtool("import", "all/m-Q4.gguf", "-o", "m.pack"), 0);
    cut("m.pack", 100);
    expect_lacks(expect_exit(packtool("verify", "m.pack"), 1)->err, "repair");
    expect_lacks(expect_exit(packtool("diff", "all/m-Q4.gguf", "m.pack"), 1)->err, "repair");
    const char *stored = add_to_ollama("store", "library/m/latest", "all/m-Q4.gguf");
    cut(stored, 100);
    expect_lacks(expect_exit(packtool("verify", "store"), 1)->err, "repair");
    expect_report(2, "error unknown-origin store", "repair", "store", "--against", HUB);

    cut("all/m-Q4.gguf", 100);
    hub_publish("org/name", "all", "");
    expect_lacks(expect_exit(packtool("verify", "all/m-Q4.gguf", "--against", HUB), 1)->err, "repair");
    expect_lacks(expect_exit(packtool("verify", HUB "/m-Q4.gguf"), 1)->err, "repair");
    expect_report(1, "error truncated m-Q4.gguf", "repair", "all/m-Q4.gguf", "--against", HUB);
}

/* Before each call that writes, syncs, names or removes; before every third under the slow sanitizers. */
static void kill_at_each_call(bool is_cache)
{
    const char *const *arguments = ARGUMENTS("repair", is_cache ? "org/name" : "own", "--against", HUB);
    long call = 0;
    for (bool struck = true; struck; call += PT_UNDER_ASAN ? 3 : 1) {
        const void *mark = scratch_mark();
        (is_cache ? begin_cache : begin_local_dir)(text("%s, call %ld", arguments[1], call));
        const char *path = is_cache ? blob(SECOND) : "own/" SECOND;
        zero(path, HOLE_AT, HOLE_BYTES);
        cut(path, LOST_TAIL);
        copy_file(path, is_cache ? text("%s.incomplete", path) : text("%s.part", path));
        remove_tree(is_cache ? blob("tokenizer.json") : "own/tokenizer.json");
        remove_tree(is_cache ? snapshot("tokenizer.json") : RECORDS "tokenizer.json.metadata");
        const char *damaged = sha256_of(path);
        struct trial trial = run_with_fault(arguments, (struct fault){FILE_CALLS & ~READ, .signal = SIGKILL,
                                                                      .number = call, .has_threads = true});
        struck = trial.struck;
        expect_status(&trial, struck ? 128 + SIGKILL : 0, "");
        expect(pt_equal(sha256_of(path), damaged) || pt_equal(sha256_of(path), digest_of(SECOND)));
        expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0);
        /* Only the range that was on its way is fetched again. */
        expect(hub_fetched(SECOND) <= 2 * HOLE_BYTES + LOST_TAIL + 3 * ROUNDING);
        if (is_cache) {
            expect_whole_cache();
        } else {
            expect_contains(read_text(RECORDS "tokenizer.json.metadata"), digest_of("tokenizer.json"));
            expect_lacks(list_files("own"), ".packtool");
            remove_tree("own/.cache");
            expect_same_files("own", "pack");
        }
        scratch_release(mark);
    }
    expect(call > 10);
}

TEST(a_killed_repair_loses_nothing_and_the_next_finishes)
{
    publish();
    kill_at_each_call(true);
    kill_at_each_call(false);
}

RUN(CASE(a_folder_with_no_record_is_compared_with_the_hub),
    CASE(one_file_of_many_is_found_by_name_or_by_content), CASE(each_kind_of_damage_costs_only_what_was_lost),
    CASE(what_may_be_the_users_work_needs_force), CASE(a_file_is_replaced_only_by_one_with_its_digest),
    CASE(a_few_values_may_be_the_users_work),
    CASE(an_entry_with_only_a_config_is_told_how_to_get_its_weights), CASE(a_sentence_model_gets_its_modules),
    CASE(another_repository_is_not_taken_for_an_edit), CASE(a_file_of_any_kind_may_be_the_users_work),
    CASE(the_hubs_files_are_not_mixed_into_another_model),
    CASE(a_link_does_not_place_a_file_outside_the_folder),
    CASE(a_cut_file_is_named_even_if_it_parses_or_is_no_part_of_the_pack),
    CASE(the_cache_is_mended_as_its_downloader_keeps_it), CASE(a_local_dir_is_pinned_to_its_commit),
    CASE(a_clone_gets_the_weights_that_a_loader_would), CASE(the_advice_is_a_command_that_can_be_pasted),
    CASE(a_killed_repair_loses_nothing_and_the_next_finishes))
