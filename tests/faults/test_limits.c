/* Input just past each limit of docs/limits.md is refused in one second of CPU time and 256 MiB of address
 * space. Where it is affordable, input at the limit is not. */
#include <sys/resource.h>

#include "tests/faults/samples.h"
#include "tests/npu/builder/onnx.h"
#include "tests/quantised/builder/trellis.h"
#include "tests/support/command.h"
#include "tests/support/safetensors.h"

#define MODEL "pack/model.safetensors"
#define GGUF "pack/m.gguf"
#define CONFIG "pack/config.json"
#define EMPTY_TENSOR(name, shape) \
    text("{\"%s\":{\"dtype\":\"U8\",\"shape\":[%s],\"data_offsets\":[0,0]}}", name, shape)

static void write_tiny_model(void)
{
    write_raw_safetensors(MODEL, EMPTY_TENSOR("w", "0"), 0);
}

static struct gguf tiny_gguf(const char *tensor, struct shape shape)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "other");
    add_tensor(&gguf.model, tensor, "F32", shape);
    return gguf;
}

static void write_tiny_gguf(const char *tensor, struct shape shape)
{
    struct gguf gguf = tiny_gguf(tensor, shape);
    write_gguf(GGUF, &gguf);
}

static const char *decimal(uint64_t number)
{
    return text("%" PRIu64, number);
}

/* Each of these writes the folder "pack" with `n` of something. */

static void gguf_tensors(uint64_t n)
{
    write_tiny_gguf("w", SHAPE(1));
    patch_file(GGUF, 8, &n, sizeof n);
    resize_file(GGUF, 64 * n);
}

static void indexed_files(uint64_t n)
{
    struct bytes index = {0};
    for (uint64_t i = 1; i < n; i++) /* the index is one of them */
        add_text(&index, "%s\"t%" PRIu64 "\":\"f%" PRIu64 "\"", i > 1 ? "," : "{\"weight_map\":{", i, i);
    add_text(&index, "}}");
    write_file("pack/" INDEX_NAME, index);
}

static void numbered_shards(uint64_t n)
{
    write_raw_safetensors(text("pack/%s", shard_name(1, n)), EMPTY_TENSOR("w", "0"), 0);
}

static void numbered_parts(uint64_t n)
{
    write_tiny_gguf("w", SHAPE(1));
    move_file(GGUF, gguf_part_name("pack/m", 1, n));
}

static void header_bytes(uint64_t n)
{
    write_tiny_model();
    patch_file(MODEL, 0, &n, sizeof n);
    resize_file(MODEL, 8 + n);
}

static void container_header_bytes(uint64_t n)
{
    write_tiny_model();
    expect_exit(packtool("import", MODEL, "-o", "m.pack"), 0);
    remove_tree("pack");
    struct bytes container = read_file("m.pack");
    memcpy(container.data, &n, sizeof n);
    write_file("pack/m.pack", container);
    patch_file("pack/m.pack", n, container.data, container.size);
}

static void config_bytes(uint64_t n)
{
    write_tiny_model();
    write_text(CONFIG, "{}");
    resize_file(CONFIG, n);
}

static void index_bytes(uint64_t n)
{
    write_text("pack/" INDEX_NAME, "{}");
    resize_file("pack/" INDEX_NAME, n);
}

static void config_depth(uint64_t n)
{
    write_tiny_model();
    write_text(CONFIG, text("{\"a\":%s%s}", repeated("[", n - 1), repeated("]", n - 1)));
}

static void name_bytes(uint64_t n)
{
    write_raw_safetensors(MODEL, EMPTY_TENSOR(repeated("n", n), "0"), 0);
}

static void gguf_name_bytes(uint64_t n)
{
    write_tiny_gguf(repeated("n", n), SHAPE(1));
}

static void key_bytes(uint64_t n)
{
    struct gguf gguf = tiny_gguf("w", SHAPE(1));
    set_gguf_u32(&gguf, repeated("k", n), 1);
    write_gguf(GGUF, &gguf);
}

static void axes(uint64_t n)
{
    write_raw_safetensors(MODEL, EMPTY_TENSOR("w", text("%s0", repeated("1,", n - 1))), 0);
}

static void gguf_axes(uint64_t n)
{
    write_tiny_gguf("w", (struct shape){(unsigned)n, {1, 1, 1, 1, 1, 1, 1, 1, 1}});
}

static void dimension(uint64_t n)
{
    write_raw_safetensors(MODEL, EMPTY_TENSOR("w", text("0,%" PRIu64, n)), 0);
}

static void gguf_dimension(uint64_t n)
{
    write_tiny_gguf("w", SHAPE(n, 0));
}

static void layers(uint64_t n)
{
    struct design design = tiny_design("llama");
    design.layers = n;
    design.hollow = true;
    struct model model = build_model(&design);
    write_pack("pack", &model, 1);
}

static void experts(uint64_t n)
{
    struct model model = family_sample("mixtral");
    set_config(&model, "num_local_experts", decimal(n));
    write_pack("pack", &model, 1);
}

static void gguf_keys(uint64_t n)
{
    struct bytes file = copy_bytes("GGUF\3\0\0\0\0\0\0\0\0\0\0", 16);
    add_number(&file, 8, n, false);
    for (uint64_t i = 0; i < n; i++) {
        add_number(&file, 8, 6, false);
        add_text(&file, "%06" PRIu64, i);
        add_bytes(&file, NULL, 5); /* a U8 of 0 */
    }
    write_file(GGUF, file);
}

static void array_depth(uint64_t n)
{
    struct gguf gguf = tiny_gguf("w", SHAPE(1));
    add_gguf_key(&gguf, (struct gguf_key){"k", GGUF_ARRAY, .count = 1, .nesting = (unsigned)n - 1});
    write_gguf(GGUF, &gguf);
}

static void npu_setting(const char *key, uint64_t n)
{
    struct npu_spec spec = npu_sample(0);
    npu_build(&spec, "pack");
    write_text(CONFIG, text("{\"model_type\": \"qwen2\", \"%s\": %" PRIu64 "}", key, n));
}

static void npu_layers(uint64_t n)
{
    npu_setting("num_hidden_layers", n);
}

static void npu_width(uint64_t n)
{
    npu_setting("hidden_size", n);
}

static void npu_heads(uint64_t n)
{
    npu_setting("num_attention_heads", n);
}

static unsigned extra_depth;

static void nest_graph(struct npu_graph *graph)
{
    graph->extra_depth = extra_depth;
}

static void graph_depth(uint64_t n)
{
    struct npu_spec spec = npu_sample(0);
    extra_depth = (unsigned)n - 2;
    spec.edit_graph = nest_graph;
    npu_build(&spec, "pack");
}

static void write_exl3(uint64_t inputs, uint64_t slices, bool with_bias)
{
    struct model model = {.hollow = true};
    for (uint64_t i = 0; i < slices; i++) {
        const char *module = slices == 1 ? "m" : text("model.layers.0.mlp.up_proj.slice.%" PRIu64, i);
        add_trellis(&model, module, (struct trellis){128, inputs, .rate = 16});
        if (with_bias)
            add_tensor(&model, text("%s.bias", module), "F16", SHAPE(128));
    }
    set_config(&model, "quantization_config", EXL3_CONFIG);
    write_pack("pack", &model, 1);
}

static void exl3_input_tiles(uint64_t n)
{
    write_exl3(128 * n, 1, false);
}

static void exl3_slices(uint64_t n)
{
    write_exl3(128, n, false);
}

static void exl3_biased_slices(uint64_t n)
{
    write_exl3(128, n, true);
}

static void head_columns(uint64_t n)
{
    struct design design = tiny_design("llama");
    design.layers = 1;
    design.width = n;
    design.head_size = 128;
    design.hollow = true;
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_gguf(GGUF, &gguf);
}

enum neighbour { TOO_COSTLY, PASSES, HAS_OTHER_FAULTS };

#define ROW(write, ...) \
    { \
#write, write, __VA_ARGS__ \
    }
#define BELOW_2_53 (((uint64_t)1 << 53) - 1)

static const struct {
    const char *name;
    void (*write)(uint64_t n);
    uint64_t limit;
    enum neighbour neighbour;
    const char *code, *says;
} rows[] = {
    ROW(gguf_tensors, 4000000, TOO_COSTLY, "limit-exceeded", "4000001 tensors"),
    ROW(indexed_files, 100000, TOO_COSTLY, "limit-exceeded", "100000 files"),
    ROW(numbered_shards, 100000, TOO_COSTLY, "limit-exceeded", "100000 files"),
    ROW(numbered_parts, 100000, TOO_COSTLY, "limit-exceeded", "100000 files"),
    ROW(header_bytes, 100000000, HAS_OTHER_FAULTS, "limit-exceeded", "the limit is 100000000"),
    ROW(container_header_bytes, 100000000, HAS_OTHER_FAULTS, "bad-container", "the limit"),
    ROW(config_bytes, 100000000, HAS_OTHER_FAULTS, "limit-exceeded", "100000001 bytes"),
    ROW(index_bytes, 100000000, HAS_OTHER_FAULTS, "limit-exceeded", "100000001 bytes"),
    ROW(config_depth, 128, PASSES, "bad-config", "deeper than 128"),
    ROW(name_bytes, 65535, PASSES, "limit-exceeded", "longer than 65535"),
    ROW(gguf_name_bytes, 65535, PASSES, "bad-header", "the limit is 65535"),
    ROW(key_bytes, 65535, PASSES, "bad-header", "the limit is 65535"),
    ROW(axes, 64, PASSES, "limit-exceeded", "65 axes"),
    ROW(gguf_axes, 8, PASSES, "bad-header", "9 axes"),
    ROW(dimension, BELOW_2_53, PASSES, "bad-header", "below 2^53"),
    ROW(gguf_dimension, BELOW_2_53, PASSES, "size-mismatch", "2^53"),
    ROW(layers, 4096, PASSES, "limit-exceeded", "4097 layers"),
    ROW(experts, 65536, HAS_OTHER_FAULTS, "limit-exceeded", "65537 experts"),
    ROW(gguf_keys, 65536, PASSES, "limit-exceeded", "65537 keys"),
    ROW(array_depth, 8, PASSES, "limit-exceeded", "deeper than 8"),
    ROW(npu_layers, 4096, HAS_OTHER_FAULTS, "limit-exceeded", "the limit is 4096"),
    ROW(npu_width, 1 << 22, HAS_OTHER_FAULTS, "limit-exceeded", "the limit is 4194304"),
    ROW(npu_heads, 4096, HAS_OTHER_FAULTS, "limit-exceeded", "the limit is 4096"),
    ROW(graph_depth, 16, PASSES, "limit-exceeded", "deeper than 16"),
    ROW(exl3_input_tiles, 131072 / 128, PASSES, "limit-exceeded", "cannot hold"),
    ROW(exl3_slices, 1024, PASSES, "limit-exceeded", "1024 slices"),
    ROW(exl3_biased_slices, 8, PASSES, "unsupported-format", "biases do not join"),
    ROW(head_columns, (16 << 20) / 128 / 4, PASSES, "limit-exceeded", "the limit is 16777216"),
};

static void confine(void)
{
    /* AddressSanitizer maps terabytes, and is several times slower. */
#ifndef __SANITIZE_ADDRESS__
    if (setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20}) != 0 ||
        setrlimit(RLIMIT_CPU, &(struct rlimit){1, 1}) != 0)
        die("cannot set the limits");
#endif
}

static bool has_finding(const struct command *command, const char *code, const char *says)
{
    for (const cJSON *finding = json_at(command->json, "findings")->child; finding; finding = finding->next) {
        if (strcmp(json_text(finding, "code"), code) == 0 && strstr(json_text(finding, "message"), says))
            return true;
    }
    return false;
}

static struct command *import_confined(void)
{
    struct command *command =
        finish_packtool(start_packtool(ARGUMENTS("import", "pack", "-o", "out", "--json"), confine));
    expect(command->status < 128 && !exists("out"));
    return command;
}

TEST(past_each_limit)
{
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].name);
        rows[i].write(rows[i].limit + 1);
        struct command *command = import_confined();
        if (!has_finding(command, rows[i].code, rows[i].says) ||
            (command->status != 1 && command->status != 3))
            fail_at(HERE, "status %d: %.1000s", command->status, json_text(command->json, "findings"));
        scratch_release(NULL);
    }
}

TEST(at_each_limit)
{
    for (size_t i = 0; i < COUNT(rows); i++) {
        if (rows[i].neighbour == TOO_COSTLY)
            continue;
        begin_row("%s", rows[i].name);
        rows[i].write(rows[i].limit);
        struct command *command = packtool("measure", "pack", "--json");
        expect_exit(command, rows[i].neighbour == PASSES ? 0 : 1);
        expect(!has_finding(command, rows[i].code, rows[i].says));
        scratch_release(NULL);
    }
}

static void allow_few_files(void)
{
    confine();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 64});
}

TEST(the_hard_limit_on_open_files)
{
    struct model model = {0};
    for (int i = 0; i < 64; i++)
        add_tensor(&model, text("w%d", i), "U8", SHAPE(1));
    for (size_t shards = 40; shards <= 64; shards += 24) {
        begin_row("%zu shards", shards);
        write_pack("pack", &model, shards);
        struct command *command = finish_packtool(
            start_packtool(ARGUMENTS("import", "pack", "-o", "out", "--json"), allow_few_files));
        expect_exit(command, shards < 64 ? 0 : 4);
        expect(exists("out") != has_finding(command, "io-error", "Too many open files"));
    }
}

RUN(CASE(past_each_limit), CASE(at_each_limit), CASE(the_hard_limit_on_open_files))
