/* From stored layers to canonical matrices: slices joined, padding cut. */
#include <inttypes.h>

#include "formats/checkpoint/exl3/exl3.h"
#include "geometry/family.h"
#include "geometry/padding.h"

enum { MAX_SLICES = 1024 };

static int compare_layers(const void *left, const void *right)
{
    const struct pt_exl3_layer *a = left;
    const struct pt_exl3_layer *b = right;
    int order = strcmp(a->matrix, b->matrix);
    if (order == 0)
        order = (int)a->kind - (int)b->kind;
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

struct pt_exl3_layer *pt_exl3_find_layer(const struct pt_exl3 *exl3, const char *module)
{
    struct pt_exl3_layer key = {0};
    return pt_exl3_parse_name(&key, module, strlen(module), &exl3->pack->arena)
               ? pt_search(&key, exl3->layers.items, exl3->layers.count, sizeof key, compare_layers)
               : NULL;
}

static bool list_layers(struct pt_exl3 *exl3)
{
    struct pt_pack *pack = exl3->pack;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_module module = pt_module_of(exl3->all, pt_tensor_in_turn(pack, i));
        const char *member = module.anchor->name + module.stem;
        if (pt_equal(member, "bq_q"))
            (void)pt_module_fail(&module, PT_UNSUPPORTED_FORMAT, module.anchor,
                                 "is a 4-bit embedding (bq_q, bq_s, bq_r) of the vLLM EXL3 plugin, which "
                                 "packtool cannot verify");
        if (!pt_equal(member, "trellis") || module.stem == 0)
            continue;
        struct pt_exl3_layer *layer = PT_APPEND(&exl3->layers, pack->findings);
        if (!layer || !pt_exl3_parse_name(layer, module.anchor->name, (size_t)module.stem - 1, &pack->arena))
            return false;
        layer->module = module;
        layer->sound = pt_exl3_read_layer(exl3, layer);
    }
    pt_sort(exl3->layers.items, exl3->layers.count, sizeof *exl3->layers.items, compare_layers);
    return true;
}

/* Every rank-sliced matrix has as many ranks as the one with the most, or as the config says. */
static uint64_t count_ranks(const struct pt_exl3 *exl3)
{
    uint64_t ranks = 0;
    for (size_t i = 0; i < exl3->layers.count; i++) {
        if (exl3->layers.items[i].kind == PT_EXL3_RANK)
            ranks = PT_MAX(ranks, exl3->layers.items[i].number + 1);
    }
    const cJSON *stated = pt_config_find(exl3->all->config, "hybrid_tr3_tail.tp");
    if (ranks == 0)
        return 0;
    struct pt_fact *fact = pt_add_fact(exl3->pack, "rank_count");
    if (pt_setting_is_count(stated))
        pt_witness_count(fact, "config", pt_setting_count(stated, 0));
    pt_witness_count(fact, "tensor names", ranks);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, exl3->all->config->file, exl3->pack->findings);
    return PT_MAX(ranks, pt_setting_count(stated, 0));
}

static bool check_numbering(const struct pt_exl3 *exl3, const struct pt_exl3_layer *layers, size_t count,
                            uint64_t ranks)
{
    const struct pt_exl3_layer *last = &layers[count - 1];
    uint64_t expected = last->kind == PT_EXL3_RANK ? ranks : last->number + 1;
    if (layers->kind != last->kind)
        return pt_module_fail(&last->module, PT_DUPLICATE_TENSOR, last->module.anchor,
                              "is a part of a matrix that %s holds too", layers->module.anchor->name);
    if (expected > MAX_SLICES)
        return pt_module_fail(&last->module, PT_LIMIT_EXCEEDED, last->module.anchor,
                              "is past the limit of %d slices", MAX_SLICES);
    bool ok = true;
    for (uint64_t number = 0, next = 0; number < expected; number++) {
        bool present = next < count && layers[next].number == number;
        next += present;
        ok &= present;
        if (!present && !exl3->pack->incomplete)
            pt_report(exl3->pack->findings, PT_MISSING_TENSOR, NULL,
                      pt_arena_format(&exl3->pack->arena, "%s%s%" PRIu64 ".trellis", layers->matrix,
                                      last->kind == PT_EXL3_RANK ? ".rank" : ".slice.", number),
                      "is missing; its matrix is in %" PRIu64 " %s", expected,
                      last->kind == PT_EXL3_RANK ? "ranks" : "slices");
    }
    return ok && (expected == count || pt_module_fail(&last->module, PT_DUPLICATE_TENSOR, last->module.anchor,
                                                      "has a number that another slice has too"));
}

/* Lays the layers side by side, and sets the size of the whole. */
static bool place_layers(struct pt_exl3_layer *layers, size_t count, struct pt_exl3_role role)
{
    if (count > 1 && role.cut == PT_EXL3_CUT_UNKNOWN)
        return pt_module_fail(
            &layers->module, PT_UNSUPPORTED_FORMAT, layers->module.anchor,
            "is a slice of a kind of matrix for which packtool does not know the axis of the cut");
    bool by_rows = role.cut != PT_EXL3_CUT_COLUMNS;
    uint64_t next = 0;
    bool ok = true;
    for (struct pt_exl3_layer *layer = layers; layer < layers + count; layer++) {
        struct pt_trellis *trellis = &layer->trellis;
        uint32_t width = by_rows ? trellis->columns : trellis->rows;
        uint32_t first_width = by_rows ? layers->trellis.columns : layers->trellis.rows;
        if (width != first_width)
            ok = pt_module_fail(&layer->module, PT_SIZE_MISMATCH, layer->module.anchor,
                                "has %" PRIu32 " %s, but the matrix's first slice has %" PRIu32, width,
                                by_rows ? "inputs" : "outputs", first_width);
        /* Ranks were cut from one layer, so here a lost marker shows. */
        if (layer->kind == PT_EXL3_RANK && trellis->codebook != layers->trellis.codebook &&
            !layer->module.all->pack->incomplete)
            ok = pt_module_fail(&layer->module, PT_BAD_QUANTISATION, layer->module.anchor,
                                "has the %s codebook, but rank 0 of its matrix has %s",
                                pt_codebook_name(trellis->codebook),
                                pt_codebook_name(layers->trellis.codebook));
        *(by_rows ? &trellis->first_row : &trellis->first_column) = (uint32_t)next;
        trellis->repeats_scales = layer->kind == PT_EXL3_RANK && layer > layers;
        trellis->shift = role.shift;
        next += by_rows ? trellis->rows : trellis->columns;
    }
    if (next > UINT32_MAX)
        return pt_module_fail(&layers->module, PT_LIMIT_EXCEEDED, layers->module.anchor,
                              "has slices that pass 2^32 in all");
    layers->all_rows = !ok ? 0 : by_rows ? next : layers->trellis.rows;
    layers->all_columns = !ok ? 0 : by_rows ? layers->trellis.columns : next;
    return ok;
}

/* The true size if the config confirms one. Otherwise a family's rules will give it, or object; without
 * rules, the name may mean something else, so it is only a warning. */
static uint64_t true_size(const struct pt_exl3 *exl3, const struct pt_exl3_layer *layer, const char *side,
                          uint64_t stored, uint64_t stated)
{
    const struct pt_module *module = &layer->module;
    if (pt_round_up(stated, PT_TRELLIS_SIDE) == stored)
        return stated;
    bool has_rules = !exl3->pack->rules_waived && exl3->pack->rules;
    if (stated && layer->kind != PT_EXL3_WHOLE)
        (void)pt_module_fail(module, PT_SHAPE_MISMATCH, module->anchor,
                             "and the matrix's other slices have %" PRIu64
                             " %s in all, but the config gives %" PRIu64,
                             stored, side, stated);
    else if (stated && !has_rules && stored != 2 * stated) /* a gated q_proj has twice the outputs */
        (void)pt_module_fail(module, PT_SIZE_UNCONFIRMED, module->anchor,
                             "keeps its %" PRIu64 " stored %s, but the config gives %" PRIu64
                             " for a Llama-style matrix of that name",
                             stored, side, stated);
    else if (!has_rules && pt_exl3_may_be_padded(exl3->all->config, stored))
        (void)pt_module_fail(module, PT_SIZE_UNCONFIRMED, module->anchor,
                             "keeps its %" PRIu64
                             " stored %s, which may include padding: packtool does not know which of "
                             "the config's sizes is its own",
                             stored, side);
    return stored;
}

static void refuse_hidden_scale(const struct pt_module *module, const struct pt_tensor *part, unsigned shift)
{
    (void)pt_module_fail(module, PT_UNSUPPORTED_FORMAT, part,
                         "is an unquantised part of an expert that ExLlamaV3 stores divided by %u; "
                         "packtool cannot verify whether it was",
                         1U << shift);
}

/* A cut on the outputs cuts the bias too. With one on the inputs, only one slice can have it. */
static void add_bias(const struct pt_module *whole, const struct pt_exl3_layer *layers, size_t count,
                     uint64_t rows)
{
    const struct pt_tensor *members[PT_MAX_PARTS];
    struct pt_range parts[PT_MAX_PARTS];
    struct pt_segment segment = {.parts = parts};
    size_t biases = 0;
    uint64_t covered = 0;
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        const struct pt_tensor *bias = layers[i].bias;
        if (!bias)
            continue;
        ok &= biases < PT_MAX_PARTS && bias->codec == PT_CODEC_PLAIN &&
              pt_type_info(bias->type)->block_elements == 1 &&
              (biases == 0 || bias->type == members[0]->type) && covered < rows;
        if (biases++ >= PT_MAX_PARTS)
            continue;
        uint64_t taken = PT_MIN(bias->elements, rows - covered);
        members[segment.part_count] = bias;
        struct pt_range stored = pt_stored_range(whole->all->pack, bias);
        uint64_t kept = taken * pt_type_info(bias->type)->block_bytes;
        if (ok && kept < stored.size)
            pt_check_cut_bytes(whole->all->pack, bias,
                               (struct pt_range){stored.file, stored.offset + kept, stored.size - kept});
        parts[segment.part_count++] = (struct pt_range){stored.file, stored.offset, kept};
        covered += taken;
    }
    if (biases == 0)
        return;
    if (layers->trellis.shift) {
        refuse_hidden_scale(whole, members[0], layers->trellis.shift);
        return;
    }
    if (!ok || covered != rows) {
        (void)pt_module_fail(whole, PT_UNSUPPORTED_FORMAT, members[0],
                             "and the other slices' biases do not join into one of %" PRIu64 " values", rows);
        return;
    }
    struct pt_tensor tensor = pt_new_weight(whole, "bias", PT_SHAPE(rows));
    tensor.type = members[0]->type;
    tensor.stored_name = count > 1 ? members[0]->name : NULL;
    segment.layout = biases > 1 ? PT_LAYOUT_JOINED : PT_LAYOUT_VERBATIM;
    pt_add_weight(whole, tensor, segment, members, biases);
}

static void add_matrix(struct pt_exl3 *exl3, struct pt_exl3_layer *layers, size_t count, uint64_t ranks)
{
    struct pt_exl3_role role = pt_exl3_role(exl3->all->config, layers->matrix);
    bool ok = check_numbering(exl3, layers, count, ranks);
    for (size_t i = 0; i < count; i++)
        ok &= layers[i].sound;
    if (!ok || !place_layers(layers, count, role))
        return;
    uint64_t rows = true_size(exl3, layers, "outputs", layers->all_rows, role.rows);
    uint64_t columns = true_size(exl3, layers, "inputs", layers->all_columns, role.columns);
    const struct pt_module whole = {exl3->all, layers->module.anchor, (int)strlen(layers->matrix) + 1};
    struct pt_tensor tensor = pt_new_weight(&whole, "weight", PT_SHAPE(rows, columns));
    tensor.codec = PT_CODEC_TRELLIS;
    tensor.type = PT_F16;
    size_t before = exl3->all->weights.count;
    for (size_t i = 0; i < count; i++) {
        const struct pt_exl3_layer *layer = &layers[i];
        const struct pt_tensor *members[] = {layer->module.anchor, layer->input_scales, layer->output_scales};
        uint64_t signs =
            (layer->input_scales->type == PT_I16) | (uint64_t)(layer->output_scales->type == PT_I16) << 1;
        tensor.slice = (uint16_t)i;
        tensor.stored_name = layer->module.anchor->name;
        tensor.trellis = layer->trellis;
        if (!pt_add_weight(&whole, tensor, (struct pt_segment){.layout = PT_LAYOUT_EXL3, .params = {signs}},
                           members, 3)) {
            exl3->all->weights.count = before;
            return;
        }
        pt_consume(&whole, layer->marker);
        pt_consume(&whole, layer->input_signs);
        pt_consume(&whole, layer->output_signs);
    }
    add_bias(&whole, layers, count, rows);
}

static void cut_plain_tensor(struct pt_exl3 *exl3, const struct pt_tensor *stored)
{
    struct pt_pack *pack = exl3->pack;
    struct pt_module module = pt_module_of(exl3->all, stored);
    const char *member = stored->name + module.stem;
    bool is_matrix = pt_equal(member, "weight") && pt_has_rank(stored, 2);
    if (module.stem == 0 || pt_type_info(stored->type)->block_bytes < 2 || pt_member(&module, "trellis") ||
        (!is_matrix && !(pt_equal(member, "bias") && pt_has_rank(stored, 1))))
        return;
    const char *matrix = pt_arena_format(&pack->arena, "%.*s", module.stem - 1, stored->name);
    struct pt_exl3_role role = matrix ? pt_exl3_role(exl3->all->config, matrix) : (struct pt_exl3_role){0};
    if (role.shift) {
        refuse_hidden_scale(&module, stored, role.shift);
        return;
    }
    const uint64_t stated[] = {role.rows, role.columns};
    uint64_t dims[] = {1, 1};
    for (unsigned axis = 0; axis < (is_matrix ? 2U : 1U); axis++)
        dims[axis] = pt_round_up(stated[axis], PT_TRELLIS_SIDE) == stored->shape.dims[axis]
                         ? stated[axis]
                         : stored->shape.dims[axis];
    if (dims[0] * dims[1] != stored->elements)
        pt_cut_padding(pack, stored, (struct pt_shape){stored->shape.rank, dims});
}

/* The layers of a matrix lie in several files, and so far apart in memory. */
static void prefetch_layers(const struct pt_exl3 *exl3, size_t index)
{
    const struct pt_pack *pack = exl3->pack;
    for (size_t step = 1; step <= 2 && index + step * PT_PREFETCH_ITEMS < exl3->layers.count; step++) {
        const struct pt_exl3_layer *layer = &exl3->layers.items[index + step * PT_PREFETCH_ITEMS];
        const struct pt_tensor *members[] = {layer->module.anchor, layer->input_scales, layer->output_scales};
        pt_prefetch_name(layer->matrix);
        for (size_t i = 0; layer->sound && i < PT_COUNT(members); i++) {
            const struct pt_segment *segment = &pack->map.segments.items[pt_pack_index_of(pack, members[i])];
            pt_prefetch(step == 1 ? (const void *)segment->parts : &segment->parts);
            pt_prefetch(step == 1 ? (const void *)&members[i]->type : &segment->strides);
        }
    }
}

static void add_matrices(struct pt_exl3 *exl3)
{
    uint64_t ranks = count_ranks(exl3);
    struct pt_exl3_layer *layers = exl3->layers.items;
    for (size_t first = 0, end = 0; first < exl3->layers.count; first = end) {
        while (end < exl3->layers.count && pt_equal(layers[end].matrix, layers[first].matrix))
            prefetch_layers(exl3, end++);
        add_matrix(exl3, layers + first, end - first, ranks);
    }
    for (size_t i = 0; i < exl3->pack->tensors.count; i++) {
        if (!exl3->all->consumed[i])
            cut_plain_tensor(exl3, &exl3->pack->tensors.items[i]);
    }
}

void pt_take_exl3(struct pt_modules *all)
{
    struct pt_exl3 exl3 = {.all = all, .pack = all->pack};
    all->failed |= !list_layers(&exl3);
    if (!all->failed && exl3.layers.count > 0) {
        all->pack->format = "exl3";
        all->found[PT_AS_EXL3] = exl3.layers.count;
        pt_exl3_check_inventory(&exl3);
        pt_exl3_check_config(&exl3);
        add_matrices(&exl3);
        pt_exl3_check_neighbours(&exl3);
        pt_exl3_check_unlisted_files(&exl3);
    }
    free(exl3.layers.items);
}
