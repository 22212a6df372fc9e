#include <inttypes.h>
#include <math.h>

#include "golden/ops/compressor.h"
#include "pipeline/vectors/layers.h"
#include "pipeline/vectors/pages.h"
#include "pipeline/vectors/projection.h"

enum {
    USUAL_LENGTH = 387, /* at either ratio: more than one page, a page part filled, and an unfinished group */
    BLOCK_POSITIONS = 128, /* at a time, rounded up to whole groups */
    PAGE_POSITIONS = 256,  /* vLLM's block */
};

enum { VALUES, SCORES, PROJECTIONS, APE = PROJECTIONS, NORM };

struct work {
    struct pt_vector_job *job;
    struct pt_attention_layer layer;
    struct pt_compressor compressor;
    struct pt_projection projections[PROJECTIONS];
    struct pt_vector *x, *projected[PROJECTIONS], *pooled, *normalised, *entries;
    struct pt_pages pages; /* unless `bytes` is NULL */

    uint64_t block;
    double *inputs;
    struct pt_dot *dots;
    struct pt_answer *rows[PROJECTIONS]; /* the block's, with the group before it in front of them */
    struct pt_answer *entry;
};

static const struct pt_tensor *need(struct work *work, size_t weight, uint64_t rows, uint64_t columns)
{
    return pt_need_weight(work->job, work->layer.compressor[weight].text, rows, columns);
}

static bool find_weights(struct work *work)
{
    struct pt_vector_job *job = work->job;
    const struct pt_attention_layer *layer = &work->layer;
    if (layer->keys.ratio == 0 || (job->request.indexer && !layer->index_head_dim))
        return pt_fail_advised(
            job->findings, PT_NOT_APPLICABLE,
            "Leave --layer out for the first that has one. `packtool measure --json` lists each kind's "
            "layers.",
            NULL, NULL, "layer %" PRIu64 " has the compression ratio %" PRIu64 ", and so no %s",
            layer->number, layer->keys.ratio, job->request.indexer ? "indexer" : "compressor");
    struct pt_compressor *compressor = &work->compressor;
    *compressor =
        (struct pt_compressor){.ratio = layer->keys.ratio,
                               .width = job->request.indexer ? layer->index_head_dim : layer->head_dim,
                               .overlaps = layer->overlaps,
                               .epsilon = layer->epsilon};
    if (layer->rotation.width > compressor->width)
        return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL,
                       "the rope is %" PRIu64 " wide, and an entry only %" PRIu64, layer->rotation.width,
                       compressor->width);
    uint64_t width = pt_compressor_row_width(compressor);
    for (size_t i = 0; i < PROJECTIONS; i++)
        work->projections[i] = (struct pt_projection){.tensor = need(work, i, width, layer->hidden_size),
                                                      .outputs = width,
                                                      .inputs = layer->hidden_size};
    compressor->ape =
        pt_load_weights(job, need(work, APE, compressor->ratio, width), 0, compressor->ratio * width);
    compressor->gain = pt_load_weights(job, need(work, NORM, 1, compressor->width), 0, compressor->width);
    return work->projections[VALUES].tensor && work->projections[SCORES].tensor && compressor->ape &&
           compressor->gain;
}

static bool has_pages(const struct work *work)
{
    return !work->job->request.indexer && work->compressor.width == PT_MLA_VALUES &&
           work->layer.rotation.width == PT_MLA_ROTATED;
}

static void declare(struct work *work, uint64_t length)
{
    struct pt_vector_job *job = work->job;
    const struct pt_compressor *compressor = &work->compressor;
    pt_put_bool(job, "indexer", job->request.indexer);
    pt_put_count(job, "ratio", compressor->ratio);
    pt_put_bool(job, "overlaps", compressor->overlaps);
    pt_put_real(job, "epsilon", compressor->epsilon);
    pt_put_rotation(job, &work->layer.rotation);
    pt_derive_tolerance(
        job, work->layer.hidden_size + 2 * compressor->ratio + compressor->width,
        "The scale of a product is the root sum of squares of its terms and itself. Each later stage "
        "carries its inputs' scales forward to first order and adds its own terms. The rope also adds "
        "the error of a float32 angle, which grows with the position.");

    uint64_t row = pt_compressor_row_width(compressor);
    uint64_t count = length / compressor->ratio;
    work->x = pt_declare_input(job, "x", PT_F32, PT_SHAPE(length, work->layer.hidden_size),
                               "[length, hidden]: the layer's input after attn_norm, from position 0");
    work->x->generate = pt_random_activation;
    work->projected[VALUES] =
        pt_declare_rounded(job, "values", PT_SHAPE(length, row), "[length, coff * d]: wkv x");
    work->projected[SCORES] = pt_declare_rounded(job, "scores", PT_SHAPE(length, row),
                                                 "[length, coff * d]: wgate x + ape[position mod ratio]");
    work->pooled = pt_declare_rounded(job, "pooled", PT_SHAPE(count, compressor->width),
                                      "[entries, d]: after the softmax of each column");
    work->normalised = pt_declare_rounded(job, "normalised", PT_SHAPE(count, compressor->width),
                                          "[entries, d]: after RMSNorm");
    work->entries = pt_declare_rounded(job, "entries", PT_SHAPE(count, compressor->width),
                                       "[entries, d]: after the rope; the result");
    work->entries->shows = 1;
    if (!has_pages(work))
        return;
    work->pages.entries = work->entries;
    work->pages.page_entries = pt_choose_page_entries(job, PT_MAX(PAGE_POSITIONS / compressor->ratio, 1));
    pt_declare_pages(job, &work->pages, count);
}

static bool allocate(struct work *work)
{
    struct pt_vector_job *job = work->job;
    uint64_t ratio = work->compressor.ratio;
    uint64_t width = pt_compressor_row_width(&work->compressor);
    work->block = pt_round_up(BLOCK_POSITIONS, ratio);
    work->inputs = pt_buffer(job, work->block, work->layer.hidden_size, sizeof *work->inputs);
    work->dots = work->inputs ? pt_buffer(job, work->block, width, sizeof *work->dots) : NULL;
    work->entry = work->dots ? pt_buffer(job, 1, width, sizeof *work->entry) : NULL;
    for (size_t i = 0; work->entry && i < PROJECTIONS; i++) {
        struct pt_answer *rows = pt_buffer(job, ratio + work->block, width, sizeof *rows);
        if (!rows || !pt_projection_prepare(job, &work->projections[i]))
            return false;
        work->rows[i] = rows + ratio * width;
    }
    return work->entry != NULL;
}

static bool project_block(struct work *work, uint64_t start, uint64_t positions)
{
    uint64_t hidden = work->layer.hidden_size;
    uint64_t width = pt_compressor_row_width(&work->compressor);
    uint64_t group = work->compressor.ratio * width;
    bool ok = pt_fetch(work->job, work->x, start * hidden, positions * hidden, work->inputs);
    for (size_t which = 0; ok && which < PROJECTIONS; which++) {
        struct pt_answer *rows = work->rows[which];
        memcpy(rows - group, rows + work->block * width - group, group * sizeof *rows);
        ok = pt_project(work->job, &work->projections[which], work->inputs, positions, 0, width, work->dots);
        for (uint64_t i = 0; i < positions * width; i++)
            rows[i] = pt_dot_answer(work->dots[i], 0);
        for (uint64_t position = 0; which == SCORES && position < positions; position++)
            pt_compressor_add_ape(&work->compressor, start + position, rows + position * width);
        ok = ok && pt_emit_answers(work->job, work->projected[which], start * width, positions * width, rows);
    }
    return ok;
}

/* Its group starts at row `row` of the block. */
static bool emit_entry(struct work *work, uint64_t number, uint64_t row)
{
    struct pt_vector_job *job = work->job;
    const struct pt_compressor *compressor = &work->compressor;
    const struct pt_rotation *rotation = &work->layer.rotation;
    uint64_t width = compressor->width;
    uint64_t at = row * pt_compressor_row_width(compressor);
    pt_compressor_pool(compressor, number, work->rows[VALUES] + at, work->rows[SCORES] + at, work->entry);
    if (!pt_emit_answers(job, work->pooled, number * width, width, work->entry))
        return false;
    pt_compressor_normalise(compressor, work->entry);
    if (!pt_emit_answers(job, work->normalised, number * width, width, work->entry))
        return false;
    pt_rotate(rotation, pt_compressed_position(compressor->ratio, number),
              fmax(job->derived_tolerance, job->vectors->tolerance), work->entry + width - rotation->width);
    return pt_emit_answers(job, work->entries, number * width, width, work->entry) &&
           (!work->pages.bytes || pt_emit_page_entry(job, &work->pages, number, work->entry));
}

static bool run(struct pt_vector_job *job)
{
    struct work work = {.job = job};
    uint64_t length = 0;
    if (!pt_choose_attention_layer(job, &work.layer) || !find_weights(&work) ||
        !pt_choose_length(job, "x", work.layer.hidden_size, USUAL_LENGTH, &length))
        return false;
    uint64_t ratio = work.compressor.ratio;
    if (length < ratio)
        return pt_fail(job->findings, job->inputs ? PT_BAD_VECTORS : PT_USAGE, NULL, NULL,
                       "layer %" PRIu64 " makes its first entry from %" PRIu64
                       " positions, and the length is %" PRIu64,
                       work.layer.number, ratio, length);
    if (job->request.page_entries.given && !has_pages(&work))
        return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL,
                       "--page-entries is for fp8_ds_mla, which holds the attention's entries of %d values "
                       "with %d of them rotated; this compressor has no pages",
                       PT_MLA_VALUES, PT_MLA_ROTATED);
    declare(&work, length);
    bool ok = allocate(&work) && pt_begin(job);
    for (uint64_t start = 0; ok && start < length; start += work.block) {
        uint64_t positions = PT_MIN(length - start, work.block);
        ok = project_block(&work, start, positions);
        for (uint64_t row = 0; ok && row + ratio <= positions; row += ratio)
            ok = emit_entry(&work, (start + row) / ratio, row);
    }
    return ok;
}

const struct pt_operation pt_compressor_operation = {
    .name = "compressor",
    .formula =
        "values = wkv x; scores = wgate x + ape[position mod ratio]. Entry j pools the positions of group "
        "j, j * ratio to j * ratio + ratio - 1; an unfinished group gives none. If `overlaps`, coff is 2: "
        "those positions give their upper d columns, and the positions of group j - 1 their lower d. Each "
        "column is the sum of its values, weighted by the softmax of its own scores. Then normalised = "
        "pooled / sqrt(mean(pooled^2) + epsilon) * norm.weight. The last rope_width values are rotated in "
        "adjacent pairs for position j * ratio, with the frequencies that attention-keys gives.",
    .input = "x",
    .rounded = {"values", "scores", "pooled", "normalised", "entries"},
    .takes = PT_TAKES_LAYER | PT_TAKES_INDEXER | PT_TAKES_PAGE_ENTRIES | PT_TAKES_SEED | PT_TAKES_ROUNDING,
    .run = run,
};
