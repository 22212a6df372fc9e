/* Where two packs differ beside their weights and configs: in the tokenizer, the chat templates, an adapter
 * or a module. */
#include "formats/files/sides.h"
#include "formats/model/heads.h"
#include "pipeline/diff/diff.h"

static bool have_same_bytes(const struct pt_pack *const packs[2], const char *name)
{
    struct pt_file files[2] = {{.fd = -1}, {.fd = -1}};
    bool same = pt_open_side(packs[0], name, &files[0]) && pt_open_side(packs[1], name, &files[1]) &&
                files[0].size == files[1].size;
    uint8_t blocks[2][64 << 10];
    for (uint64_t at = 0; same && at < files[0].size; at += sizeof *blocks) {
        size_t size = PT_MIN(files[0].size - at, sizeof *blocks);
        same = pt_file_read(&files[0], at, blocks[0], size, packs[0]->findings) &&
               pt_file_read(&files[1], at, blocks[1], size, packs[1]->findings) &&
               memcmp(blocks[0], blocks[1], size) == 0;
    }
    pt_file_close(&files[0]);
    pt_file_close(&files[1]);
    return same;
}

/* But for its encoding and its white space. */
static bool have_same_json(const struct pt_pack *const packs[2], const char *name)
{
    char *texts[2];
    for (size_t side = 0; side < 2; side++) {
        size_t size = 0;
        texts[side] = pt_load_side(packs[side], name, &size);
        cJSON_Minify(texts[side]);
    }
    bool same = texts[0] && texts[1] && pt_equal(texts[0], texts[1]);
    free(texts[0]);
    free(texts[1]);
    return same;
}

static bool have_same_file(const struct pt_pack *const packs[2], const char *name)
{
    return pt_has_side(packs[0], name) && pt_has_side(packs[1], name) &&
           (have_same_bytes(packs, name) || (pt_ends_with(name, ".json") && have_same_json(packs, name)));
}

const char *pt_find_other_file(struct pt_diff *diff, const struct pt_pack *const packs[2], pt_wants_fn *wants)
{
    for (size_t side = 0; side < 2; side++) {
        const struct pt_file_map *map = pt_source_map(packs[side]);
        const bool *companions = pt_find_companions(packs[side], &diff->arena);
        for (size_t i = 0; companions && i < map->files.count; i++) {
            const char *name = map->files.items[i].name;
            bool was_compared = side == 1 && pt_has_side(packs[0], name);
            if (companions[i] && !was_compared && wants(packs, name) && !have_same_file(packs, name))
                return name;
        }
    }
    return NULL;
}

/* A pack that is no checkpoint states its pooling by a key, and its other files are its runtime's. */
static bool changes_the_model(const struct pt_pack *const packs[2], const char *name)
{
    enum pt_companion kind = pt_companion_kind(name);
    if (!packs[0]->source_reader->is_checkpoint || !packs[1]->source_reader->is_checkpoint)
        return kind == PT_COMPANION_ADAPTER;
    return kind >= PT_COMPANION_ADAPTER ||
           pt_matches_any(name, PT_PATTERNS("*Pooling/config.json", "[0-9]*_*/*config.json", PT_MODULES_FILE,
                                            "sentence_bert_config.json"));
}

bool pt_list_modules(struct pt_diff *diff, size_t side, bool with_weights)
{
    struct pt_weights *weights = &diff->weights[side];
    struct pt_modules *modules = &diff->modules[side];
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack view = *weights->pack;
    view.findings = &quiet;
    *modules = pt_read_modules(&view, &diff->arena);
    diff->has_other_modules |= quiet.first && view.source_reader->is_checkpoint;
    bool ok = pt_pass_on_machine_faults(&quiet, weights->pack->findings);
    pt_findings_free(&quiet);
    if (!ok || !with_weights)
        return ok;
    enum pt_side_of_form names = diff->imatrix ? PT_FORM_OF_IMATRIX : PT_FORM_LOADED;
    ok = pt_add_dense_weights(weights, modules, names) && pt_add_answer_rows(weights, modules, names) &&
         pt_drop_zero_row(weights, modules);
    struct pt_weight *head = (struct pt_weight *)pt_weight_for(weights, PT_FOR_HEAD);
    if (head && (modules->answer_count || pt_classifies(weights)))
        head->is_implied = true;
    pt_sort(weights->list.items, weights->list.count, sizeof *weights->list.items, pt_compare_names);
    return ok;
}

/* A head shows by its tensors, and a reranker's prompt by its template. */
static const char *find_other_module(const struct pt_modules *a, const struct pt_modules *b)
{
    if ((pt_pools_vectors(a->pooling) || pt_pools_vectors(b->pooling)) && a->pooling != b->pooling)
        return "the pooling";
    if (a->is_stated && b->is_stated && a->normalises != b->normalises)
        return "the normalising of vectors";
    if (a->max_length && b->max_length && a->max_length != b->max_length)
        return "max_seq_length";
    bool prompt_alike =
        pt_equal(a->default_prompt ? a->default_prompt : "", b->default_prompt ? b->default_prompt : "") ||
        (a->pooling == PT_POOLING_RANK && b->pooling == PT_POOLING_RANK && a->is_stated != b->is_stated);
    return prompt_alike && a->vector_length == b->vector_length ? NULL : PT_VECTOR_DEFAULTS_FILE;
}

bool pt_compare_companions(struct pt_diff *diff)
{
    const struct pt_pack *const packs[] = {diff->weights[0].pack, diff->weights[1].pack};
    const char *other = pt_find_other_file(diff, packs, changes_the_model);
    bool has_header = pt_has_config_in_header(packs[0]) || pt_has_config_in_header(packs[1]);
    if (!other && has_header && diff->has_other_modules)
        other = PT_MODULES_FILE;
    if (!other)
        other = find_other_module(&diff->modules[0], &diff->modules[1]);
    return (!other || pt_add_deciding(diff, other)) && pt_compare_tokenizers(diff, packs) &&
           pt_findings_ok(packs[0]->findings) && pt_findings_ok(packs[1]->findings);
}
