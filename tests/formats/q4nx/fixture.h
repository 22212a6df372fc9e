/* What the q4nx tests share. Each writes its pack as "pack". */
#ifndef PT_TESTS_FORMATS_Q4NX_FIXTURE_H
#define PT_TESTS_FORMATS_Q4NX_FIXTURE_H

#include "tests/formats/q4nx/builder.h"
#include "tests/support/command.h"
#include "tests/support/packs.h"

#define WEIGHTS "pack/model.q4nx"
#define HEAD "lm_head.weight"
#define EMBEDDING "model.embed_tokens.weight"
#define Q_PROJ "model.layers.0.self_attn.q_proj.weight"
#define GATE_PROJ "model.layers.1.mlp.gate_proj.weight"
#define DOWN_PROJ "model.layers.1.mlp.down_proj.weight"

struct q4nx_pack tiny_q4nx(const char *family, enum q4nx_kind kind);
/* In place of any earlier pack. Gives "pack". */
const char *written(const struct q4nx_pack *pack);

const char *type_of(const struct outcome *outcome, const char *name);
/* The order of the usual chunks, or "conflict" or "unknown". */
const char *order_of(const struct outcome *outcome);

struct outcome *check_q4nx_values(struct place place, struct outcome *outcome, const struct q4nx_pack *pack);
/* Every tensor has the builder's shape and values, bit for bit. */
#define expect_q4nx_values(outcome, pack) check_q4nx_values(HERE, outcome, pack)

/* It is not decoded, for a reason that has `why` in it, and the pack still restores. */
void expect_kept(const char *name, const char *why);

#endif
