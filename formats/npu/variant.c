/* Trying each layout that the dimensions allow against the file. */
#include "base/bytes.h"
#include "formats/npu/token.h"

enum { MAX_CANDIDATES = 16, MAX_HEADS = 4096, MAX_TRIED_WIDTHS = 4096 };
enum { SAMPLED_TILES = 8, SAMPLED_CELLS = 8, USED_ZERO_BYTES = PT_NPU_HALF_ROWS / 2 };

/* An RMSNorm's epsilon lies between 2^-60 and 2^-3. */
enum { LEAST_EPSILON = 0x2180, MOST_EPSILON = 0x3E00 };

bool pt_npu_probe(struct pt_npu_token *token, uint64_t offset, void *bytes, size_t size)
{
    if (token->failed || offset > token->file.size || size > token->file.size - offset)
        return false;
    token->failed = !pt_file_read(&token->file, offset, bytes, size, token->pack->findings);
    return !token->failed;
}

uint16_t pt_npu_header_at(struct pt_npu_token *token, uint64_t offset)
{
    uint8_t header[PT_NPU_HEADER_BYTES];
    if (!pt_npu_probe(token, offset, header, sizeof header) || !pt_all_zero(header + 2, sizeof header - 2))
        return 0;
    uint16_t epsilon = (uint16_t)pt_load_le(header, 2);
    return epsilon >= LEAST_EPSILON && epsilon <= MOST_EPSILON ? epsilon : 0;
}

static bool is_marker(struct pt_npu_token *token, uint64_t offset, uint64_t words)
{
    uint32_t marker[MAX_HEADS];
    bool found = words <= MAX_HEADS && pt_npu_probe(token, offset, marker, 4 * words);
    for (size_t i = 0; found && i < words; i++)
        found = marker[i] == PT_NPU_MARKER_WORD;
    return found;
}

bool pt_npu_padding_is_clean(struct pt_npu_token *token, uint64_t start, uint64_t rows, uint64_t group)
{
    const struct pt_npu_dims *dims = &token->npu->dims;
    if (dims->hidden % group != 0)
        return false;
    struct pt_npu_tile tile = pt_npu_tile(group, false, dims->hidden);
    uint64_t tiles = PT_MIN(pt_divide_up(rows, PT_NPU_TILE_ROWS), (uint64_t)SAMPLED_TILES);
    uint64_t cells = PT_MIN(2 * dims->hidden / group, (uint64_t)SAMPLED_CELLS);
    unsigned seen = 0;
    unsigned clean = 0;
    for (uint64_t i = 0; i < tiles * cells; i++) {
        uint8_t padding[PT_NPU_ZERO_AREA_BYTES - USED_ZERO_BYTES];
        uint64_t cell = start + i / cells * tile.bytes + tile.lead_bytes + i % cells * tile.cell_bytes;
        if (!pt_npu_probe(token, cell + tile.zeros_at + USED_ZERO_BYTES, padding, sizeof padding))
            break;
        seen++;
        clean += pt_all_zero(padding, sizeof padding);
    }
    return seen > 0 && 10 * clean >= 9 * seen;
}

static bool is_anchor(struct pt_npu_token *token, uint64_t offset)
{
    return pt_npu_header_at(token, offset) == token->epsilon;
}

static bool is_zero_header(struct pt_npu_token *token, uint64_t offset)
{
    uint8_t header[PT_NPU_HEADER_BYTES];
    return pt_npu_probe(token, offset, header, sizeof header) && pt_all_zero(header, sizeof header);
}

static void tally(const struct pt_npu_token *token, struct pt_npu_count *count, uint64_t offset,
                  uint64_t size, bool found)
{
    bool cut = offset + size > token->file.size;
    if (!found && !cut && count->found + count->cut == count->expected)
        count->first_missing = offset;
    count->expected++;
    count->found += found;
    count->cut += cut;
}

static void tally_anchor(struct pt_npu_token *token, struct pt_npu_count *count, uint64_t offset)
{
    tally(token, count, offset, PT_NPU_HEADER_BYTES, is_anchor(token, offset));
}

static void try_block(struct pt_npu_token *token, struct pt_npu_fit *fit, uint64_t start)
{
    const struct pt_npu_block *block = &fit->block;
    const uint64_t norms[] = {start + PT_MIN(block->q_norm, block->k_norm),
                              start + PT_MAX(block->q_norm, block->k_norm)};
    tally_anchor(token, &fit->anchors, start);
    tally_anchor(token, &fit->anchors, start + block->post_norm);
    for (size_t i = 0; i < 2; i++) {
        if (fit->variant.norms == PT_NPU_SPLIT_NORMS)
            tally_anchor(token, &fit->norm_anchors, norms[i]);
        else if (fit->variant.norms == PT_NPU_PACKED_NORMS)
            tally(token, &fit->zero_headers, norms[i], PT_NPU_HEADER_BYTES, is_zero_header(token, norms[i]));
    }
    if (block->marker_bytes)
        tally(token, &fit->markers, start + block->marker, block->marker_bytes,
              is_marker(token, start + block->marker, fit->dims.heads));
}

uint64_t pt_npu_measure_intermediate(struct pt_npu_token *token, const struct pt_npu_fit *fit)
{
    uint64_t post_norm = fit->block.post_norm;
    if (token->spacing.won)
        return pt_npu_solve_intermediate(&fit->dims, &fit->variant, token->spacing.distance);
    if (!is_anchor(token, post_norm))
        return 0;
    /* Each possible width puts the next block, or the final norm, somewhere else. */
    struct pt_npu_dims dims = fit->dims;
    uint64_t unit = PT_MAX(fit->variant.group, (uint64_t)PT_NPU_TILE_ROWS);
    for (dims.intermediate = unit; dims.intermediate <= MAX_TRIED_WIDTHS * unit; dims.intermediate += unit) {
        uint64_t stride = pt_npu_block(&dims, &fit->variant).stride;
        if (stride >= token->file.size)
            break;
        if (is_anchor(token, stride) && (dims.layers == 1 || is_anchor(token, stride + post_norm)))
            return dims.intermediate;
    }
    return 0;
}

static struct pt_npu_fit try_variant(struct pt_npu_token *token, struct pt_npu_variant variant)
{
    struct pt_npu_fit fit = {.dims = token->npu->dims, .variant = variant};
    fit.block = pt_npu_block(&fit.dims, &variant);
    if (fit.dims.intermediate == 0) {
        fit.dims.intermediate = pt_npu_measure_intermediate(token, &fit);
        fit.block = pt_npu_block(&fit.dims, &variant);
    }
    for (uint64_t layer = 0; layer < (fit.dims.intermediate ? fit.dims.layers : 1); layer++)
        try_block(token, &fit, layer * fit.block.stride);
    if (fit.dims.intermediate)
        tally_anchor(token, &fit.final_anchor, fit.dims.layers * fit.block.stride);
    return fit;
}

static size_t list_variants(const struct pt_npu_dims *dims, struct pt_npu_variant variants[MAX_CANDIDATES])
{
    static const uint64_t groups[] = {128, 32};
    size_t count = 0;
    for (size_t i = 0; i < PT_COUNT(groups); i++) {
        for (enum pt_npu_norms norms = 0; pt_npu_dims_fit(dims, groups[i]) && norms <= PT_NPU_PACKED_NORMS;
             norms++) {
            enum pt_npu_marker last =
                norms == PT_NPU_NO_NORMS ? PT_NPU_MARKER_AFTER_NORMS : PT_NPU_MARKER_BEFORE_NORMS;
            for (enum pt_npu_marker marker = 0; marker <= last; marker++)
                variants[count++] = (struct pt_npu_variant){groups[i], norms, marker, false};
        }
    }
    return count;
}

uint16_t pt_npu_guess_epsilon(struct pt_npu_token *token)
{
    struct pt_npu_variant variants[MAX_CANDIDATES];
    uint16_t epsilon = 0;
    for (size_t i = 0, count = list_variants(&token->npu->dims, variants); i < count && !epsilon; i++)
        epsilon = pt_npu_header_at(token, pt_npu_block(&token->npu->dims, &variants[i]).post_norm);
    return epsilon;
}

/* Zeros are everywhere, so a header of zeros can only count against a layout. */
static uint64_t evidence_for(const struct pt_npu_fit *fit)
{
    return fit->anchors.found + fit->norm_anchors.found + fit->markers.found + fit->final_anchor.found;
}

uint64_t pt_npu_evidence_against(const struct pt_npu_fit *fit)
{
    const struct pt_npu_count *counts[] = {&fit->anchors, &fit->norm_anchors, &fit->zero_headers,
                                           &fit->markers, &fit->final_anchor};
    uint64_t missing = 0;
    for (size_t i = 0; i < PT_COUNT(counts); i++)
        missing += counts[i]->expected - counts[i]->found - counts[i]->cut;
    return missing;
}

/* q, k and v are one run of plain tiles in every layout. */
static bool has_clean_padding(struct pt_npu_token *token, const struct pt_npu_fit *fit)
{
    return pt_npu_padding_is_clean(token, pt_npu_envelope_bytes(fit->dims.hidden),
                                   (fit->dims.heads + 2 * fit->dims.kv_heads) * fit->dims.head_dim,
                                   fit->variant.group);
}

/* Positive if the file favours `a`. At some dimensions both group sizes put every header in one place. */
static int compare_fits(struct pt_npu_token *token, const struct pt_npu_fit *a, const struct pt_npu_fit *b)
{
    if (evidence_for(a) != evidence_for(b))
        return evidence_for(a) > evidence_for(b) ? 1 : -1;
    if (pt_npu_evidence_against(a) != pt_npu_evidence_against(b))
        return pt_npu_evidence_against(a) < pt_npu_evidence_against(b) ? 1 : -1;
    return a->variant.group == b->variant.group ? 0
                                                : has_clean_padding(token, a) - has_clean_padding(token, b);
}

bool pt_npu_choose_variant(struct pt_npu_token *token)
{
    struct pt_npu_variant variants[MAX_CANDIDATES];
    size_t count = list_variants(&token->npu->dims, variants);
    for (size_t i = 0; i < count; i++) {
        struct pt_npu_fit fit = try_variant(token, variants[i]);
        int order = i == 0 ? 1 : compare_fits(token, &fit, &token->fit);
        if (order > 0)
            token->fit = fit;
        if (order >= 0)
            token->ambiguous = order == 0;
    }
    return count > 0;
}
