/* DeepSeek-V4's widths by layer, its MTP blocks and its routing tables. */
#include "tests/geometry/inventories.h"

TEST(a_wholly_collapsed_family_is_refused_with_every_fault)
{
    struct inventory it = deepseek_v4_inventory((struct v4_design){.collapsed = true});
    struct outcome *outcomes[] = {measure_checkpoint(&it.model), measure_gguf(&it.gguf)};
    for (size_t i = 0; i < COUNT(outcomes); i++) {
        /* ape, wkv and wgate, of two compressors in two layers. */
        expect_count(expect_codes(outcomes[i], "shape-mismatch")->findings.errors, 12);
        expect_finding(outcomes[i], "shape-mismatch", "layers.1.attn.compressor.wkv.weight",
                       "has shape [22, 24]", "give [44, 24]", "[coff*head_dim, hidden_size] = [2*22, 24]");
        expect_finding(outcomes[i], "shape-mismatch", "layers.3.attn.indexer.compressor.ape",
                       "[ratio, coff*index_head_dim] = [4, 2*10]");
    }
}

TEST(the_widths_that_a_port_gets_wrong)
{
    const struct {
        const char *name;
        struct shape shape;
        const char *rule;
    } rows[] = {
        {"layers.3.attn.compressor.norm.weight", SHAPE(44), "[head_dim] = [22]"},
        {"layers.3.attn.indexer.compressor.norm.weight", SHAPE(20), "[index_head_dim] = [10]"},
        {"layers.3.attn.indexer.compressor.wgate.weight", SHAPE(44, 24), "= [2*10, 24]"},
        {"layers.3.attn.indexer.wq_b.weight", SHAPE(90, 24),
         "[index_n_heads*index_head_dim, q_lora_rank] = [9*10, 18]"},
        {"layers.2.attn.compressor.wkv.weight", SHAPE(44, 24), "= [1*22, 24]"},
    };
    struct inventory all = inventory_of("deepseek_v4");
    for (size_t i = 0; i < COUNT(rows); i++) {
        reshape_tensor(&all.model, rows[i].name, rows[i].shape);
        struct outcome *outcome = expect_codes(measure_checkpoint(&all.model), "shape-mismatch");
        expect_count(outcome->findings.errors, i + 1);
        expect_finding(outcome, "shape-mismatch", rows[i].name, rows[i].rule);
    }
}

TEST(a_layer_may_not_have_another_kind_s_tensors)
{
    static const char *const rows[][2] = {
        {"layers.2.attn.indexer.wq_b.weight", "ratio == indexed_ratio (here 128 == 4)"},
        {"layers.0.attn.compressor.ape", "ratio > 0 (here 0 > 0)"},
        {"mtp.0.attn.compressor.ape", "ratio > 0"},
        {"layers.2.ffn.gate.tid2eid", "mlp_layer_types == 'hash_moe'"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct inventory it = inventory_of("deepseek_v4");
        add_tensor(&it.model, rows[i][0], "F32", SHAPE(64, 2));
        expect_finding(expect_codes(measure_checkpoint(&it.model), "misplaced-tensor"), "misplaced-tensor",
                       rows[i][0], rows[i][1]);
    }
}

#define TYPES(second) \
    "[\"sliding_attention\", \"" second \
    "\", \"heavily_compressed_attention\", \"compressed_sparse_attention\"]"

TEST(settings_that_are_refused)
{
    static const char *const rows[][3] = {
        {"compress_ratios", "[0, 4, 128]", "must be a list with a number for each of the 4 layers"},
        {"compress_ratios", "[0, 4, 64, 4, 0]", "has 64 for layer 2"},
        {"compress_ratios", "[0, 4, -128, 4, 0]", "none negative"},
        {"compress_ratios", "4", "must be a list"},
        {"layer_types", TYPES("sliding_attention"),
         "layer 1 has ratio 4 by compress_ratios, but 0 by layer_types"},
        {"layer_types", TYPES("full_attention"), "\"full_attention\" for layer 1"},
        {"mlp_layer_types", "[\"moe\"]", "each of the 4 layers"},
        {"compress_rates", "{\"heavily_compressed_attention\": 4}", "4 < 4"},
        {"num_key_value_heads", "2", "2 == 1 is false"},
        {"qk_rope_head_dim", "7", "7%2 == 0"},
        {"qk_rope_head_dim", "24", "24 <= 22"},
        {"partial_rotary_factor", "0.5", "qk_rope_head_dim is 8, but partial_rotary_factor gives 11"},
        {"sliding_window", "0", "sliding_window > 0, but 0 > 0"},
        {"dspark_target_layer_ids", "\"all\"", "must be a list"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s = %s", rows[i][0], rows[i][1]);
        struct inventory it = inventory_of("deepseek_v4");
        set_config(&it.model, rows[i][0], rows[i][1]);
        struct outcome *outcome = measure_checkpoint(&it.model);
        expect_finding(expect_codes(outcome, "bad-config"), "bad-config", rows[i][2]);
    }
    struct inventory it = inventory_of("deepseek_v4");
    set_config(&it.model, "o_groups", "7");
    set_config(&it.model, "o_lora_rank", "3");
    expect_finding(expect_codes(measure_checkpoint(&it.model), "bad-config"), "bad-config", "6*22%7 == 0");
    remove_gguf_key(&it.gguf, "deepseek4.attention.compress_ratios");
    expect_finding(expect_codes(measure_gguf(&it.gguf), "bad-config"), "bad-config", "compress_ratios");
}

TEST(a_config_as_transformers_rewrites_it)
{
    struct inventory it = inventory_of("deepseek_v4");
    set_config(&it.model, "layer_types", TYPES("compressed_sparse_attention"));
    expect_follows_rules(measure_checkpoint(&it.model));
    set_config(&it.model, "compress_ratios", NULL);
    set_config(&it.model, "num_hash_layers", NULL);
    expect_codes(measure_checkpoint(&it.model), "missing-tensor");
    set_config(&it.model, "mlp_layer_types", "[\"hash_moe\", \"hash_moe\", \"moe\", \"moe\"]");
    expect_follows_rules(measure_checkpoint(&it.model));
}

TEST(the_ratios_count_the_mtp_blocks)
{
    struct inventory it = deepseek_v4_inventory((struct v4_design){.dspark = true});
    expect_text(witnesses_of(expect_follows_rules(measure_checkpoint(&it.model)), "mtp_blocks"),
                "compress_ratios=3, tensor names=3");
    remove_tensors(&it.model, "mtp.2.");
    expect_finding(expect_codes(measure_checkpoint(&it.model), "missing-tensor witness-conflict"),
                   "witness-conflict", "mtp_blocks", "3 from compress_ratios, 2 from tensor names");
}

TEST(blocks_that_llama_cpp_appends_are_no_layers)
{
    struct inventory it = inventory_of("deepseek_v4");
    set_gguf_u32(&it.gguf, "deepseek4.nextn_predict_layers", 1);
    expect_follows_rules(measure_gguf(&it.gguf));
    set_gguf_u32(&it.gguf, "deepseek4.block_count", 5);
    add_tensor(&it.gguf.model, "blk.4.attn_norm.weight", "F32", SHAPE(WIDTH));
    expect_codes(measure_gguf(&it.gguf), "missing-tensor");
    add_tensor(&it.gguf.model, "blk.4.nextn.eh_proj.weight", "F32", SHAPE(WIDTH, 48));
    expect_count(count_findings(expect_clean(measure_gguf(&it.gguf)), "extra-tensor"), 2);
    for (unsigned layer = 0; layer < 4; layer++) {
        expect_count(count_findings(measure_gguf(&it.gguf), "unknown-family"), 0);
        remove_tensors(&it.gguf.model, text("blk.%u.", layer));
    }
    expect_finding(expect_clean(measure_gguf(&it.gguf)), "unknown-family", "holds only MTP blocks");
}

TEST(a_routing_table_names_only_experts_that_exist)
{
    static const int64_t rows[] = {EXPERTS, -1, (int64_t)1 << 32, EXPERTS - 1};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%" PRId64, rows[i]);
        struct inventory it = inventory_of("deepseek_v4");
        /* The last of token 63's two. The GGUF file shares the data. */
        memcpy(find_tensor(&it.model, "layers.1.ffn.gate.tid2eid")->data + 127 * sizeof *rows, &rows[i],
               sizeof *rows);
        expect_follows_rules(measure_checkpoint(&it.model));
        expect_follows_rules(measure_gguf(&it.gguf));
        const char *codes = rows[i] == EXPERTS - 1 ? "" : "bad-routing";
        expect_codes(verify("m.gguf"), codes);
        struct outcome *outcome = expect_codes(import("p", "m.pack"), codes);
        expect_count(exists("m.pack"), !*codes);
        if (*codes)
            expect_finding(outcome, codes, "layers.1.ffn.gate.tid2eid sends token 63",
                           "n_routed_experts is 11", "1 of its 128 values");
    }
}

TEST(dspark_s_blocks_outlive_the_ratios_that_transformers_drops)
{
    struct inventory it = deepseek_v4_inventory((struct v4_design){.dspark = true});
    set_config(&it.model, "layer_types", TYPES("compressed_sparse_attention"));
    set_config(&it.model, "compress_ratios", NULL);
    set_config(&it.model, "partial_rotary_factor", "0.3636363636");
    expect_text(witnesses_of(expect_follows_rules(measure_checkpoint(&it.model)), "mtp_blocks"),
                "tensor names=3");
    remove_tensors(&it.model, "mtp.2.");
    expect_finding(expect_codes(measure_checkpoint(&it.model), "missing-tensor"), "missing-tensor",
                   "mtp.1.markov_head");
}

RUN(CASE(a_wholly_collapsed_family_is_refused_with_every_fault), CASE(the_widths_that_a_port_gets_wrong),
    CASE(a_layer_may_not_have_another_kind_s_tensors), CASE(settings_that_are_refused),
    CASE(a_config_as_transformers_rewrites_it), CASE(the_ratios_count_the_mtp_blocks),
    CASE(blocks_that_llama_cpp_appends_are_no_layers), CASE(a_routing_table_names_only_experts_that_exist),
    CASE(dspark_s_blocks_outlive_the_ratios_that_transformers_drops))
