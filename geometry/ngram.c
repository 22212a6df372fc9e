#include "geometry/ngram.h"

#include <inttypes.h>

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

bool pt_model_ngram(const struct pt_model *model, uint64_t layer, struct pt_ngram *ngram)
{
    uint64_t first_id = !model->gguf; /* config.json counts these layers from 1 */
    if (!pt_model_value(model, "ngram_heads") || !pt_setting_lists(table_layers(model), layer + first_id))
        return false;
    *ngram = (struct pt_ngram){pt_model_value(model, "vocab_size"),
                               pt_model_value(model, "eos_token_id"),
                               pt_model_value(model, "ngram_size"),
                               pt_model_value(model, "heads_per_ngram"),
                               .heads = pt_model_value(model, "ngram_heads"),
                               .channels = pt_model_value(model, "hc_count*hidden_size"),
                               .taps = pt_model_value(model, "ple_conv_kernel_size")};
    if (model->gguf) {
        copy_list(model, "ple.layer_multipliers", ngram->multipliers);
        copy_list(model, "ple.head_vocab_sizes", ngram->primes);
        copy_list(model, "ple.head_offsets", ngram->offsets);
        for (uint64_t head = 0; head < ngram->heads; head++)
            ngram->used_rows += ngram->primes[head];
        /* llama.cpp takes any table that is long enough. */
        const struct pt_tensor *table =
            pt_pack_find(model->pack, model->family->rule_for[PT_FOR_NGRAM_TABLE]);
        ngram->rows = PT_MAX(table && table->shape.rank == 2 ? table->shape.dims[0] : 0, ngram->used_rows);
        ngram->shard_rows = ngram->rows;
        return true;
    }
    uint64_t table = 0;
    for (uint64_t earlier = 0; earlier < layer; earlier++)
        table += pt_setting_lists(table_layers(model), earlier + first_id);
    pt_ngram_set_multipliers(ngram, pt_model_value(model, "seed"), table);
    pt_ngram_set_primes(ngram, pt_model_value(model, "ngram_vocab_size_base"), table);
    ngram->rows = pt_round_up(ngram->used_rows, pt_model_value(model, "make_ngram_vocab_size_divisible_by"));
    ngram->shard_rows = pt_divide_up(ngram->rows, pt_model_value(model, "split_ngram_parts"));
    return true;
}

/* eos enters the hash at the start of every sequence. Of a list, transformers takes the first. */
static bool read_eos(struct pt_model *model)
{
    const char *key = model->gguf ? "ple.eos_token_id" : "eos_token_id";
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
    pt_variables_set(&model->variables, "eos_token_id", pt_setting_count(first, 0));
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

static bool read_gguf_sizes(struct pt_model *model)
{
    uint64_t vocabulary = PT_MAX(pt_model_value(model, "vocab_size"), (uint64_t)1);
    bool ok = pt_model_read_number(model, "ngram_width", "embedding_length_per_layer_input", 1, 0);
    pt_variables_set(&model->variables, "ple_embed_dim", pt_model_value(model, "ngram_width*ngram_heads"));
    ok &= check_gguf_list(model, "ple.layer_multipliers", "ngram_size", INT64_MAX / vocabulary);
    ok &= check_gguf_list(model, "ple.head_vocab_sizes", "ngram_heads", PT_MAX_NGRAM_BASE);
    return check_gguf_list(model, "ple.head_offsets", "ngram_heads", INT64_MAX) && ok;
}

static bool read_config_sizes(struct pt_model *model)
{
    bool ok = pt_model_read_number(model, "ple_embed_dim", NULL, 1, pt_model_value(model, "hidden_size"));
    ok &= pt_model_read_number(model, "ngram_vocab_size_base", NULL, 1, 20000000);
    ok &= pt_model_read_number(model, "make_ngram_vocab_size_divisible_by", NULL, 1, 128);
    ok &= pt_model_read_number(model, "split_ngram_parts", NULL, 1, 512);
    ok &= pt_model_read_number(model, "seed", NULL, 0, PT_DEFAULT_NGRAM_SEED);
    if (pt_model_value(model, "ngram_vocab_size_base") > PT_MAX_NGRAM_BASE)
        return pt_fail(model->pack->findings, PT_LIMIT_EXCEEDED, model->config->file, NULL,
                       "ngram_vocab_size_base passes the limit, %" PRIu64, PT_MAX_NGRAM_BASE);
    return ok && pt_model_demand(model, "ple_embed_dim%((ngram_size-1)*heads_per_ngram) == 0");
}

bool pt_ngram_derive(struct pt_model *model)
{
    const cJSON *layers = table_layers(model);
    if (!layers)
        return true;
    bool ok = check_layers(model, layers);
    read_eos(model); /* no shape follows from it */
    ok &= pt_model_read_number(model, "ple_conv_kernel_size", "ple.conv_kernel", 1, 4);
    bool sized = pt_model_read_number(model, "ngram_size", "ple.ngram_size", 2, 3);
    if (!pt_model_read_number(model, "heads_per_ngram", "ple.heads_per_ngram", 1, 8) || !sized)
        return false;
    uint64_t heads = pt_model_value(model, "(ngram_size-1)*heads_per_ngram");
    if (pt_model_value(model, "ngram_size") > PT_MAX_NGRAM_SIZE || heads > PT_MAX_NGRAM_HEADS)
        return pt_fail(model->pack->findings, PT_LIMIT_EXCEEDED, model->config->file, NULL,
                       "the n-gram table has ngram_size %" PRIu64 " and %" PRIu64
                       " heads, and the limits are %d and %d",
                       pt_model_value(model, "ngram_size"), heads, PT_MAX_NGRAM_SIZE, PT_MAX_NGRAM_HEADS);
    pt_variables_set(&model->variables, "ngram_heads", heads);
    return (model->gguf ? read_gguf_sizes : read_config_sizes)(model) && ok;
}
