/* The families with experts, fused projections or submodels: every rule, from safetensors and from GGUF. */
#include "tests/geometry/inventories.h"
#include "tests/support/command.h"

static struct model copy_of(const struct model *model)
{
    struct model copy = *model;
    copy.tensors = (struct tensor *)copy_bytes(model->tensors, model->count * sizeof *model->tensors).data;
    copy.capacity = copy.count;
    /* Holes are quicker to write, and measure reads only integers. */
    copy.hollow = true;
    for (size_t i = 0; i < copy.count; i++)
        copy.tensors[i].data = pt_equal(copy.tensors[i].type->name, "F32") ? NULL : copy.tensors[i].data;
    return copy;
}

/* The first and the last expert stand for all, and layer 3 is of no new kind. The shards of a table have
 * tests of their own. */
static bool is_worth_breaking(const char *name)
{
    const char *number = strstr(name, ".experts.");
    return !strstr(name, ".shard_") && !strstr(name, "layers.3.") &&
           (!number || number[9] < '1' || number[9] > '9' || strncmp(number + 9, "10.", 3) == 0);
}

static void expect_one_error(struct outcome *outcome, const char *code, const char *name)
{
    /* Some tensors are also witnesses of a dimension. */
    expect_codes(outcome,
                 count_findings(outcome, "witness-conflict") ? text("%s witness-conflict", code) : code);
    expect_count(count_findings(outcome, code), 1);
    expect_finding(outcome, code, name);
}

static void break_each_rule(const struct model *whole)
{
    expect_follows_rules(measure_checkpoint(whole));
    for (const struct tensor *tensor = whole->tensors; tensor < whole->tensors + whole->count; tensor++) {
        const void *mark = scratch_mark();
        /* An MTP block need not repeat the embedding and the head. */
        bool is_optional =
            strstr(tensor->name, "4.embed_tokens.") || strstr(tensor->name, "shared_head.head.");
        for (unsigned axis = 0; is_worth_breaking(tensor->name) && axis < tensor->shape.rank + !is_optional;
             axis++) {
            name_row("%s, axis %u", tensor->name, axis);
            struct model model = copy_of(whole);
            struct shape shape = tensor->shape;
            shape.dims[axis]++;
            /* The last turn takes the tensor away. */
            if (axis < shape.rank)
                reshape_tensor(&model, tensor->name, shape);
            else
                remove_tensor(&model, tensor->name);
            expect_one_error(measure_checkpoint(&model),
                             axis < shape.rank ? "shape-mismatch" : "missing-tensor",
                             text("tensor %s ", tensor->name));
        }
        scratch_release(mark);
    }
}

TEST(each_rule_broken_alone_is_caught)
{
    for (const char *const *family = inventory_families; *family; family++) {
        const void *mark = scratch_mark();
        name_row("%s", *family);
        struct inventory it = inventory_of(*family);
        expect_text(measure_checkpoint(&it.model)->pack.family, *family);
        break_each_rule(&it.model);
        scratch_release(mark);
    }
    struct inventory dspark = deepseek_v4_inventory((struct v4_design){.dspark = true});
    break_each_rule(&dspark.model);
}

TEST(all_rules_broken_together_are_each_reported)
{
    for (const char *const *family = inventory_families; *family; family++) {
        begin_row("%s", *family);
        struct inventory it = inventory_of(*family);
        struct model model = copy_of(&it.model);
        size_t counts[2] = {0};
        for (size_t i = 0; i < it.model.count; i++) {
            const struct tensor *tensor = &it.model.tensors[i];
            struct shape shape = tensor->shape;
            shape.dims[0]++;
            if (!is_worth_breaking(tensor->name))
                continue;
            if (i % 5 == 4)
                remove_tensor(&model, tensor->name);
            else
                reshape_tensor(&model, tensor->name, shape);
            counts[i % 5 == 4]++;
        }
        struct outcome *outcome = measure_checkpoint(&model);
        expect_count(count_findings(outcome, "shape-mismatch"), counts[0]);
        expect_count(count_findings(outcome, "missing-tensor"), counts[1]);
    }
}

TEST(a_bad_setting_hides_no_bad_shape)
{
    struct inventory it = inventory_of("qwen4_exp");
    edit_config(&it.model, "text_config", "eos_token_id\": 5", "eos_token_id\": 64");
    edit_config(&it.model, "text_config", "indexer_budget\": 32", "indexer_budget\": 40");
    reshape_tensor(&it.model, PLE "norm_key.weight", SHAPE(WIDTH));
    expect_count(expect_codes(measure_checkpoint(&it.model), "bad-config shape-mismatch")->findings.errors,
                 3);

    it = inventory_of("deepseek_v4");
    set_config(&it.model, "num_key_value_heads", "2");
    set_config(&it.model, "qk_rope_head_dim", "7");
    reshape_tensor(&it.model, "layers.1.attn.compressor.ape", SHAPE(4, 22));
    expect_count(expect_codes(measure_checkpoint(&it.model), "bad-config shape-mismatch")->findings.errors,
                 3);
}

TEST(every_family_makes_the_round_trip)
{
    for (const char *const *family = inventory_families; *family; family++) {
        begin_row("%s", *family);
        struct inventory it = inventory_of(*family);
        write_pack("p", &it.model, 3);
        expect_follows_rules(expect_round_trip("p"));
        expect_follows_rules(verify("round.pack"));
    }
    struct inventory it = inventory_of("qwen4_exp");
    write_gguf("m.gguf", &it.gguf);
    expect_follows_rules(expect_round_trip("m.gguf"));
}

static void break_in_gguf(const struct gguf *whole, const struct tensor *tensor, unsigned axis)
{
    name_row("%s, axis %u", tensor->name, axis);
    struct gguf gguf = *whole;
    gguf.model = copy_of(&whole->model);
    struct shape shape = tensor->shape;
    /* A table may have rows to spare. */
    shape.dims[axis] += strstr(tensor->name, "per_layer") ? UINT64_MAX : 1;
    if (axis < shape.rank)
        reshape_tensor(&gguf.model, tensor->name, shape);
    else
        remove_tensor(&gguf.model, tensor->name);
    struct outcome *outcome = measure_gguf(&gguf);
    bool is_cut_up = strstr(tensor->name, "_exps");
    if (is_cut_up && axis == 0)
        expect_finding(expect_codes(outcome, "witness-conflict"), "witness-conflict",
                       "12 from stacked experts");
    else if (is_cut_up && axis < shape.rank)
        expect_count(count_findings(outcome, "shape-mismatch"), EXPERTS);
    else
        expect_one_error(outcome, axis < shape.rank ? "shape-mismatch" : "missing-tensor", tensor->name);
}

TEST(each_rule_broken_alone_is_caught_in_gguf)
{
    for (const char *const *family = inventory_families; *family; family++) {
        name_row("%s", *family);
        struct inventory it = inventory_of(*family);
        if (!it.architecture)
            continue;
        expect_text(expect_follows_rules(measure_gguf(&it.gguf))->pack.family, *family);
        for (size_t i = 0; i < it.gguf.model.count; i++) {
            const struct tensor *tensor = &it.gguf.model.tensors[i];
            const void *mark = scratch_mark();
            /* Without its head, a file is tied. */
            for (unsigned axis = 0; axis < tensor->shape.rank + !pt_equal(tensor->name, "output.weight");
                 axis++)
                break_in_gguf(&it.gguf, tensor, axis);
            scratch_release(mark);
        }
    }
}

static void expect_same_values(const struct model *model, const struct outcome *outcome)
{
    size_t compared = 0;
    for (const struct tensor *tensor = model->tensors; tensor < model->tensors + model->count; tensor++) {
        if (pt_after_prefix(tensor->name, "mtp."))
            continue;
        const struct pt_tensor *found = pt_pack_find(&outcome->pack, tensor->name);
        expect(found &&
               pt_shape_equal(found->shape, (struct pt_shape){tensor->shape.rank, tensor->shape.dims}));
        if (!pt_ends_with(tensor->name, "tid2eid"))
            expect_bytes(values_of(outcome, tensor->name), copy_bytes(tensor->data, tensor->size));
        compared++;
    }
    expect_count(outcome->pack.tensors.count, compared);
}

TEST(gguf_gives_the_checkpoint_s_names_and_values)
{
    for (const char *const *family = inventory_families; *family; family++) {
        begin_row("%s", *family);
        struct inventory it = inventory_of(*family);
        if (!it.architecture || pt_equal(*family, "qwen4_exp"))
            continue;
        write_gguf("m.gguf", &it.gguf);
        struct outcome *imported = expect_clean(expect_round_trip("m.gguf"));
        expect_count(imported->pack.stored_tensor_count, it.gguf.model.count);
        expect_same_values(&it.model, imported);
        expect_same_values(&it.model, measure("round.pack"));
        if (pt_equal(*family, "deepseek_v4"))
            remove_tensors(&it.model, "mtp.");
        write_pack("p", &it.model, 2);
        /* Only a pending transform parts the ids. */
        expect_count(pt_equal(content_id(verify("p")), content_id(imported)), !strstr(*family, "gemma"));
    }
}

TEST(gemma_s_added_one_is_pending_and_never_under_the_canonical_name)
{
    struct inventory it = inventory_of("gemma3_text");
    write_gguf("m.gguf", &it.gguf);
    struct outcome *outcome = expect_clean(import("m.gguf", "m.pack"));
    for (size_t i = 0; i < outcome->pack.tensors.count; i++) {
        const struct pt_tensor *tensor = &outcome->pack.tensors.items[i];
        expect_count(tensor->plus_one, tensor->shape.rank == 1);
    }
    const char *header = (const char *)read_file("m.pack").data + 8;
    expect_contains(header, "\"model.norm.weight.packtool.elements\"");
    expect_lacks(header, "norm.weight\"");

    /* The same bytes as a checkpoint's own are other weights. */
    for (size_t i = 0; i < it.model.count; i++)
        it.model.tensors[i].data = it.gguf.model.tensors[i].data;
    write_pack("p", &it.model, 1);
    expect(!pt_equal(content_id(verify("p")), content_id(outcome)));
}

static void split_stack(struct model *model, const char *layer, const char *projection)
{
    const struct tensor stack = *find_tensor(model, text("%s.%s_exps.weight", layer, projection));
    remove_tensor(model, stack.name);
    for (unsigned expert = 0; expert < EXPERTS; expert++)
        append_tensor(model,
                      (struct tensor){text("%s.%s.%u.weight", layer, projection, expert), stack.type,
                                      SHAPE(stack.shape.dims[1], stack.shape.dims[2]),
                                      stack.data + expert * stack.size / EXPERTS, stack.size / EXPERTS});
}

TEST(gguf_s_other_ways_to_store_experts)
{
    struct inventory it = inventory_of("mixtral");
    split_stack(&it.gguf.model, "blk.1", "ffn_gate");
    split_stack(&it.gguf.model, "blk.1", "ffn_down");

    const struct tensor halves[] = {*find_tensor(&it.gguf.model, "blk.3.ffn_gate_exps.weight"),
                                    *find_tensor(&it.gguf.model, "blk.3.ffn_up_exps.weight")};
    struct bytes fused = {0};
    for (unsigned i = 0; i < 2 * EXPERTS; i++)
        add_bytes(&fused, halves[i % 2].data + i / 2 * halves->size / EXPERTS, halves->size / EXPERTS);
    remove_tensor(&it.gguf.model, halves[0].name);
    remove_tensor(&it.gguf.model, halves[1].name);
    add_tensor(&it.gguf.model, "blk.3.ffn_gate_up_exps.weight", "F32", SHAPE(EXPERTS, 88, WIDTH))->data =
        fused.data;
    it.gguf.big_endian = true;
    expect_same_values(&it.model, expect_follows_rules(measure_gguf(&it.gguf)));
}

TEST(a_stack_that_is_short_or_no_stack)
{
    struct inventory it = inventory_of("mixtral");
    reshape_tensor(&it.gguf.model, "blk.2.ffn_up_exps.weight", SHAPE(8, 44, WIDTH));
    expect_finding(expect_codes(measure_gguf(&it.gguf), "missing-tensor"), "missing-tensor",
                   "experts.8.w3.weight (blk.2.ffn_up_exps.weight)", "up to number 10");
    reshape_tensor(&it.gguf.model, "blk.2.ffn_up_exps.weight", SHAPE(2, EXPERTS, 44, WIDTH));
    expect_finding(expect_codes(measure_gguf(&it.gguf), "missing-tensor shape-mismatch"), "shape-mismatch",
                   "[2, 11, 44, 24]");
}

TEST(experts_in_a_dense_architecture_have_no_rules)
{
    struct inventory it = inventory_of("phi3");
    set_gguf_u32(&it.gguf, "phi3.expert_count", 8);
    expect_finding(expect_clean(measure_gguf(&it.gguf)), "unknown-family", "mixture of experts");
}

TEST(a_layer_keeps_to_one_form_of_its_experts)
{
    struct inventory it = inventory_of("qwen3_moe");
    struct model mixed = copy_of(&it.model);
    remove_tensors(&it.model, "layers.1.mlp.experts.");
    remove_tensors(&it.model, "layers.3.mlp.experts.");
    add_tensor(&it.model, "model.layers.1.mlp.experts.gate_up_proj", "F32", SHAPE(EXPERTS, 28, WIDTH));
    add_tensor(&it.model, "model.layers.1.mlp.experts.down_proj", "F32", SHAPE(EXPERTS, WIDTH, 14));
    add_tensor(&it.model, "model.layers.3.mlp.switch_mlp.gate_proj.weight", "F32", SHAPE(EXPERTS, 14, WIDTH));
    add_tensor(&it.model, "model.layers.3.mlp.switch_mlp.up_proj.weight", "F32", SHAPE(EXPERTS, 14, WIDTH));
    add_tensor(&it.model, "model.layers.3.mlp.switch_mlp.down_proj.weight", "F32", SHAPE(EXPERTS, WIDTH, 14));
    expect_follows_rules(measure_checkpoint(&it.model));
    reshape_tensor(&it.model, "model.layers.1.mlp.experts.gate_up_proj", SHAPE(EXPERTS, WIDTH, 28));
    expect_finding(expect_codes(measure_checkpoint(&it.model), "shape-mismatch"), "shape-mismatch",
                   "[11, 14+14, 24]");

    add_tensor(&mixed, "model.layers.1.mlp.experts.down_proj", "F32", SHAPE(EXPERTS, WIDTH, 14));
    expect_finding(expect_codes(measure_checkpoint(&mixed), "misplaced-tensor"), "misplaced-tensor",
                   "layers.1.mlp.experts.down_proj is stored", "layers.1.mlp.experts.0.gate_proj.weight");
}

TEST(phi3_may_hold_its_projections_apart)
{
    struct inventory it = inventory_of("phi3");
    add_tensor(&it.model, "model.layers.0.self_attn.q_proj.weight", "F32", SHAPE(60, WIDTH));
    expect_codes(measure_checkpoint(&it.model), "misplaced-tensor");
    remove_tensor(&it.model, "model.layers.0.self_attn.qkv_proj.weight");
    expect_count(count_findings(measure_checkpoint(&it.model), "missing-tensor"), 2);
    add_tensor(&it.model, "model.layers.0.self_attn.k_proj.weight", "F32", SHAPE(20, WIDTH));
    add_tensor(&it.model, "model.layers.0.self_attn.v_proj.weight", "F32", SHAPE(20, WIDTH));
    remove_tensor(&it.model, "model.layers.2.mlp.gate_up_proj.weight");
    add_tensor(&it.model, "model.layers.2.mlp.gate_proj.weight", "F32", SHAPE(44, WIDTH));
    add_tensor(&it.model, "model.layers.2.mlp.up_proj.weight", "F32", SHAPE(44, WIDTH));
    expect_follows_rules(measure_checkpoint(&it.model));
}

TEST(settings_that_are_refused_or_change_the_rules)
{
    static const char *const rows[][5] = {
        {"qwen3_moe", "mlp_only_layers", "[]", "missing-tensor", "where has_experts (here true)"},
        {"qwen3_moe", "mlp_only_layers", "[-2]", "bad-config", "none negative"},
        {"qwen3_moe", "decoder_sparse_step", "2", "missing-tensor", "layers.0.mlp.up_proj"},
        {"qwen3_moe", "decoder_sparse_step", "0", "bad-config", "at least 1"},
        {"qwen3_moe", "num_local_experts", "12", "witness-conflict", "12 from num_local_experts"},
        {"qwen3_moe", "num_experts_per_tok", "12", "bad-config", "from 1 to the number of experts, 11"},
        {"qwen3_moe", "num_experts_per_tok", "11", "", NULL},
        {"qwen3_moe", "num_experts", "65537", "limit-exceeded witness-conflict", NULL},
        {"qwen2_moe", "qkv_bias", "\"yes\"", "bad-config", "true or false"},
        {"mixtral", "num_local_experts", "10", "shape-mismatch witness-conflict", NULL},
        {"deepseek_v3", "first_k_dense_replace", "3", "missing-tensor", "(here !(2 >= 3))"},
        {"deepseek_v3", "q_lora_rank", "null", "missing-tensor witness-conflict", NULL},
        {"deepseek_v3", "num_nextn_predict_layers", "0", "witness-conflict",
         "0 from config, 1 from tensor names"},
        {"deepseek_v3", "num_nextn_predict_layers", "4097", "witness-conflict", NULL},
        {"gemma3", "vision_config", "{\"patch_size\": \"7\"}", "bad-config missing-tensor shape-mismatch",
         "vision_config.patch_size"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s: %s = %s", rows[i][0], rows[i][1], rows[i][2]);
        struct inventory it = inventory_of(rows[i][0]);
        set_config(&it.model, rows[i][1], rows[i][2]);
        struct outcome *outcome = expect_codes(measure_checkpoint(&it.model), rows[i][3]);
        if (rows[i][4])
            expect_finding(outcome, text("%.*s", (int)strcspn(rows[i][3], " "), rows[i][3]), rows[i][4]);
    }
}

TEST(a_submodel_is_whole_or_absent)
{
    static const char *const rows[][2] = {{"deepseek_v3", "layers.4."}, {"deepseek_v4", "mtp."},
                                          {"qwen4_exp", "mtp."},        {"qwen4_exp", ".visual."},
                                          {"gemma3", "vision_tower."},  {"gemma3", "multi_modal"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s without %s", rows[i][0], rows[i][1]);
        struct inventory it = inventory_of(rows[i][0]);
        remove_tensors(&it.model, rows[i][1]);
        expect_follows_rules(measure_checkpoint(&it.model));
    }
}

TEST(mlx_has_a_convolution_s_channels_last)
{
    struct inventory it = inventory_of("qwen4_exp");
    reshape_tensor(&it.model, "model.visual.patch_embed.proj.weight", SHAPE(9, 2, 7, 7, 3));
    reshape_tensor(&it.model, PLE "conv1d.weight", SHAPE(72, 15, 1));
    expect_count(count_findings(expect_clean(measure_checkpoint(&it.model)), "foreign-layout"), 2);
    reshape_tensor(&it.model, "mtp.layers.0.mlp.experts.down_proj", SHAPE(EXPERTS, EXPERT_WIDTH, WIDTH));
    expect_codes(measure_checkpoint(&it.model), "shape-mismatch");
}

TEST(waived_rules_are_recorded_in_the_container)
{
    struct inventory it = inventory_of("deepseek_v4");
    reshape_tensor(&it.model, "layers.1.attn.compressor.ape", SHAPE(4, 22));
    write_pack("p", &it.model, 1);
    expect_contains(expect_exit(packtool("import", "p", "-o", "m.pack"), 1)->err, "--no-family-rules");
    expect_exit(packtool("import", "p", "-o", "m.pack", "--no-family-rules", "--strict"), 0);
    struct outcome *outcome = expect_clean(verify("m.pack"));
    expect(outcome->pack.rules_waived && !outcome->pack.family_rules);
    expect_text(notes_of(outcome), "rules-waived");
    expect_clean(import("m.pack", "again.pack"));
    expect_same_files("again.pack", "m.pack");

    /* The option does not rewrite what a container says of its import. */
    it = inventory_of("mixtral");
    write_gguf("m.gguf", &it.gguf);
    expect_clean(import("m.gguf", "checked.pack"));
    expect_json(expect_exit(packtool("measure", "checked.pack", "--no-family-rules", "--json"), 0),
                "findings", "[]");
    struct command *waived =
        expect_exit(packtool("measure", "m.gguf", "--no-family-rules", "--tensors", "--json"), 0);
    expect_json(waived, "tensors.0.name", "token_embd.weight");
    expect_json(waived, "findings.0.code", "rules-waived");
}

TEST(gemma3_may_list_one_token_that_has_no_row)
{
    static const struct {
        const char *family;
        uint64_t more;
        const char *codes;
    } rows[] = {{"gemma3_text", 0, ""},
                {"gemma3_text", 1, "nonstandard-gguf"},
                {"gemma3_text", 2, "shape-mismatch witness-conflict"},
                {"gemma2", 1, "shape-mismatch witness-conflict"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s with %" PRIu64 " more", rows[i].family, rows[i].more);
        struct inventory it = inventory_of(rows[i].family);
        remove_gguf_key(&it.gguf, text("%s.vocab_size", it.architecture));
        set_gguf_key(&it.gguf,
                     (struct gguf_key){"tokenizer.ggml.tokens", GGUF_ARRAY, .string = "t",
                                       .item_kind = GGUF_STRING, .count = VOCABULARY + rows[i].more});
        expect_codes(measure_gguf(&it.gguf), rows[i].codes);
    }
}

TEST(a_norm_of_zeros_is_suspect_unless_one_is_added_to_it)
{
    static const char *const rows[][2] = {{"phi3", "all-zero"}, {"gemma2", ""}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        struct inventory it = inventory_of(rows[i][0]);
        struct tensor *norm = find_tensor(&it.model, "model.norm.weight");
        memset(norm->data, 0, norm->size);
        write_pack("p", &it.model, 1);
        expect_codes(verify("p"), rows[i][1]);
    }
}

RUN(CASE(each_rule_broken_alone_is_caught), CASE(all_rules_broken_together_are_each_reported),
    CASE(a_bad_setting_hides_no_bad_shape), CASE(every_family_makes_the_round_trip),
    CASE(each_rule_broken_alone_is_caught_in_gguf), CASE(gguf_gives_the_checkpoint_s_names_and_values),
    CASE(gemma_s_added_one_is_pending_and_never_under_the_canonical_name),
    CASE(gguf_s_other_ways_to_store_experts), CASE(a_stack_that_is_short_or_no_stack),
    CASE(experts_in_a_dense_architecture_have_no_rules), CASE(a_layer_keeps_to_one_form_of_its_experts),
    CASE(phi3_may_hold_its_projections_apart), CASE(settings_that_are_refused_or_change_the_rules),
    CASE(a_submodel_is_whole_or_absent), CASE(mlx_has_a_convolution_s_channels_last),
    CASE(waived_rules_are_recorded_in_the_container), CASE(gemma3_may_list_one_token_that_has_no_row),
    CASE(a_norm_of_zeros_is_suspect_unless_one_is_added_to_it))
