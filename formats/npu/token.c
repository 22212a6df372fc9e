#include "formats/npu/token.h"

#include <inttypes.h>

/* The 1.6 file has bare gains, so its size is all that confirms it. */
static bool refuse_version_1_6(struct pt_npu_token *token, bool dims_known)
{
    struct pt_pack *pack = token->pack;
    const struct pt_npu_dims *dims = &token->npu->dims;
    bool sized = dims_known && dims->intermediate && pt_npu_dims_fit(dims, 128);
    uint64_t size = sized ? pt_npu_version_1_6_bytes(dims, 128) : 0;
    if (!(sized && size == token->file.size) && !strstr(token->file.name, "Llm_Token_MatMulNBits"))
        return false;
    pack->variant = "1.6";
    struct pt_fact *fact = pt_add_fact(pack, "token_file_bytes");
    if (sized)
        pt_witness_count(fact, "dimensions, in the 1.6 form", size);
    pt_witness_count(fact, "file length", token->file.size);
    pt_report(pack->findings, PT_UNSUPPORTED_LINE, token->file.name, NULL,
              "is in the Ryzen AI 1.6 form, which has no epsilon headers; its content has never been checked "
              "against a real file, so packtool does not decode it");
    return true;
}

static bool find_epsilon(struct pt_npu_token *token, bool dims_known)
{
    struct pt_findings *findings = token->pack->findings;
    token->epsilon = pt_npu_header_at(token, 0);
    if (token->epsilon)
        return true;
    struct pt_file_ends ends;
    if (token->failed || !pt_read_file_ends(&token->file, &ends, findings) ||
        pt_report_wrong_format(token->file.name, &ends, findings) || refuse_version_1_6(token, dims_known))
        return false;
    if (token->file.size < PT_NPU_HEADER_BYTES)
        return pt_fail(findings, PT_TRUNCATED, token->file.name, NULL,
                       "has %" PRIu64 " bytes, too few for its first header", token->file.size);
    token->epsilon = dims_known ? pt_npu_guess_epsilon(token) : 0; /* perhaps only the first is lost */
    return token->epsilon || !dims_known ||
           pt_fail(findings, PT_MISSING_ANCHOR, token->file.name, NULL,
                   "has no epsilon header at byte 0, nor where any known layout puts the second, so it is "
                   "damaged or no 1.8 or 1.9 Token file");
}

static bool scan_to(struct pt_npu_token *token, uint64_t end)
{
    static const unsigned lags[] = {2, 4, 0}; /* the headers that a known block has */
    struct pt_findings *findings = token->pack->findings;
    pt_npu_scan_free(&token->scan);
    if (!pt_npu_scan(&token->scan, &token->file, end, token->epsilon, token->npu->dims.heads == 1 ? 1 : 2,
                     findings))
        return false;
    token->spacing = pt_poll_markers(&token->scan, findings);
    token->vote = pt_poll_anchors(&token->scan, lags, findings);
    return true;
}

static bool is_unanimous(struct pt_poll poll, uint64_t stride)
{
    return poll.won && poll.votes == poll.ballots && poll.distance == stride;
}

/* The headers of three blocks are enough for a vote. That settles it if the dimensions predict every header
 * and marker of every layer, and the three blocks have those and no others. Any doubt gets the long scan. */
static bool scan(struct pt_npu_token *token, bool dims_known)
{
    enum { BLOCKS = 3 };
    const struct pt_npu_fit *fit = &token->fit;
    if (dims_known && token->npu->dims.intermediate && token->npu->dims.layers > BLOCKS &&
        pt_npu_choose_variant(token) && pt_npu_evidence_against(fit) == 0) {
        if (!scan_to(token, (BLOCKS - 1) * fit->block.stride + fit->block.post_norm + PT_NPU_HEADER_BYTES))
            return false;
        if (token->scan.anchors.count == BLOCKS * pt_npu_block_headers(fit) &&
            is_unanimous(token->vote, fit->block.stride) &&
            (fit->block.marker_bytes ? is_unanimous(token->spacing, fit->block.stride)
                                     : token->scan.markers.count == 0))
            return true;
    }
    return scan_to(token, UINT64_MAX);
}

static bool check_layout(struct pt_npu_token *token)
{
    const struct pt_npu_dims *dims = &token->npu->dims;
    bool intermediate_stated = dims->intermediate > 0;
    if (pt_npu_choose_variant(token))
        return !token->failed && pt_npu_check_layout(token, intermediate_stated);
    pt_npu_add_stride(token, false);
    return pt_fail(
        token->pack->findings, PT_UNSUPPORTED_LINE, token->file.name, NULL,
        "has matrices that are not whole tiles of 64 rows (hidden_size %" PRIu64 ", q rows %" PRIu64
        ", k rows %" PRIu64 ", intermediate_size %" PRIu64 "), and how those are padded is not known",
        dims->hidden, dims->heads * dims->head_dim, dims->kv_heads * dims->head_dim, dims->intermediate);
}

/* A composite pack keeps its decoder in a subfolder, and its blocks differ in size. */
static bool refuse_unequal_blocks(struct pt_npu_token *token)
{
    const char *graph = token->npu->graph.name;
    if (!graph || !strchr(graph, '/') || token->scan.markers.count < 3 ||
        token->spacing.votes == token->spacing.ballots)
        return false;
    pt_report(
        token->pack->findings, PT_UNSUPPORTED_LINE, token->file.name, NULL,
        "belongs to a 1.9 composite pack: its blocks are of unequal sizes, and their layout is not known");
    return true;
}

void pt_npu_read_token(struct pt_npu *npu, bool scan_only)
{
    struct pt_npu_token token = {
        .npu = npu, .pack = npu->pack, .file = npu->pack->map.files.items[npu->token]};
    bool dims_known = !scan_only && pt_npu_dims_suffice(npu);
    bool ok = find_epsilon(&token, dims_known) && scan(&token, dims_known);
    if (ok && (!dims_known || refuse_unequal_blocks(&token) || !pt_npu_check_operator_support(npu))) {
        pt_npu_add_stride(&token, false);
        ok = false;
    }
    ok = ok && check_layout(&token) && pt_npu_add_block_map(&token) && pt_npu_check_tail(&token) &&
         pt_npu_add_token_tensors(&token);
    npu->pack->incomplete |= !ok;
    pt_npu_scan_free(&token.scan);
}
