/* The parallel pass over both packs. Sums are added in the order of the jobs, whichever thread ends first. */
#include <math.h>

#include "pipeline/diff/importance.h"

enum {
    JOB_ELEMENTS = PT_TRANSPOSED_BAND,
    BATCH = 1 << 12, /* both operands stay in the first cache */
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
    const struct pt_tensor *tensors[2]; /* of a weight that is moved, its first */
    uint64_t firsts[2], count;
    uint64_t position; /* in the pair */
    struct pt_sums sums;
};

struct pass {
    struct pt_diff *diff;
    const struct pt_run *run;
    size_t next_pair;
    uint64_t next_position;
    pthread_mutex_t lock;
    pthread_cond_t merged;
};

/* Whether reading it as float32 may round. */
static bool is_wide(const struct pt_tensor *tensor)
{
    return pt_is_unquantised(tensor) && pt_type_exceeds_float32(tensor->type);
}

static bool same_type(const struct pt_tensor *a, const struct pt_tensor *b)
{
    return a->codec == b->codec && pt_equal(pt_tensor_type_name(a), pt_tensor_type_name(b));
}

static bool are_stored_alike(const struct pt_weight *a, const struct pt_weight *b)
{
    const struct pt_tensor *x = a->parts[0].source;
    const struct pt_tensor *y = b->parts[0].source;
    bool are_whole = a->elements == x->elements && b->elements == y->elements;
    return are_whole && same_type(x, y) && pt_tensor_bytes(x) == pt_tensor_bytes(y) &&
           x->plus_one == y->plus_one;
}

static enum method method_for(const struct pt_pair *pair)
{
    if (pair->likeness != PT_NOT_COMPARED || !pair->weights[0] || !pair->weights[1])
        return NO_METHOD;
    enum method method = BY_FLOATS;
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < pair->weights[side]->part_count; i++) {
            const struct pt_tensor *tensor = pair->weights[side]->parts[i].source;
            if (!pt_tensor_is_decodable(tensor))
                return are_stored_alike(pair->weights[0], pair->weights[1]) ? BY_BYTES : NO_METHOD;
            method = is_wide(tensor) && !pair->is_moved[side] ? BY_WIDE_VALUES : method;
        }
    }
    return method;
}

static uint64_t extent_of(const struct pt_pair *pair, enum method method)
{
    return method == NO_METHOD  ? 0
           : method == BY_BYTES ? pt_tensor_bytes(pair->weights[0]->parts[0].source)
                                : pair->weights[0]->elements;
}

/* About how much of both packs that many positions stand for. */
static uint64_t bytes_for(const struct pt_pair *pair, enum method method, uint64_t count)
{
    double per_position = method == BY_BYTES ? 2 : 0;
    for (size_t side = 0; side < 2 && method != BY_BYTES && count > 0; side++) {
        const struct pt_tensor *tensor = pair->weights[side]->parts[0].source;
        per_position += (double)pt_tensor_bytes(tensor) / (double)pt_tensor_own_elements(tensor);
    }
    return (uint64_t)(per_position * (double)count);
}

static struct job job_at(struct pt_pair *pair, enum method method, uint64_t position)
{
    struct job job = {
        .pair = pair, .method = method, .count = extent_of(pair, method) - position, .position = position};
    uint64_t most = JOB_ELEMENTS;
    for (size_t side = 0; side < 2; side++) {
        const struct pt_placement *part = pair->weights[side]->parts;
        bool is_by_part = method != BY_BYTES && !pair->is_moved[side];
        uint64_t within = position;
        for (; is_by_part && within >= part->copy.count; part++)
            within -= part->copy.count;
        job.tensors[side] = part->source;
        job.firsts[side] = is_by_part ? part->copy.from + within : position;
        job.count = is_by_part ? PT_MIN(job.count, part->copy.count - within) : job.count;
        /* Tiles are decoded a band of rows at a time. Two bands are also whole blocks of any other type. */
        if (pt_is_tiled(part->source))
            most = pt_round_up(most, 2 * PT_TILE_WIDTH * part->source->shape.dims[1]);
    }
    job.count = PT_MIN(job.count, most);
    return job;
}

static bool take_job(void *context, void *scratch, uint64_t *bytes)
{
    struct pass *pass = context;
    struct job *job = scratch;
    for (; pass->next_pair < pass->diff->pairs.count; pass->next_pair++, pass->next_position = 0) {
        struct pt_pair *pair = &pass->diff->pairs.items[pass->next_pair];
        enum method method = method_for(pair);
        if (pass->next_position == extent_of(pair, method))
            continue;
        *job = job_at(pair, method, pass->next_position);
        pass->next_position += job->count;
        *bytes = bytes_for(pair, method, job->count);
        return true;
    }
    return false;
}

/* Waits for the pair's earlier jobs, which are about as long and began before it. */
static void merge_job(struct pass *pass, const struct job *job)
{
    pthread_mutex_lock(&pass->lock);
    while (job->pair->summed < job->position)
        pthread_cond_wait(&pass->merged, &pass->lock);
    pt_merge_sums(&job->pair->sums, &job->sums);
    job->pair->summed += job->count;
    pthread_cond_broadcast(&pass->merged);
    pthread_mutex_unlock(&pass->lock);
}

struct operand {
    struct pt_value_reader reader;
    uint8_t *buffer;
    unsigned width;  /* of a position in the buffer */
    bool is_raw;     /* it holds the plane's bytes, not floats */
    float *gathered; /* all of the job's values, for a weight that is moved */
};

/* `done` counts from the start of the job. */
static bool fill(struct operand *operand, uint64_t first, uint64_t done, size_t count)
{
    if (operand->gathered)
        return memcpy(operand->buffer, operand->gathered + done, count * sizeof(float)) != NULL;
    first += done;
    return operand->is_raw ? pt_read_plane(&operand->reader, first * operand->width, count * operand->width,
                                           operand->buffer)
                           : pt_read_values(&operand->reader, first, count, (float *)operand->buffer);
}

static long double value_at(const struct operand *operand, size_t index)
{
    return operand->is_raw
               ? pt_exact_element(operand->reader.tensor, operand->buffer + index * operand->width)
               : ((const float *)operand->buffer)[index];
}

static void add_batch(struct job *job, const struct operand *a, const struct operand *b, size_t count)
{
    if (!a->is_raw && !b->is_raw) {
        pt_sum_floats(&job->sums, (const float *)a->buffer, (const float *)b->buffer, count);
        return;
    }
    job->sums.bits_differ |= a->width != b->width || memcmp(a->buffer, b->buffer, count * a->width) != 0;
    for (size_t i = 0; i < count && job->method != BY_BYTES; i++)
        pt_sum_pair(&job->sums, value_at(a, i), value_at(b, i));
}

static bool weigh_batch(struct job *job, struct pt_weigher *weigher, const struct operand operands[2],
                        uint64_t position, size_t count)
{
    for (size_t done = 0, length = 0; done < count; done += length) {
        length = count - done;
        const float *importance = pt_importance_at(weigher, position + done, &length);
        if (!importance)
            return false;
        if (!operands[0].is_raw && !operands[1].is_raw) {
            pt_weigh_floats(&job->sums, (const float *)operands[0].buffer + done,
                            (const float *)operands[1].buffer + done, importance, length);
            continue;
        }
        for (size_t i = 0; i < length; i++)
            pt_weigh_pair(&job->sums, value_at(&operands[0], done + i), value_at(&operands[1], done + i),
                          importance[i]);
    }
    return true;
}

static bool gather(const struct pass *pass, const struct job *job, size_t side, struct operand *operand)
{
    const struct pt_weight *weight = job->pair->weights[side];
    operand->gathered = pt_alloc(pass->diff->arena.findings, job->count, sizeof(float));
    if (operand->gathered && weight->made)
        return memcpy(operand->gathered, (const float *)weight->made + job->position,
                      job->count * sizeof(float)) != NULL;
    return operand->gathered &&
           pt_gather((struct pt_gathering){operand->reader.pack, pass->run->decoders, weight->parts,
                                           .part_count = weight->part_count},
                     job->position, job->count, operand->gathered, &(float){0});
}

static bool run_job(void *context, void *scratch)
{
    struct pass *pass = context;
    struct job *job = scratch;
    size_t batch = PT_MIN(job->count, (uint64_t)BATCH);
    struct operand operands[2];
    struct pt_weigher weigher = {.imatrix = pass->diff->imatrix, .pair = job->pair};
    bool ok = true;
    for (size_t i = 0; i < 2; i++) {
        const struct pt_tensor *tensor = job->tensors[i];
        bool as_wide = job->method == BY_WIDE_VALUES && is_wide(tensor) && !job->pair->is_moved[i];
        unsigned width = job->method == BY_BYTES ? 1
                         : as_wide               ? pt_type_info(tensor->type)->block_bytes
                                                 : sizeof(float);
        operands[i] =
            (struct operand){pt_value_reader(pass->diff->weights[i].pack, tensor, pass->run->decoders),
                             pt_alloc(pass->diff->arena.findings, batch, width), width,
                             as_wide || job->method == BY_BYTES, NULL};
        /* The places of a part count along the rows that its planes hold. */
        operands[i].reader.transposed = tensor->transposed;
        ok = ok && operands[i].buffer && (!job->pair->is_moved[i] || gather(pass, job, i, &operands[i]));
    }
    job->sums.bits_differ = !same_type(job->tensors[0], job->tensors[1]);
    for (uint64_t done = 0; ok && done < job->count; done += batch) {
        size_t count = PT_MIN(job->count - done, batch);
        ok = fill(&operands[0], job->firsts[0], done, count) &&
             fill(&operands[1], job->firsts[1], done, count);
        if (ok)
            add_batch(job, &operands[0], &operands[1], count);
        if (ok && job->pair->entry && job->method != BY_BYTES)
            ok = weigh_batch(job, &weigher, operands, job->position + done, count);
    }
    free(weigher.importance);
    for (size_t i = 0; i < 2; i++) {
        pt_value_reader_free(&operands[i].reader);
        free(operands[i].buffer);
        free(operands[i].gathered);
    }
    merge_job(pass, job);
    return ok;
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
                       same_type(pair->weights[0]->parts[0].source, pair->weights[1]->parts[0].source);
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
    bool is_weighed = pair->entry && sums->differing && isfinite(pair->relative_rms);
    pair->weighted_rms =
        is_weighed ? (double)sqrtl(sums->weighted_error / sums->weighted_aa) : pair->relative_rms;
}

bool pt_compare_pairs(struct pt_diff *diff, const struct pt_run *run)
{
    struct pass pass = {diff, run, .lock = PTHREAD_MUTEX_INITIALIZER, .merged = PTHREAD_COND_INITIALIZER};
    struct pt_jobs jobs = {&pass, sizeof(struct job), .take = take_job, .run = run_job};
    for (struct pt_pair *pair = diff->pairs.items; pair < diff->pairs.items + diff->pairs.count; pair++) {
        for (size_t side = 0; side < 2; side++)
            pair->is_moved[side] = pair->weights[side] && pt_weight_is_moved(pair->weights[side]);
        jobs.total_bytes += bytes_for(pair, method_for(pair), extent_of(pair, method_for(pair)));
    }
    bool ok = pt_run_jobs(run, jobs, diff->arena.findings);
    for (size_t i = 0; ok && i < diff->pairs.count; i++)
        conclude(&diff->pairs.items[i]);
    return ok;
}
