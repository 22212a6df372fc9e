/* An adapter's config and tensors, held against a base: merged, and as a file of its own. */
#include "formats/formats.h"
#include "pipeline/export/adapters.h"
#include "tests/fuzz/entry.h"
#include "tests/support/lora.h"

static void save_both(const struct model *base, const struct lora *lora)
{
    struct bytes seed = {0};
    add_text(&seed, "\n@@ lora/adapter_model.safetensors tensors\n%s", list_tensors(&lora->adapter));
    put_text(&seed, "lora/adapter_config.json", config_text(&lora->adapter));
    add_text(&seed, "\n@@ base/model.safetensors tensors\n%s", list_tensors(base));
    put_text(&seed, "base/config.json", config_text(base));
    save_seed(seed);
}

void write_seeds(void)
{
    struct model base = family_sample("llama");
    struct lora lora = begin_lora(&base);
    set_config(&lora.adapter, "alpha_pattern", quoted("{'.*\\\\.(?:q|k)_proj': 2, 'up_proj': 4}"));
    set_config(&lora.adapter, "target_modules", quoted("['q_proj', 'embed_tokens', 'lm_head']"));
    adapt_layers(&lora, 1, "self_attn.q_proj");
    adapt(&lora, (struct lora_module){"model.embed_tokens", .is_embedding = true});
    save_both(&base, &lora);
    struct shape shape = find_tensor(&base, "lm_head.weight")->shape;
    save_whole(&lora, "lm_head.weight", "lm_head.weight", shape);
    add_tensor(&lora.adapter, PEFT "lm_head.token_adapter.trainable_tokens_delta", "F32",
               SHAPE(2, shape.dims[1]));
    set_config(&lora.adapter, "trainable_token_indices", quoted("{'lm_head': [3, 1]}"));
    set_config(&lora.adapter, "modules_to_save", quoted("['lm_head', 'score']"));
    save_both(&base, &lora);

    base = family_sample("gpt2");
    lora = begin_lora(&base);
    set_config(&lora.adapter, "use_dora", "true");
    adapt(&lora, (struct lora_module){"h.0.attn.c_attn", .inputs_first = true, .is_dora = true});
    adapt(&lora, (struct lora_module){"wte", .is_embedding = true, .is_dora = true});
    save_both(&base, &lora);

    base = family_sample("qwen3_moe");
    lora = begin_lora(&base);
    shape = find_tensor(&base, "model.layers.0.mlp.experts.0.up_proj.weight")->shape;
    uint64_t ranks = 3 * find_tensor(&base, "model.layers.0.mlp.gate.weight")->shape.dims[0];
    add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.experts.lora_A.weight", "F32",
               SHAPE(ranks, shape.dims[1]));
    add_tensor(&lora.adapter, PEFT "model.layers.0.mlp.experts.lora_B.weight", "F32",
               SHAPE(2 * shape.dims[0], ranks));
    set_config(&lora.adapter, "target_parameters", quoted("['experts.gate_up_proj']"));
    set_config(&lora.adapter, "peft_version", quoted("'0.19.1'"));
    save_both(&base, &lora);
}

static bool export_with(struct pt_adapting_request request, const char *format, const char *path)
{
    struct opened *opened = open_pack(request.path);
    struct pt_export_options options = {pt_writer_named(format), .no_tokenizer = true, .model_name = "model",
                                        .path = is_deep() ? path : NULL, .cpu = pt_cpu_best_level()};
    struct pt_adapting adapting = {0};
    struct pt_plan plan = {0};
    const struct pt_pack *pack = pt_begin_adapting(&adapting, &opened->pack, &opened->run, request, &options);
    bool ok = pack && pt_plan_export(&plan, pack, &opened->run, options) &&
              (!options.path || pt_write_export(&plan, &opened->proof));
    pt_plan_free(&plan);
    pt_adapting_free(&adapting);
    if (judge(ok, opened) && options.path) {
        struct opened *exported = open_pack(path);
        insist(exported->ok, "an export is a sound pack", exported);
    }
    return ok;
}

bool run_entry(void)
{
    if (!is_file("pack/base/model.safetensors") || !is_file("pack/lora/adapter_model.safetensors") ||
        !is_small(open_pack("pack/base")) || !is_small(open_pack("pack/lora")))
        return false;
    export_with((struct pt_adapting_request){"pack/lora", .base = "pack/base"}, "gguf", "lora.gguf");
    return export_with((struct pt_adapting_request){"pack/base", .adapter = "pack/lora"}, "safetensors",
                       "merged");
}
