/* Input just past each limit of docs/limits.md is refused in one second of CPU time and 256 MiB of address
 * space. Input at the limit is not. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "tests/base/archive/builder.h"
#include "tests/faults/samples.h"
#include "tests/formats/npu/builder/onnx.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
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

/* Past a limit, it is enough that the pack claims the number. */
static bool must_pass;

static void pad_file(const char *path, uint64_t size)
{
    struct bytes spaces = copy_bytes(NULL, 1 << 20);
    memset(spaces.data, ' ', spaces.size);
    for (uint64_t at = file_size(path); must_pass && at < size; at += spaces.size)
        patch_file(path, at, spaces.data, spaces.size);
    resize_file(path, size);
}

/* Each of these writes the folder "pack" with `n` of something. */

static void gguf_tensors(uint64_t n)
{
    struct bytes file = copy_bytes("GGUF\3\0\0", 8);
    add_number(&file, 8, n, false);
    add_number(&file, 8, 0, false);
    for (uint64_t i = 0; must_pass && i < n; i++) {
        add_number(&file, 8, 7, false);
        add_text(&file, "%07" PRIu64, i);
        add_number(&file, 4, 1, false);
        add_bytes(&file, NULL, 20); /* of length 0, F32, at offset 0 */
    }
    write_file(GGUF, file);
    resize_file(GGUF, must_pass ? (file.size + 31) / 32 * 32 : 64 * n);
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
    pad_file(MODEL, 8 + n);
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
    pad_file(CONFIG, n);
}

static void index_bytes(uint64_t n)
{
    write_raw_safetensors("pack/w.safetensors", EMPTY_TENSOR("w", "0"), 0);
    write_text("pack/" INDEX_NAME, quoted("{'weight_map':{'w':'w.safetensors'}}"));
    pad_file("pack/" INDEX_NAME, n);
}

/* An object of `n` values. */
static void write_values(const char *path, uint64_t n)
{
    write_text(path, text("{\"a\":[%s0]}", repeated("0,", n - 2)));
}

static void config_values(uint64_t n)
{
    write_tiny_model();
    write_values(CONFIG, n);
}

static void metadata_values(uint64_t n)
{
    struct bytes header = {0};
    add_text(&header, "{\"__metadata__\":{");
    for (uint64_t i = 0; i < n; i++)
        add_text(&header, "%s\"%" PRIx64 "\":\"\"", i ? "," : "", i);
    add_text(&header, "},%s", EMPTY_TENSOR("w", "0") + 1);
    write_raw_safetensors(MODEL, (const char *)header.data, 0);
}

static void add_digits(struct bytes *bytes, uint64_t number)
{
    char digits[7];
    for (size_t i = sizeof digits; i > 0; i--, number /= 10)
        digits[i - 1] = (char)('0' + number % 10);
    add_bytes(bytes, digits, sizeof digits);
}

/* The tensors lie in the files by turns. */
static void write_long_index(uint64_t tensors, uint64_t files)
{
    struct bytes index = {0};
    add_text(&index, "{\"weight_map\":{");
    for (uint64_t i = 0; i < tensors; i++) {
        add_bytes(&index, "\"", 1);
        add_digits(&index, i);
        add_bytes(&index, "\":\"", 3);
        add_digits(&index, i % files);
        add_bytes(&index, i + 1 < tensors ? "\"," : "\"}", 2);
    }
    add_text(&index, "}");
    write_file("pack/" INDEX_NAME, index);
}

static void indexed_tensors(uint64_t n)
{
    write_long_index(n, 1);
}

static void files_of_a_long_index(uint64_t n)
{
    write_long_index(4000000, n - 1); /* the index is one of them */
}

/* The two ways to describe an empty tensor. With its name, it takes 28 or 60 bytes. */
static const char as_list[] = "\":[\"U8\",[0],[0,0]],";
static const char as_object[] = "\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0]},";

/* Shards of `each` tensors. The last tensor of all has `axes`. */
static void write_dense_shards(uint64_t tensors, uint64_t each, const char *entry, uint64_t axes)
{
    uint64_t shards = (tensors + each - 1) / each;
    struct bytes header = {0};
    for (uint64_t shard = 1, i = 0; shard <= shards; shard++, i++) {
        header.size = 0;
        add_bytes(&header, "{", 1);
        for (; i + 1 < PT_MIN(tensors, shard * each); i++) {
            add_bytes(&header, "\"", 1);
            add_digits(&header, i);
            add_bytes(&header, entry, strlen(entry));
        }
        const char *shape = text("%s0", repeated("1,", shard < shards ? 0 : axes - 1));
        add_text(&header, "%s", EMPTY_TENSOR(decimal(shard), shape) + 1);
        add_bytes(&header, "", 1);
        write_raw_safetensors(text("pack/%s", shard_name(shard, shards)), (const char *)header.data, 0);
    }
}

static void tensors_of_shards(uint64_t n)
{
    write_dense_shards(n, 100000, as_list, 1);
}

static void axes_after_99_mb(uint64_t n)
{
    write_dense_shards(3530000, 3530000, as_list, n);
}

static void axes_after_many_shards(uint64_t n)
{
    write_dense_shards(1000000, 50000, as_object, n);
}

/* These are the most tensors that are read without a scan for limits. */
static void axes_after_modest_shards(uint64_t n)
{
    write_dense_shards(500000, 50000, as_object, n);
}

static void bytes_of_all_headers(uint64_t n)
{
    for (uint64_t shard = 1; shard <= 3; shard++) {
        const char *path = text("pack/%s", shard_name(shard, 3));
        uint64_t size = n / 3 + (shard == 3 ? n % 3 : 0);
        write_raw_safetensors(path, EMPTY_TENSOR(decimal(shard), "0"), 0);
        patch_file(path, 0, &size, sizeof size);
        pad_file(path, 8 + size);
    }
}

/* The first pickle is the magic number of torch.save's older form, and the second has `n` times None. */
static void pickled_values(uint64_t n)
{
    write_text("pack/pytorch_model.bin",
               text("\x80\x02\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.%s.", repeated("N", n)));
}

static void tensors_of_parts(uint64_t n)
{
    struct gguf gguf = tiny_gguf("w", SHAPE(1));
    set_gguf_u32(&gguf, "split.tensors.count", (uint32_t)n);
    write_gguf(GGUF, &gguf);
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
    const char *block = "model.layers.0.block_sparse_moe.";
    struct shape up = find_tensor(&model, text("%sexperts.0.w1.weight", block))->shape;
    model.hollow = true;
    reshape_tensor(&model, text("%sgate.weight", block), SHAPE(n, up.dims[1]));
    for (uint64_t i = 3; must_pass && i < n; i++) {
        for (int w = 1; w <= 3; w++)
            add_tensor(&model, text("%sexperts.%" PRIu64 ".w%d.weight", block, i, w), "F32",
                       w == 2 ? SHAPE(up.dims[1], up.dims[0]) : up);
    }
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

static void write_npu_pack(struct npu_dimensions dims, const char *key, uint64_t n)
{
    struct npu_spec spec = npu_sample(0);
    spec.sparse = true;
    spec.second_copy = false;
    spec.dims = must_pass ? dims : spec.dims;
    npu_build(&spec, "pack");
    if (!must_pass)
        write_text(CONFIG, text("{\"model_type\": \"qwen2\", \"%s\": %" PRIu64 "}", key, n));
}

static void npu_layers(uint64_t n)
{
    struct npu_dimensions dims = npu_sample(0).dims;
    dims.layers = n;
    write_npu_pack(dims, "num_hidden_layers", n);
}

static void npu_vocabulary(uint64_t n)
{
    struct npu_dimensions dims = npu_sample(0).dims;
    dims.vocab = n;
    write_npu_pack(dims, "vocab_size", n);
}

static void npu_heads(uint64_t n)
{
    struct npu_dimensions dims = npu_sample(0).dims;
    dims.heads = n;
    write_npu_pack(dims, "num_attention_heads", n);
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

static void exl3_module_values(uint64_t n)
{
    write_exl3(128, 1, false);
    write_values("module", n);
    write_text("pack/quantization_config.json",
               text("{\"tensor_storage\":{\"other\":%s}}", read_text("module")));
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

static void affine_words(uint64_t n)
{
    struct model model = {0};
    struct affine layer = random_affine("m", (struct affine){1, 8 * n, 8, 4, .symmetric = true});
    add_compressed(&model, "m", &layer, false);
    set_config(&model, "quantization_config", compressed_config(&layer));
    write_pack("pack", &model, 1);
}

static void write_llama(uint64_t tokens)
{
    struct model model = family_sample("llama");
    struct shape shape = SHAPE(tokens, find_tensor(&model, "lm_head.weight")->shape.dims[1]);
    model.hollow = true;
    reshape_tensor(&model, "lm_head.weight", shape);
    reshape_tensor(&model, "model.embed_tokens.weight", shape);
    set_config(&model, "vocab_size", decimal(tokens));
    write_pack("pack", &model, 1);
    write_tokenizer_sample("pack", 0);
}

static void tokens(uint64_t n)
{
    write_llama(n);
}

static void tokenizer_bytes(uint64_t n)
{
    write_llama(SAMPLE_TOKENS);
    pad_file("pack/tokenizer.json", n);
}

static void side_file_values(uint64_t n)
{
    write_llama(SAMPLE_TOKENS);
    write_values("pack/generation_config.json", n);
}

static void tokenizer_file_values(uint64_t n)
{
    write_llama(SAMPLE_TOKENS);
    write_values("pack/special_tokens_map.json", n);
}

static void chat_templates(uint64_t n)
{
    write_llama(SAMPLE_TOKENS);
    for (uint64_t i = 0; i < n; i++)
        write_text(i ? text("pack/additional_chat_templates/t%" PRIu64 ".jinja", i)
                     : "pack/chat_template.jinja",
                   "{{ x }}");
}

static void folder_depth(uint64_t n)
{
    write_raw_safetensors(text("pack/%sm.safetensors", repeated("d/", n)), EMPTY_TENSOR("w", "0"), 0);
}

/* For the rest, "pack" is an archive or a list. */

/* A model, and then `times` copies of a member. zstd's frames may follow each other, so this is cheap. */
static void write_archive(struct member member, uint64_t times)
{
    enum { TAR_END = 1024, IN_A_FRAME = 100 };
    write_raw_safetensors("weights", EMPTY_TENSOR("w", "0"), 0);
    struct members head = {0};
    struct members run = {0};
    add_member(&head, (struct member){"m.safetensors", .data = read_file("weights")});
    for (uint64_t i = 0; i < times % IN_A_FRAME; i++)
        add_member(&head, member);
    for (uint64_t i = 0; i < IN_A_FRAME; i++)
        add_member(&run, member);
    struct bytes tar = build_archive(TAR, &run);
    struct bytes frame = compress_as(TAR_ZSTD, copy_bytes(tar.data, tar.size - TAR_END));
    struct bytes archive = {0};
    for (uint64_t i = 0; i < times / IN_A_FRAME; i++)
        add_bytes(&archive, frame.data, frame.size);
    frame = build_archive(TAR_ZSTD, &head);
    add_bytes(&archive, frame.data, frame.size);
    write_file("pack", archive);
}

static void members(uint64_t n)
{
    write_archive((struct member){"d", .type = FOLDER}, n - 1);
}

static void member_name_bytes(uint64_t n)
{
    write_archive((struct member){repeated("n", n), .type = FOLDER}, 1);
}

static void longest_names(uint64_t n)
{
    write_archive((struct member){repeated("n", 4095), .type = FOLDER}, n);
}

/* The archive is small, so its own size adds under a MiB to the limit. */
static void expanded_mib(uint64_t n)
{
    struct member member = {"zeros", .claimed_size = n << 20};
    write_raw_safetensors("weights", EMPTY_TENSOR("w", "0"), 0);
    member.data = copy_bytes(NULL, must_pass ? n << 20 : 1);
    write_file("pack",
               build_archive(TAR_ZSTD, MEMBERS({"m.safetensors", .data = read_file("weights")}, member)));
}

static void list_bytes(uint64_t n)
{
    write_raw_safetensors("m.safetensors", EMPTY_TENSOR("w", "0"), 0);
    write_text("pack", text("m.safetensors\n%*s", (int)(n - strlen("m.safetensors\n")), ""));
}

static void listed_paths(uint64_t n)
{
    write_raw_safetensors("m.safetensors", EMPTY_TENSOR("w", "0"), 0);
    write_text("pack", repeated("m.safetensors\n", n));
}

/* A costly one takes gigabytes or seconds. */
enum { PASSES = 0, COSTLY = 1, HAS_OTHER_FAULTS = 2 };

#define ROW(function, limit, ...) \
    { \
        .name = #function, function, limit, IMPORTS, __VA_ARGS__ \
    }
#define EXPORT_ROW(function, limit, ...) \
    { \
        .name = #function, function, limit, EXPORTS, __VA_ARGS__ \
    }
#define BATCH_ROW(function, limit, ...) \
    { \
        .name = #function, function, limit, BATCHES, __VA_ARGS__ \
    }
#define BELOW_2_53 (((uint64_t)1 << 53) - 1)

static const struct {
    const char *name;
    void (*write)(uint64_t n);
    uint64_t limit;
    enum { IMPORTS, EXPORTS, CARRIES, BATCHES } command;
    unsigned neighbour;
    const char *code, *says;
} rows[] = {
    ROW(gguf_tensors, 4000000, COSTLY, "limit-exceeded", "4000001 tensors"),
    ROW(indexed_files, 100000, COSTLY | HAS_OTHER_FAULTS, "limit-exceeded", "100000 files"),
    ROW(numbered_shards, 100000, COSTLY | HAS_OTHER_FAULTS, "limit-exceeded", "100000 files"),
    ROW(numbered_parts, 100000, COSTLY | HAS_OTHER_FAULTS, "limit-exceeded", "100000 files"),
    ROW(header_bytes, 100000000, PASSES, "limit-exceeded", "the limit is 100000000"),
    ROW(container_header_bytes, 100000000, HAS_OTHER_FAULTS, "bad-container", "the limit"),
    ROW(config_bytes, 100000000, COSTLY, "limit-exceeded", "100000001 bytes"),
    ROW(index_bytes, 100000000, COSTLY, "limit-exceeded", "100000001 bytes"),
    ROW(config_values, 1000000, PASSES, "limit-exceeded", "1000000 values"),
    ROW(indexed_tensors, 4000000, COSTLY | HAS_OTHER_FAULTS, "limit-exceeded", "4000000 tensors"),
    ROW(files_of_a_long_index, 100000, COSTLY | HAS_OTHER_FAULTS, "limit-exceeded", "100000 files"),
    ROW(tensors_of_shards, 4000000, COSTLY, "limit-exceeded", "4000000 tensors"),
    ROW(tensors_of_parts, 4000000, HAS_OTHER_FAULTS, "limit-exceeded", "4000001 tensors"),
    ROW(bytes_of_all_headers, 250000000, COSTLY, "limit-exceeded", "250000000 bytes"),
    ROW(axes_after_99_mb, 64, COSTLY, "limit-exceeded", "65 axes"),
    ROW(axes_after_many_shards, 64, COSTLY, "limit-exceeded", "65 axes"),
    ROW(axes_after_modest_shards, 64, PASSES, "limit-exceeded", "65 axes"),
    ROW(pickled_values, 1 << 22, HAS_OTHER_FAULTS, "limit-exceeded", "134217728 bytes of memory"),
    ROW(config_depth, 128, PASSES, "bad-config", "deeper than 128"),
    ROW(name_bytes, 65535, PASSES, "limit-exceeded", "longer than 65535"),
    ROW(gguf_name_bytes, 65535, PASSES, "bad-header", "the limit is 65535"),
    ROW(key_bytes, 65535, PASSES, "bad-header", "the limit is 65535"),
    ROW(axes, 64, PASSES, "limit-exceeded", "65 axes"),
    ROW(gguf_axes, 8, PASSES, "bad-header", "9 axes"),
    ROW(dimension, BELOW_2_53, PASSES, "bad-header", "below 2^53"),
    ROW(gguf_dimension, BELOW_2_53, PASSES, "size-mismatch", "2^53"),
    ROW(layers, 4096, PASSES, "limit-exceeded", "4097 layers"),
    ROW(experts, 65536, COSTLY, "limit-exceeded", "65537 experts"),
    ROW(gguf_keys, 65536, PASSES, "limit-exceeded", "65537 keys"),
    ROW(array_depth, 8, PASSES, "limit-exceeded", "deeper than 8"),
    ROW(npu_layers, 4096, COSTLY, "limit-exceeded", "the limit is 4096"),
    ROW(npu_vocabulary, 1 << 22, COSTLY, "limit-exceeded", "the limit is 4194304"),
    ROW(npu_heads, 4096, PASSES, "limit-exceeded", "the limit is 4096"),
    ROW(graph_depth, 16, PASSES, "limit-exceeded", "deeper than 16"),
    ROW(exl3_input_tiles, 131072 / 128, PASSES, "limit-exceeded", "cannot hold"),
    ROW(exl3_module_values, 1000000, PASSES, "limit-exceeded", "1000000 values"),
    ROW(exl3_slices, 1024, PASSES, "limit-exceeded", "1024 slices"),
    ROW(exl3_biased_slices, 8, PASSES, "unsupported-format", "biases do not join"),
    ROW(head_columns, (16 << 20) / 128 / 4, PASSES, "limit-exceeded", "the limit is 16777216"),
    ROW(affine_words, (1 << 22) / 8, PASSES, "limit-exceeded", "the limit is 4194304"),
    EXPORT_ROW(tokens, 1 << 24, COSTLY, "limit-exceeded", "16777217 rows"),
    EXPORT_ROW(tokenizer_bytes, 1 << 30, COSTLY, "limit-exceeded", "1073741825 bytes"),
    EXPORT_ROW(side_file_values, 1000000, PASSES, "limit-exceeded", "1000000 values"),
    EXPORT_ROW(tokenizer_file_values, 4000000, COSTLY, "limit-exceeded", "4000000 values"),
    {"metadata_values", metadata_values, 1000000, CARRIES, PASSES, "limit-exceeded", "1000000 values"},
    EXPORT_ROW(chat_templates, 256, PASSES, "limit-exceeded", "256 chat templates"),
    ROW(folder_depth, 64, PASSES, "limit-exceeded", "64 deep"),
    ROW(members, 100000, PASSES, "limit-exceeded", "100000 members"),
    ROW(member_name_bytes, 4095, PASSES, "limit-exceeded", "4096 bytes"),
    ROW(longest_names, (16 << 20) / 4095 - 1, PASSES, "limit-exceeded", "bytes of names"),
    ROW(expanded_mib, 256, COSTLY, "limit-exceeded", "expands"),
    BATCH_ROW(list_bytes, 16 << 20, PASSES, "limit-exceeded", "limit for a list"),
    BATCH_ROW(listed_paths, 100000, COSTLY, "limit-exceeded", "100000 paths"),
};

static void confine(void)
{
    /* AddressSanitizer maps terabytes, and is several times slower. */
#if !PT_UNDER_ASAN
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

static const char *const refused_commands[][8] = {
    [IMPORTS] = {"import", "pack", "--json", "-o", "out"},
    [EXPORTS] = {"export", "pack", "--json", "--to", "gguf", "-o", "out"},
    [CARRIES] = {"export", "pack", "--json", "--to", "safetensors", "-o", "out"},
    [BATCHES] = {"batch", "pack", "--json", "-o", "outputs"}};
static const char *const passing_commands[][8] = {
    [IMPORTS] = {"measure", "pack", "--json"},
    [EXPORTS] = {"export", "pack", "--json", "--to", "gguf", "--dry-run", "--allow=wrong-tokenizer"},
    [CARRIES] = {"export", "pack", "--json", "--to", "safetensors", "--dry-run"},
    [BATCHES] = {"batch", "pack", "--json", "-o", "outputs"}};

TEST(past_each_limit)
{
    must_pass = false;
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].name);
        rows[i].write(rows[i].limit + 1);
        struct command *command = finish_packtool(start_packtool(refused_commands[rows[i].command], confine));
        expect(command->status < 128 && !exists("out"));
        if (!has_finding(command, rows[i].code, rows[i].says) ||
            (command->status != 1 && command->status != 3))
            fail_at(HERE, "status %d: %.1000s", command->status, json_text(command->json, "findings"));
        scratch_release(NULL);
    }
}

static void check_neighbours(bool costly)
{
    for (size_t i = 0; i < COUNT(rows); i++) {
        if ((rows[i].neighbour & COSTLY) != costly)
            continue;
        begin_row("%s", rows[i].name);
        must_pass = !(rows[i].neighbour & HAS_OTHER_FAULTS);
        rows[i].write(rows[i].limit);
        struct command *command = finish_packtool(start_packtool(passing_commands[rows[i].command], NULL));
        if (command->status != !must_pass || has_finding(command, rows[i].code, rows[i].says))
            fail_at(HERE, "status %d: %.1000s", command->status, json_text(command->json, "findings"));
        scratch_release(NULL);
    }
}

TEST(at_each_limit)
{
    check_neighbours(false);
}

TEST(at_each_costly_limit)
{
    if (!getenv("PACKTOOL_COSTLY_TESTS")) {
        print_message("# needs gigabytes of memory; set PACKTOOL_COSTLY_TESTS=1\n");
        skip();
    }
    check_neighbours(true);
}

/* An import does not read this file, so it stands for a config that release 0.1.0 imported. */
TEST(a_container_keeps_the_earlier_limit_on_values)
{
    side_file_values(1000001);
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    expect_exit(packtool("export", "m.pack", "--to", "gguf", "--dry-run"), 0);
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
        expect_exit(command, 0);
        expect_exit(
            finish_packtool(start_packtool(ARGUMENTS("restore", "out", "-o", "back"), allow_few_files)), 0);
        expect_same_files("back", "pack");
    }
}

RUN(CASE(past_each_limit), CASE(at_each_limit), CASE(at_each_costly_limit),
    CASE(a_container_keeps_the_earlier_limit_on_values), CASE(the_hard_limit_on_open_files))
