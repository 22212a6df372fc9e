#include "formats/adapter/merge.h"

#include <inttypes.h>

#include "formats/files/sides.h"
#include "geometry/layer_context.h"

enum { EMBEDDING, HEAD, TABLE_COUNT };

struct merger {
    struct pt_merged *merge;
    const struct pt_pack *base;
    struct pt_findings *findings;
    struct pt_arena *arena;
    struct pt_config config;
    pt_shares shares;
    PT_LIST(struct pt_dora) doras;
    /* Of a model that ties them: the names of its two tables, and the one that the base stores. */
    const char *tables[TABLE_COUNT];
    const struct pt_tensor *stored_table;
    struct pt_tensor *merged_tables[TABLE_COUNT];
    bool changes_shapes;
};

static struct pt_gathering gathering(const struct merger *merger, const struct pt_pack *pack,
                                     struct pt_weight weight)
{
    return (struct pt_gathering){pack, merger->merge->run->decoders, weight.parts, weight.part_count,
                                 .sparse = true};
}

/* Whether transformers would give the embedding's weights to a head. */
static bool has_tied_head(const struct merger *merger)
{
    static const char *const with_head[] = {"*ForCausalLM", "*LMHeadModel", "*ForConditionalGeneration",
                                            "*ForMaskedLM", NULL};
    const struct pt_merged *merge = merger->merge;
    const char *name = merge->new_class ? merge->new_class : pt_class_in(&merger->config);
    const struct pt_group *head = pt_family_group(merge->base.family, PT_FOR_HEAD);
    name = !name && head && merge->base.model.gguf ? merge->base.family->model_class : name;
    if (name && !pt_matches_any(name, with_head))
        return false;
    return head ? pt_weights_dimension(&merge->base, "tie_word_embeddings")
                : !merger->config.is_gguf &&
                      !cJSON_IsFalse(pt_config_find_for_text(&merger->config, "tie_word_embeddings")) &&
                      (name || !merge->base.family);
}

static struct pt_share *find_share(const struct merger *merger, const char *name)
{
    return pt_search(&name, merger->shares.items, merger->shares.count, sizeof(struct pt_share),
                     pt_compare_names);
}

static bool parts_from_head(const struct pt_change *change)
{
    return change->kind == PT_MODULE_EMBEDDING || change->is_own_copy;
}

/* Without rules for the head, nothing says what it is called or whether it is tied. */
static bool check_unknown_ties(const struct merger *merger)
{
    for (size_t i = 0; !pt_pack_find(merger->base, "lm_head.weight") && i < merger->shares.count; i++) {
        const struct pt_share *share = &merger->shares.items[i];
        if (share->shape.rank == 2 && share->shape.dims[0] == merger->merge->vocabulary &&
            parts_from_head(share->change))
            return pt_fail(merger->findings, PT_UNSUPPORTED_ADAPTER, NULL, pt_change_label(share->change),
                           "changes the embedding and not a head that may be tied to it, and packtool has no "
                           "rule for this model's head");
    }
    return true;
}

/* Makes sure that both tables have a share if one has. What is loaded into the table that they share goes to
 * both, and so do an embedding's trained rows. A product, or a module's own copy, is of one alone. */
static bool share_tables(struct merger *merger)
{
    const struct pt_model *model = &merger->merge->base.model;
    if (!pt_family_group(merger->merge->base.family, PT_FOR_HEAD))
        return check_unknown_ties(merger);
    struct pt_share shares[TABLE_COUNT] = {0};
    for (int table = HEAD; table >= EMBEDDING; table--) {
        enum pt_tensor_role role = table == HEAD ? PT_FOR_HEAD : PT_FOR_EMBEDDING;
        const char *name = pt_arena_string(merger->arena, pt_model_name_for(model, role, 0).text);
        if (!name)
            return false;
        const struct pt_tensor *stored = pt_pack_find(merger->base, name);
        const struct pt_share *own = find_share(merger, name);
        merger->tables[table] = name;
        merger->stored_table = stored ? stored : merger->stored_table;
        shares[table] = own ? *own : (struct pt_share){name, .group = pt_family_group(model->family, role)};
    }
    if (!shares[EMBEDDING].change && !shares[HEAD].change) {
        merger->stored_table = NULL;
        return true;
    }
    for (int table = 0; table < TABLE_COUNT && merger->stored_table; table++) {
        struct pt_share share = shares[table];
        const struct pt_change *other = shares[!table].change;
        struct pt_change change = share.change ? *share.change : (struct pt_change){.name = share.name};
        if (other && !change.saved && !other->is_own_copy)
            change.saved = other->saved;
        if (other && table == HEAD && !change.new_rows && !change.is_own_copy) {
            change.new_rows = other->new_rows;
            change.new_places = other->new_places;
        }
        struct pt_shape shape = change.saved ? change.saved->shape : merger->stored_table->shape;
        if (share.change && !pt_shape_equal(shape, share.shape))
            return pt_fail(merger->findings, PT_BAD_ADAPTER, NULL, pt_change_label(share.change),
                           "is for the base's tokens, but the table that it is tied to has others");
        share.shape = share.own_shape = shape;
        pt_shape_elements(shape, &share.copy.count);
        struct pt_share *place = find_share(merger, share.name);
        share.change = pt_arena_copy(merger->arena, &change, 1, sizeof change);
        if (!share.change || (!place && !PT_PUSH(&merger->shares, merger->findings, share)))
            return false;
        if (place)
            *place = share;
        else
            pt_sort(merger->shares.items, merger->shares.count, sizeof share, pt_compare_shares);
    }
    return true;
}

static bool is_table(const struct merger *merger, const char *name, int table)
{
    return merger->stored_table && pt_equal(name, merger->tables[table]);
}

/* The list has room for every share, so no tensor moves. */
static struct pt_tensor *find_or_add(struct merger *merger, const struct pt_share *share)
{
    struct pt_pack *pack = &merger->merge->pack;
    const struct pt_tensor *own = pt_pack_find(merger->base, share->name);
    if (own && (!pt_tensor_is_decodable(own) || !pt_holds_reals(own))) {
        pt_report(merger->findings, PT_UNDECODABLE, pt_pack_file_of(merger->base, own), own->name,
                  "is %s, and an adapter is merged only into floats", pt_tensor_type_name(own));
        return NULL;
    }
    if (own)
        return &pack->tensors.items[pt_pack_index_of(merger->base, own)];
    bool is_twin = is_table(merger, share->name, EMBEDDING) || is_table(merger, share->name, HEAD);
    const struct pt_form *form = share->group ? pt_group_form(share->group, PT_FORM_GGUF) : NULL;
    bool can_be_added = merger->config.is_gguf
                            ? is_twin && form
                            : is_twin || (share->change->saved && pt_is_task_head(share->name));
    if (!can_be_added) {
        pt_report(merger->findings, PT_WRONG_ADAPTER, NULL, pt_change_label(share->change),
                  "is for %s, which the base lacks", share->name);
        return NULL;
    }
    const struct pt_tensor *like = is_twin ? merger->stored_table : share->change->saved;
    struct pt_tensor *tensor = &pack->tensors.items[pack->tensors.count++];
    *tensor = (struct pt_tensor){share->name, .shape = like->shape, .elements = like->elements,
                                 .type = pt_is_unquantised(like) ? like->type : PT_F16};
    if (merger->config.is_gguf)
        tensor->stored_name = form->rules[0]->name;
    merger->changes_shapes = true;
    return tensor;
}

/* It keeps the base's float type. One that shares its planes with another tensor must keep all of its entry.
 */
static bool take_saved(struct merger *merger, struct pt_tensor *tensor, const struct pt_share *first,
                       const struct pt_share *end, struct pt_weight *start)
{
    struct pt_placement *parts = pt_arena_alloc(merger->arena, (size_t)(end - first), sizeof *parts);
    *start = (struct pt_weight){.parts = parts};
    for (const struct pt_share *share = first; parts && share < end; share++) {
        if (!share->change->saved)
            continue;
        parts[start->part_count++] =
            (struct pt_placement){share->change->saved, share->copy, .step = share->step};
        start->elements += share->copy.count;
    }
    if (!parts || start->part_count == 0)
        return parts != NULL;
    const struct pt_segment *segment =
        pt_segment_of_tensor(&merger->base->map, pt_pack_index_of(&merger->merge->pack, tensor));
    if (!segment || segment->tensor_count == 1) {
        merger->changes_shapes |= !pt_shape_equal(tensor->shape, first->shape);
        tensor->type = pt_is_unquantised(tensor) ? tensor->type : parts->source->type;
        tensor->codec = PT_CODEC_PLAIN;
        tensor->shape = first->shape;
        pt_shape_elements(tensor->shape, &tensor->elements);
    }
    return start->elements == tensor->elements ||
           pt_fail_advised(merger->findings, PT_NOT_EXPORTABLE, PT_MERGE_ORIGINAL, NULL, parts->source->name,
                           "would replace only a part of %s, as the base stores that", tensor->name);
}

static bool add_update(struct merger *merger, const struct pt_share *first, const struct pt_share *end)
{
    struct pt_merged *merge = merger->merge;
    const struct pt_pack *adapter = merge->adapter->pack;
    struct pt_tensor *tensor = find_or_add(merger, first);
    struct pt_update *update = tensor ? pt_arena_alloc(merger->arena, 1, sizeof *update) : NULL;
    struct pt_weight start;
    struct pt_factors factors;
    if (!update || !take_saved(merger, tensor, first, end, &start) ||
        !pt_join_factors(&factors, first, end, (struct pt_factor_request){0}, merger->arena))
        return false;
    if (first->change->new_rows &&
        (first->copy.pattern || first->copy.count != tensor->elements || tensor->shape.rank != 2))
        return pt_fail_advised(merger->findings, PT_NOT_EXPORTABLE, PT_MERGE_ORIGINAL, NULL,
                               first->change->new_rows->name,
                               "has rows for %s, which the base stores in another order", tensor->name);
    *update = (struct pt_update){gathering(merger, adapter, start),
                                 factors.rows,
                                 factors.rank ? factors.columns : pt_tensor_row_length(tensor),
                                 first->change->new_rows,
                                 first->change->new_places,
                                 factors.rank,
                                 gathering(merger, adapter, factors.left),
                                 gathering(merger, adapter, factors.right),
                                 .gains_by_column = factors.magnitudes_by_column,
                                 .cache = &merge->cache};
    update->left.sparse = update->right.sparse = false;
    if (!start.part_count && pt_pack_index_of(&merge->pack, tensor) >= merger->base->tensors.count)
        update->start = gathering(merger, merger->base, pt_whole_weight(merger->stored_table, merger->arena));
    if (update->start.part_count || update->new_rows || update->rank)
        tensor->update = update;
    for (int table = 0; table < TABLE_COUNT; table++)
        merger->merged_tables[table] =
            is_table(merger, first->name, table) ? tensor : merger->merged_tables[table];
    struct pt_dora dora = {tensor, update, gathering(merger, adapter, factors.magnitudes),
                           pt_arena_alloc(merger->arena, factors.magnitudes.elements, sizeof(float))};
    return update->start.parts && dora.gains &&
           (factors.magnitudes.part_count == 0 || PT_PUSH(&merger->doras, merger->findings, dora));
}

static bool have_same_values(const struct pt_merged *merge, struct pt_tensor *const tensors[2], bool *same)
{
    enum { BATCH = 1 << 16 };
    struct pt_value_reader readers[2] = {pt_value_reader(&merge->pack, tensors[0], merge->run->decoders),
                                         pt_value_reader(&merge->pack, tensors[1], merge->run->decoders)};
    float *values = pt_alloc(merge->pack.findings, 2 * (size_t)BATCH, sizeof *values);
    uint64_t elements = tensors[0]->elements;
    bool ok = values != NULL;
    *same = pt_shape_equal(tensors[0]->shape, tensors[1]->shape);
    for (uint64_t first = 0; ok && *same && first < elements; first += BATCH) {
        size_t count = PT_MIN(elements - first, (uint64_t)BATCH);
        ok = pt_run_progress(merge->run, first, elements, merge->pack.findings) &&
             pt_read_values(&readers[0], first, count, values) &&
             pt_read_values(&readers[1], first, count, values + BATCH);
        for (size_t i = 0; ok && i < count; i++)
            *same &= values[i] == values[BATCH + i];
    }
    pt_value_reader_free(&readers[0]);
    pt_value_reader_free(&readers[1]);
    free(values);
    return ok;
}

/* Tables that come out equal stay tied, and need no second copy. */
static bool settle_tie(struct merger *merger)
{
    struct pt_pack *pack = &merger->merge->pack;
    bool same = true;
    if (!merger->stored_table)
        return true;
    if (!have_same_values(merger->merge, merger->merged_tables, &same))
        return false;
    merger->merge->is_untied = !same;
    if (!same)
        pack->tied_head = pack->tied_embedding = NULL;
    for (int table = 0; same && table < TABLE_COUNT; table++) {
        struct pt_tensor *tensor = merger->merged_tables[table];
        if (pt_pack_index_of(pack, tensor) >= merger->base->tensors.count)
            *tensor = pack->tensors.items[--pack->tensors.count];
    }
    return true;
}

/* The rows of the first saved tensor that has a row for each token, and of the last that has one for each
 * label. */
static bool read_new_sizes(struct merger *merger)
{
    struct pt_merged *merge = merger->merge;
    merge->vocabulary = merge->old_vocabulary = pt_vocabulary_rows(&merge->base);
    for (size_t i = 0; i < merger->shares.count; i++) {
        const struct pt_share *share = &merger->shares.items[i];
        const struct pt_tensor *own = pt_pack_find(merger->base, share->name);
        if (!share->change->saved || share->shape.rank != 2)
            continue;
        if (pt_is_task_head(share->name) && !pt_after_prefix(share->name, "pre_"))
            merge->labels = share->shape.dims[0];
        else if (own && own->shape.dims[0] != share->shape.dims[0] &&
                 merge->vocabulary == merge->old_vocabulary)
            merge->vocabulary = share->shape.dims[0];
    }
    return merge->labels == 0 || pt_choose_class(merge, &merger->config);
}

/* A body that was saved alone lacks the prefix of a model with a head. transformers 4 takes such a file for a
 * body, and would not load the head. */
static bool add_prefix(struct merger *merger)
{
    struct pt_pack *pack = &merger->merge->pack;
    const struct pt_model *model = &merger->merge->base.model;
    if (!merger->merge->base.family || model->gguf || model->prefix->outer ||
        pack->tensors.count == merger->base->tensors.count)
        return true;
    const struct pt_prefix *whole = model->family->trunk.prefixes;
    while (whole && !whole->outer)
        whole = whole->next;
    for (size_t i = 0; whole && !*model->prefix->model && i < merger->base->tensors.count; i++) {
        struct pt_tensor *tensor = &pack->tensors.items[i];
        if (!pt_is_task_head(tensor->name))
            tensor->name = pt_arena_format(merger->arena, "%s%s", whole->model, tensor->name);
        if (!tensor->name)
            return false;
    }
    return true;
}

/* A fact of the copy hides the base's. */
static bool state_vocabulary(struct pt_merged *merge)
{
    const struct pt_variable *size =
        merge->base.family ? pt_family_variable(merge->base.family, "vocab_size") : NULL;
    if (!size || merge->vocabulary == merge->old_vocabulary)
        return true;
    struct pt_fact *fact = pt_arena_alloc(&merge->pack.arena, 1, sizeof *fact);
    if (!fact)
        return false;
    *fact = (struct pt_fact){merge->pack.ledger.first, .name = size->key_in_config};
    pt_witness_count(fact, "adapter", merge->vocabulary);
    merge->pack.ledger.first = fact;
    return true;
}

static void check_rows_without_rules(const struct merger *merger)
{
    const struct pt_merged *merge = merger->merge;
    for (size_t i = 0; merge->vocabulary != merge->old_vocabulary && i < merger->base->tensors.count; i++) {
        const struct pt_tensor *tensor = &merge->pack.tensors.items[i];
        if (merger->base->tensors.items[i].shape.rank > 0 && !tensor->slice &&
            merger->base->tensors.items[i].shape.dims[0] == merge->old_vocabulary &&
            tensor->shape.dims[0] != merge->vocabulary)
            pt_report(merger->findings, PT_WRONG_ADAPTER, NULL, tensor->name,
                      "has %" PRIu64 " rows, but the adapter has %" PRIu64 " tokens", tensor->shape.dims[0],
                      merge->vocabulary);
    }
}

/* The merged model must follow its family's rules, as its base did. */
static void check_merged_shapes(const struct merger *merger)
{
    struct pt_pack *pack = &merger->merge->pack;
    if (!merger->merge->base.family) {
        check_rows_without_rules(merger);
        return;
    }
    struct pt_findings own = PT_FINDINGS_INIT;
    struct pt_weights weights;
    pack->findings = &own;
    if (pt_list_weights(&weights, pack, PT_WEIGHTS_NONE))
        pt_model_check_shapes(&weights.model);
    pt_weights_free(&weights);
    pack->findings = merger->findings;
    for (const struct pt_finding *finding = pt_pass_on_machine_faults(&own, pack->findings) ? own.first
                                                                                            : NULL;
         finding; finding = finding->next) {
        if (finding->severity == PT_SEVERITY_ERROR)
            pt_report_advised(
                pack->findings, PT_WRONG_ADAPTER,
                "An adapter with another vocabulary must hold every tensor that has a row for each token.",
                NULL, finding->tensor, "%s, once the adapter is merged", pt_finding_text(finding));
    }
    pt_findings_free(&own);
}

static bool copy_tensors(struct merger *merger)
{
    struct pt_pack *pack = &merger->merge->pack;
    const struct pt_pack *base = merger->base;
    size_t room = base->tensors.count + TABLE_COUNT;
    for (size_t i = 0; i < merger->shares.count; i++)
        room += pt_is_task_head(merger->shares.items[i].name);
    pack->tensors.items = pt_alloc(merger->findings, room, sizeof *pack->tensors.items);
    if (pack->tensors.items && base->tensors.count)
        memcpy(pack->tensors.items, base->tensors.items, base->tensors.count * sizeof *base->tensors.items);
    return pack->tensors.items != NULL;
}

static bool merge_shares(struct merger *merger)
{
    struct pt_merged *merge = merger->merge;
    const struct pt_adapter *adapter = merge->adapter;
    const char *architecture = merge->base.model.gguf ? merge->base.model.architecture
                               : merge->base.family   ? merge->base.family->gguf_architecture
                                                    : pt_config_text(&merger->config, "general.architecture");
    if (adapter->architecture && architecture && !pt_equal(adapter->architecture, architecture) &&
        !(merge->base.family && pt_lists_word(merge->base.family->architectures, adapter->architecture)))
        return pt_fail(merger->findings, PT_WRONG_ADAPTER, NULL, NULL,
                       "the adapter is for the architecture %s, and the base has %s", adapter->architecture,
                       architecture);
    if (!pt_place_changes(&merger->shares, adapter, &merge->base, false) || !read_new_sizes(merger) ||
        (has_tied_head(merger) && !share_tables(merger)) || !copy_tensors(merger))
        return false;
    bool ok = true;
    for (const struct pt_share *first = merger->shares.items, *end = NULL;
         first && first < merger->shares.items + merger->shares.count; first = end) {
        end = pt_end_of_tensor(first, &merger->shares);
        ok &= add_update(merger, first, end);
    }
    ok = ok && pt_findings_ok(merger->findings) &&
         pt_find_gains(merge, merger->doras.items, merger->doras.count) && settle_tie(merger) &&
         add_prefix(merger) && pt_pack_index(&merge->pack) && state_vocabulary(merge) &&
         pt_describe_merged(merge);
    if (ok && merger->changes_shapes)
        check_merged_shapes(merger);
    return ok && pt_findings_ok(merger->findings);
}

bool pt_merge_adapter(struct pt_merged *merge, const struct pt_pack *base, const struct pt_adapter *adapter,
                      const struct pt_run *run)
{
    *merge = (struct pt_merged){*base, adapter, run, .cache.lock = PTHREAD_MUTEX_INITIALIZER};
    struct pt_pack *pack = &merge->pack;
    pack->unmerged = base;
    pack->arena = (struct pt_arena){.findings = base->findings};
    pack->tensors.items = NULL;
    pack->by_name = NULL;
    struct merger merger = {merge, base, base->findings, .arena = &pack->arena};
    bool ok = pt_list_weights(&merge->base, base, PT_WEIGHTS_NONE) && pt_load_config(base, &merger.config) &&
              merge_shares(&merger);
    pt_config_free(&merger.config);
    free(merger.shares.items);
    free(merger.doras.items);
    return ok;
}

void pt_merged_free(struct pt_merged *merge)
{
    pt_factor_cache_free(&merge->cache);
    pt_weights_free(&merge->base);
    free(merge->pack.tensors.items);
    free(merge->pack.by_name);
    pt_arena_free(&merge->pack.arena);
}
