/* The pack builder's command line. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "tests/formats/npu/builder/builder.h"

static const char help[] =
    "Usage: make-npu-pack FOLDER [OPTION...]\n"
    "\n"
    "Writes an AMD Ryzen AI pack for tests and benchmarks. It cannot run on an NPU.\n"
    "The first value of each list is the default.\n"
    "\n"
    "The model, by default a small synthetic Qwen2:\n"
    "  --from FOLDER        quantise this Llama-shaped safetensors checkpoint\n"
    "  --dims H,NH,NKV,D,I,L,V\n"
    "                       or draw weights for this hidden size, heads, key/value heads,\n"
    "                       head size, MLP width, layers and vocabulary\n"
    "  --family NAME        qwen2 has biases, qwen3 split norms, hunyuan_v1_dense packed ones\n"
    "  --norms none|split|packed\n"
    "  --tied  --seed N\n"
    "  --sparse             holes in place of the matrices: enough for `packtool measure`\n"
    "Quantisation:\n"
    "  --group N            128 if the widths allow it, else 32\n"
    "  --head-group N       if it differs, the head is symmetric\n"
    "  --symmetric          no zero points\n"
    "The pack:\n"
    "  --line 1.9|1.8|1.6|hybrid|onnx\n"
    "  --marker usual|none|before|after     its place, relative to the q/k norms\n"
    "  --head tail|graph|both\n"
    "  --zero-run BYTES     zeros after the head\n"
    "  --floats f16|bf16|f32  --scales f16|bf16|f32     types in the graph\n"
    "  --fused-qkv          one matrix for q, k and v (hybrid and onnx)\n"
    "  --embedding-graph    a 4-bit embedding in embedding.onnx\n"
    "  --config full|empty|none\n"
    "  --no-metadata  --no-state  --no-second-copy\n"
    "\n"
    "Qwen2-7B's geometry: --dims 3584,28,4,128,18944,28,152064\n";

static _Noreturn void refuse(const char *problem, const char *argument)
{
    fprintf(stderr, "make-npu-pack: %s: %s\nSee make-npu-pack --help.\n", problem, argument);
    exit(2);
}

static unsigned choose(const char *value, const char *const *choices)
{
    for (unsigned i = 0; choices[i]; i++) {
        if (pt_equal(value, choices[i]))
            return i;
    }
    refuse("not one of the choices", value);
}

#define CHOOSE(value, ...) choose(value, (const char *const[]){__VA_ARGS__, NULL})

static uint64_t number(const char *value)
{
    uint64_t count;
    const char *rest = pt_parse_digits(value, &count);
    if (!rest || *rest)
        refuse("not a number", value);
    return count;
}

static uint64_t group(const char *value)
{
    return (uint64_t)16 << CHOOSE(value, "16", "32", "64", "128", "256");
}

static enum pt_type float_type(const char *value)
{
    static const enum pt_type types[] = {PT_F16, PT_BF16, PT_F32};
    return types[CHOOSE(value, "f16", "bf16", "f32")];
}

static void take_dimensions(struct npu_dimensions *dims, const char *value)
{
    uint64_t *const fields[] = {&dims->hidden,       &dims->heads,  &dims->kv_heads, &dims->head_dim,
                                &dims->intermediate, &dims->layers, &dims->vocab};
    const char *rest = value;
    for (size_t i = 0; i < PT_COUNT(fields); i++) {
        rest = pt_parse_digits(rest, fields[i]);
        if (!rest || *fields[i] == 0 || *rest++ != (i + 1 < PT_COUNT(fields) ? ',' : '\0'))
            refuse("not seven positive numbers", value);
    }
}

static void take_family(struct npu_spec *spec, const char *family)
{
    spec->family = family;
    spec->qkv_bias = pt_equal(family, "qwen2");
    if (pt_equal(family, "qwen3"))
        spec->norms = NPU_SPLIT_NORMS;
    else if (pt_equal(family, "hunyuan_v1_dense"))
        spec->norms = NPU_PACKED_NORMS;
}

static bool take_flag(struct npu_spec *spec, const char *option)
{
    const struct {
        const char *name;
        bool *field;
    } flags[] = {
        {"--tied", &spec->tied},
        {"--sparse", &spec->sparse},
        {"--symmetric", &spec->symmetric},
        {"--fused-qkv", &spec->fused_qkv},
        {"--embedding-graph", &spec->embedding_graph},
        {"--no-metadata", &spec->metadata},
        {"--no-state", &spec->state},
        {"--no-second-copy", &spec->second_copy},
    };
    for (size_t i = 0; i < PT_COUNT(flags); i++) {
        if (pt_equal(option, flags[i].name)) {
            *flags[i].field = !pt_after_prefix(option, "--no-");
            return true;
        }
    }
    return false;
}

static void take_option(struct npu_spec *spec, const char *option, const char *value)
{
    if (pt_equal(option, "--from") && !spec->checkpoint)
        npu_open_checkpoint(spec, value);
    else if (pt_equal(option, "--dims"))
        take_dimensions(&spec->dims, value);
    else if (pt_equal(option, "--family"))
        take_family(spec, value);
    else if (pt_equal(option, "--norms"))
        spec->norms = CHOOSE(value, "none", "split", "packed");
    else if (pt_equal(option, "--seed"))
        spec->seed = number(value);
    else if (pt_equal(option, "--group"))
        spec->group = group(value);
    else if (pt_equal(option, "--head-group"))
        spec->head_group = group(value);
    else if (pt_equal(option, "--line"))
        spec->line = CHOOSE(value, "1.9", "1.8", "1.6", "hybrid", "onnx");
    else if (pt_equal(option, "--marker"))
        spec->marker = CHOOSE(value, "usual", "none", "before", "after");
    else if (pt_equal(option, "--head"))
        spec->head = CHOOSE(value, "tail", "graph", "both");
    else if (pt_equal(option, "--zero-run"))
        spec->zero_run = number(value);
    else if (pt_equal(option, "--floats"))
        spec->float_type = float_type(value);
    else if (pt_equal(option, "--scales"))
        spec->scale_type = float_type(value);
    else if (pt_equal(option, "--config"))
        spec->config = CHOOSE(value, "full", "empty", "none");
    else
        refuse("unknown or repeated option", option);
}

int main(int argc, char **argv)
{
    struct npu_spec spec = npu_small_spec();
    spec.group = 0;
    spec.positions = 4096;
    const char *folder = NULL;
    for (int i = 1; i < argc; i++) {
        const char *argument = argv[i];
        if (pt_equal(argument, "--help") || pt_equal(argument, "-h"))
            return fputs(help, stdout) < 0;
        if (take_flag(&spec, argument))
            continue;
        if (argument[0] != '-' && !folder)
            folder = argument;
        else if (++i < argc)
            take_option(&spec, argument, argv[i]);
        else
            refuse("unknown, or lacks its value", argument);
    }
    if (!folder)
        refuse("missing", "FOLDER");
    const struct npu_dimensions *dims = &spec.dims;
    if (!spec.group)
        spec.group = (dims->hidden | dims->intermediate | dims->heads * dims->head_dim) % 128 ? 32 : 128;
    npu_build(&spec, folder);
    npu_close_checkpoint(&spec);
    return 0;
}
