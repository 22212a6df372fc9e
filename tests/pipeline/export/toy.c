#include "tests/pipeline/export/toy.h"

struct model toy_model(void)
{
    struct model model = {0};
    add_tensor(&model, "model.embed_tokens.weight", "F32", SHAPE(11, 32));
    set_config(&model, "model_type", "\"toy\"");
    set_config(&model, "hidden_size", "32");
    set_config(&model, "vocab_size", "11");
    set_config(&model, "num_hidden_layers", "1");
    set_config(&model, "tie_word_embeddings", "true");
    return model;
}

void describe_toy(const char *members, const char *rules)
{
    char *json = text("{`model_type`: `toy`, `class`: `ToyForCausalLM`, `gguf`: `toy`, `use`: [`base`],\n%s\n"
                      "`layer`: {`own`: [%s]}}\n",
                      members, rules);
    for (char *at = json; (at = strchr(at, '`')); at++)
        *at = '"';
    write_text(TOY_FILE, json);
}

void add_counting(struct model *model, const char *name, struct shape shape, unsigned first)
{
    struct tensor *tensor = add_tensor(model, text(TOY_LAYER "%s", name), "F32", shape);
    for (uint64_t i = 0; i < shape_elements(shape); i++)
        memcpy(tensor->data + i * sizeof(float), &(float){(float)(first + i)}, sizeof(float));
}

const char *spelt_tensor(const char *pack, const char *name)
{
    struct outcome *outcome = expect_clean(measure(pack));
    struct bytes values = values_of(outcome, name);
    struct pt_shape shape = pt_pack_find(&outcome->pack, name)->shape;
    struct bytes spelt = {0};
    for (unsigned axis = 0; axis < shape.rank; axis++)
        add_text(&spelt, "%s%" PRIu64 "%s", axis ? ", " : "[", shape.dims[axis],
                 axis + 1 == shape.rank ? "]" : "");
    for (size_t i = 0; i < values.size / sizeof(float); i++)
        add_text(&spelt, " %.5g", (double)((const float *)values.data)[i]);
    return (const char *)spelt.data;
}
