#include "geometry/ngram.h"

#include <inttypes.h>

#include "geometry/layers.h"

#define GAMMA UINT64_C(0x9E3779B97F4A7C15)
enum { SEED_STRIDE = 10007 };

uint64_t pt_splitmix64(uint64_t x)
{
    x += GAMMA;
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

/* Odd, and so small that no product with a token id reaches 2^63. */
void pt_ngram_set_multipliers(struct pt_ngram *ngram, uint64_t seed, uint64_t table)
{
    uint64_t half = PT_MAX((uint64_t)INT64_MAX / ngram->vocabulary / 2, (uint64_t)1);
    for (uint64_t i = 0; i < ngram->size; i++)
        ngram->multipliers[i] = 2 * (pt_splitmix64(seed + SEED_STRIDE * table + GAMMA * (i + 1)) % half) + 1;
}

static bool passes_miller_rabin(uint64_t number, uint64_t base)
{
    int twos = __builtin_ctzll(number - 1);
    uint64_t power = 1;
    for (uint64_t exponent = (number - 1) >> twos; exponent; exponent >>= 1, base = base * base % number)
        power = exponent & 1 ? power * base % number : power;
    bool passes = power == 1;
    for (; twos > 0; twos--, power = power * power % number)
        passes |= power == number - 1;
    return passes;
}

/* These three bases decide every number below 2^32. */
static bool is_prime(uint64_t number)
{
    if (number == 2 || number == 7 || number == 61)
        return true;
    return number > 2 && number % 2 == 1 && passes_miller_rabin(number, 2) &&
           passes_miller_rabin(number, 7) && passes_miller_rabin(number, 61);
}

/* The tables share one run of primes, and each has its own offsets. */
void pt_ngram_set_primes(struct pt_ngram *ngram, uint64_t base, uint64_t table)
{
    uint64_t first = table * ngram->heads;
    ngram->used_rows = 0;
    for (uint64_t i = 0, number = base; i < first + ngram->heads; i++, number++) {
        while (!is_prime(number))
            number++;
        if (i < first)
            continue;
        ngram->primes[i - first] = number;
        ngram->offsets[i - first] = ngram->used_rows;
        ngram->used_rows += number;
    }
}

static const cJSON *table_layers(const struct pt_model *model)
{
    const cJSON *list = pt_model_stated(model, model->gguf ? "ple.layers" : "ple_layer_ids");
    return !cJSON_IsArray(list) || pt_setting_is_on(list) ? list : NULL;
}

static void copy_list(const struct pt_model *model, const char *key, uint64_t *items)
{
    for (const cJSON *item = pt_model_stated(model, key)->child; item; item = item->next)
        *items++ = pt_setting_count(item, 0);
}

static const char *eos_key(const struct pt_model *model)
{
    return model->gguf ? "ple.eos_token_id" : "eos_token_id";
}

bool pt_model_ngram(const struct pt_model *model, uint64_t layer, struct pt_ngram *ngram)
{
    uint64_t first_id = !model->gguf; /* config.json counts these layers from 1 */
    if (!model->memory->has_ngram_sizes || !pt_setting_lists(table_layers(model), layer + first_id))
        return false;
    *ngram = (struct pt_ngram){pt_model_value(model, "vocab_size"),
                               pt_setting_count(pt_setting_first(pt_model_stated(model, eos_key(model))), 0),
                               pt_model_value(model, "ngram_size"),
                               pt_model_value(model, "heads_per_ngram"),
                               .heads = pt_model_value(model, "ngram_heads"),
                               .channels = pt_model_value(model, "hc_count*hidden_size"),
                               .taps = pt_model_value(model, "ple_conv_kernel_size")};
    uint64_t multiple = model->gguf ? 1 : pt_model_value(model, "make_ngram_vocab_size_divisible_by");
    uint64_t parts = model->gguf ? 1 : pt_model_value(model, "split_ngram_parts");
    /* These were checked, but a formula that has run out of steps gives 0. */
    if (!ngram->vocabulary || !ngram->size || !ngram->heads || !multiple || !parts)
        return false;
    if (model->gguf) {
        copy_list(model, "ple.layer_multipliers", ngram->multipliers);
        copy_list(model, "ple.head_vocab_sizes", ngram->primes);
        copy_list(model, "ple.head_offsets", ngram->offsets);
        for (uint64_t head = 0; head < ngram->heads; head++)
            ngram->used_rows += ngram->primes[head];
        /* llama.cpp takes any table that is long enough. */
        const struct pt_form *form =
            pt_group_form(pt_family_group(model->family, PT_FOR_NGRAM_TABLE), PT_FORM_READ);
        const struct pt_tensor *table =
            form ? pt_model_tensor(model, (struct pt_place){form->rules[0], layer, 0}) : NULL;
        ngram->rows = PT_MAX(table && table->shape.rank == 2 ? table->shape.dims[0] : 0, ngram->used_rows);
        ngram->shard_rows = ngram->rows;
        return true;
    }
    uint64_t table = 0;
    for (uint64_t earlier = 0; earlier < layer; earlier++)
        table += pt_setting_lists(table_layers(model), earlier + first_id);
    pt_ngram_set_multipliers(ngram, pt_model_value(model, "seed"), table);
    pt_ngram_set_primes(ngram, pt_model_value(model, "ngram_vocab_size_base"), table);
    ngram->rows = pt_round_up(ngram->used_rows, multiple);
    ngram->shard_rows = pt_divide_up(ngram->rows, parts);
    return true;
}

/* eos enters the hash at the start of every sequence. Of a list, transformers takes the first. */
static bool check_eos(const struct pt_model *model)
{
    const char *key = eos_key(model);
    const cJSON *eos = pt_model_stated(model, key);
    uint64_t vocabulary = pt_model_value(model, "vocab_size");
    const cJSON *first = pt_setting_first(eos);
    bool is_list = cJSON_IsArray(eos);
    if (!eos || (is_list && pt_setting_length(eos) == 0))
        return pt_model_refuse(model, "%s is not set, and the n-gram hash needs it", key);
    if (is_list ? !pt_setting_counts(eos) : !cJSON_IsNumber(eos))
        return pt_model_refuse(model, "%s must be a token id from 0 to %" PRIu64 ", or a list of them",
                               pt_model_path(model, eos), vocabulary - 1);
    for (const cJSON *id = first; id; id = is_list ? id->next : NULL) {
        if (pt_setting_count(id, vocabulary) >= vocabulary)
            return pt_model_refuse(model,
                                   "%s %s %.17g, which is outside the vocabulary, 0 to %" PRIu64
                                   "; the n-gram hash would pick wrong rows",
                                   pt_model_path(model, eos), is_list ? "has" : "is", id->valuedouble,
                                   vocabulary - 1);
    }
    return true;
}

static bool check_layers(const struct pt_model *model, const cJSON *list)
{
    uint64_t first_id = !model->gguf;
    const char *path = pt_model_path(model, list);
    if (!pt_model_check_counts(model, list))
        return false;
    if (pt_setting_length(list) > (model->gguf ? 1 : PT_MAX_NGRAM_TABLES))
        return pt_fail(model->pack->findings, PT_LIMIT_EXCEEDED, model->config->file, NULL,
                       "%s lists %" PRIu64 " layers, and the limit is %d", path, pt_setting_length(list),
                       model->gguf ? 1 : PT_MAX_NGRAM_TABLES);
    bool ok = true;
    for (const cJSON *item = list->child; item; item = item->next) {
        uint64_t id = pt_setting_count(item, 0);
        if (id - first_id >= model->layers)
            ok = pt_model_refuse(model,
                                 "%s has %" PRIu64 ", but counts the layers from %" PRIu64 " to %" PRIu64,
                                 path, id, first_id, model->layers - 1 + first_id);
        else if (pt_model_layer(model, id - first_id).attention != PT_ATTENTION_LINEAR)
            ok = pt_model_refuse(model,
                                 "%s has %" PRIu64 ", but layer %" PRIu64 " is no linear-attention layer",
                                 path, id, id - first_id);
    }
    return ok;
}

static bool check_gguf_list(const struct pt_model *model, const char *key, const char *length, uint64_t most)
{
    const cJSON *list = pt_model_stated(model, key);
    if (!pt_setting_counts(list) || pt_setting_counts(list) != pt_model_value(model, length))
        return pt_model_refuse(model, "%s must be a list of %s = %" PRIu64 " whole numbers", key, length,
                               pt_model_value(model, length));
    for (const cJSON *item = list->child; item; item = item->next) {
        if (pt_setting_count(item, 0) > most)
            return pt_model_refuse(model, "%s has %" PRIu64 ", but none may pass %" PRIu64, list->string,
                                   pt_setting_count(item, 0), most);
    }
    return true;
}

static bool check_gguf_sizes(const struct pt_model *model)
{
    uint64_t vocabulary = PT_MAX(pt_model_value(model, "vocab_size"), (uint64_t)1);
    bool ok = check_gguf_list(model, "ple.layer_multipliers", "ngram_size", INT64_MAX / vocabulary);
    ok &= check_gguf_list(model, "ple.head_vocab_sizes", "ngram_heads", PT_MAX_NGRAM_BASE);
    return check_gguf_list(model, "ple.head_offsets", "ngram_heads", INT64_MAX) && ok;
}

static bool check_least(const struct pt_model *model, const char *name, uint64_t least)
{
    const struct pt_variable *setting = pt_family_variable(model->family, name);
    const cJSON *stated = setting ? pt_model_stated_setting(model, setting) : NULL;
    if (stated && !pt_model_read_count(model, stated, least, &(uint64_t){0}))
        return false;
    uint64_t value = pt_model_value(model, name);
    return (value >= least && value <= PT_MAX_DIMENSION) ||
           pt_model_refuse(model, "%s is not stated, and the other settings need it", name);
}

static bool check_config_sizes(const struct pt_model *model)
{
    bool ok = check_least(model, "ple_embed_dim", 1);
    ok &= check_least(model, "ngram_vocab_size_base", 1);
    ok &= check_least(model, "make_ngram_vocab_size_divisible_by", 1);
    ok &= check_least(model, "split_ngram_parts", 1);
    ok &= check_least(model, "seed", 0);
    if (ok && pt_model_value(model, "ngram_vocab_size_base") > PT_MAX_NGRAM_BASE)
        return pt_fail(model->pack->findings, PT_LIMIT_EXCEEDED, model->config->file, NULL,
                       "ngram_vocab_size_base passes the limit, %" PRIu64, PT_MAX_NGRAM_BASE);
    uint64_t width = pt_model_value(model, "ple_embed_dim");
    uint64_t heads = PT_MAX(pt_model_value(model, "ngram_heads"), (uint64_t)1);
    return ok && (width % heads == 0 || pt_model_refuse(model,
                                                        "ple_embed_dim is %" PRIu64 ", which the %" PRIu64
                                                        " n-gram heads do not divide",
                                                        width, heads));
}

bool pt_ngram_check(const struct pt_model *model)
{
    const cJSON *layers = table_layers(model);
    if (!layers)
        return true;
    if (!pt_family_group(model->family, PT_FOR_NGRAM_TABLE) ||
        !pt_family_group(model->family, PT_FOR_NGRAM_CONVOLUTION))
        return pt_model_refuse(model, "has n-gram tables, and the %s rules give no tensor that role",
                               model->family->model_type);
    bool ok = check_layers(model, layers);
    check_eos(model); /* no shape follows from it */
    ok &= check_least(model, "ple_conv_kernel_size", 1);
    bool sized = check_least(model, "ngram_size", 2);
    if (!check_least(model, "heads_per_ngram", 1) || !sized)
        return false;
    uint64_t heads = (pt_model_value(model, "ngram_size") - 1) * pt_model_value(model, "heads_per_ngram");
    if (pt_model_value(model, "ngram_size") > PT_MAX_NGRAM_SIZE || heads > PT_MAX_NGRAM_HEADS)
        return pt_fail(model->pack->findings, PT_LIMIT_EXCEEDED, model->config->file, NULL,
                       "the n-gram table has ngram_size %" PRIu64 " and %" PRIu64
                       " heads, and the limits are %d and %d",
                       pt_model_value(model, "ngram_size"), heads, PT_MAX_NGRAM_SIZE, PT_MAX_NGRAM_HEADS);
    pt_model_set(model, "ngram_heads", pt_whole(heads));
    model->memory->has_ngram_sizes = pt_model_value(model, "ngram_heads") == heads &&
                                     (model->gguf ? check_gguf_sizes : check_config_sizes)(model) && ok;
    return model->memory->has_ngram_sizes;
}

bool pt_ngram_has_name(const char *name)
{
    static const char *const names[] = {"ngram.rows",
                                        "ngram.eos",
                                        "ngram.multipliers",
                                        "ngram.primes",
                                        "ngram.offsets",
                                        "ngram.has_default_seed",
                                        NULL};
    return pt_is_one_of(name, names);
}

/* A multiplier may pass 2^53, so each item keeps its spelling. */
static struct pt_result list_of(const uint64_t *values, uint64_t count, struct pt_formula_memory *memory)
{
    struct pt_result list = {.kind = PT_LIST};
    memory->steps += count * sizeof(cJSON);
    for (uint64_t i = 0; i < count; i++) {
        pt_result_append(&list, pt_whole(values[i]), &memory->arena);
        char *spelling = list.kind ? pt_arena_format(&memory->arena, "%" PRIu64, values[i]) : NULL;
        if (!spelling)
            return (struct pt_result){0};
        list.list->child->prev->valuestring = spelling;
        list.list->child->prev->type |= PT_SETTING_IS_WIDE;
    }
    return list;
}

struct pt_result pt_ngram_value(const struct pt_scope *scope, const char *name)
{
    enum { STEPS_FOR_THE_PRIMES = 10000 };
    const struct pt_model *model = scope->owner;
    uint64_t first = pt_setting_count(pt_setting_first(table_layers(model)), 0) - !model->gguf;
    struct pt_ngram ngram;
    scope->memory->local_reads++;
    scope->memory->steps += STEPS_FOR_THE_PRIMES;
    if (!pt_ngram_has_name(name))
        return (struct pt_result){0};
    if (!pt_model_ngram(model, scope->in_layer ? scope->layer : first, &ngram))
        return pt_result_of(NULL);
    struct pt_ngram seeded = ngram;
    pt_ngram_set_multipliers(&seeded, PT_DEFAULT_NGRAM_SEED, 0);
    switch (name[strlen("ngram.")]) {
    case 'r':
        return pt_whole(ngram.rows);
    case 'e':
        return pt_whole(ngram.eos);
    case 'm':
        return list_of(ngram.multipliers, ngram.size, scope->memory);
    case 'p':
        return list_of(ngram.primes, ngram.heads, scope->memory);
    case 'o':
        return list_of(ngram.offsets, ngram.heads, scope->memory);
    default:
        return pt_switch(memcmp(seeded.multipliers, ngram.multipliers, sizeof ngram.multipliers) == 0);
    }
}
