/* What `measure --metadata` shows, what an export changes on request, and what it takes from the card. */
#include "tests/pipeline/export/tokenizers.h"

#include "formats/files/card.h"
#include "formats/files/format.h"
#include "tests/support/gguf.h"

#define OLD_TEMPLATE "{{ old }}"
#define TEMPLATE "{% for m in messages %}\n\t\u00e9 {{ m.content }}{% endfor %}\n"

enum { ROWS = 12 };

static void write_checkpoint_of(const char *folder, const char *family, uint64_t rows)
{
    struct design design = runnable_design(family);
    design.vocabulary = rows;
    design.layers = 1;
    struct model model = build_model(&design);
    set_config(&model, "eos_token_id", "3");
    set_config(&model, "rms_norm_eps", pt_equal(family, "llama") ? "1e-05" : NULL);
    write_pack(folder, &model, 1);
    write_tokenizer(folder, 1, "{'eos_token':'<end>','chat_template':'" OLD_TEMPLATE "'}");
}

#define write_checkpoint(folder) write_checkpoint_of(folder, "llama", ROWS)

/* "pack", and the same model as "in.gguf" and "in.pack". */
static void write_sources(void)
{
    write_checkpoint("pack");
    write_json("pack/generation_config.json", "{'eos_token_id':3,'top_k':5}");
    expect_exit(packtool("export", "pack", "-o", "in.gguf"), 0);
    expect_exit(packtool("import", "pack", "-o", "in.pack"), 0);
}

static const char *const sources[] = {"pack", "in.gguf", "in.pack"};

static const cJSON *metadata_of(const char *path)
{
    return json_at(expect_exit(packtool("measure", path, "--metadata", "--json"), 0)->json, "metadata");
}

/* For a name with dots. */
static const char *member_of(const cJSON *metadata, const char *section, const char *name)
{
    const cJSON *member = pt_json_member(json_at(metadata, section), name);
    if (!member || cJSON_IsString(member))
        return cJSON_GetStringValue(member);
    char *printed = cJSON_PrintUnformatted(member);
    const char *copy = text("%s", printed);
    cJSON_free(printed);
    return copy;
}

static void expect_note(const struct command *command, const char *part)
{
    expect_contains(json_text(command->json, "findings"), part);
}

TEST(every_format_shows_its_metadata)
{
    write_sources();
    write_text("pack/README.md", "---\nlicense: mit\nwidget:\n- text: hi\n---\n");
    for (size_t i = 0; i < COUNT(sources); i++) {
        name_row("%s", sources[i]);
        const cJSON *metadata = metadata_of(sources[i]);
        expect_text(json_text(metadata, "chat_templates"), "{\"default\":\"" OLD_TEMPLATE "\"}");
        expect_text(json_text(metadata, "special_tokens"),
                    "[{\"id\":3,\"text\":\"<end>\"},{\"id\":4,\"text\":\"<4>\"}]");
        const char *shown = expect_exit(packtool("measure", sources[i], "--metadata"), 0)->out;
        const char *line = strstr(shown, "eos_token_id");
        expect_contains(text("%.*s", (int)strcspn(line, "\n"), line), "  3  <end>");
        expect_contains(shown, "Chat template\n  | " OLD_TEMPLATE "\n");
    }
    const cJSON *metadata = metadata_of("pack");
    expect_text(member_of(metadata, "files", "generation_config.json"), "{\"eos_token_id\":3,\"top_k\":5}");
    expect_text(json_text(metadata, "card"), "{\"license\":\"mit\"}");
    expect_text(json_text(metadata, "front_matter"), "license: mit\nwidget:\n- text: hi\n");
    expect_text(member_of(metadata_of("in.gguf"), "header_types", "tokenizer.ggml.tokens"), "str[]");
    expect(!json_at(packtool("measure", "pack", "--json")->json, "metadata"));
}

TEST(long_lists_are_folded_and_texts_are_safe_to_print)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "clip");
    set_gguf_string(&gguf, "tokenizer.chat_template", "{{ a }}\033[2J\r\nok: forged");
    set_gguf_key(&gguf, (struct gguf_key){"long", GGUF_ARRAY, 7, .item_kind = GGUF_U8, .count = 600});
    set_gguf_key(&gguf, (struct gguf_key){"wide\033", GGUF_U64, .bits = UINT64_MAX});
    write_gguf("in.gguf", &gguf);
    const char *shown = expect_exit(packtool("measure", "in.gguf", "--metadata"), 0)->out;
    expect_lacks(shown, "\033");
    expect_contains(shown, "  | {{ a }}\\x1B[2J\\x0D\n  | ok: forged\n");
    expect_contains(shown, "[7, 7, 7, 7, 7, 7, 7, 7, ...] (600 items)");
    expect_contains(shown, "18446744073709551615");
    const cJSON *metadata = metadata_of("in.gguf");
    expect_text(json_text(metadata, "header.long.count"), "600");
    expect_text(json_text(metadata, "chat_templates.default"), "{{ a }}\033[2J\r\nok: forged");
}

TEST(a_pack_with_errors_shows_what_can_be_read)
{
    write_checkpoint("pack");
    edit_text("pack/config.json", "96", "97");
    write_text("pack/generation_config.json", "{\"a\" 1}");
    struct command *command = expect_exit(packtool("measure", "pack", "--metadata", "--json"), 1);
    expect_json(command, "metadata.chat_templates.default", OLD_TEMPLATE);
    expect_contains(json_text(command->json, "metadata.unread.0"), "generation_config.json");
}

TEST(a_template_reaches_both_targets_from_every_source)
{
    write_sources();
    write_text("t.jinja", TEMPLATE);
    for (size_t i = 0; i < COUNT(sources); i++) {
        name_row("%s", sources[i]);
        expect_written(as_gguf(sources[i], "--chat-template=t.jinja"));
        expect_text(key_of(GGUF, "tokenizer.chat_template"), TEMPLATE);
        expect_equal_values(GGUF, "in.gguf", NULL);
        expect_written(to_folder(sources[i], "--chat-template=t.jinja"));
        expect_text(read_text(FOLDER "/chat_template.jinja"), TEMPLATE);
        expect_lacks(read_text(FOLDER "/tokenizer_config.json"), OLD_TEMPLATE);
    }
    write_text("t.jinja", OLD_TEMPLATE);
    expect_written(as_gguf("in.gguf", "--chat-template=t.jinja"));
    expect_same_files(GGUF, "in.gguf");
    write_text("pack/chat_template.jinja", "{% if cut");
    expect_written(to_folder("pack", "--chat-template=t.jinja"));
}

TEST(named_templates_stay)
{
    write_checkpoint("pack");
    write_text("t.jinja", "{{ new }}");
    write_json("pack/tokenizer_config.json", "{'chat_template':[{'name':'default','template':'{{ old }}'},"
                                             "{'name':'rag','template':'{{ rag }}'}]}");
    const char *both = "{\"default\":\"{{ new }}\",\"rag\":\"{{ rag }}\"}";
    expect_note(expect_written(to_folder("pack", "--chat-template=t.jinja")), "those with a name");
    expect_text(json_text(metadata_of(FOLDER), "chat_templates"), both);
    expect_exit(packtool("export", "pack", "-o", "in.gguf"), 0);
    expect_note(expect_written(as_gguf("in.gguf", "--chat-template=t.jinja")), "those with a name");
    expect_text(json_text(metadata_of(GGUF), "chat_templates"), both);
    expect_written(
        as_gguf("in.gguf", "--unset=tokenizer.chat_template.rag", "--set=tokenizer.chat_template.x={{x}}"));
    expect_text(member_of(metadata_of(GGUF), "header", "tokenizer.chat_templates"), "[\"x\"]");
}

TEST(a_template_file_is_read_as_it_was_saved_or_refused)
{
    static const struct {
        const char *bytes, *fault;
    } rows[] = {{"\xEF\xBB\xBF{{ a }}\r\nb", NULL},
                {"{\"chat_template\": \"{{ a }}\\nb\"}", NULL},
                {"\"{{ a }}\\nb\"\n", NULL},
                {"{\"eos_token\": \"{{ a }}\"}", "has no chat_template"},
                {"{\"chat_template\": \"{{ a }}", "not valid JSON"},
                {"", "has no tag"},
                {"{{ caf\xE9 }}", "not UTF-8"},
                {"{{\u00a0a }}", "no-break space"},
                {"{% if a %}b", "is cut"},
                {"{{ if .System }}a{{ end }}", "Go's syntax"}};
    write_sources();
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].bytes);
        write_text("t", rows[i].bytes);
        struct command *command = as_gguf("in.gguf", "--chat-template=t");
        if (rows[i].fault)
            expect_refused(command, 2, "bad-edit", rows[i].fault);
        else
            expect_text(key_of(GGUF, "tokenizer.chat_template"), "{{ a }}\nb");
    }
}

TEST(a_tokenizer_replaces_the_old_one_whole)
{
    static const char *const donors[] = {"new", "new/tokenizer_config.json", "new.gguf", "new.pack"};
    write_sources();
    write_checkpoint_of("new", "llama", ROWS + 3);
    write_tokenizer("new", 3, "{'eos_token':'<6>'}");
    expect_exit(packtool("export", "new", "-o", "new.gguf"), 0);
    expect_exit(packtool("import", "new", "-o", "new.pack"), 0);
    write_json("pack/added_tokens.json", "{'<stale>':9}");
    for (size_t i = 0; i < COUNT(sources) * COUNT(donors); i++) {
        const char *source = sources[i % COUNT(sources)];
        const char *donor = donors[i / COUNT(sources)];
        name_row("%s with %s", source, donor);
        expect_note(expect_written(as_gguf(source, "--tokenizer", donor)), "has no chat template");
        const cJSON *metadata = metadata_of(GGUF);
        expect_contains(member_of(metadata, "header", "tokenizer.ggml.tokens"),
                        "\"<6>\",\"[PAD7]\",\"[PAD8]\",\"[PAD9]\",\"[PAD10]\",\"[PAD11]\"]");
        expect_text(member_of(metadata, "header", "tokenizer.ggml.eos_token_id"), "6");
        expect_text(json_text(metadata, "chat_templates"), "{}");
        expect_written(to_folder(source, "--tokenizer", donor));
        metadata = metadata_of(FOLDER);
        expect_text(json_text(metadata, "special_tokens.3.text"), "<6>");
        expect_contains(json_text(metadata, "files"), "\"eos_token_id\":[6,3]");
        expect(!exists(FOLDER "/added_tokens.json"));
    }
    expect_contains(json_text(to_folder("pack", "--tokenizer=new")->json, "export.left_out"),
                    "\"added_tokens.json\",\"reason\":\"of the tokenizer that was replaced\"");
}

TEST(what_belongs_to_the_weights_outlasts_a_headers_tokenizer)
{
    write_sources();
    write_tokenizer("new", 1, "{'eos_token':'<end>'}");
    expect_exit(packtool("export", "in.gguf", "-o", "stops.gguf", "--set=tokenizer.ggml.eot_token_id=4",
                         "--set=tokenizer.chat_template.rerank={query}{document}"),
                0);
    expect_written(as_gguf("stops.gguf", "--tokenizer=new"));
    expect_text(key_of(GGUF, "tokenizer.ggml.eot_token_id"), "4");
    expect_text(member_of(metadata_of(GGUF), "chat_templates", "rerank"), "{query}{document}");
    expect_written(to_folder("stops.gguf", "--tokenizer=new"));
    expect_contains(json_text(metadata_of(FOLDER), "files"), "\"eos_token_id\":[3,4]");
    edit_text("new/tokenizer.json", "<4>", "<other>");
    expect_written(as_gguf("stops.gguf", "--tokenizer=new"));
    expect_text(key_of(GGUF, "tokenizer.ggml.eot_token_id"), NULL);
}

TEST(a_tokenizer_that_numbers_otherwise_is_noted)
{
    write_sources();
    expect_lacks(as_gguf("in.gguf", "--tokenizer=pack")->out, "another text");
    write_tokenizer("new", 1, "{'eos_token':'<end>'}");
    edit_text("new/tokenizer.json", "\"a\":0,\"b\":1", "\"a\":1,\"b\":0");
    for (size_t i = 0; i < COUNT(sources); i++)
        expect_note(expect_written(as_gguf(sources[i], "--tokenizer=new")), "gives 2 ids another text");
    write_tokenizer("new", 0, "{'eos_token':'<end>'}");
    for (size_t i = 0; i < COUNT(sources); i++)
        expect_note(expect_written(as_gguf(sources[i], "--tokenizer=new")),
                    "ends before the old one's token 4");
}

static void expect_refused_for_both(const char *option, int status, const char *code, const char *part)
{
    expect_refused(as_gguf("pack", option), status, code, part);
    expect_refused(to_folder("pack", option), status, code, part);
}

TEST(a_tokenizer_is_held_against_the_embedding)
{
    write_checkpoint("pack");
    write_tokenizer("new", ROWS - 4, "{'eos_token':'<11>'}");
    expect_written(as_gguf("pack", "--tokenizer=new"));
    write_tokenizer("new", ROWS - 3, "{'eos_token':'<11>'}");
    expect_note(expect_written(to_folder("pack", "--tokenizer=new")), "leave out 1 added token");
    write_text("new/chat_template.jinja", "{{ a }}<12>");
    expect_refused_for_both("--tokenizer=new", 3, "ignored-setting", "the chat template has");
    remove_tree("new");
    write_tokenizer("new", ROWS - 3, "{'eos_token':'<12>'}");
    expect_refused_for_both("--tokenizer=new", 3, "ignored-setting", "id 12 has no row");
    write_tokenizer("new", 0, "{'eos_token':'<end>'}");
    edit_text("new/tokenizer.json", "\"a\":0", "\"a\":0,\"c\":12");
    expect_refused_for_both("--tokenizer=new", 1, "bad-tokenizer", "has ids up to 12");
    write_checkpoint_of("large", "llama", 1100);
    write_tokenizer("large", ROWS - 3, "{'eos_token':'<end>'}");
    expect_exit(packtool("export", "large", "-o", "large.gguf"), 0);
    expect_refused(as_gguf("pack", "--tokenizer=large.gguf"), 1, "bad-tokenizer", "has ids up to 12");
    remove_tree("pack");
    write_checkpoint_of("pack", "llama", 1100);
    expect_refused_for_both("--tokenizer=large", 3, "wrong-tokenizer", "only 13 tokens");
}

TEST(a_packs_own_tokenizer_is_refused_if_it_looks_like_another_models)
{
    static const struct {
        uint64_t rows;
        const char *end;
        int status;
    } rows[] = {{1100, "2", 3}, {1000, "77", 3}, {1100, "null", 3},
                {1100, "3", 0}, {1000, "2", 0},  {1000, "null", 0}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%" PRIu64 " rows, end %s", rows[i].rows, rows[i].end);
        write_checkpoint_of("pack", "llama", rows[i].rows);
        edit_text("pack/config.json", "\"eos_token_id\": 3", text("\"eos_token_id\": %s", rows[i].end));
        struct command *command = expect_exit(packtool("export", "pack", "-o", GGUF), rows[i].status);
        check_contains(HERE, command->err, "error[wrong-tokenizer]: tokenizer.json: has only 5 tokens",
                       rows[i].status != 0);
    }
}

TEST(a_long_line_of_a_template_goes_on_behind_a_plus)
{
    write_checkpoint("pack");
    write_text("pack/chat_template.jinja", repeated("a b", 30));
    setenv("COLUMNS", "80", 1);
    const char *shown = packtool("measure", "pack", "--metadata")->out;
    setenv("COLUMNS", "100000", 1);
    expect_contains(shown, text("  | %sa\n  +  b%s\n", repeated("a b", 25), repeated("a b", 4)));
}

TEST(the_report_says_when_there_is_no_chat_template)
{
    write_checkpoint("pack");
    expect_contains(packtool("export", "pack", "-o", "a.gguf")->out, "with the tokenizer\n");
    write_tokenizer("pack", 1, "{'eos_token':'<end>'}");
    expect_contains(packtool("export", "pack", "-o", "b.gguf")->out,
                    "with the tokenizer and no chat template\n");
}

TEST(a_path_without_a_tokenizer_is_refused)
{
    write_checkpoint("pack");
    make_folder("empty");
    write_text("pack/other.json", "{}");
    expect_exit(packtool("export", "pack", "-o", "bare.gguf", "--no-tokenizer"), 0);
    expect_refused_for_both("--tokenizer=empty", 2, "bad-edit", "gives no tokenizer");
    expect_refused_for_both("--tokenizer=pack/other.json", 2, "bad-edit", "gives no tokenizer");
    expect_refused_for_both("--tokenizer=bare.gguf", 2, "bad-edit", "has no tokenizer");
    write_text("t", TEMPLATE);
    expect_refused(as_gguf("bare.gguf", "--chat-template=t"), 2, "bad-edit", "has no tokenizer");
    expect_refused(to_gguf("pack", "--tokenizer=pack"), 2, "usage", "no use with --no-tokenizer");
    expect_contains(
        expect_exit(packtool("batch", "pack", "--to=gguf", "-o", "b", "--tokenizer=pack"), 2)->err,
        "for one model");
}

TEST(no_input_is_changed_in_place)
{
    write_sources();
    write_tokenizer("new", 2, "{'eos_token':'<end>'}");
    expect_contains(
        expect_exit(packtool("export", "in.gguf", "-o", "in.gguf", "--force", "--set=general.name=x"), 4)
            ->err,
        "Nothing is changed in place");
    expect_exit(packtool("export", "pack", "-o", "in.gguf", "--force", "--tokenizer=in.gguf"), 4);
    expect_exit(packtool("export", "pack", "--to=safetensors", "-o", "new", "--force", "--tokenizer=new"), 4);
    expect_text(list_files("new"), "tokenizer.json tokenizer_config.json");
}

TEST(gguf_keys_are_set_with_their_types)
{
    static const struct {
        const char *key, *given, *type, *value;
    } rows[] = {{"general.name", "a=b: 7", "str", "a=b: 7"},
                {"general.version", "2", "str", "2"},
                {"general.languages", "no, de", "str[]", "[\"no\",\"de\"]"},
                {"general.tags", "[\"a,b\"]", "str[]", "[\"a,b\"]"},
                {"general.base_model.0.name", "str:str:x", "str", "str:x"},
                {"general.sampling.top_k", "-1", "i32", "-1"},
                {"llama.context_length", "int:4294967295", "u32", "4294967295"},
                {"llama.block_count", "1", "u32", "1"},
                {"llama.rope.freq_base", "5e5", "f32", "500000"},
                {"llama.attention.layer_norm_rms_epsilon", "0.5", "f32", "0.5"},
                {"tokenizer.ggml.eos_token_id", "<4>", "u32", "4"},
                {"tokenizer.ggml.eot_token_id", "11", "u32", "11"},
                {"tokenizer.ggml.suppress_tokens", "ab,1", "i32[]", "[2,1]"},
                {"tokenizer.ggml.add_eos_token", "True", "bool", "true"},
                {"mine.small", "i8:-128", "i8", "-128"},
                {"mine.real", "float:2", "f32", "2"}};
    write_sources();
    for (size_t source = 0; source < 2; source++) {
        const char *arguments[COUNT(rows) + 8] = {
            "export", sources[source], "-o", GGUF, "--force", "--unset=tokenizer.ggml.add_space_prefix"};
        for (size_t i = 0; i < COUNT(rows); i++)
            arguments[6 + i] = text("--set=%s=%s", rows[i].key, rows[i].given);
        expect_contains(expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0)->out,
                        "tokenizer.ggml.add_space_prefix is removed, and was false");
        const cJSON *metadata = metadata_of(GGUF);
        for (size_t i = 0; i < COUNT(rows); i++) {
            name_row("%s", rows[i].key);
            expect_text(member_of(metadata, "header", rows[i].key), rows[i].value);
            expect_text(member_of(metadata, "header_types", rows[i].key), rows[i].type);
        }
        expect_text(member_of(metadata, "header", "tokenizer.ggml.add_space_prefix"), NULL);
        expect_equal_values(GGUF, "in.gguf", NULL);
    }
    expect_written(as_gguf("in.gguf", "--set=general.name=like-phi3"));
    expect_text(key_of(GGUF, "general.name"), "like-phi 3");
}

struct refusal {
    const char *option, *code, *part;
};

static void expect_refusal(struct command *command, const struct refusal *row)
{
    name_row("%s", row->option);
    expect_refused(command, pt_equal(row->code, "bad-edit") || pt_equal(row->code, "usage") ? 2 : 3,
                   row->code, row->part);
}

TEST(a_bad_edit_of_gguf_is_refused)
{
    static const struct refusal rows[] = {
        {"--set=general.name", "usage", "KEY=VALUE"},
        {"--unset=general.name=x", "usage", "no value"},
        {"--set=general.nmae=x", "bad-edit", "did you mean general.name?"},
        {"--set=context_length=5", "bad-edit", "did you mean llama.context_length?"},
        {"--set=qwen2.context_length=int:5", "ignored-setting", "did you mean llama.context_length?"},
        {"--set=general.licence=str:mit", "ignored-setting", "did you mean general.license?"},
        {"--set=tokenizer.ggml.stop=int:1", "ignored-setting", "no such key"},
        {"--set=my key=int:1", "bad-edit", "letters, digits"},
        {"--unset=general.author", "bad-edit", "no such key"},
        {"--set=general.name=\xFF", "bad-edit", "not UTF-8"},
        {"--set=general.name=int:1", "bad-edit", "type is str, not int"},
        {"--set=general.tags=[1", "bad-edit", "a list of str"},
        {"--set=llama.context_length=4294967296", "bad-edit", "from 0 to 4294967295"},
        {"--set=llama.context_length=1.5", "bad-edit", "whole number"},
        {"--set=llama.context_length=0", "bad-edit", "above 0"},
        {"--set=mine.small=i8:128", "bad-edit", "from -128 to 127"},
        {"--set=llama.rope.freq_base=1e39", "bad-edit", "finite"},
        {"--set=llama.rope.scaling.type=dynamic", "bad-edit", "none, linear"},
        {"--set=llama.rope.scaling.type=yarn", "bad-edit", "needs llama.rope.scaling.factor"},
        {"--set=llama.pooling_type=5", "bad-edit", "4 (rank)"},
        {"--set=llama.pooling_type=4", "unloadable", "no head"},
        {"--set=tokenizer.ggml.add_eos_token=yes", "bad-edit", "true or false"},
        {"--set=tokenizer.ggml.add_bos_token=true", "bad-edit", "needs tokenizer.ggml.bos_token_id"},
        {"--set=tokenizer.ggml.eos_token_id=12", "bad-edit", "no id 12 among 12"},
        {"--set=tokenizer.ggml.eos_token_id=-1", "bad-edit", "neither an id"},
        {"--set=tokenizer.chat_template=t.jinja", "bad-edit", "no Jinja"},
        {"--unset=tokenizer.ggml.pre", "unloadable", "needs that key"},
        {"--unset=tokenizer.ggml.merges", "bad-edit", "on its own"},
        {"--set=general.architecture=qwen2", "bad-edit", "on its own"},
        {"--set=general.alignment=u32:64", "bad-edit", "on its own"},
        {"--set=split.count=u16:2", "bad-edit", "on its own"},
        {"--set=llama.block_count=2", "unloadable", "describes the tensors"},
        {"--set=llama.expert_count=int:2", "unloadable", "does not know"},
        {"--unset=llama.context_length", "unloadable", "needs that key"}};
    write_sources();
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_refusal(as_gguf("in.gguf", rows[i].option), &rows[i]);
    expect_refused(as_gguf("pack", "--set=general.name=a", "--unset=general.name"), 2, "bad-edit", "twice");
    expect_refused(to_gguf("pack", "--set=tokenizer.ggml.bos_token_id=1"), 2, "bad-edit", "no tokenizer");
    expect_refused(as_gguf("pack", "--pre=gpt-2", "--set=tokenizer.ggml.pre=x"), 2, "bad-edit", "--pre sets");
    expect_exit(as_gguf("pack", "--set=llama.block_count=2", "--allow=unloadable"), 0);
    write_checkpoint_of("gpt2", "gpt2", ROWS);
    expect_refused(as_gguf("gpt2", "--set=gpt2.context_length=9"), 3, "unloadable", "table of positions");
    expect_refused(to_folder("gpt2", "--set=n_positions=9"), 3, "unloadable", "describes the tensors");
}

TEST(a_key_of_the_other_format_is_not_taken_for_a_new_one)
{
    write_sources();
    expect_refused(as_gguf("in.gguf", "--set=max_position_embeddings=int:8"), 3, "ignored-setting",
                   "llama.context_length");
    expect_refused(as_gguf("in.gguf", "--set=temperature=0.5"), 2, "bad-edit", "general.sampling.temp");
    expect_refused(as_gguf("in.gguf", "--set=flavour=str:x"), 3, "ignored-setting", "no such key");
    expect_written(as_gguf("in.gguf", "--set=my.flavour=str:x"));
    expect_refused(to_folder("pack", "--set=chat_template=str:x"), 2, "bad-edit", "the tokenizer's setting");
    expect_written(to_folder("pack", "--set=flavour=str:x"));
}

TEST(a_config_is_edited_with_its_types)
{
    write_sources();
    for (size_t i = 0; i < COUNT(sources); i++) {
        name_row("%s", sources[i]);
        expect_written(to_folder(sources[i], "--set=rms_norm_eps=1", "--set=eos_token_id=[\"<4>\",3]",
                                 "--set=pad_token_id=ab", "--set=use_cache=False", "--set=notes=str:7",
                                 "--set=rope_scaling={\"rope_type\":\"linear\",\"factor\":2.0}"));
        expect_contains(read_text(FOLDER "/config.json"), "\"rms_norm_eps\": 1.0,");
        expect_text(config_of("eos_token_id"), "[4,3]");
        expect_text(config_of("pad_token_id"), "2");
        expect_text(config_of("use_cache"), "false");
        expect_contains(read_text(FOLDER "/config.json"), "\"notes\": \"7\"");
        expect_text(config_of("rope_scaling.factor"), "2");
        expect_equal_values(FOLDER, "pack", NULL);
    }
    expect_written(to_folder("pack", "--set=eos_token_id=4", "--unset=top_k", "--set=temperature=0.5"));
    expect_text(member_of(metadata_of(FOLDER), "files", "generation_config.json"),
                "{\"eos_token_id\":4,\"temperature\":0.5}");
    expect_text(config_of("temperature"), NULL);
}

TEST(a_bad_edit_of_a_config_is_refused)
{
    static const struct refusal rows[] = {
        {"--set=rms_norm_esp=1", "bad-edit", "did you mean rms_norm_eps?"},
        {"--set=rms_norm_esp=float:1", "ignored-setting", "did you mean rms_norm_eps?"},
        {"--set=rope_theta=5", "bad-edit", "did you mean rope_parameters.rope_theta?"},
        {"--set=text_config.use_cache=true", "bad-edit", "no such object"},
        {"--unset=notes", "bad-edit", "no such key"},
        {"--set=temperature=1", "bad-edit", "no generation_config.json"},
        {"--set=rms_norm_eps=small", "bad-edit", "takes a number"},
        {"--set=rms_norm_eps=str:1", "bad-edit", "type is float"},
        {"--set=rms_norm_eps=0", "bad-edit", "above 0"},
        {"--set=max_position_embeddings=1.5", "bad-edit", "whole number"},
        {"--set=rope_parameters=[]", "bad-edit", "a JSON object"},
        {"--set=eos_token_id=[3,12]", "bad-edit", "no id 12"},
        {"--set=eos_token_id=<5>", "bad-edit", "neither an id"},
        {"--set=dtype=half", "bad-edit", "takes float16"},
        {"--set=num_hidden_layers=2", "unloadable", "describes the tensors"},
        {"--set=model_type=qwen2", "unloadable", "describes the tensors"},
        {"--unset=hidden_size", "unloadable", "describes the tensors"}};
    write_checkpoint("pack");
    edit_text("pack/config.json", "{", "{\"dtype\":\"float32\",\"rope_parameters\":{\"rope_theta\":10000},");
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_refusal(to_folder("pack", rows[i].option), &rows[i]);
    expect_written(to_folder("pack", "--set=rope_parameters.rope_theta=5e5", "--set=num_hidden_layers=1"));
    expect_text(config_of("rope_parameters.rope_theta"), "500000");
}

TEST(a_batch_writes_again_when_an_edit_changes)
{
    write_checkpoint("all/one");
    for (unsigned i = 0; i < 3; i++) {
        const char *template = text("{{ %u }}", i > 0);
        write_text("t.jinja", template);
        expect_exit(packtool("batch", "all", "--to=gguf", "-o", "b", "--chat-template=t.jinja",
                             text("--set=general.version=%u", i > 1)),
                    0);
        expect_text(key_of("b/one.gguf", "tokenizer.chat_template"), template);
        expect_text(key_of("b/one.gguf", "general.version"), i > 1 ? "1" : "0");
    }
}

TEST(front_matter_is_read_or_marked_as_unread)
{
    static const char *const rows[][2] = {{"k: no # Norwegian\n", "\"no\""},
                                          {"k: C#\n", "\"C#\""},
                                          {"k: 'it''s'\n", "\"it's\""},
                                          {"k: \"a: \\\"b\\\"\"\n", "\"a: \\\"b\\\"\""},
                                          {"k:\n  a\n", "\"a\""},
                                          {"k: ~\n", "null"},
                                          {"k:\nj: 1\n", "null"},
                                          {"k: []\n", "[]"},
                                          {"k: [a b, 'c,d',\n  e,\n]\n", "[\"a b\",\"c,d\",\"e\"]"},
                                          {"k:\n- a\n# b\n\n- a:b\nj:\n- c\n", "[\"a\",\"a:b\"]"},
                                          {"k:\n  - a\n  - \"b\"\n", "[\"a\",\"b\"]"},
                                          {"k: a\nk: b\n", "\"b\""},
                                          {"j:\n  k: a\n", NULL},
                                          {"j: \"a\nk: b\"\n", NULL},
                                          {"k: a\n  b\n", "false"},
                                          {"k: |\n  a\n", "false"},
                                          {"k: *a\n", "false"},
                                          {"k: \"\\u00e9\"\n", "false"},
                                          {"k:\n- a: b\n", "false"},
                                          {"k:\n- a\n  - b\n", "false"},
                                          {"k:\n-\n", "false"},
                                          {"k: [a\n", "false"},
                                          {"k: [[a]]\n", "false"},
                                          {"k: [a:]\n", "false"},
                                          {"k: ['a' 'b']\n", "false"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct pt_findings findings = PT_FINDINGS_INIT;
        cJSON *card = pt_parse_front_matter(rows[i][0], &findings);
        char *printed = cJSON_PrintUnformatted(pt_json_member(card, "k"));
        expect_text(printed, rows[i][1]);
        cJSON_free(printed);
        cJSON_Delete(card);
    }
}

TEST(the_card_gives_the_general_keys)
{
    static const char *const keys[][2] = {
        {"general.name", "My Model"},
        {"general.license", "other"},
        {"general.license.link", "https://example.org/terms"},
        {"general.base_model.count", "2"},
        {"general.base_model.0.name", "Base-7B"},
        {"general.base_model.0.organization", "org"},
        {"general.base_model.0.repo_url", "https://huggingface.co/org/Base-7B"},
        {"general.base_model.1.name", "gpt2"},
        {"general.base_model.1.repo_url", NULL},
        {"general.dataset.0.repo_url", "https://huggingface.co/datasets/org/texts"},
        {"general.tags", "[\"sft\",\"text-generation\"]"},
        {"general.languages", "[\"no\"]"}};
    write_checkpoint("pack");
    write_text("pack/README.md",
               "\xEF\xBB\xBF---\r\nmodel_name: My Model\r\nlicense: other\r\n"
               "license_link: https://example.org/terms\r\nbase_model: [org/Base-7B, gpt2]\r\n"
               "datasets:\r\n- org/texts\r\ntags: [sft]\r\npipeline_tag: text-generation\r\n"
               "language: no\r\n---\r\nlicense: mit\r\n");
    expect_exit(packtool("import", "pack", "-o", "in.pack"), 0);
    expect_written(as_gguf("in.pack", NULL));
    const cJSON *metadata = metadata_of(GGUF);
    for (size_t i = 0; i < COUNT(keys); i++) {
        name_row("%s", keys[i][0]);
        expect_text(member_of(metadata, "header", keys[i][0]), keys[i][1]);
    }
}

TEST(no_path_or_credential_of_a_card_is_written)
{
    write_checkpoint("pack");
    write_text("pack/README.md",
               "---\nmodel_name: /home/secret/run\nlicense: /secret\nlanguage: {a: secret}\n"
               "license_link: https://me:secret@example.org/\n"
               "base_model: [/home/secret/m, ./secret, models/secret, 'C:\\secret']\n"
               "tags: ['base_model:adapter:/home/secret']\ndatasets: secret/a/b\n---\n");
    struct command *command = expect_written(as_gguf("pack", NULL));
    expect_note(command, "a value of base_model is left out");
    expect_note(command, "language is left out");
    expect_lacks(json_text(metadata_of(GGUF), "header"), "secret");
    write_text("pack/README.md", "---\nlicense: mit\n");
    expect_note(expect_written(as_gguf("pack", NULL)), "no closing ---");
    expect_text(key_of(GGUF, "general.license"), NULL);
}

TEST(a_model_is_not_named_for_its_checkpoint)
{
    static const struct {
        const char *folder, *file, *content, *name;
    } rows[] = {
        {"pirate-7b", NULL, NULL, "pirate-7b"},
        {"pirate-7b/checkpoint-2", NULL, NULL, "pirate-7b"},
        {"pirate-7b/outputs/final_merged", NULL, NULL, "pirate-7b"},
        {"pirate-7b/0123456789abcdef0123", NULL, NULL, "pirate-7b"},
        {"pirate_sft/final", NULL, NULL, "pirate_sft"},
        {"Llama3-pirate/final", NULL, NULL, "Llama3-pirate"},
        {"data/flora-2/final", NULL, NULL, "model"},
        {"clients/model", NULL, NULL, "model"},
        {"models--org--Pirate/snapshots/0123456789abcdef0123", NULL, NULL, "Pirate"},
        {"clone", ".git/config",
         "[remote \"origin\"]\n\turl = https://me:secret@example.org/org/Pirate.git/\n", "Pirate"},
        {"clone", ".git/config", "[remote \"origin\"]\n\turl = https://me:secret@example.org\n", "clone"},
        {"pirate-7b/final", "README.md", "---\nmodel_name: outputs\n---\n", "pirate-7b"},
        {"runs/final", "README.md", "---\nmodel-index:\n- name: Pirate\n  results: []\n---\n", "Pirate"},
        {"Downloads/merged", "README.md", "---\nbase_model: org/Base\n---\n", "Base-derived"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].folder);
        write_checkpoint(rows[i].folder);
        if (rows[i].file)
            write_text(text("%s/%s", rows[i].folder, rows[i].file), rows[i].content);
        struct command *command =
            expect_exit(packtool("export", rows[i].folder, "--to=gguf", "--dry-run", "--json"), 0);
        expect_text(member_of(command->json, "export.keys", "general.name"), rows[i].name);
    }
}

TEST(a_container_is_not_named_for_the_clone_that_it_lies_in)
{
    write_checkpoint("pirate");
    write_text(".git/config", "[remote \"origin\"]\n\turl = https://example.org/org/scripts\n");
    expect_exit(packtool("import", "pirate", "-o", "pirate-7b.pack"), 0);
    struct command *command = packtool("export", "pirate-7b.pack", "--to=gguf", "--dry-run", "--json");
    expect_text(member_of(command->json, "export.keys", "general.name"), "pirate-7b");
}

RUN(CASE(a_long_line_of_a_template_goes_on_behind_a_plus),
    CASE(a_packs_own_tokenizer_is_refused_if_it_looks_like_another_models),
    CASE(the_report_says_when_there_is_no_chat_template),
    CASE(a_container_is_not_named_for_the_clone_that_it_lies_in), CASE(every_format_shows_its_metadata),
    CASE(long_lists_are_folded_and_texts_are_safe_to_print), CASE(a_pack_with_errors_shows_what_can_be_read),
    CASE(a_template_reaches_both_targets_from_every_source), CASE(named_templates_stay),
    CASE(a_template_file_is_read_as_it_was_saved_or_refused), CASE(a_tokenizer_replaces_the_old_one_whole),
    CASE(what_belongs_to_the_weights_outlasts_a_headers_tokenizer),
    CASE(a_tokenizer_that_numbers_otherwise_is_noted), CASE(a_tokenizer_is_held_against_the_embedding),
    CASE(a_path_without_a_tokenizer_is_refused), CASE(no_input_is_changed_in_place),
    CASE(gguf_keys_are_set_with_their_types), CASE(a_bad_edit_of_gguf_is_refused),
    CASE(a_key_of_the_other_format_is_not_taken_for_a_new_one), CASE(a_config_is_edited_with_its_types),
    CASE(a_bad_edit_of_a_config_is_refused), CASE(a_batch_writes_again_when_an_edit_changes),
    CASE(front_matter_is_read_or_marked_as_unread), CASE(the_card_gives_the_general_keys),
    CASE(no_path_or_credential_of_a_card_is_written), CASE(a_model_is_not_named_for_its_checkpoint))
