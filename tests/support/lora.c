#include "tests/support/lora.h"

#include <math.h>
#include <string.h>

#include "tests/support/files.h"
#include "tests/support/safetensors.h"

struct tensor *make_exact(struct tensor *tensor)
{
    uint32_t state = 1;
    for (const char *at = tensor->name; *at; at++)
        state = state * 31 + (uint8_t)*at;
    for (uint64_t i = 0; i < shape_elements(tensor->shape); i++) {
        state = state * 1664525 + 1013904223;
        ((float *)tensor->data)[i] = ((float)(state >> 28) - 7.5F) / 16;
    }
    return tensor;
}

struct lora begin_lora(struct model *base)
{
    struct lora lora = {0};
    for (size_t i = 0; i < base->count; i++) {
        struct tensor copy = *make_exact(&base->tensors[i]);
        copy.data = copy_bytes(copy.data, copy.size).data;
        append_tensor(&lora.merged, copy);
    }
    for (size_t i = 0; i < base->config_count; i++)
        set_config(&lora.merged, base->config[i].key, base->config[i].json);
    set_config(&lora.adapter, "peft_type", "\"LORA\"");
    set_config(&lora.adapter, "r", "3");
    set_config(&lora.adapter, "lora_alpha", "6");
    return lora;
}

static const float *add_factor(struct lora *lora, const char *module, const char *ending, struct shape shape)
{
    return (const float *)make_exact(
               add_tensor(&lora->adapter, text(PEFT "%s.%s", module, ending), "F32", shape))
        ->data;
}

void adapt(struct lora *lora, struct lora_module module)
{
    struct tensor *tensor = find_tensor(&lora->merged, text("%s.weight", module.name));
    bool is_turned = module.inputs_first || module.is_embedding;
    uint64_t outputs = tensor->shape.dims[is_turned];
    uint64_t inputs = tensor->shape.dims[!is_turned];
    uint64_t rank = module.rank ? module.rank : 3;
    const float *a = add_factor(lora, module.name, module.is_embedding ? "lora_embedding_A" : "lora_A.weight",
                                SHAPE(rank, inputs));
    const float *b = add_factor(lora, module.name, module.is_embedding ? "lora_embedding_B" : "lora_B.weight",
                                SHAPE(outputs, rank));
    const float *lengths =
        module.is_dora ? add_factor(lora, module.name, "lora_magnitude_vector", SHAPE(outputs)) : NULL;
    for (uint64_t output = 0; output < outputs; output++) {
        float *line = (float *)tensor->data + output * (is_turned ? 1 : inputs);
        uint64_t step = is_turned ? outputs : 1;
        double squares = 0;
        for (uint64_t input = 0; input < inputs; input++) {
            for (uint64_t k = 0; k < rank; k++)
                line[input * step] +=
                    (module.scale != 0 ? module.scale : 2) * b[output * rank + k] * a[k * inputs + input];
            squares += pow(line[input * step], 2);
        }
        for (uint64_t input = 0; lengths && input < inputs; input++)
            line[input * step] *= lengths[output] / (float)sqrt(squares);
    }
}

void adapt_layers(struct lora *lora, uint64_t layers, const char *name)
{
    for (unsigned layer = 0; layer < layers; layer++)
        adapt(lora, (struct lora_module){.name = text("model.layers.%u.%s", layer, name)});
}

struct tensor *save_whole(struct lora *lora, const char *name, const char *saved_as, struct shape shape)
{
    struct tensor copy = *make_exact(add_tensor(&lora->adapter, text(PEFT "%s", saved_as), "F32", shape));
    copy.name = name;
    copy.data = copy_bytes(copy.data, copy.size).data;
    for (size_t i = 0; i < lora->merged.count; i++) {
        if (strcmp(lora->merged.tensors[i].name, name) == 0)
            remove_tensor(&lora->merged, name);
    }
    return append_tensor(&lora->merged, copy);
}

void write_lora(const char *folder, const struct lora *lora)
{
    remove_tree(folder);
    write_safetensors(text("%s/adapter_model.safetensors", folder), &lora->adapter);
    write_text(text("%s/adapter_config.json", folder), config_text(&lora->adapter));
}
