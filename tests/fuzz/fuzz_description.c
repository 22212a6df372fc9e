/* A user's description, and a pack to apply it to. */
#include "geometry/description/catalogue.h"
#include "tests/fuzz/entry.h"

#define DESCRIPTION "family.json"

static void save_with(const char *description, const struct model *model)
{
    struct bytes seed = {0};
    put_text(&seed, DESCRIPTION, description);
    put_model(&seed, model);
    save_seed(seed);
}

/* It has every kind of move. */
static void save_moves(void)
{
    static const char tensors[] =
        "model.embed_tokens.weight F32 5 8\nmodel.layers.0.a.weight F32 12 8\nmodel.layers.0.b F32 3 8 4\n"
        "model.layers.0.c F32 8 1 3\nmodel.layers.0.e.0.weight BF16 2 8\nmodel.layers.0.e.1.weight BF16 2 8\n"
        "model.layers.0.n F32 8\nmodel.layers.0.p.weight F16 7 8\n";
    struct model model = parse_tensors(text("%s", tensors));
    set_config(&model, "model_type", "\"toy\"");
    set_config(&model, "hidden_size", "8");
    set_config(&model, "vocab_size", "5");
    set_config(&model, "num_hidden_layers", "1");
    set_config(&model, "tie_word_embeddings", "true");
    save_with(
        quoted(
            "{'model_type': 'toy', 'class': 'ToyForCausalLM', 'gguf': 'toy', 'use': ['base'],\n"
            "'settings': {'n': {'size': true, 'default': 2, 'key': 'n'}, 'gain': {'default': 0.5, 'key': "
            "'gain:f32'}},\n"
            "'keys': {'each:u32[]': 'layer % 2 ? n : sum(layer)'}, 'require': {'n > 1': 'it is {n}'},\n"
            "'layer': {'own': [\n"
            "{'hf': {'a.weight': 'n*(q:4 + v:2), H'}, 'gguf': {'q.weight': 'q:n*pairs(4), H', 'v.weight': "
            "'v:2*n, H'}},\n"
            "['b', 'b.weight', '3, H, n*(g:1 + u:1)', '3, g:n + u:n, H', {'times': {'g': 'gain'}}],\n"
            "['c', 'c', 'H, 1, 3', 'H, reversed(3)'], ['e.{n}.weight', 'e.weight', '2, H', 'n, 2, H'],\n"
            "['n', 'n', 'H', {'value': '+1', 'when': 'n == 2'}], [null, 'made', 'n', {'holds': 'index'}],\n"
            "['p.weight', 'p.weight', 's:2 + r:V, H', 'r:V, H', {'unused': ['s']}]]}}\n"),
        &model);
}

void write_seeds(void)
{
    save_moves();
    for (const char *const *family = sample_families; *family; family++) {
        struct model model = family_sample(*family);
        set_config(&model, "norm_topk_prob", pt_equal(*family, "qwen3_moe") ? "true" : NULL);
        write_pack("pack", &model, 1);
        const struct pt_family *rules = open_pack("pack")->pack.rules;
        if (pt_converts(rules))
            save_with(rules->sources->text, &model);
    }
}

static struct opened *convert(struct opened *opened, struct pt_open_options options, bool to_gguf,
                              const char *path)
{
    struct opened *exported = export_pack(opened, to_gguf, path) ? open_pack_with(path, options) : NULL;
    return exported && is_small(exported) ? exported : NULL;
}

bool run_entry(void)
{
    opening_policy.allowed[PT_UNLOADABLE] = true; /* a Gemma of one layer has no global one */
    if (!is_file("pack/" DESCRIPTION))
        return false;
    move_file("pack/" DESCRIPTION, DESCRIPTION);
    struct opened *reading = start_opening();
    struct pt_open_options options = {.descriptions = pt_read_description(DESCRIPTION, &reading->pack.arena)};
    if (!judge(options.descriptions != NULL, reading))
        return false;
    struct opened *opened = open_pack_with("pack", options);
    if (!is_small(opened))
        return false;
    if (!goes_deep(opened))
        return export_pack(opened, true, NULL);
    struct opened *there = convert(opened, options, true, "there");
    return there && convert(there, options, false, "back") &&
           import_and_restore(open_pack_with("there", options));
}
