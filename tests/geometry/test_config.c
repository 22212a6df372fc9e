/* config.json: the ways it is written, and its settings as witnesses. */
#include "formats/files/sides.h"
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define CONFIG "p/config.json"

static struct outcome *measure_with(const char *family, const char *key, const char *json)
{
    struct design design = tiny_design(family);
    struct model model = build_model(&design);
    set_config(&model, key, json);
    write_pack("p", &model, 1);
    return measure("p");
}

static void expect_read(void)
{
    expect_text(witnesses_of(expect_clean(expect_round_trip("p")), "hidden_size"),
                "config=24, tensor shapes=24");
}

TEST(a_key_that_comes_again_overrules_all_of_its_earlier_object)
{
    const struct outcome *outcome =
        expect_clean(measure_with("llama", "a", "{\"b\": 1, \"c\": {\"d\": 2}}, \"a\": {\"c\": {\"e\": 3}}"));
    struct pt_config config;
    expect(pt_load_config(&outcome->pack, &config));
    bool has_earlier = pt_config_find(&config, "a.b") || pt_config_find(&config, "a.c.d");
    uint64_t later = pt_setting_count(pt_config_find(&config, "a.c.e"), 0);
    pt_config_free(&config);
    expect(!has_earlier);
    expect_count(later, 3);
}

TEST(each_dimension_has_two_witnesses_and_a_conflict_names_both)
{
    static const struct {
        const char *family, *key;
        int value;
        const char *witness, *codes;
    } rows[] = {
        {"llama", "hidden_size", 24, "tensor shapes", "shape-mismatch witness-conflict"},
        {"llama", "intermediate_size", 44, "tensor shapes", "shape-mismatch witness-conflict"},
        {"llama", "vocab_size", 37, "tensor shapes", "shape-mismatch witness-conflict"},
        {"llama", "num_attention_heads", 6, "tensor shapes", "shape-mismatch witness-conflict"},
        {"llama", "num_key_value_heads", 2, "tensor shapes", "shape-mismatch witness-conflict"},
        {"llama", "num_hidden_layers", 3, "tensor names", "missing-tensor witness-conflict"},
        {"qwen3", "head_dim", 10, "tensor shapes", "shape-mismatch witness-conflict"},
        {"gpt2", "n_embd", 24, "tensor shapes", "shape-mismatch witness-conflict"},
        {"gpt2", "n_inner", 44, "tensor shapes", "shape-mismatch witness-conflict"},
        {"gpt2", "n_positions", 13, "tensor shapes", "shape-mismatch witness-conflict"},
        {"gpt2", "vocab_size", 37, "tensor shapes", "shape-mismatch witness-conflict"},
        {"gpt2", "n_layer", 3, "tensor names", "missing-tensor witness-conflict"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s %s", rows[i].family, rows[i].key);
        int value = rows[i].value;
        struct outcome *outcome = expect_clean(measure_with(rows[i].family, rows[i].key, text("%d", value)));
        expect_text(witnesses_of(outcome, rows[i].key),
                    text("config=%d, %s=%d", value, rows[i].witness, value));
        outcome =
            expect_codes(measure_with(rows[i].family, rows[i].key, text("%d", value + 1)), rows[i].codes);
        expect_finding(outcome, "witness-conflict", "config.json", rows[i].key, text("%d", value),
                       text("%d", value + 1));
    }
}

TEST(more_layers_than_the_config_has)
{
    struct outcome *outcome =
        expect_codes(measure_with("llama", "num_hidden_layers", "2"), "witness-conflict");
    expect_text(witnesses_of(outcome, "num_hidden_layers"), "config=2, tensor names=3");
}

TEST(a_default_does_not_witness_what_it_was_derived_from)
{
    struct design design = tiny_design("llama");
    design.head_size = 4;
    struct model model = build_model(&design);
    set_config(&model, "head_dim", NULL);
    write_pack("p", &model, 1);
    expect_text(witnesses_of(expect_clean(measure("p")), "num_attention_heads"), "config=6");
}

TEST(settings_that_are_no_sizes)
{
    static const char *const rows[][3] = {
        {"hidden_size", "0", "hidden_size is 0,"},
        {"hidden_size", "-24", "hidden_size is -24,"},
        {"hidden_size", "24.5", "hidden_size is 24.5,"},
        {"vocab_size", "4294967296", "vocab_size is 4294967296,"},
        {"num_attention_heads", "\"6\"", "num_attention_heads is a string"},
        {"num_attention_heads", "true", "num_attention_heads is not a number"},
        {"head_dim", "[10]", "head_dim is not a number"},
        {"head_dim", "NaN", "head_dim is not a number"},
        {"head_dim", "Infinity", "head_dim is not a number"},
        {"head_dim", "-Infinity", "head_dim is not a number"},
        {"tie_word_embeddings", "\"false\"", "tie_word_embeddings must be true or false"},
        {"attention_bias", "[]", "attention_bias must be true or false"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s: %s", rows[i][0], rows[i][1]);
        expect_finding(expect_codes(measure_with("llama", rows[i][0], rows[i][1]), "bad-config"),
                       "bad-config", rows[i][2]);
    }
}

TEST(a_default_that_comes_to_nothing)
{
    struct design design = tiny_design("llama");
    design.heads = 25;
    struct model model = build_model(&design);
    set_config(&model, "head_dim", NULL);
    write_pack("p", &model, 1);
    expect_finding(expect_codes(measure("p"), "bad-config"), "bad-config", "head_dim", "comes to 0");
}

TEST(the_layer_count_has_a_limit)
{
    expect_codes(measure_with("gpt2", "n_layer", "4096"), "missing-tensor witness-conflict");
    expect_finding(expect_codes(measure_with("gpt2", "n_layer", "4097"), "limit-exceeded witness-conflict"),
                   "limit-exceeded", "4097 layers");
}

TEST(what_python_writes_is_read)
{
    static const char *const rows[][2] = {
        {"hidden_size", "24.0"},
        {"hidden_size", "7, \"hidden_size\": 24"},
        {"time_step_limit", "[NaN, Infinity, -Infinity, 1e-05, 1000000000000000019884624838656]"},
        {"rope_scaling", "null"},
        {"attention_bias", "null"},
        {"quantization_config", "null"},
        {"architectures", "null"},
        {"architectures", "[]"},
        {"vision_config", "{\"hidden_size\": 99, \"a\": {\"b\": {\"c\": {\"d\": {\"e\": 1}}}}}"},
        {"hidden_size\\u0000old", "99"},
        {"_name_or_path", "\"C:\\\\mod\\u00e8les\\\\NaN\""},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s: %s", rows[i][0], rows[i][1]);
        measure_with("llama", rows[i][0], rows[i][1]);
        expect_read();
    }
}

TEST(what_editors_write_is_read)
{
    measure_with("llama", "comment", "\"?\"");
    const char *plain = read_text(CONFIG);
    write_text(CONFIG, text("\xEF\xBB\xBF%s", plain));
    expect_read();

    struct bytes crlf = {0};
    for (const char *c = plain; *c; c++)
        add_text(&crlf, "%s%c", *c == '\n' ? "\r" : "", *c);
    write_file(CONFIG, crlf);
    expect_read();

    for (int big_endian = 0; big_endian < 2; big_endian++) {
        struct bytes utf16 = {0};
        add_number(&utf16, 2, 0xFEFF, big_endian);
        for (size_t i = 0; i < crlf.size; i++) {
            if (crlf.data[i] == '?')
                add_number(&utf16, 2, 0xD83D, big_endian);
            add_number(&utf16, 2, crlf.data[i] == '?' ? 0xDE22 : crlf.data[i], big_endian);
        }
        write_file(CONFIG, utf16);
        expect_read();
    }
}

TEST(a_config_that_is_not_json)
{
    static const char *const rows[][2] = {{"", "it is empty"},
                                          {"null", "other than an object"},
                                          {"{\"a\": 1,}", "syntax error"},
                                          {"{\"a\": 1", "ends before"}};
    measure_with("llama", "comment", NULL);
    for (size_t i = 0; i < COUNT(rows); i++) {
        write_text(CONFIG, rows[i][0]);
        expect_finding(expect_codes(measure("p"), "bad-config"), "bad-config", "config.json", rows[i][1]);
    }
    resize_file(CONFIG, 100000001);
    expect_finding(expect_codes(measure("p"), "limit-exceeded"), "limit-exceeded", "config.json",
                   "100000001");
}

TEST(a_lost_shard_s_tensors_are_not_called_missing)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    reshape_tensor(&model, "model.layers.1.mlp.up_proj.weight", SHAPE(44, 25));
    write_pack("p", &model, 3);
    remove_tree(text("p/%s", shard_name(3, 3)));
    expect_count(expect_codes(measure("p"), "missing-file shape-mismatch")->findings.errors, 2);
}

RUN(CASE(a_key_that_comes_again_overrules_all_of_its_earlier_object),
    CASE(each_dimension_has_two_witnesses_and_a_conflict_names_both), CASE(more_layers_than_the_config_has),
    CASE(a_default_does_not_witness_what_it_was_derived_from), CASE(settings_that_are_no_sizes),
    CASE(a_default_that_comes_to_nothing), CASE(the_layer_count_has_a_limit),
    CASE(what_python_writes_is_read), CASE(what_editors_write_is_read), CASE(a_config_that_is_not_json),
    CASE(a_lost_shard_s_tensors_are_not_called_missing))
