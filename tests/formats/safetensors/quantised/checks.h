/* Assertions on decoded weights, and the small packs that the tests start from. */
#ifndef PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_CHECKS_H
#define PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_CHECKS_H

#include "tests/formats/safetensors/quantised/builder/numbers.h"
#include "tests/support/command.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

/* The module of a one-layer pack, and its canonical tensor. */
#define LAYER "model.proj"
#define WEIGHT LAYER ".weight"

/* Writes the model as the folder "pack", in place of any before it, and gives that name. */
const char *written(const struct model *model, size_t shards);
/* Gives a tensor another dtype of the same width. */
void retype(struct model *model, const char *name, const char *type);
/* What `packtool dump` writes for a tensor. */
struct weights dumped(const char *pack, const char *tensor);

void check_weights(struct place place, struct weights found, struct weights expected);
void check_decodes(struct place place, const char *tensor, struct weights expected);
struct outcome *check_pack(struct place place, const struct model *model, size_t shards,
                           struct weights expected);
struct outcome *check_undecoded(struct place place, const struct model *model);

/* The same shape and the same bits. */
#define expect_weights(found, expected) check_weights(HERE, found, expected)
/* From "pack", and from the container that expect_round_trip() left. */
#define expect_decodes(tensor, expected) check_decodes(HERE, tensor, expected)
/* A one-layer pack makes the round trip with every value proved and nothing to report, and WEIGHT decodes so.
 * Gives the import's outcome. */
#define expect_pack(model, shards, expected) check_pack(HERE, model, shards, expected)
/* The pack is named as of an unknown convention and makes the round trip. WEIGHT cannot be dumped, from the
 * source or from the container. */
#define expect_undecoded(model) check_undecoded(HERE, model)
/* Measuring it gives that code alone, with all these parts in one message. */
#define expect_fault(model, code, ...) \
    expect_finding(expect_codes(measure(written(model, 1)), code), code, __VA_ARGS__)
#define expect_sound(model) expect_clean(measure(written(model, 1)))

#endif
