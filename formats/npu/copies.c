/* Checks against independent data: the pack's second copies of some tensors, and the embedding. */
#include <inttypes.h>
#include <math.h>

#include "formats/npu/npu.h"
#include "formats/rows/tied_head.h"

#define TIED_CORRELATION 0.99
#define UNTIED_CORRELATION 0.5
#define SAME_CODES_CORRELATION 0.999 /* the scales differ by their narrowing to bf16 */

struct comparer {
    struct pt_npu *npu;
    struct pt_pack *pack;
    struct pt_findings *findings; /* the pack's own, even while compare_leniently() has set them aside */
    struct pt_decoders decoders;
    uint64_t compared, equal;
};

struct pt_tensor *pt_npu_tensor(const struct pt_npu *npu, const char *name)
{
    for (size_t i = 0; name && i < npu->pack->tensors.count; i++) {
        if (pt_equal(npu->pack->tensors.items[i].name, name))
            return &npu->pack->tensors.items[i];
    }
    return NULL;
}

static bool is_prefill(const char *name)
{
    return pt_after_prefix(name, "dd_metastate_Llm_Prefill_") && pt_ends_with(name, ".fconst");
}

bool pt_npu_is_second_copy(const char *name)
{
    name = pt_last_name(name);
    return is_prefill(name) || pt_equal(name, "model.bin") || pt_equal(name, "prefill.bin") ||
           pt_ends_with(name, "_jit.bin");
}

static float *load_gains(struct comparer *comparer, const struct pt_file *file, uint64_t offset,
                         enum pt_type type, uint64_t count)
{
    struct pt_findings *findings = comparer->pack->findings;
    char *bytes = pt_file_load(file, offset, count * pt_type_info(type)->block_bytes, findings);
    float *gains = bytes ? pt_alloc(findings, count, sizeof *gains) : NULL;
    if (gains)
        comparer->decoders.decode[type]((const uint8_t *)bytes, gains, count);
    free(bytes);
    return gains;
}

static void compare_gains(struct comparer *comparer, const struct pt_tensor *norm, const struct pt_file *file,
                          uint64_t offset, enum pt_type type)
{
    struct pt_pack *pack = comparer->pack;
    const struct pt_range *own = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, norm))->parts;
    float *first =
        load_gains(comparer, &pack->map.files.items[own->file], own->offset, norm->type, norm->elements);
    float *second = first ? load_gains(comparer, file, offset, type, norm->elements) : NULL;
    uint64_t differing = 0;
    for (size_t i = 0; second && i < norm->elements; i++)
        differing += fabsf(first[i] - second[i]) > fabsf(second[i]) / 128 + 1e-7F; /* one step of bf16 */
    comparer->compared += second != NULL;
    comparer->equal += second && differing == 0;
    if (differing)
        pt_report(comparer->findings, PT_SECOND_COPY_DIFFERS, file->name, norm->name,
                  "differs from the Token file's copy in %" PRIu64 " of its %" PRIu64 " values", differing,
                  norm->elements);
    free(first);
    free(second);
}

static void compare_graph_norms(struct comparer *comparer)
{
    struct pt_npu *npu = comparer->npu;
    for (size_t i = 0; i < npu->graph.initializers.count; i++) {
        const struct pt_initializer *copy = &npu->graph.initializers.items[i];
        if (!pt_ends_with(copy->name, "norm.weight"))
            continue;
        const struct pt_tensor *norm = pt_npu_tensor(npu, pt_canonical_name(copy->name, &npu->pack->arena));
        enum pt_type type = PT_F32;
        struct pt_range range;
        if (norm && norm->elements == copy->elements && pt_npu_float_type(copy, &type) &&
            pt_npu_is_at_hand(npu, &npu->graph, copy) &&
            pt_npu_locate(npu, &npu->graph, copy, copy->elements * pt_type_info(type)->block_bytes, &range))
            compare_gains(comparer, norm, &npu->pack->map.files.items[range.file], range.offset, type);
    }
}

/* The Prefill file's blocks are not understood, but they end with the final norm, and at most a head follows.
 */
static void compare_prefill_norm(struct comparer *comparer, const struct pt_file *prefill)
{
    const struct pt_npu *npu = comparer->npu;
    const struct pt_tensor *norm = pt_npu_tensor(npu, PT_NPU_FINAL_NORM);
    uint8_t header[PT_NPU_HEADER_BYTES];
    if (!norm ||
        !pt_file_read(&npu->pack->map.files.items[npu->token], 0, header, sizeof header, npu->pack->findings))
        return;
    const uint64_t heads[] = {0, pt_npu_head_bytes(&npu->dims, 128), pt_npu_head_bytes(&npu->dims, 32)};
    for (size_t i = 0; i < PT_COUNT(heads); i++) {
        uint8_t found[PT_NPU_HEADER_BYTES];
        uint64_t tail = heads[i] + pt_npu_envelope_bytes(norm->elements);
        if (tail <= prefill->size &&
            pt_file_read(prefill, prefill->size - tail, found, sizeof found, npu->pack->findings) &&
            memcmp(found, header, sizeof header) == 0) {
            compare_gains(comparer, norm, prefill, prefill->size - tail + sizeof found, PT_BF16);
            return;
        }
    }
}

static void compare_prefill(struct comparer *comparer)
{
    const struct pt_folder *folder = comparer->npu->source->folder;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        if (entry->kind != PT_ENTRY_FILE || !is_prefill(entry->name))
            continue;
        struct pt_file prefill;
        if (pt_folder_open_file(folder, entry->name, &prefill, comparer->pack->findings))
            compare_prefill_norm(comparer, &prefill);
        pt_file_close(&prefill);
    }
}

/* The graph's head joins the pack for as long as the comparison takes. */
static void compare_graph_head(struct comparer *comparer)
{
    struct pt_npu *npu = comparer->npu;
    struct pt_pack *pack = comparer->pack;
    const struct pt_matmul_node *node = pt_npu_find_graph_head(npu);
    const struct pt_initializer *codes =
        node ? pt_graph_find(&npu->graph, node->inputs[PT_NBITS_CODES]) : NULL;
    if (!codes || codes->taken || !pt_npu_is_at_hand(npu, &npu->graph, codes) ||
        (node->bits && node->bits != 4) || !pt_npu_add_graph_head(npu, node, false))
        return;
    const struct pt_tensor *copy = &pack->tensors.items[pack->tensors.count - 1];
    const struct pt_tensor *head = pt_npu_tensor(npu, PT_NPU_HEAD);
    struct pt_correlation sums;
    pt_correlate_tensors(pack, head, copy, &comparer->decoders, &sums);
    double r = pt_correlation_r(&sums);
    /* At another group size it is another quantisation of the same weights. */
    bool same = r >= (head->affine.group == copy->affine.group ? SAME_CODES_CORRELATION : 0.98);
    comparer->compared += isfinite(r) != 0;
    comparer->equal += same;
    if (isfinite(r) && !same)
        pt_report(comparer->findings, PT_SECOND_COPY_DIFFERS, pt_pack_file_of(pack, copy), PT_NPU_HEAD,
                  "correlates only %.4f with the Token file's copy", r);
    pt_pack_add_overhead(pack, "second head",
                         pt_segment_bytes(&pack->map.segments.items[--pack->map.segments.count]));
    pack->tensors.count--;
}

/* Where the config states a tie, the proving pass checks it. */
static void witness_tie(struct comparer *comparer)
{
    struct pt_pack *pack = comparer->pack;
    const cJSON *stated = pt_npu_setting(comparer->npu, "tie_word_embeddings");
    struct pt_fact *fact = pt_add_fact(pack, "tie_word_embeddings");
    if (stated)
        pt_witness_text(fact, "config", pt_setting_is_on(stated) ? "true" : "false");
    pt_correlate_tensors(pack, pt_npu_tensor(comparer->npu, PT_NPU_EMBEDDING),
                         pt_npu_tensor(comparer->npu, PT_NPU_HEAD), &comparer->decoders, &pack->tie);
    double r = pt_correlation_r(&pack->tie);
    if (!isfinite(r))
        return;
    bool tied = r > TIED_CORRELATION;
    bool answers = (tied || r < UNTIED_CORRELATION) && (!stated || pt_setting_is_on(stated) == tied);
    struct pt_witness witness = {
        .name = "head against embedding",
        .detail = pt_arena_format(&pack->arena, "%sr = %.4f", answers ? "" : "abstained: ", r)};
    if (answers)
        witness.value = (struct pt_value){.kind = PT_VALUE_TEXT, .text = tied ? "true" : "false"};
    pt_witness_add(fact, witness);
}

/* The pack does not need its second copies, so one that cannot be read only costs the witness. */
static void compare_leniently(struct comparer *comparer, void (*compare)(struct comparer *))
{
    struct pt_pack *pack = comparer->pack;
    struct pt_findings lenient = PT_FINDINGS_INIT;
    bool incomplete = pack->incomplete;
    pack->findings = &lenient;
    compare(comparer);
    pack->findings = comparer->findings;
    pack->incomplete = incomplete;
    for (const struct pt_finding *fault = lenient.first; fault; fault = fault->next)
        pt_report(pack->findings,
                  pt_code_info(fault->code)->status == PT_STATUS_ERROR ? fault->code : PT_UNREADABLE_WITNESS,
                  NULL, NULL, "a second copy was not compared: %s", fault->message);
    pt_findings_free(&lenient);
}

void pt_npu_compare_copies(struct pt_npu *npu)
{
    struct comparer comparer = {.npu = npu, .pack = npu->pack, .findings = npu->pack->findings};
    pt_decoders_init(&comparer.decoders, PT_CPU_PORTABLE); /* the samples are small */
    witness_tie(&comparer);
    if (!npu->token_name)
        return;
    compare_leniently(&comparer, compare_graph_norms);
    compare_prefill(&comparer);
    compare_leniently(&comparer, compare_graph_head);
    if (comparer.compared)
        pt_witness_text(
            pt_add_fact(npu->pack, "second_copies"), "tensors that equal theirs",
            pt_arena_format(&npu->pack->arena, "%" PRIu64 "/%" PRIu64, comparer.equal, comparer.compared));
}
