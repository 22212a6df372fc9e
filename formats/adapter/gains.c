/* DoRA gives each output's weights a trained length, so its gain is that length over the one that they have.
 */
#include <math.h>

#include "formats/adapter/merge.h"

enum { BATCH = 1 << 16 };

struct queue {
    const struct pt_merged *merge;
    const struct pt_dora *next, *end;
};

struct worker_scratch {
    const struct pt_dora *dora;
    float values[BATCH];
};

static uint64_t count_lines(const struct pt_dora *dora)
{
    return dora->tensor->elements /
           (dora->update->gains_by_column ? dora->update->rows : dora->update->columns);
}

static double sum_of_squares(const float *values, size_t count)
{
    double sums[4] = {0};
    for (size_t i = 0; i < count; i++)
        sums[i % 4] += (double)values[i] * values[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static void add_squares(const struct pt_update *update, uint64_t first, size_t count, const float *values,
                        double *sums)
{
    for (size_t done = 0, length = 0; done < count; done += length) {
        uint64_t row = (first + done) / update->columns;
        uint64_t column = (first + done) % update->columns;
        length = PT_MIN(count - done, update->columns - column);
        if (!update->gains_by_column)
            sums[row] += sum_of_squares(values + done, length);
        for (size_t i = 0; update->gains_by_column && i < length; i++)
            sums[row / update->rows * update->columns + column + i] +=
                (double)values[done + i] * values[done + i];
    }
}

static bool take_tensor(void *context, void *scratch, uint64_t *bytes)
{
    struct queue *queue = context;
    if (queue->next == queue->end)
        return false;
    ((struct worker_scratch *)scratch)->dora = queue->next;
    *bytes = queue->next++->tensor->elements * sizeof(float);
    return true;
}

static bool measure_tensor(void *context, void *scratch)
{
    const struct pt_merged *merge = ((struct queue *)context)->merge;
    struct worker_scratch *worker = scratch;
    const struct pt_dora *dora = worker->dora;
    const struct pt_tensor *tensor = dora->tensor;
    uint64_t lines = count_lines(dora);
    double *sums = pt_alloc(merge->pack.findings, lines, sizeof *sums);
    struct pt_value_reader reader = pt_value_reader(&merge->pack, tensor, merge->run->decoders);
    reader.transposed = tensor->transposed;
    bool ok = sums && pt_gather(dora->magnitudes, 0, lines, dora->gains, &(float){0});
    for (uint64_t first = 0; ok && first < tensor->elements; first += BATCH) {
        size_t count = PT_MIN(tensor->elements - first, (uint64_t)BATCH);
        ok = pt_read_values(&reader, first, count, worker->values);
        add_squares(dora->update, first, ok ? count : 0, worker->values, sums);
    }
    for (uint64_t line = 0; ok && line < lines; line++) {
        dora->gains[line] /= (float)sqrt(sums[line]);
        ok = isfinite(dora->gains[line]) ||
             pt_fail(merge->pack.findings, PT_WRONG_ADAPTER, NULL, tensor->name,
                     "has an output whose weights have no length, which DoRA divides by");
    }
    pt_value_reader_free(&reader);
    free(sums);
    dora->update->gains = dora->gains;
    return ok;
}

bool pt_find_gains(const struct pt_merged *merge, const struct pt_dora *doras, size_t count)
{
    if (count == 0)
        return true;
    struct queue queue = {merge, doras, doras + count};
    struct pt_jobs jobs = {&queue, sizeof(struct worker_scratch), .take = take_tensor, .run = measure_tensor};
    for (size_t i = 0; i < count; i++)
        jobs.total_bytes += doras[i].tensor->elements * sizeof(float);
    return pt_run_jobs(merge->run, jobs, merge->pack.findings);
}
