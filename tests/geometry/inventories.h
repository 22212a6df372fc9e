/* Tiny models of the larger families, from their published tables, in which all dimensions differ. It shares
 * no table with geometry/. */
#ifndef PT_TESTS_GEOMETRY_INVENTORIES_H
#define PT_TESTS_GEOMETRY_INVENTORIES_H

#include "tests/support/gguf.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

enum { VOCABULARY = 64, WIDTH = 24, EXPERTS = 11, CHOSEN = 2, EXPERT_WIDTH = 14 };

/* A checkpoint, and the same weights as the family's GGUF file has them. */
struct inventory {
    struct model model;
    struct gguf gguf; /* it has no keys if the family has no GGUF form here */
    const char *architecture;
    const char *scope,
        *gguf_scope; /* what the next names start with; NULL leaves them out of the GGUF file */
};

/* The model_types that inventory_of() takes; the list ends with NULL. */
extern const char *const inventory_families[];
struct inventory inventory_of(const char *family);

struct v4_design {
    bool dspark;    /* three MTP blocks, in place of one */
    bool collapsed; /* at ratio 4 as at 128, nothing is doubled */
    bool flash;     /* the released model's layers, heads' widths and window, and so its cache */
};
struct inventory deepseek_v4_inventory(struct v4_design design);
/* Its n-gram table is the case "tiny" of the published answers: 120 rows of 5. */
struct inventory qwen4_exp_inventory(unsigned shards);
#define PLE "model.language_model.layers.1.ple."
#define TABLE PLE "ple_embedding.ngram_embedding."

/* The checkpoint as the folder "p", and the GGUF file as "m.gguf". */
struct outcome *measure_checkpoint(const struct model *model);
struct outcome *measure_gguf(const struct gguf *gguf);
/* No finding at all, and the rules applied. Gives the outcome back. */
struct outcome *check_follows_rules(struct place place, struct outcome *outcome);
#define expect_follows_rules(outcome) check_follows_rules(HERE, outcome)

void remove_tensors(struct model *model, const char *part_of_name);

#endif
