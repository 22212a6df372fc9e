#include "formats/model/imatrix.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/text.h"
#include "geometry/matrix_roles.h"

enum { VALUES_AT_ONCE = 4096, LONGEST_SIBLING = 64 };

static bool read_floats(const struct pt_imatrix *imatrix, uint64_t offset, float *values, size_t count)
{
    if (!pt_file_read(&imatrix->file, offset, values, count * sizeof *values, imatrix->findings))
        return false;
    for (size_t i = 0; imatrix->is_big_endian && i < count; i++) {
        uint8_t *bytes = (uint8_t *)&values[i];
        pt_store_le(bytes, 4, __builtin_bswap32((uint32_t)pt_load_le(bytes, 4)));
    }
    return true;
}

static bool is_sound(float value)
{
    return value >= 0 && value <= FLT_MAX;
}

static const char *fault_of(float value)
{
    return isnan(value) ? "NaN" : isinf(value) ? "infinite" : "negative";
}

static bool read_sums(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry, uint64_t first,
                      float *sums, size_t count)
{
    if (!read_floats(imatrix, entry->sums_at + first * sizeof *sums, sums, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!is_sound(sums[i]))
            return pt_fail(imatrix->findings, PT_BAD_IMATRIX, imatrix->name, entry->name,
                           "has a sum of squares that is %s, at position %" PRIu64, fault_of(sums[i]),
                           first + i);
    }
    return true;
}

static bool read_count(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry, uint64_t index,
                       float *count)
{
    if (imatrix->is_legacy) {
        int32_t calls = 0;
        if (!pt_file_read(&imatrix->file, entry->counts_at, &calls, sizeof calls, imatrix->findings))
            return false;
        *count = calls ? (float)calls : 1;
    } else if (!read_floats(imatrix, entry->counts_at + index * sizeof *count, count, 1)) {
        return false;
    }
    if (!is_sound(*count))
        return pt_fail(imatrix->findings, PT_BAD_IMATRIX, imatrix->name, entry->name,
                       "has a count that is %s", fault_of(*count));
    *count = roundf(*count);
    return true;
}

static bool are_all(const float *values, size_t count, float value)
{
    size_t i = 0;
    while (i < count && values[i] == value)
        i++;
    return i == count;
}

static bool check_values(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry,
                         bool *has_tokens)
{
    uint64_t length = entry->sum_count / entry->count_count;
    for (uint64_t index = 0; index < entry->count_count; index++) {
        float count = 0;
        if (!read_count(imatrix, entry, index, &count))
            return false;
        *has_tokens |= count > 0;
        for (uint64_t done = 0; done < length; done += VALUES_AT_ONCE) {
            float sums[VALUES_AT_ONCE];
            size_t size = PT_MIN(length - done, (uint64_t)VALUES_AT_ONCE);
            if (!read_sums(imatrix, entry, index * length + done, sums, size))
                return false;
            if (count == 0 && !are_all(sums, size, 0))
                return pt_fail(
                    imatrix->findings, PT_BAD_IMATRIX, imatrix->name, entry->name,
                    "has sums over a count of 0 tokens, as zeros from an unfinished download give");
        }
    }
    return true;
}

bool pt_index_imatrix(struct pt_imatrix *imatrix)
{
    struct pt_imatrix_entry *entries = imatrix->entries;
    pt_sort(entries, imatrix->entry_count, sizeof *entries, pt_compare_names);
    for (size_t i = 1; i < imatrix->entry_count; i++) {
        if (pt_equal(entries[i - 1].name, entries[i].name))
            return pt_fail(imatrix->findings, PT_BAD_IMATRIX, imatrix->name, entries[i].name,
                           "has two entries");
    }
    size_t kept = 0;
    for (size_t i = 0; i < imatrix->entry_count; i++) {
        bool has_tokens = false;
        if (!check_values(imatrix, &entries[i], &has_tokens))
            return false;
        if (has_tokens)
            entries[kept++] = entries[i];
    }
    imatrix->entry_count = kept;
    return kept > 0 || pt_fail(imatrix->findings, PT_BAD_IMATRIX, imatrix->name, NULL,
                               "has no entry that counted a token");
}

/* The item of that name, or else that of a matrix of its layer with the same input. Converters differ on
 * which of those they fuse, and a layer that shares another's cache runs only Q. */
static const void *find_by_input(const char *name, const void *items, size_t count, size_t size)
{
    static const char *const groups[][5] = {
        {"attn_qkv.weight", "attn_q.weight", "attn_k.weight", "attn_v.weight"},
        {"ffn_up.weight", "ffn_gate.weight"},
        {"ffn_gate_up_exps.weight", "ffn_up_exps.weight", "ffn_gate_exps.weight"},
        {"ffn_up_shexp.weight", "ffn_gate_shexp.weight"},
    };
    const void *found = pt_search(&name, items, count, size, pt_compare_names);
    struct pt_layered_name split = pt_split_layer(name);
    for (size_t i = 0; split.layer != PT_NO_LAYER && !found && i < PT_COUNT(groups); i++) {
        for (size_t j = 0; !found && groups[i][j] && pt_is_one_of(split.rest, groups[i]); j++) {
            char text[LONGEST_SIBLING];
            const char *sibling = text;
            snprintf(text, sizeof text, "blk.%" PRIu64 ".%s", split.layer, groups[i][j]);
            found = pt_search(&sibling, items, count, size, pt_compare_names);
        }
    }
    return found;
}

const struct pt_imatrix_entry *pt_imatrix_find(const struct pt_imatrix *imatrix, const char *name)
{
    return find_by_input(name, imatrix->entries, imatrix->entry_count, sizeof *imatrix->entries);
}

static uint64_t columns_of(struct pt_shape shape)
{
    return shape.rank ? shape.dims[shape.rank - 1] : 1;
}

static uint64_t matrices_of(struct pt_shape shape)
{
    uint64_t matrices = 1;
    for (unsigned axis = 0; axis + 2 < shape.rank; axis++)
        matrices *= shape.dims[axis];
    return matrices;
}

bool pt_imatrix_fits(const struct pt_imatrix_entry *entry, struct pt_shape shape)
{
    uint64_t matrices = matrices_of(shape);
    uint64_t values = 0;
    return pt_multiply(matrices, columns_of(shape), &values) && values == entry->sum_count &&
           (entry->count_count == 1 || entry->count_count == matrices);
}

bool pt_read_imatrix(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry,
                     struct pt_shape shape, uint64_t matrix, float *mean_squares)
{
    size_t columns = columns_of(shape);
    float count = 0;
    if (pt_imatrix_fits(entry, shape) &&
        !(read_count(imatrix, entry, entry->count_count > 1 ? matrix : 0, &count) &&
          read_sums(imatrix, entry, matrix * columns, mean_squares, columns)))
        return false;
    for (size_t i = 0; i < columns; i++)
        mean_squares[i] = count > 0 ? mean_squares[i] / count : 0;
    /* A .dat file has one count for all experts, and marks those without tokens by means of exactly 1. */
    if (entry->count_count < matrices_of(shape) && are_all(mean_squares, columns, 1))
        memset(mean_squares, 0, columns * sizeof *mean_squares);
    return true;
}

void pt_normalise_importance(float *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    double scale = sum > 0 ? (double)count / sum : 0;
    for (size_t i = 0; i < count; i++) {
        double value = sum > 0 ? values[i] * scale : 1;
        values[i] = (float)PT_MIN(PT_MAX(value, 0x1p-14), 0x1p24);
    }
}

/* The norm's output over its gains has a mean square of 1, or less where epsilon matters. A fine-tune moves
 * each gain a little, which changes that quotient without limit where the gain is near 0. So this takes the
 * least and the most that the mean could be, if each gain were off by a small part of their RMS. The limits
 * are measured in docs/formats/imatrix.md. */
static bool could_follow_norm(const float *mean_squares, const float *gains, size_t count)
{
    static const double slack_share = 0.003;
    static const double lowest = 0.5;
    static const double highest = 1.15;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (double)gains[i] * gains[i];
    double slack = slack_share * sqrt(squares / (double)count);
    double least = 0;
    double most = 0;
    for (size_t i = 0; i < count; i++) {
        double larger = fabs((double)gains[i]) + slack;
        double smaller = fabs((double)gains[i]) - slack;
        least += larger > 0 ? mean_squares[i] / (larger * larger) : INFINITY;
        most += smaller > 0 ? mean_squares[i] / (smaller * smaller) : INFINITY;
    }
    return least <= highest * (double)count && most >= lowest * (double)count;
}

bool pt_compare_imatrix_with_norm(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry,
                                  struct pt_shape shape, const float *gains, bool *agrees)
{
    size_t columns = columns_of(shape);
    float *mean_squares = pt_alloc(imatrix->findings, columns, sizeof *mean_squares);
    bool ok = mean_squares != NULL;
    bool has_tokens = false;
    for (uint64_t matrix = 0; ok && !has_tokens && matrix < matrices_of(shape); matrix++) {
        ok = pt_read_imatrix(imatrix, entry, shape, matrix, mean_squares);
        has_tokens = ok && !are_all(mean_squares, columns, 0);
    }
    *agrees = !has_tokens || could_follow_norm(mean_squares, gains, columns);
    free(mean_squares);
    return ok;
}

/* Names with one kind of fault. The first is that of the lowest layer. */
struct tally {
    size_t count;
    const char *first;
    uint64_t layer;
};

static bool add_to(struct tally *tally, const char *name)
{
    uint64_t layer = pt_split_layer(name).layer;
    if (tally->count++ > 0 && layer >= tally->layer)
        return false;
    tally->first = name;
    tally->layer = layer;
    return true;
}

struct more_text {
    char text[48];
};

static struct more_text and_more(const struct tally *tally)
{
    struct more_text more = {""};
    if (tally->count > 1)
        snprintf(more.text, sizeof more.text, " (and %zu more)", tally->count - 1);
    return more;
}

bool pt_imatrix_expects(const char *name, uint64_t layers)
{
    static const char *const kinds[] = {
        "attn_[qkv].weight",   "attn_qkv.weight", "attn_output.weight", "ffn_up.weight",
        "ffn_up_shexp.weight", "ffn_down.weight", "ssm_out.weight",     NULL};
    struct pt_layered_name split = pt_split_layer(name);
    return split.layer < layers && pt_matches_any(split.rest, kinds);
}

struct comparison {
    const struct pt_imatrix *imatrix;
    const struct pt_imatrix_tensor *tensors; /* by name */
    size_t count;
    struct pt_findings *findings;
    uint64_t model_layers;   /* up to the last with an expected matrix */
    uint64_t imatrix_layers; /* without blocks for multi-token prediction */
};

static void count_layers(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++) {
        uint64_t layer = pt_split_layer(comparison->tensors[i].name).layer;
        if (comparison->tensors[i].is_expected && layer != PT_NO_LAYER)
            comparison->model_layers = PT_MAX(comparison->model_layers, layer + 1);
    }
    uint64_t first_prediction = PT_NO_LAYER;
    for (size_t i = 0; i < comparison->imatrix->entry_count; i++) {
        struct pt_layered_name split = pt_split_layer(comparison->imatrix->entries[i].name);
        if (split.layer != PT_NO_LAYER)
            comparison->imatrix_layers = PT_MAX(comparison->imatrix_layers, split.layer + 1);
        if (pt_after_prefix(split.rest, "nextn."))
            first_prediction = PT_MIN(first_prediction, split.layer);
    }
    comparison->imatrix_layers = PT_MIN(comparison->imatrix_layers, first_prediction);
}

static const struct pt_imatrix_tensor *find_tensor(const struct comparison *comparison, const char *name)
{
    return find_by_input(name, comparison->tensors, comparison->count, sizeof *comparison->tensors);
}

/* A file holds latent attention's up-projection whole, in two parts, or both ways, and one form runs. */
static bool is_latent_projection(const char *kind)
{
    return pt_is_one_of(
        kind, (const char *const[]){"attn_kv_b.weight", "attn_k_b.weight", "attn_v_b.weight", NULL});
}

/* llama-imatrix once dropped a stack if one of its experts saw no token. It passes over a product of fewer
 * than 16 tokens, and the last layer runs its second half only for the tokens whose logits are wanted. */
static bool may_lack_entry(const struct comparison *comparison, const char *name)
{
    struct pt_layered_name split = pt_split_layer(name);
    bool is_last = split.layer < comparison->imatrix_layers && split.layer + 1 == comparison->model_layers;
    return is_last || pt_ends_with(name, "_exps.weight") || is_latent_projection(split.rest);
}

/* Outside the layers there are only the output and MTP blocks. An entry whose name goes on after ".weight" is
 * that of a view or an adapter. */
static bool may_lack_tensor(const struct comparison *comparison, const char *name)
{
    struct pt_layered_name split = pt_split_layer(name);
    return split.layer >= comparison->imatrix_layers || !pt_ends_with(name, ".weight") ||
           is_latent_projection(split.rest);
}

static bool check_lengths(const struct comparison *comparison)
{
    const struct pt_imatrix *imatrix = comparison->imatrix;
    struct tally misfits = {0};
    struct pt_imatrix_entry first = {0};
    struct pt_shape shape = {0};
    bool has_match = false;
    bool is_tied = !find_tensor(comparison, "output.weight");
    for (size_t i = 0; i < comparison->count; i++) {
        const struct pt_imatrix_tensor *tensor = &comparison->tensors[i];
        const struct pt_imatrix_entry *entry = pt_imatrix_find(imatrix, tensor->name);
        if (!entry && is_tied && pt_equal(tensor->name, "token_embd.weight"))
            entry = pt_imatrix_find(imatrix, "output.weight");
        has_match |= entry != NULL;
        if (entry && !pt_imatrix_fits(entry, tensor->shape) && add_to(&misfits, tensor->name)) {
            first = *entry;
            shape = tensor->shape;
        }
    }
    if (!has_match)
        return pt_fail(comparison->findings, PT_WRONG_IMATRIX, imatrix->name, NULL,
                       "has no entry for any tensor of this model; its first entry is for %s",
                       imatrix->entries[0].name);
    if (misfits.count)
        pt_report(comparison->findings, PT_WRONG_IMATRIX, imatrix->name, NULL,
                  "has %" PRIu64 " x %" PRIu64 " values for %s, whose shape %s needs %" PRIu64 " x %" PRIu64
                  "%s",
                  first.count_count, first.sum_count / PT_MAX(first.count_count, 1), misfits.first,
                  pt_shape_text(shape).text, matrices_of(shape), columns_of(shape), and_more(&misfits).text);
    return true;
}

static void check_names(const struct comparison *comparison)
{
    const struct pt_imatrix *imatrix = comparison->imatrix;
    struct tally missing = {0};
    for (size_t i = 0; i < comparison->count; i++) {
        const char *name = comparison->tensors[i].name;
        if (comparison->tensors[i].is_expected && !pt_imatrix_find(imatrix, name) &&
            !may_lack_entry(comparison, name))
            add_to(&missing, name);
    }
    struct tally strays = {0};
    for (size_t i = 0; i < imatrix->entry_count; i++) {
        const char *name = imatrix->entries[i].name;
        if (!find_tensor(comparison, name) && !may_lack_tensor(comparison, name))
            add_to(&strays, name);
    }
    char depths[96] = "";
    if (comparison->imatrix_layers != comparison->model_layers && comparison->model_layers)
        snprintf(depths, sizeof depths, ": it covers %" PRIu64 " layer%s, and the model has %" PRIu64,
                 comparison->imatrix_layers, pt_plural(comparison->imatrix_layers), comparison->model_layers);
    if (missing.count)
        pt_report(comparison->findings, PT_WRONG_IMATRIX, imatrix->name, NULL, "has no entry for %s%s%s",
                  missing.first, and_more(&missing).text, depths);
    if (strays.count)
        pt_report(comparison->findings, PT_WRONG_IMATRIX, imatrix->name, NULL,
                  "has an entry for %s%s, which this model lacks%s", strays.first, and_more(&strays).text,
                  depths);
}

bool pt_check_imatrix(const struct pt_imatrix *imatrix, const struct pt_imatrix_tensor *tensors, size_t count,
                      struct pt_findings *findings)
{
    struct pt_imatrix_tensor *sorted = pt_alloc(findings, count, sizeof *sorted);
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = tensors[i];
    pt_sort(sorted, count, sizeof *sorted, pt_compare_names);
    struct comparison comparison = {
        .imatrix = imatrix, .tensors = sorted, .count = count, .findings = findings};
    size_t errors = findings->errors;
    count_layers(&comparison);
    if (check_lengths(&comparison))
        check_names(&comparison);
    free(sorted);
    return findings->errors == errors;
}

void pt_imatrix_free(struct pt_imatrix *imatrix)
{
    if (imatrix->file.name)
        pt_file_close(&imatrix->file);
    free(imatrix->entries);
    pt_arena_free(&imatrix->arena);
    *imatrix = (struct pt_imatrix){0};
}
