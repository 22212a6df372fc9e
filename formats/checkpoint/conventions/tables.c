/* Qwen4Exp's n-gram table is stored as NAME.shard_N.weight, cut by rows. The order is that of the numbers:
 * the order of the names would give a table of the right shape with its rows permuted. In FP8, all shards
 * share NAME.weight_scale. */
#include <inttypes.h>

#include "formats/checkpoint/conventions/modules.h"
#include "geometry/codecs/codec.h"

#define TABLE ".ngram_embedding."
#define SHARD "shard_"

enum { DEFAULT_PARTS = 512 };

struct table {
    struct pt_module module; /* its anchor is the first of the table's tensors by name */
    const struct pt_tensor *shards[PT_MAX_SHARDS];
    uint64_t named; /* one more than the highest number */
    bool quantised; /* a shard has scales of its own */
};

static void list_shards(struct table *table, const struct pt_named_tensor *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t number = 0;
        const char *digits = members[i].name + table->module.stem + strlen(SHARD);
        const char *rest = pt_parse_digits(digits, &number);
        if (!rest || *rest != '.' || (*digits == '0' && rest > digits + 1))
            continue;
        bool is_weight = pt_equal(rest, ".weight");
        table->named = PT_MAX(table->named, number + 1);
        table->quantised |= !is_weight;
        if (number < PT_MAX_SHARDS && (is_weight || !table->shards[number]))
            table->shards[number] = members[i].tensor;
    }
}

/* As many as the config says, unless the family's rules do not apply. */
static uint64_t count_parts(const struct table *table, bool first)
{
    const struct pt_modules *all = table->module.all;
    const char *type = all->model_type;
    if (all->pack->rules_waived || !type || !pt_after_prefix(type, "qwen4_exp"))
        return table->named;
    const cJSON *stated = pt_config_find_for_text(all->config, "split_ngram_parts");
    uint64_t parts = pt_setting_count(stated, DEFAULT_PARTS);
    struct pt_fact unlisted = {.name = "split_ngram_parts"};
    struct pt_fact *fact = first ? pt_add_fact(all->pack, unlisted.name) : &unlisted;
    pt_witness_count(fact, stated ? "config" : PT_DEFAULT_WITNESS, parts);
    if (!all->pack->incomplete)
        pt_witness_count(fact, "tensor names", table->named);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, all->config->file, all->pack->findings);
    return PT_MAX(parts, table->named);
}

static bool check_numbering(const struct table *table, uint64_t parts)
{
    const struct pt_module *module = &table->module;
    struct pt_pack *pack = module->all->pack;
    if (parts > PT_MAX_SHARDS)
        return pt_module_fail(module, PT_LIMIT_EXCEEDED, module->anchor,
                              "is one of %" PRIu64 " shards, and the limit is %d", parts, PT_MAX_SHARDS);
    bool ok = true;
    for (uint64_t first = 0, end = 0; first < parts; first = end + 1) {
        for (end = first; end < parts && !table->shards[end];)
            end++;
        ok &= end == first;
        if (end == first || pack->incomplete)
            continue;
        const char *name = pt_arena_format(&pack->arena, "%.*s" SHARD "%" PRIu64 ".weight", module->stem,
                                           module->anchor->name, first);
        if (end - first == 1)
            pt_report(pack->findings, PT_MISSING_TENSOR, NULL, name,
                      "is missing; its table is in the shards 0 to %" PRIu64, parts - 1);
        else
            pt_report(pack->findings, PT_MISSING_TENSOR, NULL, name,
                      "is missing, as is each up to " SHARD "%" PRIu64
                      "; its table is in the shards 0 to %" PRIu64,
                      end - 1, parts - 1);
    }
    return ok;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): check_numbering() has found every shard */
static bool are_alike(const struct pt_tensor *a, const struct pt_tensor *b)
{
    return a->type == b->type && pt_shape_equal(a->shape, b->shape);
}

/* Engines find a row by division, so only the last shard may be shorter. */
static bool check_shards(const struct table *table, uint64_t parts)
{
    const struct pt_module *module = &table->module;
    const struct pt_tensor *const *shards = table->shards;
    const struct pt_tensor *usual = parts > 2 && are_alike(shards[1], shards[2]) ? shards[1] : shards[0];
    bool ok = true;
    for (uint64_t i = 0; i < parts; i++) {
        const struct pt_tensor *shard = shards[i];
        bool is_matrix = pt_has_rank(shard, 2) && pt_type_info(shard->type)->block_elements == 1;
        bool may_be_last = is_matrix && pt_has_rank(usual, 2) && i + 1 == parts &&
                           shard->type == usual->type && shard->shape.dims[1] == usual->shape.dims[1] &&
                           shard->elements < usual->elements;
        if (!is_matrix || (!are_alike(shard, usual) && !may_be_last))
            ok = pt_module_fail(module, PT_SHAPE_MISMATCH, shard,
                                "is %s %s, but a table's shards are matrices, alike but for a shorter last "
                                "one, and %s is %s %s",
                                pt_tensor_type_name(shard), pt_shape_text(shard->shape).text,
                                usual->name + module->stem, pt_tensor_type_name(usual),
                                pt_shape_text(usual->shape).text);
        /* A header that gives it another size has been refused. */
        ok &= pt_stored_range(module->all->pack, shard).size == pt_tensor_bytes(shard);
    }
    return ok;
}

/* The table's storage follows from its dtype: some repacks keep it in FP8 against their own config. */
static bool take_scale(const struct table *table, struct pt_tensor *tensor, const struct pt_tensor **scale)
{
    const struct pt_module *module = &table->module;
    if (tensor->type != PT_F8_E4M3 && tensor->type != PT_F8_E5M2)
        return true;
    *scale = pt_required_member(module, "weight_scale", "an FP8 table");
    if (!*scale)
        return false;
    if ((*scale)->codec != PT_CODEC_PLAIN || (*scale)->elements != 1 || !pt_is_wide_float((*scale)->type))
        return pt_module_fail(module, PT_SIZE_MISMATCH, *scale, "is %s %s, but must be one F32, F16 or BF16",
                              pt_tensor_type_name(*scale), pt_shape_text((*scale)->shape).text);
    tensor->codec = PT_CODEC_SCALED;
    tensor->scaled = (struct pt_scaled){.code_type = tensor->type};
    tensor->type = (*scale)->type;
    return true;
}

static void join(struct table *table, uint64_t count)
{
    struct pt_module *module = &table->module;
    struct pt_pack *pack = module->all->pack;
    struct pt_range *shards = pt_arena_alloc(&pack->arena, count, sizeof *shards);
    module->all->failed |= !shards;
    struct pt_range parts[2] = {pt_stored_range(pack, table->shards[0])};
    uint64_t rows = 0;
    parts->size = 0;
    for (uint64_t i = 0; shards && i < count; i++) {
        shards[i] = pt_stored_range(pack, table->shards[i]);
        rows += table->shards[i]->shape.dims[0];
        if (__builtin_add_overflow(parts->size, shards[i].size, &parts->size))
            return; /* no files hold that much, which has been reported */
    }
    module->anchor = table->shards[0];
    struct pt_tensor tensor = pt_new_weight(module, "weight", PT_SHAPE(rows, module->anchor->shape.dims[1]));
    tensor.type = module->anchor->type;
    const struct pt_tensor *scale = NULL;
    if (!shards || !take_scale(table, &tensor, &scale))
        return;
    if (scale)
        parts[1] = pt_stored_range(pack, scale);
    const struct pt_segment segment = {
        .part_count = scale ? 2 : 1, .parts = parts, .shards = shards, .shard_count = (uint32_t)count};
    if (pt_add_weight(module, tensor, segment, table->shards, count))
        pt_consume(module, scale);
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

void pt_take_tables(struct pt_modules *all)
{
    struct pt_pack *pack = all->pack;
    bool first = true;
    /* This order is that of the names in memory, and so much the quicker way to find that there is none. */
    bool any = false;
    for (size_t i = 0; !any && i < pack->tensors.count; i++)
        any = pt_is_table_shard(pt_tensor_in_turn(pack, i));
    for (size_t i = 0, count = 0; any && i < pack->tensors.count; i += count ? count : 1) {
        const struct pt_tensor *anchor = pack->by_name[i].tensor;
        const char *mark = strstr(anchor->name, TABLE SHARD);
        count = 0;
        if (!mark)
            continue;
        struct table table = {.module = {all, anchor, (int)(mark - anchor->name) + (int)strlen(TABLE)}};
        const char *prefix = pt_arena_format(&pack->arena, "%.*s" SHARD, table.module.stem, anchor->name);
        all->failed |= !prefix;
        const struct pt_named_tensor *members = prefix ? pt_pack_find_prefix(pack, prefix, &count) : NULL;
        list_shards(&table, members, count);
        if (table.named == 0)
            continue;
        uint64_t parts = count_parts(&table, first);
        first = false;
        if (check_numbering(&table, parts) && !table.quantised && check_shards(&table, parts))
            join(&table, parts);
    }
}

bool pt_is_table_shard(const struct pt_tensor *tensor)
{
    return strstr(tensor->name, TABLE SHARD) != NULL;
}
