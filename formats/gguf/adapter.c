/* The plan of an adapter that llama.cpp applies as it runs. Each matrix of the base's file gets NAME.lora_a
 * and NAME.lora_b, whose product llama.cpp multiplies by adapter.lora.alpha over their rank. */
#include <fnmatch.h>
#include <math.h>

#include "formats/adapter/placing.h"
#include "formats/files/listed_parts.h"
#include "formats/gguf/edits.h"
#include "geometry/layer_context.h"
#include "geometry/matrix_roles.h"

struct writer {
    struct pt_plan *plan;
    const struct pt_adapter *adapter;
    const char *architecture;
};

#define refuse(writer, share, ...) \
    pt_fail_advised((writer)->plan->pack->findings, PT_NOT_EXPORTABLE, PT_MERGE_INSTEAD, NULL, \
                    pt_change_label((share)->change), __VA_ARGS__)

/* llama.cpp loads an adapter for any tensor, and ignores it where the graph multiplies by that directly. */
static bool is_adapted(const char *architecture, const char *name)
{
    /* clang-format off */
    static const char *const usual[] = {
        "token_embd.weight", "output.weight",
        "attn_[qkv].weight", "attn_qkv.weight", "attn_qkv_gate.weight", "attn_gate.weight", "attn_output.weight",
        "ffn_gate.weight", "ffn_up.weight", "ffn_down.weight", "ffn_*_exps.weight", "ffn_*_shexp.weight", "ffn_gate_inp.weight",
        "ssm_in.weight", "ssm_out.weight", "ssm_x.weight", "ssm_dt.weight", "ssm_alpha.weight", "ssm_beta.weight", "ssm_ba.weight",
        "shortconv.*_proj.weight", "inp_gate.weight", "proj.weight", NULL};
    static const char *const exceptions[][2] = {
        {"deepseek*", "output.weight"}, {"deepseek2", "attn_q.weight"}, {"mistral4", "output.weight"}, {"mistral4", "attn_q.weight"},
        {"glm-dsa", "output.weight"}, {"glm5-next", "*output.weight"}, {"glm5-next", "ssm_beta.weight"},
        {"glm5-next", "attn_[qkv].weight"},
        {"gemma4", "ffn_down_exps.weight"}, /* it scales each expert's output before it adds the product */
        {"kimi-linear", "*output.weight"}, {"kimi-linear", "attn_q*"}, {"kimi-linear", "attn_[kv].weight"}, {"kimi-linear", "ssm_beta.weight"}};
    /* clang-format on */
    name = pt_split_layer(name).rest;
    bool is = pt_matches_any(name, usual);
    for (size_t i = 0; i < PT_COUNT(exceptions); i++)
        is &= fnmatch(exceptions[i][0], architecture, 0) != 0 || fnmatch(exceptions[i][1], name, 0) != 0;
    return is;
}

static bool is_table(const struct pt_share *share)
{
    return share->group->role == PT_FOR_EMBEDDING || share->group->role == PT_FOR_HEAD;
}

/* Row by row, within what rounding or quantising the base explains. */
static bool is_like_base(const struct writer *writer, const struct pt_tensor *saved,
                         const struct pt_tensor *own, bool *is_like)
{
    const struct pt_plan *plan = writer->plan;
    double tolerance = pt_is_unquantised(own) ? 0x1p-8 : 0.5;
    uint64_t columns = own->shape.dims[1];
    struct pt_value_reader readers[2] = {pt_value_reader(plan->pack, saved, plan->run->decoders),
                                         pt_value_reader(plan->weights.pack, own, plan->run->decoders)};
    float *values = pt_alloc(plan->pack->findings, 2 * columns, sizeof *values);
    bool ok = values != NULL;
    for (uint64_t first = 0; ok && *is_like && first < own->elements; first += columns) {
        ok = pt_read_values(&readers[0], first, columns, values) &&
             pt_read_values(&readers[1], first, columns, values + columns);
        struct pt_error_sums sums = {0};
        for (uint64_t i = 0; ok && i < columns; i++) {
            sums.error += pow(values[i] - values[columns + i], 2);
            sums.signal += pow(values[i], 2);
        }
        *is_like = sums.error <= tolerance * tolerance * sums.signal + 0x1p-40 * (double)columns;
    }
    pt_value_reader_free(&readers[0]);
    pt_value_reader_free(&readers[1]);
    free(values);
    return ok;
}

/* PEFT saves the base's own table beside a product for it. */
static bool omit_saved(const struct writer *writer, const struct pt_share *share)
{
    static const struct pt_reason unchanged = {"the base has the same values", NULL};
    const struct pt_model *model = &writer->plan->weights.model;
    const struct pt_change *change = share->change;
    bool is_like = is_table(share) && !change->is_own_copy;
    enum pt_tensor_role role =
        is_like && pt_model_has_role(model, share->group->role) ? share->group->role : PT_FOR_EMBEDDING;
    const struct pt_tensor *own =
        is_like ? pt_pack_find(model->pack, pt_model_name_for(model, role, 0).text) : NULL;
    is_like = own && pt_tensor_is_decodable(own) && pt_shape_equal(own->shape, change->saved->shape);
    if (is_like && !is_like_base(writer, change->saved, own, &is_like))
        return false;
    return is_like ? pt_plan_omit(writer->plan, PT_OMITTED_TENSOR, change->saved->name, &unchanged)
                   : pt_fail_advised(writer->plan->pack->findings, PT_NOT_EXPORTABLE, PT_MERGE_INSTEAD, NULL,
                                     change->saved->name,
                                     "replaces a weight of the base, and llama.cpp only adds to those");
}

/* A tied model's file has one table, whose adapter llama.cpp would take for both. */
static bool has_one_table(const struct pt_weights *base)
{
    const struct pt_group *head = pt_family_group(base->family, PT_FOR_HEAD);
    return head && pt_group_form(head, PT_FORM_GGUF) &&
           (base->family->gguf_head == PT_HEAD_NEVER ||
            (!pt_model_has_role(&base->model, PT_FOR_HEAD) && base->family->gguf_head != PT_HEAD_ALWAYS));
}

static bool check_share(const struct writer *writer, const struct pt_share *share)
{
    const struct pt_change *change = share->change;
    if (change->saved && !omit_saved(writer, share))
        return false;
    if (change->new_rows)
        return refuse(writer, share, "replaces rows of the base, and llama.cpp only adds to those");
    if (change->rank && is_table(share) && has_one_table(&writer->plan->weights))
        return refuse(writer, share,
                      "is for one of two tied tables, and llama.cpp cannot adapt a tied table");
    return !change->rank || is_adapted(writer->architecture, share->name) ||
           refuse(writer, share, "is for %s, and llama.cpp applies no adapter rightly to that in %s",
                  share->name, writer->architecture);
}

static bool add_factor(const struct writer *writer, const struct pt_share *share, struct pt_weight weight,
                       char letter, const uint64_t dims[3])
{
    weight.name = pt_arena_format(&writer->plan->arena, "%s.lora_%c", share->name, letter);
    weight.shape = share->shape.rank > 2 ? (struct pt_shape){3, dims} : (struct pt_shape){2, dims + 1};
    return pt_plan_add_weight(writer->plan, &weight) != NULL;
}

/* The embedding is looked up by rows, so its A is the left factor, and its B the transpose of the right. */
static bool add_pair(const struct writer *writer, const struct pt_share *first, const struct pt_share *end)
{
    bool ok = true;
    for (const struct pt_share *share = first; share < end; share++)
        ok &= (share > first && share->change == share[-1].change) || check_share(writer, share);
    bool is_embedding = first->group->role == PT_FOR_EMBEDDING;
    struct pt_factors factors;
    if (!ok || !pt_join_factors(&factors, first, end,
                                (struct pt_factor_request){(float)writer->adapter->alpha, is_embedding},
                                &writer->plan->arena))
        return false;
    uint64_t left[] = {factors.matrices, factors.rows, factors.rank};
    uint64_t right[] = {factors.matrices, factors.rank, factors.columns};
    uint64_t turned[] = {factors.matrices, factors.columns, factors.rank};
    return factors.rank == 0 || (is_embedding ? add_factor(writer, first, factors.left, 'a', left) &&
                                                    add_factor(writer, first, factors.right, 'b', turned)
                                              : add_factor(writer, first, factors.right, 'a', right) &&
                                                    add_factor(writer, first, factors.left, 'b', left));
}

static bool add_targets(struct pt_plan *plan, const char *architecture)
{
    struct writer writer = {plan, plan->options.adapter, architecture};
    struct pt_findings *findings = plan->pack->findings;
    if (plan->weights.family->is_supplied)
        pt_report_advised(findings, PT_IGNORED_SETTING, PT_MERGE_INSTEAD, NULL, NULL,
                          "llama.cpp ignores an adapter for some matrices, and packtool knows which only for "
                          "its own families");
    if (cJSON_IsTrue(pt_json_member(writer.adapter->config, "use_dora")))
        return pt_fail_advised(findings, PT_NOT_EXPORTABLE, PT_MERGE_INSTEAD, PT_ADAPTER_CONFIG, NULL,
                               "sets use_dora, and llama.cpp has no place for DoRA's magnitudes");
    pt_shares shares = {0};
    bool is_placed = pt_place_changes(&shares, writer.adapter, &plan->weights, true);
    bool ok = is_placed;
    for (const struct pt_share *first = shares.items, *end = NULL;
         is_placed && first && first < shares.items + shares.count; first = end) {
        end = pt_end_of_tensor(first, &shares);
        ok &= add_pair(&writer, first, end);
    }
    free(shares.items);
    return ok && pt_findings_ok(findings) &&
           (plan->targets.count > 0 ||
            pt_fail_advised(findings, PT_NOT_EXPORTABLE, PT_MERGE_INSTEAD, NULL, NULL,
                            "the adapter has nothing that llama.cpp would apply"));
}

static const char *option_without_use(const struct pt_export_options *options)
{
    return pt_may_search(options) || options->override_count || options->imatrix ? "quantising below q8_0"
           : options->split_size                                                 ? "--split-size"
           : options->tokenizer || options->pre                                  ? "a tokenizer"
           : options->chat_template                                              ? "a chat template"
           : options->pooling != PT_POOLING_NONE                                 ? "--pooling"
                                                                                 : NULL;
}

/* A trainer may have changed the chat template, and llama.cpp takes the base's. */
static bool omit_tokenizer(struct pt_plan *plan)
{
    static const struct pt_reason reason = {"llama.cpp takes the base's tokenizer and chat template",
                                            "the adapter's tokenizer"};
    const struct pt_file *const *sides = pt_list_sides(plan->pack, &plan->arena);
    bool ok = sides != NULL;
    for (; ok && *sides; sides++)
        ok = !pt_is_of_tokenizer(pt_companion_kind((*sides)->name)) ||
             pt_plan_omit(plan, PT_OMITTED_FILE, (*sides)->name, &reason);
    return ok;
}

bool pt_plan_gguf_adapter(struct pt_plan *plan, const char *architecture, struct pt_gguf_keys *keys)
{
    const char *option = option_without_use(&plan->options);
    if (option)
        return pt_fail_advised(plan->pack->findings, PT_USAGE, PT_MERGE_INSTEAD, NULL, NULL,
                               "an adapter's file has no use for %s", option);
    pt_gguf_put_string(keys, "general.architecture", architecture);
    pt_gguf_put_string(keys, "general.type", "adapter");
    pt_gguf_put_string(keys, "general.name", plan->options.model_name);
    pt_put_card_keys(plan, keys);
    pt_gguf_put_string(keys, "adapter.type", "lora");
    pt_gguf_put_number(keys, "adapter.lora.alpha", PT_GGUF_F32, plan->options.adapter->alpha);
    if (pt_has_side(plan->pack, PT_MODULES_FILE))
        pt_report_advised(plan->pack->findings, PT_DROPPED_FILE, PT_MERGE_INSTEAD, PT_MODULES_FILE, NULL,
                          "says how the adapted model pools, and llama.cpp takes that from the base's file");
    return add_targets(plan, architecture) && omit_tokenizer(plan);
}
