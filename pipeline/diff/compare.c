/* The parallel pass over both packs. Sums are added in the order of the jobs, whichever thread ends first. */
#include <math.h>

#include "base/threads.h"
#include "pipeline/diff/diff.h"
#include "pipeline/diff/elements.h"

enum {
    JOB_ELEMENTS = 1 << 21,
    BATCH = 1 << 12, /* both sides stay in the first cache */
    WINDOW = 1024,   /* jobs that may be ahead of the oldest unfinished one */
};

enum method {
    BY_FLOATS,
    BY_WIDE_VALUES,
    BY_BYTES, /* positions count bytes */
    NO_METHOD,
};

/* A range that lies in one tensor on each side. */
struct job {
    struct pt_pair *pair;
    enum method method;
    const struct pt_tensor *tensors[2];
    uint64_t firsts[2], count;
    struct pt_sums sums;
    bool is_done;
};

struct pass {
    struct pt_diff *diff;
    const struct pt_run *run;
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    size_t next_pair;
    uint64_t next_position;
    struct job *window;
    uint64_t taken, merged;
    uint64_t done_bytes, total_bytes;
    bool stopped;
};

static bool same_type(const struct pt_tensor *a, const struct pt_tensor *b)
{
    return a->codec == b->codec && pt_equal(pt_tensor_type_name(a), pt_tensor_type_name(b));
}

static bool are_stored_alike(const struct pt_weight *a, const struct pt_weight *b)
{
    const struct pt_tensor *x = a->parts[0].tensor;
    const struct pt_tensor *y = b->parts[0].tensor;
    bool are_whole = a->elements == x->elements && b->elements == y->elements;
    return are_whole && same_type(x, y) && pt_tensor_bytes(x) == pt_tensor_bytes(y) &&
           x->plus_one == y->plus_one;
}

static enum method method_for(const struct pt_pair *pair)
{
    if (pair->likeness != PT_NOT_COMPARED)
        return NO_METHOD;
    enum method method = BY_FLOATS;
    for (size_t side = 0; side < 2; side++) {
        for (unsigned i = 0; i < pair->weights[side]->part_count; i++) {
            const struct pt_tensor *tensor = pair->weights[side]->parts[i].tensor;
            if (!pt_tensor_is_decodable(tensor))
                return are_stored_alike(pair->weights[0], pair->weights[1]) ? BY_BYTES : NO_METHOD;
            method = pt_is_wide(tensor) ? BY_WIDE_VALUES : method;
        }
    }
    return method;
}

static uint64_t extent_of(const struct pt_pair *pair, enum method method)
{
    return method == NO_METHOD  ? 0
           : method == BY_BYTES ? pt_tensor_bytes(pair->weights[0]->parts[0].tensor)
                                : pair->weights[0]->elements;
}

/* About how much of both packs that many positions stand for. */
static uint64_t bytes_for(const struct pt_pair *pair, enum method method, uint64_t count)
{
    double per_position = method == BY_BYTES ? 2 : 0;
    for (size_t side = 0; side < 2 && method != BY_BYTES && count > 0; side++) {
        const struct pt_tensor *tensor = pair->weights[side]->parts[0].tensor;
        per_position += (double)pt_tensor_bytes(tensor) / (double)pt_tensor_own_elements(tensor);
    }
    return (uint64_t)(per_position * (double)count);
}

static struct job job_at(struct pt_pair *pair, enum method method, uint64_t position)
{
    struct job job = {.pair = pair, .method = method, .count = extent_of(pair, method) - position};
    uint64_t most = JOB_ELEMENTS;
    for (size_t side = 0; side < 2; side++) {
        const struct pt_weight_part *part = pair->weights[side]->parts;
        uint64_t within = position;
        for (; method != BY_BYTES && within >= part->count; part++)
            within -= part->count;
        job.tensors[side] = part->tensor;
        job.firsts[side] = part->first + within;
        job.count = method == BY_BYTES ? job.count : PT_MIN(job.count, part->count - within);
        /* A trellis is decoded a band of rows at a time. Two bands are also whole blocks of any other type.
         */
        if (part->tensor->codec == PT_CODEC_TRELLIS)
            most = pt_round_up(most, 2 * PT_TRELLIS_SIDE * part->tensor->shape.dims[1]);
    }
    job.count = PT_MIN(job.count, most);
    return job;
}

/* The caller holds the lock. NULL when nothing is left. */
static struct job *take_job(struct pass *pass)
{
    while (pass->taken - pass->merged == WINDOW && !pass->stopped)
        pthread_cond_wait(&pass->has_room, &pass->lock);
    for (; pass->next_pair < pass->diff->pairs.count && !pass->stopped;
         pass->next_pair++, pass->next_position = 0) {
        struct pt_pair *pair = &pass->diff->pairs.items[pass->next_pair];
        enum method method = method_for(pair);
        if (pass->next_position == extent_of(pair, method))
            continue;
        pass->stopped = !pt_run_progress(pass->run, PT_MIN(pass->done_bytes, pass->total_bytes),
                                         pass->total_bytes, pass->diff->arena.findings);
        struct job *job = &pass->window[pass->taken++ % WINDOW];
        *job = job_at(pair, method, pass->next_position);
        pass->next_position += job->count;
        return pass->stopped ? NULL : job;
    }
    return NULL;
}

/* The caller holds the lock. */
static void merge_jobs(struct pass *pass)
{
    for (; pass->merged < pass->taken && pass->window[pass->merged % WINDOW].is_done; pass->merged++) {
        const struct job *job = &pass->window[pass->merged % WINDOW];
        pt_merge_sums(&job->pair->sums, &job->sums);
        pass->done_bytes += bytes_for(job->pair, job->method, job->count);
    }
}

struct side {
    struct pt_value_reader reader;
    uint8_t *buffer;
    unsigned width; /* of a position in the buffer */
    bool is_raw;    /* it holds the plane's bytes, not floats */
};

static bool fill(struct side *side, uint64_t first, size_t count)
{
    return side->is_raw ? pt_read_plane(&side->reader, first * side->width, count * side->width, side->buffer)
                        : pt_read_values(&side->reader, first, count, (float *)side->buffer);
}

static long double value_at(const struct side *side, size_t index)
{
    return side->is_raw ? pt_wide_value(side->reader.tensor, side->buffer + index * side->width)
                        : ((const float *)side->buffer)[index];
}

static void add_batch(struct job *job, const struct side *a, const struct side *b, size_t count)
{
    if (!a->is_raw && !b->is_raw) {
        pt_sum_floats(&job->sums, (const float *)a->buffer, (const float *)b->buffer, count);
        return;
    }
    job->sums.bits_differ |= a->width != b->width || memcmp(a->buffer, b->buffer, count * a->width) != 0;
    for (size_t i = 0; i < count && job->method != BY_BYTES; i++)
        pt_sum_pair(&job->sums, value_at(a, i), value_at(b, i));
}

static bool run_job(const struct pass *pass, struct job *job)
{
    /* Each read of a transposed tensor goes through all of it. */
    bool in_one_read = job->tensors[0]->transposed || job->tensors[1]->transposed;
    size_t batch = in_one_read ? job->count : PT_MIN(job->count, (uint64_t)BATCH);
    struct side sides[2];
    bool ok = true;
    for (size_t i = 0; i < 2; i++) {
        const struct pt_tensor *tensor = job->tensors[i];
        bool is_wide = job->method == BY_WIDE_VALUES && pt_is_wide(tensor);
        unsigned width = job->method == BY_BYTES ? 1
                         : is_wide               ? pt_type_info(tensor->type)->block_bytes
                                                 : sizeof(float);
        sides[i] = (struct side){pt_value_reader(pass->diff->weights[i].pack, tensor, pass->run->decoders),
                                 pt_alloc(pass->diff->arena.findings, batch, width), width,
                                 is_wide || job->method == BY_BYTES};
        ok = ok && sides[i].buffer;
    }
    job->sums.bits_differ = !same_type(job->tensors[0], job->tensors[1]);
    for (uint64_t done = 0; ok && done < job->count; done += batch) {
        size_t count = PT_MIN(job->count - done, batch);
        ok = fill(&sides[0], job->firsts[0] + done, count) && fill(&sides[1], job->firsts[1] + done, count);
        if (ok)
            add_batch(job, &sides[0], &sides[1], count);
    }
    for (size_t i = 0; i < 2; i++) {
        pt_value_reader_free(&sides[i].reader);
        free(sides[i].buffer);
    }
    return ok;
}

static void *work(void *context)
{
    struct pass *pass = context;
    pthread_mutex_lock(&pass->lock);
    for (struct job *job = take_job(pass); job; job = take_job(pass)) {
        pthread_mutex_unlock(&pass->lock);
        struct job own = *job; /* its neighbours in the window are other threads' */
        bool ok = run_job(pass, &own);
        pthread_mutex_lock(&pass->lock);
        job->sums = own.sums;
        job->is_done = true;
        pass->stopped |= !ok;
        merge_jobs(pass);
        pthread_cond_broadcast(&pass->has_room);
    }
    pthread_cond_broadcast(&pass->has_room);
    pthread_mutex_unlock(&pass->lock);
    return NULL;
}

static void conclude(struct pt_pair *pair)
{
    enum method method = method_for(pair);
    const struct pt_sums *sums = &pair->sums;
    if (method == NO_METHOD)
        return;
    if (method == BY_BYTES && sums->bits_differ) {
        pair->likeness = PT_VALUES_DIFFER;
        pair->relative_rms = INFINITY;
    } else if (!sums->differing) {
        bool is_same = !sums->bits_differ &&
                       same_type(pair->weights[0]->parts[0].tensor, pair->weights[1]->parts[0].tensor);
        pair->likeness = is_same ? PT_IDENTICAL : PT_VALUES_EQUAL;
        pair->relative_rms = pair->largest_error = 0;
        pair->cosine = 1;
    } else {
        pair->likeness = PT_VALUES_DIFFER;
        pair->relative_rms =
            sums->unmeasured || sums->aa == 0 ? INFINITY : (double)sqrtl(sums->squared_error / sums->aa);
        pair->largest_error = sums->unmeasured ? INFINITY : (double)sums->largest_error;
        if (!sums->unmeasured && sums->aa > 0 && sums->bb > 0)
            pair->cosine = fmax(-1, fmin(1, (double)(sums->ab / sqrtl(sums->aa) / sqrtl(sums->bb))));
    }
}

bool pt_compare_pairs(struct pt_diff *diff, const struct pt_run *run)
{
    struct pass pass = {.diff = diff,
                        .run = run,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .has_room = PTHREAD_COND_INITIALIZER,
                        .window = pt_alloc(diff->arena.findings, WINDOW, sizeof *pass.window)};
    if (!pass.window)
        return false;
    for (size_t i = 0; i < diff->pairs.count; i++) {
        enum method method = method_for(&diff->pairs.items[i]);
        pass.total_bytes +=
            bytes_for(&diff->pairs.items[i], method, extent_of(&diff->pairs.items[i], method));
    }
    pt_run_on_threads(pt_walk_threads(run->threads, pass.total_bytes), work, &pass);
    free(pass.window);
    for (size_t i = 0; i < diff->pairs.count && !pass.stopped; i++)
        conclude(&diff->pairs.items[i]);
    return !pass.stopped;
}
