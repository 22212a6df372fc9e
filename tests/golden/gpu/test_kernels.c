/* What nvcc made, and the digest that both sides compute. */
#include "golden/gpu/digest.h"
#include "pipeline/prove/value_digest.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

TEST(the_ptx_rounds_every_step_and_loads_bytes)
{
    if (!pt_gpu_build.image) {
        print_message("# " WHY_NO_CUDA "\n");
        skip();
    }
    /* An operation that names no rounding may be fused later, by the driver's own compiler. */
    static const char *const forbidden[] = {
        "fma.",          "mad.f",         "mad.rn",     ".ftz",    ".approx",       "div.full",
        "add.f32",       "sub.f32",       "mul.f32",    "add.f64", "sub.f64",       "mul.f64",
        ".local",        ".shared",       "bar.",       "call",    "ld.global.u16", "ld.global.u32",
        "ld.global.u64", "ld.global.f32", "ld.global.v"};
    const char *ptx = read_text(PTX_PATH);
    for (size_t i = 0; i < COUNT(forbidden); i++)
        expect_lacks(ptx, forbidden[i]);
    expect_contains(ptx, "mul.rn.f32");
    expect_contains(ptx, "div.rn.f32");
    expect_contains(ptx, "ld.global.u8");
    expect_contains(pt_gpu_build.architectures, "compute_75");
}

TEST(the_keys_are_odd_and_distinct)
{
    for (unsigned i = 0; i < PT_GPU_CHUNK; i++) {
        expect(pt_gpu_digest_key(i) % 2 == 1);
        for (unsigned j = 0; j < i; j++)
            expect(pt_gpu_digest_key(i) != pt_gpu_digest_key(j));
    }
}

static void expect_kernels_digest(const struct pt_value_digester *digester, const float *values,
                                  uint32_t count)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += ref_digest_term(ref_canonical_nan(values[i]), i);
    expect_count(pt_digest_values(digester, values, count), sum);
}

TEST(every_cpu_level_gives_the_kernels_digest)
{
    const uint32_t special[] = {0xFFFFFFFF, 0x7F800001, 0xFFC00000, 0x7F800000, 0xFF800000, 0x80000000, 0, 1};
    uint64_t seed = 1;
    float values[PT_GPU_CHUNK];
    for (size_t i = 0; i < PT_GPU_CHUNK; i++)
        values[i] = ref_float_from_bits((uint32_t)next_random(&seed) & 0xFF7FFFFF); /* finite */
    struct pt_value_digester digester;
    for (enum pt_cpu_level level = 0; level < PT_CPU_LEVEL_COUNT && pt_cpu_supports(level); level++) {
        pt_value_digester_init(&digester, level);
        for (uint32_t at = 0; at < PT_GPU_CHUNK; at++) {
            float kept = values[at];
            values[at] = ref_float_from_bits(special[at / 16 % COUNT(special)]);
            expect_kernels_digest(&digester, values, at + 1);
            expect_kernels_digest(&digester, values, PT_GPU_CHUNK);
            values[at] = kept;
        }
    }
}

TEST(any_changed_bit_or_exchange_changes_the_digest)
{
    float *values = scratch_alloc(PT_GPU_CHUNK * sizeof *values);
    struct pt_value_digester digester;
    pt_value_digester_init(&digester, pt_cpu_best_level());
    uint64_t of_zeros = pt_digest_values(&digester, values, PT_GPU_CHUNK);
    expect(of_zeros != 0);
    for (unsigned i = 0; i < PT_GPU_CHUNK; i++) {
        for (unsigned bit = 0; bit < 32; bit++) {
            values[i] = ref_float_from_bits(1U << bit);
            expect(pt_digest_values(&digester, values, PT_GPU_CHUNK) != of_zeros);
        }
        uint64_t here = pt_digest_values(&digester, values, PT_GPU_CHUNK);
        unsigned next = (i + 1) % PT_GPU_CHUNK;
        values[next] = values[i];
        values[i] = 0;
        expect(pt_digest_values(&digester, values, PT_GPU_CHUNK) != here);
        values[next] = 0;
    }
}

RUN(CASE(the_ptx_rounds_every_step_and_loads_bytes), CASE(the_keys_are_odd_and_distinct),
    CASE(every_cpu_level_gives_the_kernels_digest), CASE(any_changed_bit_or_exchange_changes_the_digest))
