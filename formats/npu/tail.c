/* What follows the final norm: nothing, a head at either group size, or a head and then zeros. */
#include <inttypes.h>

#include "base/bytes.h"
#include "formats/npu/token.h"

static const uint64_t groups[] = {128, 32};

static struct pt_fact *witness_head_group(struct pt_npu_token *token, uint64_t start)
{
    const struct pt_npu_dims *dims = &token->fit.dims;
    struct pt_fact *fact = pt_add_fact(token->pack, "head_group_size");
    const struct pt_npu_operator *head = pt_npu_find_operator(token->npu, PT_ROLE_HEAD);
    if (head && head->group)
        pt_witness_count(fact, "metadata", head->group);
    bool coarse = pt_npu_padding_is_clean(token, start, dims->vocabulary, groups[0]);
    if (coarse != pt_npu_padding_is_clean(token, start, dims->vocabulary, groups[1]))
        pt_witness_count(fact, "tile padding", groups[!coarse]);
    /* A size that fits the other group is a cut or a run of zeros, and is judged below. */
    uint64_t agreed = pt_fact_value(fact).count;
    for (size_t i = 0; i < PT_COUNT(groups); i++) {
        if (dims->hidden % groups[i] == 0 && token->file.size - start == pt_npu_head_bytes(dims, groups[i]) &&
            (agreed == 0 || agreed == groups[i]))
            pt_witness_count(fact, "file size", groups[i]);
    }
    return fact;
}

/* The offset of the first byte from `start` on that is not zero, or the file's size. */
static uint64_t skip_zeros(struct pt_npu_token *token, uint64_t start)
{
    uint8_t chunk[1 << 16];
    for (uint64_t at = start; at < token->file.size; at += sizeof chunk) {
        size_t size = PT_MIN(token->file.size - at, sizeof chunk);
        if (!pt_npu_probe(token, at, chunk, size))
            break;
        for (size_t i = pt_all_zero(chunk, size) ? size : 0; i < size; i++) {
            if (chunk[i])
                return at + i;
        }
    }
    return token->file.size;
}

static bool check_head(struct pt_npu_token *token, uint64_t start)
{
    struct pt_pack *pack = token->pack;
    const struct pt_npu_dims *dims = &token->fit.dims;
    struct pt_fact *fact = witness_head_group(token, start);
    if (!pt_fact_settle(fact, PT_WITNESS_CONFLICT, token->file.name, pack->findings))
        return false;
    uint64_t group =
        pt_fact_status(fact) == PT_FACT_UNKNOWN ? token->fit.variant.group : pt_fact_value(fact).count;
    if (dims->hidden % group != 0)
        return pt_fail(pack->findings, PT_UNSUPPORTED_LINE, token->file.name, PT_NPU_HEAD,
                       "has groups of %" PRIu64 ", which do not divide hidden_size", group);
    uint64_t end = start + pt_npu_head_bytes(dims, group);
    if (token->file.size < end)
        return pt_fail(pack->findings, PT_TRUNCATED, token->file.name, PT_NPU_HEAD,
                       "is cut: the file has %" PRIu64 " bytes, and with a head in groups of %" PRIu64
                       " needs %" PRIu64,
                       token->file.size, group, end);
    uint64_t zeros_end = skip_zeros(token, end);
    if (zeros_end < token->file.size)
        return pt_fail(pack->findings, PT_TRAILING_BYTES, token->file.name, NULL,
                       "has data at byte %" PRIu64 ", but its head, of %" PRIu64 " rows in groups of %" PRIu64
                       ", ends at %" PRIu64 ", and only zeros may follow",
                       zeros_end, dims->vocabulary, group, end);
    token->head_group = group;
    return pt_pack_add_overhead(pack, "zero rows", token->file.size - end);
}

/* A file that ends with its final norm is whole only if the head is somewhere else. */
static bool check_headless(struct pt_npu_token *token)
{
    bool in_graph = pt_npu_find_graph_head(token->npu) || !token->npu->graph.name;
    bool listed = token->npu->operators_in_file_order && pt_npu_find_operator(token->npu, PT_ROLE_HEAD);
    if (in_graph && !listed)
        return true;
    return pt_fail(token->pack->findings, PT_TRUNCATED, token->file.name, PT_NPU_HEAD,
                   "is missing: the file ends with the final norm, at %" PRIu64 " bytes, %s",
                   token->file.size,
                   in_graph ? "but its operator list has a head" : "and the graph has no head either");
}

bool pt_npu_check_tail(struct pt_npu_token *token)
{
    struct pt_pack *pack = token->pack;
    uint64_t start = pt_npu_head_offset(&token->fit.dims, &token->fit.block);
    bool ok = token->file.size == start ? check_headless(token) : check_head(token, start);

    struct pt_fact *size = pt_add_fact(pack, "token_file_bytes");
    uint64_t derived =
        start + (token->head_group ? pt_npu_head_bytes(&token->fit.dims, token->head_group) : 0);
    if (ok && derived == token->file.size)
        pt_witness_count(size, "dimensions", derived);
    else if (ok)
        pt_witness_abstain(size, "dimensions", "abstained: any number of zeros may follow the head");
    if (token->npu->state_size)
        pt_witness_count(size, ".state", token->npu->state_size);
    pt_witness_count(size, "file length", token->file.size);
    return ok && pt_fact_settle(
                     size, token->file.size < token->npu->state_size ? PT_TRUNCATED : PT_WITNESS_CONFLICT,
                     token->file.name, pack->findings);
}
