#include "tests/pipeline/export/q4nx.h"

struct design npu_design(const char *family)
{
    struct design design = q4nx_tiny_options(family, Q4NX_AFFINE).design;
    design.vocabulary = 75;
    design.head_size = pt_equal(family, "qwen2") ? design.width / design.heads : design.head_size;
    design.matrix_type = design.vector_type = "BF16";
    return design;
}

struct model npu_model(const struct design *design)
{
    struct model model = build_model(design);
    for (struct tensor *tensor = model.tensors; tensor < model.tensors + model.count; tensor++) {
        if (tensor->shape.rank != 2)
            continue;
        const float *values = q4nx_random_weights(tensor->shape.dims[0], tensor->shape.dims[1],
                                                  (uint64_t)(tensor - model.tensors));
        size_t width = tensor->size / shape_elements(tensor->shape);
        for (size_t i = 0; i < shape_elements(tensor->shape); i++)
            memcpy(tensor->data + i * width, (const uint8_t *)(values + i + 1) - width, width);
    }
    set_config(&model, "rms_norm_eps", "1e-05");
    set_config(&model, "rope_theta", "250000.0");
    return model;
}

void write_chat_tokenizer(const char *folder)
{
    write_tokenizer(folder, 3, "{'eos_token':'<end>','chat_template':'{{ messages }}<end>'}");
}

void write_npu_model(const struct model *model)
{
    write_model(model);
    write_chat_tokenizer("pack");
}

struct model small_model(const char *family)
{
    struct design design = q4nx_least_options(family, Q4NX_AFFINE).design;
    design.matrix_type = design.vector_type = "BF16";
    struct model model = npu_model(&design);
    write_npu_model(&model);
    return model;
}

const char *member_of(const char *file, const char *path)
{
    return json_text(read_json(text(FOLDER "/%s", file)), path);
}
