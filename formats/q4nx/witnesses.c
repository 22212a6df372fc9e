/* The order of the codes, which no header states. */
#include <math.h>

#include "formats/q4nx/reading.h"
#include "formats/rows/tied_head.h"

enum { NO_ORDER = -1 };

/* In standard errors. One matrix must be surer, as a pack has hundreds. */
#define SURE_OF_PACK 4.0
#define SURE_OF_MATRIX 6.0
/* The wrong order gives under 0.04. */
#define RIGHT_ORDER_CORRELATION 0.9
#define TIED_CORRELATION 0.99

static const char *const order_names[PT_CODE_ORDERS] = {"half", "column"};

static const struct {
    const char *witness;
    double deviation;    /* of one group */
    double least_margin; /* since many groups would make any small bias look sure */
} statistics[PT_Q4NX_STATISTICS] = {
    [PT_BY_OFFSETS] = {"offsets against codes", 1, 0.15},
    [PT_BY_EXTREMES] = {"extreme codes", 0.3, 0.025},
    [PT_BY_SCALES] = {"scales against codes", 1, 0.08},
    [PT_BY_PADDING] = {"padding", 0.25, 0.02},
};

static int favoured_order(enum pt_q4nx_statistic statistic, const struct pt_q4nx_scores *scores,
                          double sureness)
{
    if (scores->groups == 0)
        return NO_ORDER;
    double margin = (scores->sums[PT_HALF_ORDER] - scores->sums[PT_COLUMN_ORDER]) / scores->groups;
    double needed = fmax(statistics[statistic].least_margin,
                         sureness * statistics[statistic].deviation * sqrt(2 / scores->groups));
    return margin >= needed ? PT_HALF_ORDER : margin <= -needed ? PT_COLUMN_ORDER : NO_ORDER;
}

static void witness_order(struct pt_fact *fact, const char *name, int order, const char *detail)
{
    struct pt_witness witness = {.name = name, .detail = detail};
    if (order != NO_ORDER)
        witness.value = (struct pt_value){.kind = PT_VALUE_TEXT, .text = order_names[order]};
    pt_witness_add(fact, witness);
}

static bool is_of(const struct pt_q4nx_matrix *matrix, const struct pt_chunk_kind *kind)
{
    return !matrix->why_kept && matrix->kind == kind;
}

static void witness_statistics(struct pt_q4nx *q4nx, const struct pt_chunk_kind *kind, struct pt_fact *fact)
{
    for (enum pt_q4nx_statistic statistic = 0; statistic < PT_Q4NX_STATISTICS; statistic++) {
        struct pt_q4nx_scores all = {0};
        PT_EACH_MATRIX(matrix, q4nx)
        {
            const struct pt_q4nx_scores *own = &matrix->scores[statistic];
            if (is_of(matrix, kind))
                all = (struct pt_q4nx_scores){all.groups + own->groups,
                                              {all.sums[0] + own->sums[0], all.sums[1] + own->sums[1]}};
        }
        int order = favoured_order(statistic, &all, SURE_OF_PACK);
        if (all.groups > 0)
            witness_order(fact, statistics[statistic].witness, order,
                          pt_arena_format(&q4nx->pack->arena, "%shalf %.2f, column %.2f",
                                          order == NO_ORDER ? "abstained: " : "",
                                          all.sums[PT_HALF_ORDER] / all.groups,
                                          all.sums[PT_COLUMN_ORDER] / all.groups));
    }
}

/* Most kinds have only ever had one order. The 1bit engine and packtool mark their files, and write 4-bit
 * codes in half order. */
static void witness_writer(const struct pt_q4nx *q4nx, const struct pt_q4nx_matrix *first,
                           struct pt_fact *fact)
{
    const char *format = pt_json_string(q4nx->metadata, "format");
    if (first->codec == PT_Q4NX_ZERO_POINT || first->codec == PT_Q4NX_FLOAT32)
        witness_order(fact, "kind of chunk", PT_HALF_ORDER, NULL);
    else if (first->codec == PT_Q4NX_SHORT_SIGNED || first->codec == PT_Q4NX_NESTED)
        witness_order(fact, "kind of chunk", PT_COLUMN_ORDER, NULL);
    else if (first->codec != PT_Q4NX_8_BIT &&
             ((format && pt_equal(format, "q4nx")) || pt_config_text(&q4nx->config, "q4nx_source.layout")))
        witness_order(fact, "writer's mark", PT_HALF_ORDER, NULL);
}

static int settled_order(const struct pt_fact *fact)
{
    const char *name = pt_fact_value(fact).text;
    return !name ? NO_ORDER : pt_equal(name, order_names[PT_HALF_ORDER]) ? PT_HALF_ORDER : PT_COLUMN_ORDER;
}

/* Leaves the sums in the pack. */
static double correlate_head(struct pt_q4nx *q4nx, const struct pt_q4nx_matrix *head, int order)
{
    struct pt_pack *pack = q4nx->pack;
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, PT_CPU_PORTABLE); /* the samples are small */
    pt_q4nx_describe(q4nx, head, order);
    pt_correlate_tensors(pack, pt_pack_find(pack, PT_Q4NX_EMBEDDING), &pack->tensors.items[head->index],
                         &decoders, &pack->tie);
    return pt_correlation_r(&pack->tie);
}

/* A config need not say that the model is tied. Where it does, the proving pass reports a head that differs.
 */
static void witness_head(struct pt_q4nx *q4nx, const struct pt_q4nx_matrix *head, struct pt_fact *fact)
{
    const cJSON *stated = pt_config_find_for_text(&q4nx->config, "tie_word_embeddings");
    if (cJSON_IsFalse(stated) && pt_fact_status(fact) != PT_FACT_UNKNOWN)
        return;
    bool is_open = settled_order(fact) == NO_ORDER;
    int order = is_open ? PT_HALF_ORDER : settled_order(fact);
    double r = correlate_head(q4nx, head, order);
    if (!(r > RIGHT_ORDER_CORRELATION) && (is_open || pt_setting_is_on(stated))) {
        struct pt_correlation first = q4nx->pack->tie;
        double other = correlate_head(q4nx, head, !order);
        if (other > RIGHT_ORDER_CORRELATION) {
            order = !order;
            r = other;
        } else {
            q4nx->pack->tie = first;
        }
    }
    bool answers = r > RIGHT_ORDER_CORRELATION;
    if (isfinite(r))
        witness_order(fact, "head against embedding", answers ? order : NO_ORDER,
                      pt_arena_format(&q4nx->pack->arena, "%sr = %.4f%s", answers ? "" : "abstained: ", r,
                                      r > TIED_CORRELATION ? ", so they are tied" : ""));
}

static bool contradicts(const struct pt_q4nx_matrix *matrix, int order)
{
    bool is_against = false;
    for (enum pt_q4nx_statistic statistic = 0; statistic < PT_Q4NX_STATISTICS; statistic++)
        is_against |= favoured_order(statistic, &matrix->scores[statistic], SURE_OF_MATRIX) == !order;
    return is_against;
}

static void settle_kind(struct pt_q4nx *q4nx, const struct pt_q4nx_matrix *first)
{
    struct pt_pack *pack = q4nx->pack;
    const struct pt_chunk_kind *kind = first->kind;
    const char *name = pt_arena_format(&pack->arena, "code_order_%u", kind->bytes);
    struct pt_fact *fact = name ? pt_add_fact(pack, name) : NULL;
    if (!fact)
        return;
    witness_writer(q4nx, first, fact);
    witness_statistics(q4nx, kind, fact);
    PT_EACH_MATRIX(matrix, q4nx)
    {
        if (is_of(matrix, kind) && pt_equal(matrix->stored.name, PT_Q4NX_HEAD))
            witness_head(q4nx, matrix, fact);
    }
    int order = settled_order(fact);
    q4nx->has_column_order |= kind->bytes == PT_USUAL_CHUNK && order == PT_COLUMN_ORDER;
    PT_EACH_MATRIX(matrix, q4nx)
    {
        if (!is_of(matrix, kind))
            continue;
        if (order == NO_ORDER)
            matrix->why_kept = pt_fact_status(fact) == PT_FACT_CONFLICT
                                   ? "the witnesses disagree on the order of the codes"
                                   : "no witness shows the order of the codes";
        else if (contradicts(matrix, order))
            matrix->why_kept = "its codes are in another order than the other matrices'";
        pt_q4nx_describe(q4nx, matrix, order);
    }
}

void pt_q4nx_settle_orders(struct pt_q4nx *q4nx)
{
    PT_EACH_MATRIX(matrix, q4nx)
    {
        if (matrix->why_kept)
            pt_q4nx_describe(q4nx, matrix, NO_ORDER);
    }
    PT_EACH_MATRIX(matrix, q4nx)
    {
        if (!matrix->why_kept && q4nx->pack->map.segments.items[matrix->index].layout == PT_LAYOUT_VERBATIM)
            settle_kind(q4nx, matrix);
    }
}
