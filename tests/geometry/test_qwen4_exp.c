/* Qwen4Exp's n-gram table: its constants, its shards and its settings. */
#include "geometry/ngram.h"
#include "pipeline/open/open_pack.h"
#include "tests/geometry/inventories.h"
#include "tests/support/command.h"

static const char *joined(const uint64_t *values, uint64_t count)
{
    const char *list = "";
    for (uint64_t i = 0; i < count; i++)
        list = text("%s%s%" PRIu64, list, i ? " " : "", values[i]);
    return list;
}

TEST(the_published_answers)
{
    static const uint64_t mixed[][2] = {{0, 16294208416658607535U},
                                        {1, 10451216379200822465U},
                                        {1234, 13478418381427711195U},
                                        {11400714819323199719U, 10936887474700444964U},
                                        {11400714819323198485U, 7960286522194355700U},
                                        {9223372036854775808U, 5196802822362493915U},
                                        {18446744073709551615U, 16490336266968443936U},
                                        {16045690984503111693U, 10384543611796878027U}};
    for (size_t i = 0; i < COUNT(mixed); i++)
        expect_count(pt_splitmix64(mixed[i][0]), mixed[i][1]);

    static const struct {
        uint64_t vocabulary, size, heads, seed, base, table;
        const char *multipliers, *primes;
        uint64_t last_offset, used_rows;
    } rows[] = {
        {248320, 3, 16, 1234, 20000000, 0, "23703573157769 20109073645365 8052911324071",
         "20000003 20000023 20000033 20000047 20000059 20000063 20000069 20000077 20000081 20000093 20000107 "
         "20000147 20000153 20000159 20000161 20000171",
         300001275, 320001446},
        {64, 3, 4, 1234, 20, 0, "112381549946653559 107512210695146523 55314113489879299", "23 29 31 37", 83,
         120},
        {1000, 4, 9, 7, 101, 1, "7958136144137513 6203874529182423 7636987941479203 2199050322281517",
         "149 151 157 163 167 173 179 181 191", 1320, 1511},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct pt_ngram ngram = {rows[i].vocabulary, .size = rows[i].size, .heads = rows[i].heads};
        pt_ngram_set_multipliers(&ngram, rows[i].seed, rows[i].table);
        pt_ngram_set_primes(&ngram, rows[i].base, rows[i].table);
        expect_text(joined(ngram.multipliers, ngram.size), rows[i].multipliers);
        expect_text(joined(ngram.primes, ngram.heads), rows[i].primes);
        expect_count(ngram.offsets[0], 0);
        expect_count(ngram.offsets[ngram.heads - 1], rows[i].last_offset);
        expect_count(ngram.used_rows, rows[i].used_rows);
    }
}

/* 2047 and 1373653 pass for prime to some bases. */
TEST(the_primes_are_those_of_trial_division)
{
    static const uint64_t bases[] = {0, 1600, 1373000, PT_MAX_NGRAM_BASE};
    for (size_t i = 0; i < COUNT(bases); i++) {
        struct pt_ngram ngram = {.heads = PT_MAX_NGRAM_HEADS};
        pt_ngram_set_primes(&ngram, bases[i], 0);
        for (uint64_t number = bases[i], found = 0; found < ngram.heads; number++) {
            uint64_t divisor = 2;
            while (divisor * divisor <= number && number % divisor)
                divisor++;
            if (number > 1 && divisor * divisor > number)
                expect_count(ngram.primes[found++], number);
        }
    }
}

static struct outcome *measure_edited(const char *from, const char *to)
{
    struct inventory it = inventory_of("qwen4_exp");
    edit_config(&it.model, "text_config", from, to);
    return measure_checkpoint(&it.model);
}

TEST(stored_constants_are_witnesses)
{
    static const char *const names[] = {"layer_multipliers", "ngram_heads_vocab_sizes",
                                        "ngram_heads_offsets"};
    for (size_t i = 0; i < COUNT(names); i++) {
        name_row("%s", names[i]);
        struct inventory it = inventory_of("qwen4_exp");
        expect_contains(witnesses_of(measure_checkpoint(&it.model), names[i]), "], stored values=[");
        struct tensor *tensor = find_tensor(&it.model, text(PLE "ple_embedding.%s", names[i]));
        tensor->data[tensor->size - 8] ^= 2;
        struct outcome *outcome = expect_codes(measure_checkpoint(&it.model), "witness-conflict");
        expect_count(outcome->findings.errors, 1);
        expect_finding(outcome, "witness-conflict", names[i], "from config", "from stored values");
        tensor->type = find_type("F64");
        expect_finding(expect_codes(measure_checkpoint(&it.model), "witness-conflict"), "witness-conflict",
                       "is F64");
    }
    expect_finding(
        expect_codes(measure_edited("\"hc_count\"", "\"seed\": 1235, \"hc_count\""), "witness-conflict"),
        "witness-conflict", "layer_multipliers", "[112381549946653559, ");
    expect_follows_rules(measure_edited("_base\": 20", "_base\": 23"));
    expect_count(expect_codes(measure_edited("_base\": 20", "_base\": 24"), "shape-mismatch witness-conflict")
                     ->findings.errors,
                 3);
}

TEST(settings_that_are_refused)
{
    static const char *const rows[][4] = {
        {"eos_token_id\": 5", "eos_token_id\": -1", "bad-config",
         "text_config.eos_token_id is -1, which is outside"},
        {"eos_token_id\": 5", "eos_token_id\": 64", "bad-config",
         "is 64, which is outside the vocabulary, 0 to 63"},
        {"eos_token_id\": 5", "eos_token_id\": 1000000", "bad-config", "eos_token_id is 1000000"},
        {"eos_token_id\": 5", "eos_token_id\": [5, 64]", "bad-config", "eos_token_id has 64"},
        {"eos_token_id\": 5", "eos_token_id\": [-1]", "bad-config", "eos_token_id must be a token id"},
        {"eos_token_id\": 5", "eos_token_id\": null", "bad-config", "eos_token_id is not set"},
        {"eos_token_id\": 5", "eos_token_id\": 0", "", NULL},
        {"eos_token_id\": 5", "eos_token_id\": [63, 5]", "", NULL},
        {"[2]", "[0]", "bad-config", "counts the layers from 1 to 4"},
        {"[2]", "[5]", "bad-config", "counts the layers from 1 to 4"},
        {"[2]", "[3]", "bad-config", "layer 2 is no linear-attention layer"},
        {"[2]", "[2, 2]", "", NULL},
        {"[2]", "[]", "misplaced-tensor", "layer+1 in ple_layer_ids"},
        {"[2]", "[2,2,2,2,2,2,2,2,2,2,2,2,2,2,2,2,2]", "limit-exceeded", "17 layers"},
        {"ple_embed_dim\": 20", "ple_embed_dim\": 22", "bad-config", "22, which the 4 n-gram heads"},
        {"ngram_size\": 3", "ngram_size\": 1", "bad-config", "ngram_size is 1"},
        {"ngram_size\": 3", "ngram_size\": 17", "limit-exceeded", "ngram_size 17"},
        {"heads_per_ngram\": 2", "heads_per_ngram\": 129", "limit-exceeded", "258 heads"},
        {"_base\": 20", "_base\": 2147483649", "limit-exceeded", "ngram_vocab_size_base"},
        {"indexer_kv_heads\": 1", "indexer_kv_heads\": 2", "bad-config", "indexer_kv_heads == 1"},
        {"indexer_budget\": 32", "indexer_budget\": 40", "bad-config", "40%16 == 0"},
        {"indexer_budget\": 32", "indexer_budget\": null", "bad-config", "indexer_budget null"},
        {"indexer_head_dim\": 18", "indexer_head_dim\": 9", "bad-config shape-mismatch", NULL},
        {"indexer_head_dim\": 18", "indexer_head_dim\": 10", "shape-mismatch", NULL},
        {"interval\": 3", "interval\": 0", "bad-config", "full_attention_interval > 0, but 0 > 0"},
        {"interval\": 3", "interval\": 4", "misplaced-tensor missing-tensor", NULL},
        {"hc_count\": 3", "hc_count\": 1", "bad-config witness-conflict", NULL},
        {"mtp_num_hidden_layers\": 1", "mtp_num_hidden_layers\": 2", "witness-conflict", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        struct outcome *outcome = expect_codes(measure_edited(rows[i][0], rows[i][1]), rows[i][2]);
        if (rows[i][3])
            expect_finding(outcome, rows[i][2], rows[i][3]);
    }
}

TEST(full_attention_has_three_spellings)
{
    static const char *const names[] = {"full_attention", "qwen_sparse_attention", "indexed_attention",
                                        "sliding_attention"};
    for (size_t i = 0; i < COUNT(names); i++)
        expect_codes(
            measure_edited("\"full_attention_interval\": 3",
                           text("\"layer_types\": [\"linear_attention\", \"linear_attention\", \"%s\", "
                                "\"linear_attention\"]",
                                names[i])),
            i < 3 ? "" : "bad-config");
}

static int compare_by_name(const void *a, const void *b)
{
    return strcmp(((const struct tensor *)a)->name, ((const struct tensor *)b)->name);
}

static void expect_shard_rows(const struct pt_pack *pack, uint64_t rows)
{
    struct pt_open_model opened;
    struct pt_ngram ngram;
    expect(pt_open_model(&opened, pack));
    expect(!pt_model_ngram(&opened.model, 2, &ngram) && pt_model_ngram(&opened.model, 1, &ngram));
    expect_count(ngram.shard_rows, rows);
    pt_close_model(&opened);
}

/* 11 parts leave a short last one. In the files, shard_10 lies before shard_2. */
TEST(the_shards_are_one_tensor_in_numeric_order)
{
    static const unsigned parts[] = {12, 11, 1, 120};
    const char *id = NULL;
    for (size_t i = 0; i < COUNT(parts); i++) {
        begin_row("%u parts", parts[i]);
        struct inventory it = qwen4_exp_inventory(parts[i]);
        const struct tensor *table = find_tensor(&it.gguf.model, "per_layer_token_embd.weight");
        pt_sort(it.model.tensors, it.model.count, sizeof *it.model.tensors, compare_by_name);
        write_pack("p", &it.model, 40);
        struct outcome *outcome = expect_follows_rules(expect_round_trip("p"));
        expect_count(outcome->pack.tensors.count, it.model.count - parts[i] + 1);
        expect_bytes(values_of(outcome, TABLE "weight"), copy_bytes(table->data, table->size));
        expect_bytes(values_of(measure("round.pack"), TABLE "weight"), copy_bytes(table->data, table->size));
        expect_shard_rows(&measure("round.pack")->pack, (120 + parts[i] - 1) / parts[i]);
        expect_text(content_id(outcome), id ? id : content_id(outcome));
        id = content_id(outcome);
    }
}

TEST(the_listing_gives_each_shard_s_own_range)
{
    struct inventory it = qwen4_exp_inventory(12);
    const struct tensor *table = find_tensor(&it.gguf.model, "per_layer_token_embd.weight");
    pt_sort(it.model.tensors, it.model.count, sizeof *it.model.tensors, compare_by_name);
    write_pack("p", &it.model, 40);
    expect_contains(packtool("measure", "p", "--tensors")->out, " 2400 bytes in 12 ranges");
    const struct command *command = expect_exit(packtool("dump", "p", text("%sweight", TABLE), "--json"), 0);
    for (size_t i = 0; i < 12; i++) {
        struct bytes file =
            read_file(text("p/%s", json_text(command->json, text("tensor.ranges.%zu.file", i))));
        size_t offset = strtoul(json_text(command->json, text("tensor.ranges.%zu.offset", i)), NULL, 10);
        expect_json(command, text("tensor.ranges.%zu.bytes", i), "200");
        expect_bytes(copy_bytes(file.data + offset, 200), copy_bytes(table->data + 200 * i, 200));
    }
}

TEST(a_table_stored_whole_is_the_same_tensor)
{
    struct inventory it = inventory_of("qwen4_exp");
    write_pack("shards", &it.model, 1);
    remove_tensors(&it.model, ".shard_");
    expect_finding(expect_codes(measure_checkpoint(&it.model), "missing-tensor"), "missing-tensor",
                   TABLE "weight");
    append_tensor(&it.model, *find_tensor(&it.gguf.model, "per_layer_token_embd.weight"))->name =
        TABLE "weight";
    expect_follows_rules(measure_checkpoint(&it.model));
    expect_text(content_id(verify("p")), content_id(verify("shards")));
}

TEST(no_shard_may_be_missing_or_odd)
{
    struct inventory it = inventory_of("qwen4_exp");
    find_tensor(&it.model, TABLE "shard_3.weight")->name = TABLE "shard_03.weight";
    remove_tensor(&it.model, TABLE "shard_7.weight");
    remove_tensor(&it.model, TABLE "shard_8.weight");
    struct outcome *outcome = expect_codes(measure_checkpoint(&it.model), "missing-tensor");
    expect_count(outcome->findings.errors, 2);
    expect_finding(outcome, "missing-tensor", "shard_3.weight is missing; ", "0 to 11");
    expect_finding(outcome, "missing-tensor", "shard_7.weight is missing, as is each up to shard_8");

    it = inventory_of("qwen4_exp");
    remove_tensor(&it.model, TABLE "shard_11.weight");
    expect_finding(expect_codes(measure_checkpoint(&it.model), "missing-tensor witness-conflict"),
                   "witness-conflict", "split_ngram_parts", "12 from config, 11 from tensor names");
    add_tensor(&it.model, TABLE "shard_11.weight", "F32", SHAPE(9, 5));
    expect_finding(expect_codes(measure_checkpoint(&it.model), "shape-mismatch"), "shape-mismatch",
                   "[119, 5]", "[ngram.rows, ple_embed_dim/ngram_heads] = [120, 20/4]");
    reshape_tensor(&it.model, TABLE "shard_0.weight", SHAPE(11, 5));
    outcome = expect_codes(measure_checkpoint(&it.model), "shape-mismatch");
    expect_count(outcome->findings.errors, 1);
    expect_finding(outcome, "shape-mismatch", "shard_0.weight is F32 [11, 5]",
                   "shard_1.weight is F32 [10, 5]");

    it = inventory_of("qwen4_exp");
    find_tensor(&it.model, TABLE "shard_4.weight")->type = find_type("I32");
    expect_finding(expect_codes(measure_checkpoint(&it.model), "shape-mismatch"), "shape-mismatch",
                   "shard_4.weight is I32");
    add_tensor(&it.model, TABLE "shard_4096.weight", "F32", SHAPE(10, 5));
    expect_codes(measure_checkpoint(&it.model), "limit-exceeded witness-conflict");
    expect_finding(
        expect_codes(measure_edited("\"split_ngram_parts\": 12,", ""), "missing-tensor witness-conflict"),
        "witness-conflict", "512 from family default");
}

TEST(fp8_shards_share_one_scale)
{
    struct inventory it = inventory_of("qwen4_exp");
    float expected[600];
    remove_tensors(&it.model, ".shard_");
    for (unsigned shard = 0; shard < 12; shard++) {
        /* Codes 0x38 to 0x3F are 1 to 1.875, and each 8 more doubles them. */
        uint8_t *codes =
            add_tensor(&it.model, text(TABLE "shard_%u.weight", shard), "F8_E4M3", SHAPE(10, 5))->data;
        for (unsigned i = 0; i < 50; i++) {
            codes[i] = (uint8_t)(0x38 + shard % 8 + i % 3 * 8);
            expected[shard * 50 + i] = (1 + (float)(shard % 8) / 8) * (float)(1 << i % 3) * 0.375F;
        }
    }
    set_config(&it.model, "quantization_config", "{\"quant_method\": \"fp8\"}");
    struct outcome *outcome = expect_codes(measure_checkpoint(&it.model), "missing-tensor");
    expect_count(outcome->findings.errors, 1);
    expect_finding(outcome, "missing-tensor", TABLE "weight_scale is missing");
    add_tensor(&it.model, TABLE "weight_scale", "BF16", SHAPE(2));
    expect_codes(measure_checkpoint(&it.model), "size-mismatch");
    reshape_tensor(&it.model, TABLE "weight_scale", SHAPE(1));
    memcpy(find_tensor(&it.model, TABLE "weight_scale")->data, (const uint8_t[]){0xC0, 0x3E}, 2);
    remove_tree("p");
    write_pack("p", &it.model, 30);
    expect_bytes(values_of(expect_follows_rules(expect_round_trip("p")), TABLE "weight"),
                 copy_bytes(expected, sizeof expected));
}

static struct outcome *measure_with_list(const char *key, const uint64_t *items, size_t count)
{
    struct inventory it = inventory_of("qwen4_exp");
    set_gguf_list(&it.gguf, text("qwen4exp.%s", key), items, count);
    return measure_gguf(&it.gguf);
}

#define WITH_LIST(key, ...) \
    measure_with_list(key, (const uint64_t[]){__VA_ARGS__}, COUNT(((const uint64_t[]){__VA_ARGS__})))

TEST(gguf_s_constants_must_agree_with_each_other)
{
    struct inventory it = inventory_of("qwen4_exp");
    reshape_tensor(&it.gguf.model, "per_layer_token_embd.weight", SHAPE(128, 5));
    struct outcome *outcome = expect_follows_rules(measure_gguf(&it.gguf));
    expect(pt_pack_find(&outcome->pack, "blk.0.ssm_a"));
    expect_contains(witnesses_of(outcome, "layer_multipliers"), "default seed=[112381549946653559, ");
    expect_contains(
        witnesses_of(expect_follows_rules(WITH_LIST("ple.layer_multipliers", 3, 5, 7)), "layer_multipliers"),
        "default seed=?");
    expect_finding(expect_codes(WITH_LIST("ple.layer_multipliers", 3, 6, 7), "bad-config"), "bad-config",
                   "each is odd");
    expect_finding(expect_codes(WITH_LIST("ple.layer_multipliers", 3, 5, (1ULL << 57) + 1), "bad-config"),
                   "bad-config", "none may pass 144115188075855871");
    expect_finding(expect_codes(WITH_LIST("ple.layer_multipliers", 3, 5), "bad-config"), "bad-config",
                   "ngram_size = 3");
    expect_finding(expect_codes(WITH_LIST("ple.head_vocab_sizes", 23, 29, 31, 35), "witness-conflict"),
                   "witness-conflict", "[23, 29, 31, 37] from consecutive primes");
    expect_finding(expect_codes(WITH_LIST("ple.head_offsets", 0, 23, 83, 52), "witness-conflict"),
                   "witness-conflict", "[0, 23, 52, 83] from running sum");
    expect_finding(expect_codes(WITH_LIST("ple.layers", 2), "bad-config"), "bad-config",
                   "no linear-attention");
    expect_codes(WITH_LIST("ple.layers", 0, 1), "limit-exceeded");
    expect_finding(expect_codes(WITH_LIST("attention.compress_ratios", 0, 0, 16), "bad-config"), "bad-config",
                   "4 layers");
    set_gguf_u32(&it.gguf, "qwen4exp.ssm.inner_size", 49);
    expect_finding(expect_codes(measure_gguf(&it.gguf), "bad-config"), "bad-config",
                   "is 49, but the value heads have 56");
    it = inventory_of("qwen4_exp");
    set_gguf_u32(&it.gguf, "qwen4exp.ple.eos_token_id", 64);
    expect_finding(expect_codes(measure_gguf(&it.gguf), "bad-config"), "bad-config",
                   "qwen4exp.ple.eos_token_id is 64");
}

/* llama.cpp's converter gives a config that transformers saved the default interval, and ratios of 0. */
TEST(gguf_s_ratios_do_not_say_which_layers_are_linear)
{
    struct inventory it = inventory_of("qwen4_exp");
    set_gguf_list(&it.gguf, "qwen4exp.attention.compress_ratios", (const uint64_t[4]){0}, 4);
    expect_follows_rules(measure_gguf(&it.gguf));
    expect_json(packtool("measure", "m.gguf", "--json"), "layer_kinds.1.attention", "full");
    set_gguf_u32(&it.gguf, "qwen4exp.full_attention_interval", 4);
    expect_codes(measure_gguf(&it.gguf), "misplaced-tensor missing-tensor");
    set_gguf_key(&it.gguf,
                 (struct gguf_key){"qwen4exp.attention.recurrent_layers", GGUF_ARRAY, .item_kind = GGUF_BOOL,
                                   .count = 4, .items = (const uint64_t[]){1, 1, 0, 1}});
    expect_follows_rules(measure_gguf(&it.gguf));
    expect_finding(expect_codes(WITH_LIST("attention.compress_ratios", 8, 0, 16, 0), "bad-config"),
                   "bad-config", "has 8 and 16");
}

TEST(gguf_s_merged_matrices)
{
    const struct {
        const char *parts[2], *merged;
        struct shape shape;
    } rows[] = {
        {{"hc_attn_down", "hc_attn_inject"}, "hc_attn_down_inject", SHAPE(16, 72)},
        {{"hc_ffn_down", "hc_ffn_inject"}, "hc_ffn_down_inject", SHAPE(16, 72)},
        {{"attn_qkv", "attn_gate"}, "attn_qkv_gate", SHAPE(140, WIDTH)},
        {{"ssm_alpha", "ssm_beta"}, "ssm_beta_alpha", SHAPE(16, WIDTH)},
        {{"ffn_gate_exps", "ffn_up_exps"}, "ffn_gate_up_exps", SHAPE(EXPERTS, 28, WIDTH)},
    };
    struct inventory it = inventory_of("qwen4_exp");
    for (size_t i = 0; i < COUNT(rows); i++) {
        remove_tensor(&it.gguf.model, text("blk.3.%s.weight", rows[i].parts[0]));
        remove_tensor(&it.gguf.model, text("blk.3.%s.weight", rows[i].parts[1]));
        add_tensor(&it.gguf.model, text("blk.3.%s.weight", rows[i].merged), "F32", rows[i].shape);
    }
    reshape_tensor(&it.gguf.model, "blk.3.hc_ffn_norm.weight", SHAPE(3, WIDTH));
    expect_follows_rules(measure_gguf(&it.gguf));
    reshape_tensor(&it.gguf.model, "blk.3.hc_ffn_norm.weight", SHAPE(WIDTH, 3));
    expect_codes(measure_gguf(&it.gguf), "shape-mismatch");
}

TEST(a_vocabulary_of_none_is_refused)
{
    struct inventory it = qwen4_exp_inventory(1);
    remove_gguf_key(&it.gguf, "qwen4exp.vocab_size");
    remove_tensor(&it.gguf.model, "token_embd.weight");
    add_tensor(&it.gguf.model, "token_embd.weight", "F32", SHAPE(0, WIDTH));
    expect_finding(measure_gguf(&it.gguf), "bad-config", "show 0", "vocab_size");
}

RUN(CASE(the_published_answers), CASE(the_primes_are_those_of_trial_division),
    CASE(stored_constants_are_witnesses), CASE(settings_that_are_refused),
    CASE(full_attention_has_three_spellings), CASE(the_shards_are_one_tensor_in_numeric_order),
    CASE(the_listing_gives_each_shard_s_own_range), CASE(a_table_stored_whole_is_the_same_tensor),
    CASE(no_shard_may_be_missing_or_odd), CASE(fp8_shards_share_one_scale),
    CASE(gguf_s_constants_must_agree_with_each_other), CASE(gguf_s_ratios_do_not_say_which_layers_are_linear),
    CASE(gguf_s_merged_matrices), CASE(a_vocabulary_of_none_is_refused))
