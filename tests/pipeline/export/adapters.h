/* What the tests of adapters share. The base is "pack", the adapter "lora", and the right result "merged". */
#ifndef PT_TESTS_PIPELINE_EXPORT_ADAPTERS_H
#define PT_TESTS_PIPELINE_EXPORT_ADAPTERS_H

#include "tests/pipeline/export/exports.h"
#include "tests/support/lora.h"

#define ADAPTER "--adapter=lora"
#define QUERY "model.layers.1.self_attn.q_proj"
#define EMBEDDING "model.embed_tokens"

/* These write the base, and begin its adapter. */

static inline struct lora lora_for(struct design design)
{
    struct model base = build_model(&design);
    struct lora lora = begin_lora(&base);
    write_model(&base);
    return lora;
}

/* For a Llama, with a product for QUERY. */
static inline struct lora usual_lora(void)
{
    struct lora lora = lora_for(runnable_design("llama"));
    adapt(&lora, (struct lora_module){.name = QUERY});
    return lora;
}

static inline struct lora tied_lora(void)
{
    struct design design = runnable_design("llama");
    design.tied = true;
    return lora_for(design);
}

static inline void write_both(const struct lora *lora)
{
    write_lora("lora", lora);
    remove_tree("merged");
    write_pack("merged", &lora->merged, 1);
}

/* Writes the adapter and merges it. */
#define merge(lora, ...) (write_both(lora), to_folder("pack", ADAPTER, __VA_ARGS__))

/* The folder has the merged model's tensors, and no others. */
#define expect_merged(command) \
    (expect_written(command), expect_equal_values(FOLDER, "merged", NULL), \
     expect_equal_values("merged", FOLDER, NULL))

#endif
