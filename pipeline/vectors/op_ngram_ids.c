#include <math.h>

#include "golden/ops/ngram_ids.h"
#include "pipeline/vectors/job.h"
#include "pipeline/vectors/layers.h"

enum { USUAL_LENGTH = 32 };

struct work {
    struct pt_vector_job *job;
    struct pt_ple_layer layer;
    struct pt_ngram_hash hash;
    uint64_t row_width;   /* 0 without a table to read */
    double *given_tokens; /* from --tokens */
    struct pt_vector *tokens, *history, *context, *ids, *shard, *row, *next_history, *embedding;

    struct pt_value_reader reader;
    bool nonzero;
    uint64_t *past, *numbers, *row_ids;
    double *values;
    float *narrow;
    struct pt_answer *answers;
};

static bool parse_tokens(struct work *work)
{
    struct pt_vector_job *job = work->job;
    const char *at = job->request.tokens;
    work->given_tokens = pt_arena_alloc(&job->scratch, strlen(at), sizeof *work->given_tokens);
    if (!work->given_tokens)
        return false;
    for (uint64_t count = 1;; count++) {
        char *end = NULL;
        work->given_tokens[count - 1] = (double)strtoll(at, &end, 10);
        if (end == at || (*end != ',' && *end != '\0'))
            return pt_fail(job->findings, PT_USAGE, NULL, NULL,
                           "--tokens takes whole numbers with commas between them, not \"%s\"",
                           job->request.tokens);
        job->request.length = (struct pt_given_count){true, count};
        if (*end == '\0')
            return true;
        at = end + 1;
    }
}

/* Each 16 seeded tokens have both ends of the vocabulary, one eos alone and two in a row. */
static double next_token(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index)
{
    const struct work *work = job->context;
    if (work->given_tokens)
        return work->given_tokens[index];
    uint64_t place = index % 16;
    return (double)(place == 5 || place == 11 || place == 12 ? work->hash.eos
                    : place == 2                             ? work->layer.ngram.vocabulary - 1
                    : place == 8                             ? 0
                                 : pt_random_bits(job, vector, index) % work->layer.ngram.vocabulary);
}

static void declare(struct work *work, uint64_t length)
{
    struct pt_vector_job *job = work->job;
    const struct pt_ngram_hash *hash = &work->hash;
    uint64_t heads = work->layer.ngram.heads;
    pt_put_count(job, "vocab_size", work->layer.ngram.vocabulary);
    pt_put_count(job, "eos_token_id", hash->eos);
    pt_put_count(job, "ngram_size", hash->order);
    pt_put_count(job, "heads_per_ngram", hash->heads_per_order);
    pt_put_list(job, "multipliers", hash->multipliers, hash->order);
    pt_put_list(job, "head_sizes", hash->sizes, heads);
    pt_put_list(job, "head_offsets", hash->offsets, heads);
    pt_put_count(job, "table_rows", work->layer.ngram.rows);
    pt_put_count(job, "shard_rows", work->layer.ngram.shard_rows);
    pt_derive_tolerance(job, 0, "Only the embedding is rounded, and its scale is its magnitude.");

    work->tokens = pt_declare_input(job, "tokens", PT_I64, PT_SHAPE(length), "[length]: token ids");
    work->tokens->generate = next_token;
    work->history = pt_declare_input(
        job, "history", PT_I64, PT_SHAPE(hash->order - 1),
        "[ngram_size - 1]: the tokens before those, oldest first; eos at a sequence's start");
    work->history->absent = (double)hash->eos;
    work->tokens->limit = work->history->limit = work->layer.ngram.vocabulary;
    work->tokens->limit_name = work->history->limit_name = "a token id";
    work->context = pt_declare_exact(job, "context", PT_I64, PT_SHAPE(length, hash->order),
                                     "[length, ngram_size]: the tokens that are hashed, newest first");
    work->ids = pt_declare_exact(job, "ids", PT_I64, PT_SHAPE(length, heads),
                                 "[length, heads]: rows of the whole table; the result");
    work->ids->shows = 1;
    work->shard =
        pt_declare_exact(job, "shard", PT_I64, PT_SHAPE(length, heads), "[length, heads]: id div shard_rows");
    work->row =
        pt_declare_exact(job, "row", PT_I64, PT_SHAPE(length, heads), "[length, heads]: id mod shard_rows");
    if (work->layer.table)
        work->embedding =
            pt_declare_rounded(job, "embedding", PT_SHAPE(length, heads * work->row_width),
                               "[length, heads * row width]: those rows of the pack's table, in head order");
    work->next_history = pt_declare_exact(job, "next_history", PT_I64, PT_SHAPE(hash->order - 1),
                                          "[ngram_size - 1]: the history for the next call");
}

static bool allocate(struct work *work)
{
    struct pt_vector_job *job = work->job;
    uint64_t most = PT_MAX(PT_MAX(work->layer.ngram.heads, work->hash.order), work->row_width);
    work->answers = pt_buffer(job, work->layer.ngram.heads, work->row_width, sizeof *work->answers);
    work->values = work->answers ? pt_buffer(job, 1, most, sizeof *work->values) : NULL;
    if (!work->values)
        return false;
    work->narrow = pt_buffer(job, 1, most, sizeof *work->narrow);
    work->past = pt_buffer(job, 1, most, sizeof *work->past);
    work->numbers = pt_buffer(job, 1, most, sizeof *work->numbers);
    work->row_ids = pt_buffer(job, 1, most, sizeof *work->row_ids);
    return work->narrow && work->past && work->numbers && work->row_ids;
}

static bool emit_row(struct work *work, struct pt_vector *vector, uint64_t position, const uint64_t *numbers)
{
    uint64_t count = vector->dims[vector->rank - 1];
    for (uint64_t i = 0; i < count; i++)
        work->values[i] = (double)numbers[i];
    return pt_emit_exact(work->job, vector, position * count, count, work->values);
}

/* The table has a hundred gigabytes, so each row is read on its own. */
static bool emit_embedding(struct work *work, uint64_t position)
{
    uint64_t width = work->row_width;
    for (uint64_t head = 0; head < work->layer.ngram.heads; head++) {
        if (!pt_read_weights(work->job, &work->reader, work->row_ids[head] * width, width, work->narrow,
                             work->values))
            return false;
        for (uint64_t i = 0; i < width; i++) {
            work->answers[head * width + i] = (struct pt_answer){work->values[i], fabs(work->values[i])};
            work->nonzero |= work->values[i] != 0;
        }
    }
    uint64_t count = work->embedding->dims[1];
    return pt_emit_answers(work->job, work->embedding, position * count, count, work->answers);
}

static bool emit_position(struct work *work, uint64_t position)
{
    const struct pt_ngram_hash *hash = &work->hash;
    double token = 0;
    if (!pt_fetch(work->job, work->tokens, position, 1, &token))
        return false;
    pt_ngram_advance(hash, work->past, (uint64_t)token, work->numbers);
    pt_ngram_ids(hash, work->numbers, work->row_ids);
    bool ok = emit_row(work, work->context, position, work->numbers) &&
              emit_row(work, work->ids, position, work->row_ids);
    for (uint64_t head = 0; head < work->layer.ngram.heads; head++)
        work->numbers[head] = work->row_ids[head] / work->layer.ngram.shard_rows;
    ok = ok && emit_row(work, work->shard, position, work->numbers);
    for (uint64_t head = 0; head < work->layer.ngram.heads; head++)
        work->numbers[head] = work->row_ids[head] % work->layer.ngram.shard_rows;
    return ok && emit_row(work, work->row, position, work->numbers) &&
           (!work->embedding || emit_embedding(work, position));
}

static bool hash_tokens(struct work *work)
{
    struct pt_vector_job *job = work->job;
    if (!allocate(work) || !pt_begin(job) ||
        !pt_fetch(job, work->history, 0, work->history->dims[0], work->values))
        return false;
    for (uint64_t i = 0; i < work->history->dims[0]; i++)
        work->past[i] = (uint64_t)work->values[i];
    for (uint64_t position = 0; position < work->tokens->dims[0]; position++) {
        if (!emit_position(work, position))
            return false;
    }
    if (work->layer.table && !work->nonzero)
        pt_report(job->findings, PT_ALL_ZERO, NULL, work->layer.table->name,
                  "has only zeros in the rows that were read, so the embedding tests nothing; the ids hold");
    return emit_row(work, work->next_history, 0, work->past);
}

static bool run(struct pt_vector_job *job)
{
    struct work work = {.job = job};
    uint64_t length = 0;
    if (!pt_choose_ple_layer(job, &work.layer) || (job->request.tokens && !parse_tokens(&work)) ||
        !pt_choose_length(job, "tokens", 1, USUAL_LENGTH, &length) ||
        (work.layer.table && !pt_use_weight(job, work.layer.table, false)))
        return false;
    if (!work.layer.table)
        pt_report(job->findings, PT_NO_FLOAT32, NULL, NULL,
                  "packtool cannot decode this pack's n-gram table, so there is no embedding; the ids hold");
    const struct pt_ngram *ngram = &work.layer.ngram;
    work.hash = (struct pt_ngram_hash){ngram->size,        ngram->heads_per_ngram, ngram->eos,
                                       ngram->multipliers, ngram->primes,          ngram->offsets};
    work.row_width = work.layer.table ? work.layer.table->shape.dims[1] : 0;
    work.reader = pt_value_reader(job->pack, work.layer.table, job->run->decoders);
    work.reader.sparse = true;
    declare(&work, length);
    job->context = &work;
    bool ok = hash_tokens(&work);
    job->context = NULL;
    pt_value_reader_free(&work.reader);
    return ok;
}

const struct pt_operation pt_ngram_ids_operation = {
    .name = "ngram-ids",
    .formula =
        "context[0] is the token, and context[i] the one i before it, or eos once a nearer one of those was "
        "eos. For n = 2 to ngram_size, x = context[0] * multipliers[0] xor ... xor context[n - 1] * "
        "multipliers[n - 1] in 64 bits, and each of that order's heads h has id = head_offsets[h] + x mod "
        "head_sizes[h]. The table's shards follow each other in numeric order.",
    .input = "tokens",
    .rounded = {"embedding"},
    .takes = PT_TAKES_LAYER | PT_TAKES_TOKENS | PT_TAKES_SEED | PT_TAKES_ROUNDING,
    .run = run,
};
