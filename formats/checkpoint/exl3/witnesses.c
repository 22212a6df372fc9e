/* What an EXL3 pack says of its layers besides their own tensors. */
#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "formats/checkpoint/exl3/exl3.h"
#include "formats/files/companions.h"

#define INVENTORY "quantization_config.json"
#define MAX_INVENTORY_BYTES ((uint64_t)100000000)

/* Listed but missing is a fault. Present but unlisted is normal: the list covers only the text model. */
static void check_listed_tensor(struct pt_exl3 *exl3, const cJSON *listed)
{
    struct pt_pack *pack = exl3->pack;
    const struct pt_tensor *tensor = pt_pack_find(pack, listed->string);
    uint64_t dims[PT_MAX_RANK];
    size_t rank = 0;
    uint64_t bytes = 0;
    if (!tensor) {
        if (!pack->incomplete)
            pt_report(pack->findings, PT_MISSING_TENSOR, INVENTORY, listed->string,
                      "is listed, but no shard holds it");
    } else if (pt_json_counts(pt_json_member(listed, "shape"), dims, PT_MAX_RANK, &rank) &&
               !pt_shape_equal(tensor->shape, (struct pt_shape){(unsigned)rank, dims})) {
        pt_report(pack->findings, PT_WITNESS_CONFLICT, INVENTORY, tensor->name,
                  "is listed with shape %s, but stored with %s",
                  pt_shape_text((struct pt_shape){(unsigned)rank, dims}).text,
                  pt_shape_text(tensor->shape).text);
    } else if (pt_json_count(pt_json_member(listed, "n_bytes"), &bytes) && bytes != pt_tensor_bytes(tensor)) {
        pt_report(pack->findings, PT_WITNESS_CONFLICT, INVENTORY, tensor->name,
                  "is listed with %" PRIu64 " bytes, but stored with %" PRIu64, bytes,
                  pt_tensor_bytes(tensor));
    }
}

static void check_listed_module(struct pt_exl3 *exl3, const char *module_name, const cJSON *module)
{
    struct pt_findings *findings = exl3->pack->findings;
    size_t errors = findings->errors;
    const cJSON *tensors = pt_json_member(module, "stored_tensors");
    for (const cJSON *listed = cJSON_IsObject(tensors) ? tensors->child : NULL; listed; listed = listed->next)
        check_listed_tensor(exl3, listed);
    const char *format = pt_json_string(module, "quant_format");
    if (format && !pt_equal(format, "exl3"))
        pt_report(findings, PT_UNSUPPORTED_FORMAT, INVENTORY, module_name,
                  "is in the format %s, which packtool cannot verify", format);
    struct pt_exl3_layer *layer = pt_exl3_find_layer(exl3, module_name);
    if (!layer || !layer->sound)
        return;
    layer->inventoried = cJSON_IsObject(tensors);
    layer->contradicted = findings->errors > errors;
    const char *name = layer->module.anchor->name;
    const cJSON *bits = pt_json_member(module, "bits_per_weight");
    if (cJSON_IsNumber(bits) && bits->valuedouble * 16 != layer->trellis.rate)
        pt_report(findings, PT_WITNESS_CONFLICT, INVENTORY, name,
                  "is listed with %g bits a weight, but its shape gives %g", bits->valuedouble,
                  layer->trellis.rate / 16.0);
    static const char *const keys[] = {
        [PT_CODEBOOK_MCG] = "mcg_multiplier", [PT_CODEBOOK_MUL1] = "mul1_multiplier"};
    for (enum pt_codebook codebook = PT_CODEBOOK_MCG; codebook < PT_CODEBOOK_COUNT; codebook++) {
        uint64_t multiplier = 0;
        if (pt_json_count(pt_json_member(module, keys[codebook]), &multiplier) && multiplier != 0 &&
            (layer->trellis.codebook != codebook || multiplier != pt_codebook_multiplier(codebook)) &&
            !exl3->pack->incomplete)
            pt_report(findings, PT_WITNESS_CONFLICT, INVENTORY, name,
                      "is listed with %s %" PRIu64 ", but %s%s", keys[codebook], multiplier,
                      layer->marker ? "has the standard marker of " : "has no marker, which means ",
                      pt_codebook_name(layer->trellis.codebook));
    }
}

/* Checks the whole text, and gives a scanner at its last tensor_storage. That has failed if there is none. */
static struct pt_json_scanner find_storage(struct pt_json_scanner *json)
{
    struct pt_json_scanner storage = {.failed = true};
    pt_json_enter(json, '{');
    for (const char *key; (key = pt_json_next_key(json)); pt_json_skip(json)) {
        if (pt_equal(key, "tensor_storage"))
            storage = *json;
    }
    storage.failed |= !pt_json_finish(json);
    return storage;
}

/* A mixture's inventory has millions of values, so only one module at a time is a tree. */
void pt_exl3_check_inventory(struct pt_exl3 *exl3)
{
    const struct pt_file *file = pt_file_map_find(&exl3->pack->map, INVENTORY);
    struct pt_json_scanner json;
    if (!file || file->size > MAX_INVENTORY_BYTES ||
        !pt_json_scan_file(&json, file, PT_UNREADABLE_WITNESS, exl3->pack->findings))
        return;
    struct pt_json_scanner storage = find_storage(&json);
    storage.max_tree_values = PT_MAX_CONFIG_VALUES;
    bool is_object = !storage.failed && pt_json_enter_if(&storage, '{');
    for (const char *name; is_object && (name = pt_json_next_key(&storage)); storage.tree_values = 0) {
        cJSON *module = pt_json_take_tree(&storage);
        if (module)
            check_listed_module(exl3, name, module);
        cJSON_Delete(module);
    }
    free(json.start);
}

/* A lost marker turns a layer into 3inst noise that looks healthy, so its absence needs the inventory's word.
 */
static void check_codebook(struct pt_exl3 *exl3)
{
    const char *stated = pt_quant_text(exl3->all, "codebook");
    const char *found = NULL;
    bool uniform = true;
    for (size_t i = 0; i < exl3->layers.count; i++) {
        const struct pt_exl3_layer *layer = &exl3->layers.items[i];
        const char *name = pt_codebook_name(layer->trellis.codebook);
        if (!layer->sound)
            continue;
        uniform &= !found || found == name;
        found = name;
        if (!stated || pt_equal(stated, name) || layer->contradicted || exl3->pack->incomplete)
            continue;
        if (!layer->marker && !layer->inventoried && (pt_equal(stated, "mcg") || pt_equal(stated, "mul1")))
            pt_required_member(&layer->module, stated, "the config's codebook");
        else
            (void)pt_module_fail(&layer->module, PT_CODEBOOK_DIFFERS, layer->module.anchor,
                                 "has the %s codebook by its marker, but the config says %s", name, stated);
    }
    struct pt_fact *fact = pt_add_fact(exl3->pack, "codebook");
    if (uniform)
        pt_witness_text(fact, "markers", found);
    else
        pt_witness_abstain(fact, "markers", "abstained: they differ by layer");
    if (stated && found && uniform && pt_equal(stated, found))
        pt_witness_text(fact, "config", found);
    else if (stated)
        pt_witness_abstain(fact, "config",
                           pt_arena_format(&exl3->pack->arena, "abstained: it says %s", stated));
}

/* Older converters wrote the target instead of the result, so a figure that differs only abstains. */
static void witness_bits(struct pt_exl3 *exl3, const char *key, double words, double weights)
{
    struct pt_arena *arena = &exl3->pack->arena;
    const cJSON *stated = pt_quant_setting(exl3->all, key);
    if (!(weights > 0))
        return;
    double bits = words / weights / 16;
    const char *text = pt_arena_format(arena, "%.2f", bits);
    struct pt_fact *fact = pt_add_fact(exl3->pack, key);
    pt_witness_text(fact, "trellis shapes", text);
    if (stated && fabs(pt_setting_real(stated, 0) - bits) < 0.011)
        pt_witness_text(fact, "config", text);
    else if (stated)
        pt_witness_abstain(fact, "config",
                           pt_arena_format(arena, "abstained: it says %g", pt_setting_real(stated, 0)));
}

void pt_exl3_check_config(struct pt_exl3 *exl3)
{
    check_codebook(exl3);
    double words[2] = {0};
    double weights[2] = {0};
    for (size_t i = 0; i < exl3->layers.count; i++) {
        const struct pt_exl3_layer *layer = &exl3->layers.items[i];
        bool is_head = pt_ends_with(layer->matrix, "lm_head") || pt_equal(layer->matrix, "head");
        if (!layer->sound || pt_after_prefix(layer->matrix, "mtp.") || strstr(layer->matrix, "vis"))
            continue;
        double size = (double)layer->trellis.rows * layer->trellis.columns;
        weights[is_head] += size;
        words[is_head] += size * layer->trellis.rate;
    }
    witness_bits(exl3, "bits", words[0], weights[0]);
    witness_bits(exl3, "head_bits", words[1], weights[1]);
}

static const struct pt_exl3_layer *find_matrix(const struct pt_exl3 *exl3, const char *matrix)
{
    const struct pt_exl3_layer *found =
        pt_search(&matrix, exl3->layers.items, exl3->layers.count, sizeof *found, pt_compare_names);
    while (found && found > exl3->layers.items && pt_equal(found[-1].matrix, matrix))
        found--;
    return found && found->all_rows ? found : NULL;
}

static void compare_sides(const struct pt_exl3_layer *layer, bool rows, const struct pt_exl3_layer *other,
                          bool other_rows)
{
    uint64_t size = rows ? layer->all_rows : layer->all_columns;
    uint64_t other_size = !other ? size : other_rows ? other->all_rows : other->all_columns;
    if (other && size != other_size)
        (void)pt_module_fail(&layer->module, PT_SHAPE_MISMATCH, layer->module.anchor,
                             "has %" PRIu64 " %s, but %s has %" PRIu64 " %s, and they must be equal", size,
                             rows ? "outputs" : "inputs", other->matrix, other_size,
                             other_rows ? "outputs" : "inputs");
}

/* These hold in any family, so they need no config. */
void pt_exl3_check_neighbours(const struct pt_exl3 *exl3)
{
    static const struct {
        const char *name, *other;
        bool rows, other_rows;
    } pairs[] = {
        {".gate_proj", ".up_proj", true, true},
        {".down_proj", ".up_proj", false, true},
        {".w1", ".w3", true, true},
        {".w2", ".w3", false, true},
        {".k_proj", ".v_proj", false, false},
        {".self_attn.q_proj", ".self_attn.k_proj", false, false},
        {".self_attn.o_proj", ".mlp.down_proj", true, true},
    };
    struct pt_text name = {.findings = exl3->pack->findings};
    for (const struct pt_exl3_layer *layer = exl3->layers.items;
         layer < exl3->layers.items + exl3->layers.count; layer++) {
        for (size_t i = 0; layer->all_rows && i < PT_COUNT(pairs); i++) {
            if (!pt_ends_with(layer->matrix, pairs[i].name))
                continue;
            pt_text_clear(&name);
            pt_text_format(&name, "%.*s%s", (int)(strlen(layer->matrix) - strlen(pairs[i].name)),
                           layer->matrix, pairs[i].other);
            compare_sides(layer, pairs[i].rows, find_matrix(exl3, pt_text_string(&name)),
                          pairs[i].other_rows);
        }
        uint64_t expert = 0;
        const char *experts = strstr(layer->matrix, ".experts.");
        const char *rest =
            experts && layer->all_rows ? pt_parse_digits(experts + strlen(".experts."), &expert) : NULL;
        if (!rest || expert == 0)
            continue;
        pt_text_clear(&name);
        pt_text_format(&name, "%.*s.experts.0%s", (int)(experts - layer->matrix), layer->matrix, rest);
        const struct pt_exl3_layer *first = find_matrix(exl3, pt_text_string(&name));
        compare_sides(layer, true, first, true);
        compare_sides(layer, false, first, false);
    }
    pt_text_free(&name);
}

static void check_unlisted_file(const struct pt_exl3 *exl3, const char *name)
{
    struct pt_pack *pack = exl3->pack;
    struct pt_findings ignored = PT_FINDINGS_INIT; /* its own faults are not the pack's */
    struct pt_pack unlisted;
    pt_pack_init(&unlisted, &ignored);
    unlisted.reader = pack->reader_by_name(name);
    struct pt_file file;
    if (pt_folder_open_file(exl3->all->source->folder, name, &file, &ignored))
        unlisted.reader->read_lone_file(&unlisted, &file);
    for (size_t i = 0; i < unlisted.tensors.count; i++) {
        const struct pt_tensor *tensor = &unlisted.tensors.items[i];
        const struct pt_tensor *twin = pt_pack_find(pack, tensor->name);
        if (twin)
            pt_report(pack->findings, PT_DUPLICATE_TENSOR, name, tensor->name,
                      "is also stored in %s; ExLlamaV3 loads both files, and either copy may win",
                      pt_pack_file_of(pack, twin));
        else if (pt_ends_with(tensor->name, "trellis") && tensor->shape.rank == 2)
            pt_report(pack->findings, PT_UNSUPPORTED_FORMAT, name, tensor->name,
                      "is an exl3_ngram_trellis table, which packtool cannot verify");
    }
    pt_file_close(&file);
    pt_pack_free(&unlisted);
    pt_findings_free(&ignored);
}

void pt_exl3_check_unlisted_files(const struct pt_exl3 *exl3)
{
    struct pt_pack *pack = exl3->pack;
    const bool *companions = pt_method_is(exl3->all, "exl3") ? pt_find_companions(pack, &pack->arena) : NULL;
    for (size_t i = 0; companions && i < pack->left_out.count + pack->map.files.count; i++) {
        bool is_kept = i < pack->map.files.count;
        const char *name =
            is_kept ? pack->map.files.items[i].name : pack->left_out.items[i - pack->map.files.count].name;
        if ((!is_kept || companions[i]) && name[0] != '.' && !strchr(name, '/') &&
            pt_ends_with(name, ".safetensors"))
            check_unlisted_file(exl3, name);
    }
}
