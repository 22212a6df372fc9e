#include <inttypes.h>
#include <stdio.h>

#include "golden/gpu/self_test.h"
#include "tests/golden/gpu/check/check.h"
#include "tests/support/files.h"

enum { SKIPPED = 77 };

static const char usage[] = "usage: gpu-check [--device N] [--rows N] [--mib N] [--sample FOLDER]\n"
                            "Run it through scripts/gpu-check.\n";

struct verified verify_pack(const char *path, const char *output, const struct pt_run *run)
{
    struct pt_findings findings;
    struct pt_pack pack;
    struct pt_proof proof = {0};
    uint64_t size = 0;
    pt_findings_init(&findings, NULL);
    bool ok = pt_open_pack(&pack, path, (struct pt_open_options){0}, &findings) &&
              (output ? pt_import_pack(&pack, run, output, true, &proof, &size)
                      : pt_verify_pack(&pack, run, NULL, &proof));
    const struct pt_finding *error = findings.first;
    while (error && error->severity != PT_SEVERITY_ERROR)
        error = error->next;
    struct verified verified = {ok, text("%s", error ? error->message : ""), proof.values_compared,
                                proof.values_total, proof.undecoded_tensors};
    pt_proof_free(&proof);
    pt_pack_free(&pack);
    pt_findings_free(&findings);
    return verified;
}

static bool say(bool ok, const char *what, const char *detail)
{
    printf("%-8s%s%s%s\n", ok ? "ok" : "FAILED", what, *detail ? ": " : "", detail);
    return ok;
}

static bool check_known_answers(struct pt_gpu *gpu)
{
    for (size_t i = 0; i < PT_KNOWN_ANSWER_COUNT; i++) {
        if (!pt_gpu_check_known_answer(gpu, &pt_known_answers[i]))
            return say(false, "known answers", pt_gpu_failure(gpu));
    }
    return say(true, "known answers",
               text("%zu types decode as ggml, NumPy and ml_dtypes do", PT_KNOWN_ANSWER_COUNT));
}

static bool check_probes(struct pt_gpu *gpu, uint64_t rows)
{
    struct pt_probe_input input;
    if (!pt_probe_input_init(&input, rows))
        die("out of memory");
    struct pt_probe probe;
    unsigned count = 0;
    uint64_t values = 0;
    for (; pt_probe_at(&input, count, &probe) && pt_gpu_check_probe(gpu, &probe); count++)
        values += probe.batch.tasks[0].count;
    free(input.bytes);
    const char *failure = pt_gpu_failure(gpu);
    return say(!failure, "CPU reference",
               failure
                   ? failure
                   : text("%u types and layouts agree on %" PRIu64 " values of random bytes", count, values));
}

static bool check_packs(const struct pt_run *run)
{
    bool ok = true;
    const char *name = NULL;
    for (unsigned index = 0; (name = write_sample(index, "pack")); index++) {
        struct verified found = verify_pack("pack", "sample.pack", run);
        if (found.ok)
            found = verify_pack("sample.pack", NULL, run);
        ok &= say(found.ok && (found.compared == found.total || found.undecoded_tensors), name,
                  found.ok ? text("%" PRIu64 " weights, in the source and in its container", found.compared)
                           : found.error);
    }
    return ok;
}

static bool check_planted_mismatch(struct pt_run run)
{
    const uint64_t element = 1000003;
    write_marked("marked.gguf", element);
    run.decoders = decoders_wrong_at_mark();
    struct verified found = verify_pack("marked.gguf", "marked.pack", &run);
    const char *expected = text("tensor marked (Q8_0) decodes to 1024.00012 at element %" PRIu64
                                ", but the reference gives 1024",
                                element);
    return say(strstr(found.error, expected) && !exists("marked.pack"), "planted mismatch",
               found.ok ? "it was missed" : found.error);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    uint64_t device = UINT64_MAX;
    uint64_t rows = 8192;
    uint64_t mib = 2048;
    for (int i = 1; i < argc; i += 2) {
        if (pt_equal(argv[i], "--sample") && argv[i + 1]) {
            write_sample(1, argv[i + 1]);
            scratch_release(NULL);
            return 0;
        }
        uint64_t *number = pt_equal(argv[i], "--device") ? &device
                           : pt_equal(argv[i], "--rows") ? &rows
                           : pt_equal(argv[i], "--mib")  ? &mib
                                                         : NULL;
        const char *rest = number && argv[i + 1] ? pt_parse_digits(argv[i + 1], number) : NULL;
        if (!rest || *rest || *number > 1 << 20 || rows == 0 || rows % PT_PROBE_LEAST_ROWS != 0) {
            fputs(usage, stderr);
            return 2;
        }
    }

    struct pt_gpu_reason reason;
    struct pt_gpu *gpu = pt_gpu_open(device == UINT64_MAX ? PT_GPU_ANY_DEVICE : (int)device,
                                     (struct pt_gpu_needs){0}, &reason);
    if (!gpu) {
        bool absent = reason.obstacle < PT_GPU_UNUSABLE;
        printf("%s %s\n", absent ? "SKIPPED" : "FAILED ", reason.text);
        return absent ? SKIPPED : 1;
    }
    const struct pt_gpu_identity *identity = pt_gpu_identity(gpu);
    printf("GPU %d: %s, compute capability %d.%d, driver for CUDA %s\n", identity->index, identity->name,
           identity->major, identity->minor, pt_cuda_version(identity->driver).text);

    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    const struct pt_run run = {pt_cpu_count(), &decoders, .gpu = gpu};
    enter_temporary_folder();
    bool ok = check_known_answers(gpu) && check_probes(gpu, rows) && check_packs(&run) &&
              check_planted_mismatch(run) && (mib == 0 || measure_rates(&run, mib * PT_MIB));
    pt_gpu_close(gpu);
    leave_temporary_folder();
    scratch_release(NULL);
    return !ok;
}
