
#include "pipeline/vectors/job.h"
#include "pipeline/vectors/layers.h"

enum {
    USUAL_LENGTH = 2100, /* past the window, and past the position where a usual indexer starts to discard */
    LONGEST_WITH_MASK = 8192,
};
enum { SHOWS_RAW = 1, SHOWS_COMPRESSED = 2 };
enum { RAW_FIRST, RAW_COUNT, COMPRESSED_COUNT, ATTENDED_COUNT, RAW_POSITIONS, COLUMNS };

struct outputs {
    struct pt_vector *columns[COLUMNS], *compressed_positions, *mask, *frequencies;
};

static struct outputs declare(struct pt_vector_job *job, const struct pt_attention_layer *layer,
                              uint64_t length)
{
    static const struct {
        const char *name, *about;
        unsigned shows;
    } columns[COLUMNS] = {
        {"raw_first", "[length]: the first raw key that a position sees; the last is its own", SHOWS_RAW},
        {"raw_count", "[length]: how many raw keys it sees", SHOWS_RAW},
        {"compressed_count", "[length]: how many compressed entries it may see, from entry 0 on",
         SHOWS_COMPRESSED},
        {"attended_count", "[length]: how many of those it attends, once an indexer has kept its top_k", 0},
        {"raw_positions", "[length]: the rope position of each raw key, and of each query", 0},
    };
    struct outputs outputs = {0};
    uint64_t entries = layer->keys.ratio ? length / layer->keys.ratio : 0;
    for (size_t i = 0; i < COLUMNS; i++) {
        unsigned shows = columns[i].shows & (layer->keys.ratio ? ~0U : SHOWS_RAW);
        outputs.columns[i] =
            pt_declare_exact(job, columns[i].name, PT_I64, PT_SHAPE(length), columns[i].about);
        outputs.columns[i]->shows = shows;
    }
    outputs.compressed_positions = pt_declare_exact(job, "compressed_positions", PT_I64, PT_SHAPE(entries),
                                                    "[entries]: the rope position of each compressed entry");
    if (length <= LONGEST_WITH_MASK) {
        outputs.mask = pt_declare_exact(
            job, "mask", PT_BOOL, PT_SHAPE(length, length + entries),
            "[length, length + entries]: whether a position may see each raw key, and then each "
            "compressed entry, before any indexer chooses");
        outputs.mask->shows = SHOWS_RAW | (layer->keys.ratio ? SHOWS_COMPRESSED : 0);
    }
    outputs.frequencies = pt_declare_rounded(
        job, "frequencies", PT_SHAPE(layer->rotation.width / 2),
        "[rope_width / 2]: radians a position, for the pairs (2i, 2i + 1) of the last rope_width "
        "values of queries, raw keys and compressed entries alike");
    return outputs;
}

static bool emit_columns(struct pt_vector_job *job, const struct pt_key_rules *rules,
                         const struct outputs *outputs, uint64_t length)
{
    enum { BATCH = 1024 };
    bool ok = true;
    for (uint64_t first = 0; ok && first < length; first += BATCH) {
        double columns[COLUMNS][BATCH];
        double positions[BATCH];
        size_t count = PT_MIN(length - first, (uint64_t)BATCH);
        for (size_t i = 0; i < count; i++) {
            struct pt_visible_keys keys = pt_visible_keys(rules, first + i);
            columns[RAW_FIRST][i] = (double)keys.raw_first;
            columns[RAW_COUNT][i] = (double)keys.raw_count;
            columns[COMPRESSED_COUNT][i] = (double)keys.compressed_count;
            columns[ATTENDED_COUNT][i] = (double)keys.attended_count;
            columns[RAW_POSITIONS][i] = (double)(first + i);
            positions[i] = (double)pt_compressed_position(rules->ratio, first + i);
        }
        for (size_t i = 0; ok && i < COLUMNS; i++)
            ok = pt_emit_exact(job, outputs->columns[i], first, count, columns[i]);
        uint64_t entries = outputs->compressed_positions->dims[0];
        if (ok && first < entries)
            ok = pt_emit_exact(job, outputs->compressed_positions, first, PT_MIN(entries - first, count),
                               positions);
    }
    return ok;
}

static bool emit_mask(struct pt_vector_job *job, const struct pt_key_rules *rules, struct pt_vector *mask)
{
    uint64_t length = mask->dims[0];
    uint64_t width = mask->dims[1];
    double *row = pt_buffer(job, 1, width, sizeof *row);
    bool ok = row != NULL;
    for (uint64_t position = 0; ok && position < length; position++) {
        struct pt_visible_keys keys = pt_visible_keys(rules, position);
        for (uint64_t key = 0; key < width; key++)
            row[key] =
                key < length ? key - keys.raw_first < keys.raw_count : key - length < keys.compressed_count;
        ok = pt_emit_exact(job, mask, position * width, width, row);
    }
    return ok;
}

static bool run(struct pt_vector_job *job)
{
    struct pt_attention_layer layer;
    uint64_t length = 0;
    if (!pt_choose_attention_layer(job, &layer) || !pt_choose_length(job, NULL, 0, USUAL_LENGTH, &length))
        return false;
    const struct pt_rotation *rotation = &layer.rotation;
    pt_put_count(job, "window", layer.keys.window);
    pt_put_count(job, "ratio", layer.keys.ratio);
    if (layer.keys.top_k)
        pt_put_count(job, "top_k", layer.keys.top_k);
    pt_put_rotation(job, rotation);
    job->precision = PT_PRECISION_F32;
    pt_set_tolerance(
        job, pt_frequency_tolerance(rotation),
        "(rope_width + ceil(ln(rope_base)) + yarn_factor + 32) * 2^-24: every float32 rounding at its "
        "worst, whether an engine multiplies its way from pair to pair or rounds an exponent, with "
        "YaRN's ramp and an allowance for pow. The scale is the frequency. No narrower type will do, "
        "since the position multiplies the error.");

    struct outputs outputs = declare(job, &layer, length);
    bool ok = pt_begin(job) && emit_columns(job, &layer.keys, &outputs, length) &&
              (!outputs.mask || emit_mask(job, &layer.keys, outputs.mask));
    for (uint64_t pair = 0; ok && pair < rotation->width / 2; pair++) {
        double frequency = pt_rotation_frequency(rotation, pair);
        ok = pt_emit_answers(job, outputs.frequencies, pair, 1, &(struct pt_answer){frequency, frequency});
    }
    return ok;
}

const struct pt_operation pt_attention_keys_operation = {
    .name = "attention-keys",
    .formula =
        "Position p sees the raw keys max(0, p - window + 1) to p, and the first (p + 1) div ratio "
        "compressed entries: the window limits raw keys only. Entry j is rotated for position j * ratio. A "
        "frequency is f = rope_base^(-2i / rope_width). With YaRN it is f * (1 - t) + f / yarn_factor * t, "
        "where t rises from 0 at pair floor(c(yarn_beta_fast)) to 1 at pair ceil(c(yarn_beta_slow)), and "
        "c(b) = rope_width * ln(yarn_original_length / (2 pi b)) / (2 ln(rope_base)). The magnitude is not "
        "corrected.",
    .takes = PT_TAKES_LAYER | PT_TAKES_TOLERANCE,
    .run = run,
};
