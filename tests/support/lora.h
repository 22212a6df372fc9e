/* PEFT's adapters, and the model that each gives. Values are small multiples of a power of two, so that every
 * sum is exact in any order. It shares no code with formats/. */
#ifndef PT_TESTS_SUPPORT_LORA_H
#define PT_TESTS_SUPPORT_LORA_H

#include "tests/support/model.h"

#define PEFT "base_model.model."

struct lora {
    struct model adapter; /* with the members of adapter_config.json */
    struct model merged;
};

/* What is left zero is as begin_lora() has it. */
struct lora_module {
    const char *name;
    uint64_t rank;
    float scale;
    bool inputs_first, is_embedding, is_dora;
};

/* Gives an F32 tensor such values, which depend on its name. */
struct tensor *make_exact(struct tensor *tensor);
/* Does so to each tensor of `base`. The config has r = 3 and lora_alpha = 6. */
struct lora begin_lora(struct model *base);
void adapt(struct lora *lora, struct lora_module module);
/* The module of that name in each layer. */
void adapt_layers(struct lora *lora, uint64_t layers, const char *name);
/* Stores a tensor as `saved_as`, in place of the merged model's, or as one more. */
struct tensor *save_whole(struct lora *lora, const char *name, const char *saved_as, struct shape shape);
void write_lora(const char *folder, const struct lora *lora);

#endif
