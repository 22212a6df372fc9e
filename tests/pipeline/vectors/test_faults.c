/* Whichever allocation fails, and whenever the user interrupts, golden says so and leaves no file. */
#include "pipeline/vectors/vectors.h"
#include "tests/pipeline/vectors/models.h"
#include "tests/support/allocations.h"
#include "tests/support/packs.h"

static bool count_down(void *context, uint64_t done, uint64_t total)
{
    expect(done <= total);
    return (*(long *)context)-- != 0;
}

static void fail_each_step(struct pt_vector_request request, bool interrupting)
{
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    expect_exit(golden("p", request.operation, "--check", WANT, "-o", INPUT, "--force"), 0);
    request.check = WANT;
    request.output = MINE;
    long failures = 0;
    for (long n = 0, reached = 1; reached; n++) {
        const void *mark = scratch_mark();
        name_row("%s, step %ld", request.operation, n);
        struct outcome *outcome = expect_clean(measure("p"));
        long steps = n;
        struct pt_run run = {1, &decoders, .progress = interrupting ? count_down : NULL,
                             .progress_context = &steps};
        struct pt_vectors vectors;
        if (!interrupting)
            fail_allocation_after(n);
        bool ok = pt_make_vectors(&outcome->pack, &run, request, &vectors);
        reached = interrupting ? steps < 0 : stop_failing_allocations();
        pt_vectors_free(&vectors);
        if (!ok) {
            failures++;
            expect_text(codes_of(outcome), interrupting ? "interrupted" : "out-of-memory");
        }
        /* The folder is synced after the file has its name. */
        expect(ok == exists(MINE) || vectors.wrote);
        if (exists(MINE))
            expect_same_files(MINE, INPUT);
        remove_tree(MINE);
        scratch_release(mark);
    }
    expect(failures > 3);
}

static void fail_operation(const char *operation, const char *option, const char *value)
{
    expect_exit(golden("p", operation, option, value, "--length", "4", "-o", WANT, "--force"), 0);
    fail_each_step((struct pt_vector_request){.operation = operation}, false);
    fail_each_step((struct pt_vector_request){.operation = operation}, true);
}

TEST(deepseek_operations)
{
    write_pack("p", &build_deepseek(6, 512, 64)->model, 1);
    fail_operation("linear", "--tensor", "layers.0.attn.wq_a");
    fail_operation("compressor", "--layer", "2");
    fail_operation("attention-keys", "--layer", "2");
    fail_operation("fp8-ds-mla", "--page-entries", "3");
}

TEST(qwen_operations)
{
    write_pack("p", &build_qwen(&tiny_ngrams)->model, 1);
    fail_operation("ngram-ids", "--layer", "1");
    fail_operation("ple-conv", "--layer", "1");
}

RUN(CASE(deepseek_operations), CASE(qwen_operations))
