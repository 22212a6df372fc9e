#include "golden/gpu/self_test.h"

#include <inttypes.h>

#include "base/memory.h"
#include "golden/gpu/digest.h"
#include "golden/gpu/state.h"
#include "golden/known_inputs.h"

uint32_t pt_gpu_digest_key(unsigned position)
{
    return ref_digest_key(position);
}

/* One batch on a lane of its own, with room for its values on the host. */
struct trial {
    struct pt_gpu_lane *lane;
    float *values;
};

static bool begin_trial(struct pt_gpu *gpu, const struct pt_gpu_batch *batch, struct trial *trial)
{
    const struct pt_gpu_task *task = &batch->tasks[0];
    *trial = (struct trial){.values = malloc(task->count * sizeof *trial->values)};
    if (!trial->values || !batch->spans[0].bytes)
        return pt_gpu_fail(gpu, PT_GPU_UNUSABLE, "there is no memory to test it");
    if (!pt_gpu_reserve(gpu, (struct pt_gpu_needs){1, batch->spans[0].size, task->count, .has_tiles = true}))
        return false;
    trial->lane = pt_gpu_take_lane(gpu);
    return pt_gpu_submit(trial->lane, batch) && pt_gpu_wait(trial->lane);
}

static void end_trial(struct trial *trial)
{
    if (trial->lane)
        pt_gpu_return_lane(trial->lane);
    free(trial->values);
}

bool pt_gpu_check_known_answer(struct pt_gpu *gpu, const struct pt_known_answer *answer)
{
    size_t count = known_answer_elements(answer);
    uint8_t *input = known_answer_input(answer);
    const struct pt_gpu_batch batch = {
        1, 1, {{{.source = input, .type = answer->type}, count}}, {{input, known_answer_bytes(answer)}}};
    struct trial trial;
    bool ok = begin_trial(gpu, &batch, &trial) && pt_gpu_values(trial.lane, 0, 0, count, trial.values) &&
              (known_answer_digest(trial.values, count) == answer->digest ||
               pt_gpu_fail(gpu, PT_GPU_DISTRUSTED, "it fails the known answer for %s",
                           pt_type_info(answer->type)->name));
    end_trial(&trial);
    free(input);
    return ok;
}

static bool digests_agree(const struct trial *trial, uint64_t count)
{
    for (uint64_t start = 0; start < count; start += PT_GPU_CHUNK) {
        uint64_t sum = 0;
        for (uint32_t i = 0; i < PT_GPU_CHUNK && start + i < count; i++)
            sum += ref_digest_term(trial->values[start + i], i);
        if (sum != pt_gpu_digests(trial->lane, 0)[start / PT_GPU_CHUNK])
            return false;
    }
    return true;
}

static bool distrust(struct pt_gpu *gpu, const struct pt_probe *probe, const struct trial *trial)
{
    uint64_t count = probe->batch.tasks[0].count;
    for (uint64_t start = 0; start < count; start += PT_GPU_WINDOW) {
        float found[PT_GPU_WINDOW];
        uint64_t taken = PT_MIN(count - start, (uint64_t)PT_GPU_WINDOW);
        if (!pt_gpu_values(trial->lane, 0, start, taken, found))
            return false;
        for (uint64_t i = 0; i < taken; i++) {
            if (ref_bits_of_float(found[i]) != ref_bits_of_float(trial->values[start + i]))
                return pt_gpu_fail(gpu, PT_GPU_DISTRUSTED,
                                   "it fails the known answer for %s, with %.9g for %.9g at element %" PRIu64,
                                   probe->name, (double)found[i], (double)trial->values[start + i],
                                   start + i);
        }
    }
    return pt_gpu_fail(gpu, PT_GPU_DISTRUSTED,
                       "it fails the known answer for %s, with a wrong digest of right values", probe->name);
}

bool pt_gpu_check_probe(struct pt_gpu *gpu, const struct pt_probe *probe)
{
    const struct pt_gpu_task *task = &probe->batch.tasks[0];
    struct trial trial;
    bool ok = begin_trial(gpu, &probe->batch, &trial);
    if (ok) {
        pt_reference_decode(&task->job, 0, task->count, trial.values);
        ok = digests_agree(&trial, task->count) || distrust(gpu, probe, &trial);
    }
    end_trial(&trial);
    return ok;
}

bool pt_gpu_self_test(struct pt_gpu *gpu)
{
    struct pt_probe_input input;
    if (!pt_probe_input_init(&input, PT_PROBE_LEAST_ROWS))
        return pt_gpu_fail(gpu, PT_GPU_UNUSABLE, "there is no memory to test it");
    bool ok = pt_gpu_reserve(gpu, (struct pt_gpu_needs){1, input.size, 1 << 16, .has_tiles = true});
    for (size_t i = 0; ok && i < PT_KNOWN_ANSWER_COUNT; i++) {
        if (pt_known_answers[i].type == PT_F16 || pt_known_answers[i].type == PT_F8_E8M0)
            ok = pt_gpu_check_known_answer(gpu, &pt_known_answers[i]);
    }
    struct pt_probe probe;
    for (unsigned index = 0; ok && pt_probe_at(&input, index, &probe); index++) {
        struct pt_gpu_task *task = &probe.batch.tasks[0];
        uint64_t enough =
            pt_reference_is_trellis(&task->job) ? PT_GPU_WINDOW : PT_GPU_CHUNK + PT_PROBE_COLUMNS;
        task->count = PT_MIN(task->count, enough);
        ok = pt_gpu_check_probe(gpu, &probe);
    }
    free(input.bytes);
    return ok;
}
