/* What `repair` fetches for each kind of damage, where it writes, and the advice that names it. */
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/faults/repairs.h"

static void make_hole(void)
{
    put_zeros("own/" FIRST, HOLE_AT, HOLE_BYTES);
}

static void lose_a_page(void)
{
    put_zeros("own/" FIRST, 8192, 4096);
}

static void lose_header(void)
{
    put_zeros("own/" FIRST, 0, 4096);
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
    put_zeros("own/" FIRST, file_size("own/" FIRST) - LOST_TAIL, LOST_TAIL);
    write_text("own/" FIRST ".aria2", "control");
}

static void add_bytes_at_end(void)
{
    patch_file("own/" FIRST, file_size("own/" FIRST), "more", 4);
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

TEST(an_entry_with_only_a_config_is_told_how_to_get_its_weights)
{
    publish();
    begin("only the config");
    copy_file("pack/config.json", blob("config.json"));
    make_link(text("../../blobs/%s", hub_digest("config.json")), snapshot("config.json"));
    write_text(CACHED "/refs/main", published_commit);
    expect_contains(expect_exit(packtool("verify", "org/name"), 3)->err, "`packtool repair org/name`");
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

RUN(CASE(each_kind_of_damage_costs_only_what_was_lost), CASE(a_file_is_replaced_only_by_one_with_its_digest),
    CASE(a_link_does_not_place_a_file_outside_the_folder),
    CASE(an_entry_with_only_a_config_is_told_how_to_get_its_weights),
    CASE(the_advice_is_a_command_that_can_be_pasted))
