#include "tests/formats/codecs/harness.h"

#include <stdio.h>

#include "golden/reference.h"
#include "tests/formats/codecs/random.h"

_Static_assert(LEVELS_TESTED == 1 + PT_CPU_HAS_VECTOR_LEVEL, "meson.build must list every CPU level");

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const uint16_t special_halves[] = {
    0x0000, 0x8000, 0x0001, 0x83FF, 0x0400, 0x3C00, 0x7BFF, 0xFBFF, 0x7C00, 0xFC00, 0x7C01, 0xFFFF, /* f16 */
    0x007F, 0x0080, 0x7F7F, 0x7F80, 0xFF80, 0x7FC0, /* bf16, or the top of an f32 */
};

static const uint64_t special_words[] = {
    /* As f64: infinities, a NaN, and both sides of float32's overflow and underflow. */
    0x7FF0000000000000,
    0xFFF0000000000000,
    0x7FF0000000000001,
    0x47EFFFFFEFFFFFFF,
    0x47EFFFFFF0000000,
    0xC7EFFFFFEFFFFFFF,
    0xC7EFFFFFF0000000,
    0x3690000000000000,
    0x3690000000000001,
    0x8000000000000000,
    /* As integers: ties, and numbers that rounding twice would take for ties. */
    0x4000004000000000,
    0x4000004000000001,
    0x400000C000000000,
    0x8000008000000000,
    0x8000008000000001,
    0xBFFFFFBFFFFFFFFF,
    0x8000008080000081,
    0x0100000101000003,
    0xFFFFFFFFFFFFFFFF,
};

bool choose_subject(int argc, char **argv, struct subject *subject)
{
    for (int level = 0; argc == 2 && level < PT_CPU_LEVEL_COUNT; level++) {
        if (strcmp(argv[1], pt_cpu_level_name(level)) != 0)
            continue;
        if (!pt_cpu_supports(level)) {
            if (level == PT_CPU_NEON) { /* no 64-bit Arm processor lacks it, so this is no reason to skip */
                fprintf(stderr, "this build has no NEON\n");
                exit(1);
            }
            printf("1..0 # SKIP this CPU lacks %s\n", argv[1]);
            return false;
        }
        subject->level = level;
        pt_decoders_init(&subject->decoders, level);
        return true;
    }
    fprintf(stderr, "usage: %s CPU_LEVEL\n", argv[0]);
    exit(2);
}

void for_each_type(void **state, type_check_fn *check)
{
    const struct subject *subject = *state;
    for (int type = 0; type < PT_TYPE_COUNT; type++) {
        if (subject->decoders.decode[type] &&
            !pt_is_chunk_group(type)) /* no file holds those; see test_searches.c */
            check(&subject->decoders, type);
    }
}

void *allocate(size_t size)
{
    void *memory = malloc(size > 0 ? size : 1);
    if (!memory)
        abort();
    return memory;
}

struct blocks random_blocks(enum pt_type type, size_t count, size_t misalignment)
{
    const struct pt_type_info *info = pt_type_info(type);
    uint8_t *allocation = allocate(misalignment + count * info->block_bytes);
    uint64_t seed = (uint64_t)type << 48 | misalignment << 32 | count;
    fill_random(allocation + misalignment, count * info->block_bytes, &seed);
    return (struct blocks){
        type, count, info->block_bytes, info->block_elements, allocation + misalignment, allocation};
}

/* IQ1_M's f16 is the top nibbles of the four u16s at 48. */
static void scatter_iq1_m_scale(uint8_t *block, unsigned half)
{
    for (int i = 0; i < 4; i++)
        block[49 + 2 * i] = (uint8_t)((block[49 + 2 * i] & 15) | (half >> 4 * i & 15) << 4);
}

/* Each trial has a block to itself, or eight bytes of small ones. Pairs of halves go to every even offset in
 * turn, so the tests need no table of where the scales are. */
struct blocks special_blocks(enum pt_type type)
{
    size_t block_bytes = pt_type_info(type)->block_bytes;
    size_t trial_bytes = block_bytes < 8 ? 8 : block_bytes;
    size_t offsets = trial_bytes / 2 - 1, halves = COUNT(special_halves);
    size_t trials = offsets * halves * halves + COUNT(special_words) + halves;
    struct blocks blocks = random_blocks(type, trials * trial_bytes / block_bytes, 0);

    uint8_t *trial = blocks.bytes;
    for (size_t offset = 0; offset < offsets; offset++) {
        for (size_t pair = 0; pair < halves * halves; pair++, trial += trial_bytes) {
            memcpy(trial + 2 * offset, &special_halves[pair / halves], 2);
            memcpy(trial + 2 * offset + 2, &special_halves[pair % halves], 2);
        }
    }
    for (size_t i = 0; i < COUNT(special_words); i++, trial += trial_bytes)
        memcpy(trial, &special_words[i], 8);
    for (size_t i = 0; type == PT_IQ1_M && i < halves; i++, trial += trial_bytes)
        scatter_iq1_m_scale(trial, special_halves[i]);
    return blocks;
}

void free_blocks(struct blocks *blocks)
{
    free(blocks->allocation);
}

float *reference_values(const struct blocks *blocks)
{
    size_t count = blocks->count * blocks->block_elements;
    float *values = allocate(count * sizeof *values);
    struct pt_reference_job job = {
        .source = blocks->bytes, .type = blocks->type, .order = PT_REFERENCE_IN_ORDER};
    pt_reference_decode(&job, 0, count, values);
    return values;
}

/* Floats after the output that a decoder must leave alone. */
#define GUARD_VALUES 32
#define GUARD_BYTE 0xA5
#define GUARD_BITS 0xA5A5A5A5

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

struct output guarded_output(size_t count, size_t lead)
{
    size_t size = (lead + count + GUARD_VALUES) * sizeof(float);
    float *allocation = memset(allocate(size), GUARD_BYTE, size);
    return (struct output){allocation + lead, count, lead};
}

void check_output(const char *name, struct output output, const float *expected)
{
    const float *values = output.values;
    for (size_t i = 0; i < output.count; i++) {
        if (bits_of(values[i]) != bits_of(expected[i]) && !(isnan(values[i]) && isnan(expected[i])))
            fail_msg("%s: value %zu of %zu is %a, not %a", name, i, output.count, values[i], expected[i]);
    }
    float *allocation = output.values - output.lead;
    for (size_t i = 0; i < output.lead + output.count + GUARD_VALUES; i++) {
        if ((i < output.lead || i >= output.lead + output.count) && bits_of(allocation[i]) != GUARD_BITS)
            fail_msg("%s: wrote outside its %zu values", name, output.count);
    }
    free(allocation);
}
