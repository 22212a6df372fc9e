/* What the NPU tests share. Each builds its pack as "pack" in the test's own folder. */
#ifndef PT_TESTS_FORMATS_NPU_FIXTURE_H
#define PT_TESTS_FORMATS_NPU_FIXTURE_H

#include "tests/formats/npu/builder/builder.h"
#include "tests/support/command.h"
#include "tests/support/packs.h"

struct fixture {
    struct npu_spec spec;
    struct npu_built built;
    const char *fconst, *metadata, *state, *graph, *graph_data; /* paths */
};

/* The small model of the family that has these norms: Qwen2, Qwen3 or Hunyuan. */
struct npu_spec small(enum npu_line line, enum npu_norms norms);
/* With nothing but the graph and genai_config.json to vouch for the .fconst. */
struct npu_spec bare(struct npu_spec spec);
/* Replaces any earlier pack. The fixture lives in scratch memory. */
struct fixture *build(struct npu_spec spec);

/* Where a layer's record, or the tail's, starts in the .fconst. */
uint64_t offset_of(const struct fixture *fixture, enum npu_role role, uint64_t layer);
/* Writes a whole epsilon header into the .fconst. */
void put_header(const struct fixture *fixture, uint64_t offset);
void put_marker(const struct fixture *fixture, uint64_t offset);
char *decimal(uint64_t value);
/* The value that a fact's witnesses agree on, or else "conflict" or "unknown". */
const char *fact_of(const struct outcome *outcome, const char *name);

const float *floats_of(const struct outcome *outcome, const char *name);

struct outcome *check_weights(struct place place, struct outcome *outcome, const struct npu_spec *spec);
struct outcome *check_restores(struct place place, const char *allow);
struct outcome *check_imports(struct place place, const struct fixture *fixture);

/* The pack has the builder's tensors and no others, with the builder's values bit for bit. */
#define expect_weights(outcome, spec) check_weights(HERE, outcome, spec)
/* "pack" imports as "out.pack" with every value compared, and each file that was used restores byte for byte.
 * Gives the import's outcome, which may have warnings. */
#define expect_restores() check_restores(HERE, NULL)
#define expect_restores_allowing(codes) check_restores(HERE, codes)
/* Both of those, for the pack and its container, with no warning. */
#define expect_imports(fixture) check_imports(HERE, fixture)
/* Measuring "pack" gives that code alone, with these parts in one message. */
#define expect_refusal(code, ...) expect_finding(expect_codes(measure("pack"), code), code, __VA_ARGS__)

#endif
