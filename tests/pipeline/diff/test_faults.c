/* A fault of either pack, or of the machine, is never taken for a difference. */
#include "pipeline/diff/diff.h"
#include "tests/pipeline/diff/fixtures.h"
#include "tests/support/allocations.h"
#include "tests/support/packs.h"

static void write_llamas(void)
{
    struct design design = tiny_design("llama");
    struct model model = build_whole_model(&design);
    write_both(&model, &model);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_gguf("c.gguf", &gguf);
}

static void expect_fault_in_each_side(const char *bad, int status, const char *verdict, const char *code)
{
    for (size_t side = 0; side < 2; side++) {
        const char *first = side ? "a" : bad;
        const char *second = side ? bad : "a";
        struct command *command = expect_exit(diff_json(first, second), status);
        expect_json(command, "verdict", verdict);
        expect_json(command, "findings.0.code", code);
        expect_json(command, "diff.a.has_errors", side ? "false" : "true");
        expect_json(command, "diff.b.has_errors", side ? "true" : "false");
        expect(!json_at(command->json, "diff.tensors"));
        command = expect_exit(packtool("diff", first, second), status);
        expect_count(strstr(command->err, "(in B)") != NULL, side);
        if (status == 1)
            expect_contains(command->out, side ? "The fault is in B." : "The fault is in A.");
    }
}

TEST(a_bad_operand_is_named)
{
    write_llamas();
    resize_file("b/model.safetensors", file_size("b/model.safetensors") - 1);
    expect_fault_in_each_side("b", 1, "damaged", "truncated");
    expect_text(json_text(diff_json("a", "b")->json, "findings.0.message"),
                text("%s (in B)", json_text(diff_json("b", "a")->json, "findings.0.message")));
    write_text("notes/readme.txt", "hello");
    expect_fault_in_each_side("notes", 3, "unsupported", "not-a-pack");
    expect_fault_in_each_side("absent", 4, "error", "io-error");
    expect_exit(diff_json("a"), 2);
}

TEST(a_containers_digests_are_checked)
{
    write_llamas();
    expect_clean(import("b", "b.pack"));
    const struct pt_pack *pack = &measure("b.pack")->pack;
    expect_exit(diff_json("a", "b.pack"), 0);
    flip_bits("b.pack", pack->map.segments.items[1].parts[0].offset, 1);
    expect_fault_in_each_side("b.pack", 1, "damaged", "digest-mismatch");
    expect_contains(expect_exit(packtool("diff", "b.pack", "b.pack"), 1)->out, "both A and B");
}

static bool diff_in_process(struct outcome *a, struct outcome *b,
                            bool (*progress)(void *, uint64_t, uint64_t))
{
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, PT_CPU_PORTABLE);
    struct pt_diff diff;
    bool ok =
        pt_diff_packs(&diff, &a->pack, &b->pack, NULL, &(struct pt_run){1, &decoders, .progress = progress});
    bool is_right = diff.counts[PT_IDENTICAL] == a->pack.tensors.count && !diff.settings.count;
    pt_diff_free(&diff);
    expect(!ok || is_right);
    return ok;
}

static bool interrupt(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    return done < total / 2;
}

TEST(a_run_that_is_interrupted_or_overtaken_gives_no_result)
{
    write_llamas();
    struct outcome *a = measure("a");
    struct outcome *b = measure("b");
    expect(diff_in_process(a, b, NULL));
    expect(!diff_in_process(a, b, interrupt));
    expect_codes(a, "interrupted");
    resize_file("b/model.safetensors", file_size("b/model.safetensors") + 1);
    expect(!diff_in_process(measure("a"), b, NULL));
    expect_codes(b, "source-changed");
}

TEST(each_allocation_may_fail)
{
    write_llamas();
    for (size_t form = 0; form < 2; form++) {
        long failures = 0;
        for (bool was_reached = true; was_reached; failures += was_reached) {
            const void *mark = scratch_mark();
            name_row("form %zu, allocation %ld", form, failures);
            struct outcome *a = measure(form ? "a" : "c.gguf");
            struct outcome *b = measure("c.gguf");
            fail_allocation_after(failures);
            bool ok = diff_in_process(a, b, NULL);
            was_reached = stop_failing_allocations();
            expect(ok || a->findings.status == PT_STATUS_ERROR || b->findings.status == PT_STATUS_ERROR);
            scratch_release(mark);
        }
        expect(failures > 10);
    }
}

RUN(CASE(a_bad_operand_is_named), CASE(a_containers_digests_are_checked),
    CASE(a_run_that_is_interrupted_or_overtaken_gives_no_result), CASE(each_allocation_may_fail))
