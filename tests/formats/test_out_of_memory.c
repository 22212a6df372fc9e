/* The nth allocation fails, for every n: the run says so and leaves nothing, or its result is still right. */
#include <errno.h>

#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

static long allocations_left = -1; /* negative when none is to fail */

static bool fails(void)
{
    if (allocations_left < 0 || allocations_left-- > 0)
        return false;
    errno = ENOMEM;
    return true;
}

/* The linker sends the program's own calls here. */
#define WRAP(name, parameters, arguments) \
    void *real_##name parameters __asm__("__real_" #name); \
    void *wrapped_##name parameters __asm__("__wrap_" #name); \
    void *wrapped_##name parameters \
    { \
        return fails() ? NULL : real_##name arguments; \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *memory, size_t size), (memory, size))
WRAP(reallocarray, (void *memory, size_t count, size_t size), (memory, count, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

static void fail_each_allocation(enum operation operation, const char *path)
{
    expect_clean(run_job((struct job){operation, .path = path, .output = "expected"}));
    const char *before = list_files(".");
    long failures = 0;
    /* Allocation 0 is the outcome's own. */
    for (long n = 1, left = -1; left < 0; n++) {
        const void *mark = scratch_mark();
        name_row("%s, allocation %ld", path, n);
        allocations_left = n;
        struct outcome *outcome = run_job((struct job){operation, .path = path, .output = "out"});
        left = allocations_left;
        allocations_left = -1;
        if (pt_findings_ok(&outcome->findings)) {
            expect_same_files("out", "expected");
            remove_tree("out");
        } else {
            failures++;
            expect_contains(codes_of(outcome), "out-of-memory");
            expect_count(outcome->findings.status, PT_STATUS_ERROR);
        }
        expect_text(list_files("."), before);
        scratch_release(mark);
    }
    expect(failures > 10);
}

static void write_sources(void)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_pack("safetensors", &model, 2);
    write_split_gguf("gguf/m", &gguf, 2);
}

TEST(importing_safetensors)
{
    write_sources();
    fail_each_allocation(IMPORT, "safetensors");
}

TEST(importing_gguf)
{
    write_sources();
    fail_each_allocation(IMPORT, "gguf");
}

TEST(restoring)
{
    write_sources();
    expect_clean(import("gguf", "m.pack"));
    fail_each_allocation(RESTORE, "m.pack");
}

RUN(CASE(importing_safetensors), CASE(importing_gguf), CASE(restoring))
