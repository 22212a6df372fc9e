/* The JSON scanner, settings, every family's rules, the quantised conventions and EXL3. */
#include "tests/fuzz/entry.h"

static void save_model(struct model model)
{
    struct bytes seed = {0};
    put_model(&seed, &model);
    save_seed(seed);
}

void write_seeds(void)
{
    for (const char *const *family = sample_families; *family; family++)
        save_model(family_sample(*family));
    for (unsigned number = 0; number < QUANTISED_SAMPLES; number++)
        save_model(quantised_sample(number, 1));

    /* The older place for GPTQ's settings. */
    struct model model = quantised_sample(0, 1);
    struct bytes seed = {0};
    put_text(&seed, "quantize_config.json", model.config[0].json);
    model.config_count = 0;
    put_model(&seed, &model);
    save_seed(seed);

    /* EXL3 pads its matrices, and the family's rules give their true sizes. */
    model = family_sample("llama");
    struct model matrix = quantised_sample(10, 1);
    remove_tensor(&model, "model.layers.0.mlp.up_proj.weight");
    for (size_t i = 0; i < matrix.count; i++)
        append_tensor(&model, matrix.tensors[i]);
    set_config(&model, "quantization_config", matrix.config[0].json);
    save_model(model);
}

bool run_entry(void)
{
    return read_pack();
}
