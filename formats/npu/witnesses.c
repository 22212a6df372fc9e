/* The witnesses of a Token file's block: each is computed on its own, and all are shown. */
#include <inttypes.h>
#include <stdio.h>

#include "formats/codecs/fields.h"
#include "formats/npu/token.h"

enum { MOST_KNOWN_HEADERS = 8 };

static bool settle(struct pt_npu_token *token, const struct pt_fact *fact)
{
    return pt_fact_settle(fact, PT_WITNESS_CONFLICT, token->file.name, token->pack->findings);
}

static void add_marker_spacing(struct pt_npu_token *token, struct pt_fact *stride)
{
    size_t markers = token->scan.markers.count;
    if (token->spacing.won)
        pt_witness_count(stride, "marker spacing", token->spacing.distance);
    else if (markers < 2)
        pt_witness_abstain(stride, "marker spacing",
                           markers ? "abstained: one marker" : "abstained: no marker");
    else
        pt_witness_abstain(
            stride, "marker spacing",
            pt_arena_format(&token->pack->arena, "abstained: %zu markers, unevenly spaced", markers));
}

static void add_vote(struct pt_npu_token *token, struct pt_fact *stride)
{
    const struct pt_poll *vote = &token->vote;
    struct pt_witness witness = {.name = "epsilon vote"};
    if (vote->won)
        witness.value = (struct pt_value){.kind = PT_VALUE_COUNT, .count = vote->distance};
    if (vote->ballots)
        witness.detail = pt_arena_format(
            &token->pack->arena, "%s%.1f%% at lag %u",
            vote->won ? "" : "abstained: ", 100.0 * (double)vote->votes / (double)vote->ballots, vote->lag);
    else
        witness.detail = pt_arena_format(&token->pack->arena, "abstained: only %zu anchor%s in the scan",
                                         token->scan.anchors.count, pt_plural(token->scan.anchors.count));
    pt_witness_add(stride, witness);
}

struct pt_fact *pt_npu_add_stride(struct pt_npu_token *token, bool derived)
{
    struct pt_fact *stride = pt_add_fact(token->pack, "stride");
    if (derived)
        pt_witness_count(stride, "dimensions", token->fit.block.stride);
    else
        pt_witness_abstain(stride, "dimensions", "abstained: they are not all stated");
    add_marker_spacing(token, stride);
    add_vote(token, stride);
    return stride;
}

static bool is_whole(const struct pt_npu_count *count)
{
    return count->found + count->cut == count->expected;
}

static bool is_confirmed(const struct pt_npu_fit *fit)
{
    return fit->dims.intermediate && pt_npu_evidence_against(fit) == 0;
}

/* The headers of a block are all the offsets that recur. Returns how many, or 0 with the reason for
 * abstaining. */
static size_t count_headers(struct pt_npu_token *token, struct pt_residues *residues, const char **why)
{
    static const unsigned any_lag[] = {2, 3, 4, 5, 6, 7, 8, 0};
    struct pt_poll period =
        token->spacing.won ? token->spacing : pt_poll_anchors(&token->scan, any_lag, token->pack->findings);
    uint64_t stride = is_confirmed(&token->fit) ? token->fit.block.stride : period.won ? period.distance : 0;
    *why = "abstained: too few whole blocks in the scan";
    if (stride == 0)
        return 0;
    *residues = pt_count_residues(&token->scan, stride, token->fit.dims.layers, token->pack->findings);
    if (residues->blocks < 2 || residues->recurring < 2 || (residues->blocks == 2 && residues->strays > 0))
        return 0;
    /* In a crowd, some strays fall on one offset by chance. */
    *why = "abstained: the payload is crowded with bytes that look like headers";
    return residues->recurring > MOST_KNOWN_HEADERS || residues->strays >= residues->blocks
               ? 0
               : residues->recurring;
}

static bool check_header_count(struct pt_npu_token *token)
{
    const struct pt_npu_fit *fit = &token->fit;
    struct pt_fact *fact = pt_add_fact(token->pack, "headers_per_block");
    struct pt_residues residues = {0};
    const char *why = NULL;
    size_t headers = count_headers(token, &residues, &why);
    size_t expected = pt_npu_block_headers(fit);
    if (is_confirmed(fit))
        pt_witness_count(fact, "layout", expected);
    if (headers)
        pt_witness_count(fact, "recurring offsets", headers);
    else
        pt_witness_abstain(fact, "recurring offsets", why);
    if (headers == 0 || (is_confirmed(fit) ? headers == expected : headers == 2 || headers == 4))
        return true;

    struct pt_text offsets = {.findings = token->pack->findings};
    for (size_t i = 0; i < headers; i++)
        pt_text_format(&offsets, "%s%" PRIu64, i ? ", " : "", residues.first[i]);
    pt_report(token->pack->findings, PT_UNSUPPORTED_LINE, token->file.name, NULL,
              "has an unknown kind of block, with %zu epsilon headers (at %s); the known blocks have 2, or 4 "
              "with q and k norms before o",
              headers, pt_text_string(&offsets));
    pt_text_free(&offsets);
    return false;
}

static bool check_count(struct pt_npu_token *token, const char *fact, const char *what,
                        const struct pt_npu_count *count)
{
    if (count->expected)
        pt_witness_text(
            pt_add_fact(token->pack, fact), what,
            pt_arena_format(&token->pack->arena, "%" PRIu64 "/%" PRIu64, count->found, count->expected));
    return is_whole(count) || pt_fail(token->pack->findings, PT_MISSING_ANCHOR, token->file.name, NULL,
                                      "has %" PRIu64 " of the %" PRIu64
                                      " %s that the dimensions call for; the first that is missing "
                                      "should be at byte %" PRIu64,
                                      count->found, count->expected, what, count->first_missing);
}

static bool check_counts(struct pt_npu_token *token)
{
    const struct pt_npu_fit *fit = &token->fit;
    bool ok = check_count(token, "anchors", "epsilon headers", &fit->anchors);
    ok &= check_count(token, "qk_norm_anchors", "q and k norm headers", &fit->norm_anchors);
    ok &= check_count(token, "qk_norm_headers", "zero headers", &fit->zero_headers);
    ok &= check_count(token, "markers", "markers", &fit->markers);
    if (ok && !is_whole(&fit->final_anchor))
        return pt_fail(token->pack->findings, PT_MISSING_ANCHOR, token->file.name, NULL,
                       "has all %" PRIu64
                       " epsilon headers of its blocks, but not the final norm's, at byte %" PRIu64,
                       fit->anchors.found, fit->final_anchor.first_missing);
    return ok;
}

/* Markers are found by the scan and followed at their own spacing, wherever the layout puts them. */
static bool check_markers(struct pt_npu_token *token)
{
    const struct pt_npu_block *block = &token->fit.block;
    if (block->marker_bytes == 0 && !token->spacing.won)
        return true;
    struct pt_fact *fact = pt_add_fact(token->pack, "header_off");
    if (block->marker_bytes)
        pt_witness_count(fact, "dimensions", block->marker);
    else
        pt_witness_text(fact, "dimensions", "no marker");
    const struct pt_marker_run *run = token->scan.markers.items;
    if (token->spacing.won) {
        while (run[1].offset - run->offset != token->spacing.distance)
            run++;
    } else if (token->scan.markers.count != 1 || token->fit.dims.layers != 1) {
        return true;
    }
    uint64_t spacing = token->spacing.won ? token->spacing.distance : token->file.size;
    pt_witness_count(fact, "first marker", run->offset % spacing);
    pt_npu_witness(token->npu, PT_NPU_HEADS, "marker length", run->words);
    return settle(token, fact) && run->words == token->fit.dims.heads;
}

/* The config may state fewer layers than the file has, and every header that it predicts is then there. */
static bool check_layers(struct pt_npu_token *token)
{
    const struct pt_npu_fit *fit = &token->fit;
    uint64_t layers = 0;
    while (layers < 2 * fit->dims.layers + 256 &&
           pt_npu_header_at(token, layers * fit->block.stride + fit->block.post_norm) == token->epsilon &&
           pt_npu_header_at(token, (layers + 1) * fit->block.stride) == token->epsilon)
        layers++;
    pt_npu_witness(token->npu, PT_NPU_LAYERS, "blocks", layers);
    uint64_t listed = 0;
    for (size_t i = 0; token->npu->operators_in_file_order && i < token->npu->operators.count; i++) {
        if (token->npu->operators.items[i].role == PT_ROLE_DOWN)
            listed = PT_MAX(listed, token->npu->operators.items[i].layer + 1);
    }
    pt_npu_witness(token->npu, PT_NPU_LAYERS, "metadata", listed);
    return pt_fact_status(token->npu->facts[PT_NPU_LAYERS]) != PT_FACT_CONFLICT;
}

/* The shortest decimal that narrows to the same bits. */
static const char *epsilon_text(uint16_t epsilon, struct pt_arena *arena)
{
    float value = bf16_to_float(epsilon);
    char text[32];
    for (int digits = 1; digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, (double)value);
        if (float_to_bf16(strtof(text, NULL)) == epsilon)
            break;
    }
    return pt_arena_string(arena, text);
}

static bool check_settings(struct pt_npu_token *token)
{
    static const char *const norm_names[] = {"none", "split", "packed"};
    struct pt_npu *npu = token->npu;
    struct pt_arena *arena = &token->pack->arena;
    struct pt_fact *epsilon = pt_add_fact(token->pack, "rms_norm_eps");
    const cJSON *stated = pt_npu_setting(npu, "rms_norm_eps");
    if (cJSON_IsNumber(stated))
        pt_witness_text(epsilon, "config",
                        epsilon_text((uint16_t)float_to_bf16((float)stated->valuedouble), arena));
    pt_witness_text(epsilon, "epsilon headers", epsilon_text(token->epsilon, arena));

    struct pt_fact *norms = pt_add_fact(token->pack, "qk_norms");
    const cJSON *wanted = pt_npu_setting(npu, "use_qk_norm");
    const char *found = norm_names[token->fit.variant.norms];
    pt_witness_text(norms, "layout", found);
    if (pt_setting_is_on(wanted))
        pt_witness_text(norms, "use_qk_norm",
                        token->fit.variant.norms == PT_NPU_NO_NORMS ? "present" : found);

    struct pt_fact *group = pt_add_fact(token->pack, "group_size");
    pt_witness_count(group, "layout", token->fit.variant.group);
    pt_npu_check_operators(npu, group, token->fit.variant.group);
    bool ok = settle(token, epsilon);
    ok &= settle(token, norms);
    return settle(token, group) && ok;
}

/* The order of the three in each layer that lists them together, or NULL. k and v have one size, so only this
 * could show that v has moved. */
static const char *order_by_metadata(const struct pt_npu *npu)
{
    const char *order = NULL;
    for (size_t i = 2; npu->operators_in_file_order && i < npu->operators.count; i++) {
        const struct pt_npu_operator *op = &npu->operators.items[i - 2];
        unsigned roles = 1U << op[0].role | 1U << op[1].role | 1U << op[2].role;
        if (roles != (1U << PT_ROLE_Q | 1U << PT_ROLE_K | 1U << PT_ROLE_V) || op[1].layer != op->layer ||
            op[2].layer != op->layer)
            continue;
        const char *found = pt_arena_format(&npu->pack->arena, "%c, %c, %c", "qkv"[op[0].role],
                                            "qkv"[op[1].role], "qkv"[op[2].role]);
        order = order && found && !pt_equal(order, found) ? "several orders" : found;
    }
    return order;
}

/* Swapping q and k moves no boundary, so the bytes cannot show their order. */
static bool decide_order(struct pt_npu_token *token)
{
    struct pt_npu_fit *fit = &token->fit;
    struct pt_fact *fact = pt_add_fact(token->pack, "qk_order");
    bool is_1_9 = fit->variant.marker != PT_NPU_NO_MARKER || fit->variant.norms == PT_NPU_PACKED_NORMS;
    if (is_1_9)
        pt_witness_text(fact, fit->variant.marker != PT_NPU_NO_MARKER ? "marker" : "packed norms", "q, k, v");
    else if (strstr(token->file.name, "Llm_Token_Token_"))
        pt_witness_text(fact, "file name", "k, q, v");
    const char *listed = order_by_metadata(token->npu);
    if (listed)
        pt_witness_text(fact, "metadata", listed);
    else
        pt_witness_abstain(fact, "metadata", "abstained: no operator list of this program");
    if (!settle(token, fact))
        return false;
    const char *order = pt_fact_value(fact).text;
    if (!order || !pt_ends_with(order, ", v"))
        return pt_fail(
            token->pack->findings, PT_UNSUPPORTED_LINE, token->file.name, NULL,
            "has no marker and no Token_Token in its name, so only its operator list, cache/*_meta.json, "
            "can tell q from k, and that does not");
    fit->variant.k_first = order[0] == 'k';
    fit->block = pt_npu_block(&fit->dims, &fit->variant);
    token->pack->variant = is_1_9 || !fit->variant.k_first ? "1.9" : "1.8";
    return true;
}

static void add_published_offsets(struct pt_npu_token *token, const struct pt_fact *stride)
{
    const struct pt_npu_block *block = &token->fit.block;
    bool split = token->fit.variant.norms == PT_NPU_SPLIT_NORMS;
    uint64_t second = split ? block->k_norm : block->post_norm;
    if (block->marker_bytes && pt_fact_status(stride) != PT_FACT_CONFLICT)
        pt_witness_count(pt_add_fact(token->pack, "stride_without_marker"), "stride less the marker",
                         block->stride - block->marker_bytes);
    struct pt_fact *fact = pt_add_fact(token->pack, "second_header");
    pt_witness_count(fact, "dimensions", second);
    struct pt_residues residues = {0};
    const char *why = NULL;
    if (count_headers(token, &residues, &why) && residues.first[0] == 0)
        pt_witness_count(fact, "recurring offsets", residues.first[1]);
    if (block->marker_bytes)
        pt_witness_count(pt_add_fact(token->pack, "second_header_without_marker"),
                         "second header less the marker",
                         second - (block->marker < second ? block->marker_bytes : 0));
}

static bool report_cut(struct pt_npu_token *token, uint64_t needed)
{
    const struct pt_npu_fit *fit = &token->fit;
    uint64_t blocks = token->file.size / fit->block.stride;
    const char *where = blocks >= fit->dims.layers                  ? "in the final norm, after"
                        : token->file.size % fit->block.stride == 0 ? "at a block boundary, after"
                                                                    : "in a block, after";
    return pt_fail(token->pack->findings, PT_TRUNCATED, token->file.name, NULL,
                   "is cut %s %" PRIu64 " of its %" PRIu64 " blocks: it has %" PRIu64
                   " bytes, and needs %" PRIu64 " before any head",
                   where, PT_MIN(blocks, fit->dims.layers), fit->dims.layers, token->file.size, needed);
}

bool pt_npu_check_layout(struct pt_npu_token *token, bool intermediate_stated)
{
    struct pt_npu_fit *fit = &token->fit;
    pt_npu_witness(token->npu, PT_NPU_INTERMEDIATE, "block length",
                   intermediate_stated ? pt_npu_measure_intermediate(token, fit) : fit->dims.intermediate);
    struct pt_fact *stride = pt_npu_add_stride(token, intermediate_stated);
    if (!check_header_count(token))
        return false;
    if (fit->dims.intermediate == 0) {
        settle(token, stride);
        return pt_fail(
            token->pack->findings, PT_MISSING_ANCHOR, token->file.name, NULL,
            "is cut, or has no second block where any intermediate_size would put one; nothing in the pack "
            "states that size");
    }
    bool ok = settle(token, stride);
    ok &= check_markers(token);
    add_published_offsets(token, stride);
    ok &= check_counts(token);
    uint64_t needed = pt_npu_head_offset(&fit->dims, &fit->block);
    if (ok && token->file.size < needed)
        ok = report_cut(token, needed);
    if (ok && token->ambiguous)
        ok = pt_fail(token->pack->findings, PT_UNSUPPORTED_LINE, token->file.name, NULL,
                     "fits two layouts equally well, and the padding of its tiles does not tell them apart");
    if (!ok)
        return false;
    ok = check_layers(token);
    ok &= check_settings(token);
    return decide_order(token) && ok;
}
