/* Writes a small Llama-shaped pack with random weights, for trying packtool without a download. */
#include "tests/support/families.h"
#include "tests/support/files.h"
#include "tests/support/safetensors.h"

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-' || argv[1][0] == '\0')
        die("usage: make-sample DIR");
    if (exists(argv[1]))
        die("make-sample: %s exists; name a new folder", argv[1]);

    struct design design = {.family = "llama",
                            .vocabulary = 2000,
                            .width = 192,
                            .mlp_width = 512,
                            .layers = 4,
                            .heads = 6,
                            .kv_heads = 2,
                            .head_size = 48,
                            .prefix = "model.",
                            .matrix_type = "BF16",
                            .vector_type = "BF16"};
    struct model model = build_model(&design);
    set_config(&model, "architectures", "[\"LlamaForCausalLM\"]");
    set_config(&model, "dtype", "\"bfloat16\"");
    write_pack(argv[1], &model, 3);
    scratch_release(NULL);
    return 0;
}
