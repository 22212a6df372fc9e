/* Export's planning: a config to GGUF's keys, and keys to a config. What is written must read back. */
#include "tests/fuzz/entry.h"

static const char *const settings[][3] = {
    {"llama", "rope_scaling",
     "{'rope_type':'llama3','factor':8,'low_freq_factor':1,'high_freq_factor':4,"
     "'original_max_position_embeddings':64}"},
    {"mistral", "rope_parameters", "{'rope_type':'linear','factor':2,'rope_theta':500000}"},
    {"qwen3", "rope_scaling",
     "{'type':'yarn','factor':4,'original_max_position_embeddings':64,'beta_fast':32,'attention_factor':1."
     "2}"},
    {"phi3", "rope_scaling", "{'type':'longrope','long_factor':[1,2,3],'short_factor':[1,1.5,2]}"},
    {"phi3", "original_max_position_embeddings", "64"},
    {"gemma3_text", "layer_types", "['sliding_attention']"},
    {"gemma3_text", "rope_local_base_freq", "10000"},
    {"qwen3_moe", "norm_topk_prob", "true"},
    {"gemma2", "sliding_window", "16"},
};

void write_seeds(void)
{
    opening_policy.allowed[PT_UNLOADABLE] = true; /* a Gemma of one layer has no global one */
    for (const char *const *family = sample_families; *family; family++) {
        struct model model = family_sample(*family);
        set_config(&model, "max_position_embeddings", pt_equal(*family, "gpt2") ? NULL : "256");
        set_config(&model, "rms_norm_eps", "1e-5");
        set_config(&model, "eos_token_id", "[2, 3]");
        for (size_t i = 0; i < COUNT(settings); i++) {
            if (pt_equal(settings[i][0], *family))
                set_config(&model, settings[i][1], quoted(settings[i][2]));
        }
        write_pack("pack", &model, 1);
        struct opened *opened = open_pack("pack");
        insist(opened->ok && export_pack(opened, true, "m.gguf"), "the seed exports", opened);
        struct bytes file = read_file("m.gguf");
        const struct pt_pack *exported = &open_pack("m.gguf")->pack;
        uint64_t kept = exported->map.segments.items[0].parts[0].offset;
        struct bytes seed = {0};
        put_file(&seed, "m.gguf", file, kept);
        /* Tables of RoPE factors are read back. */
        for (size_t i = 0; i < exported->tensors.count; i++) {
            struct pt_range range = pt_segment_of_tensor(&exported->map, i)->parts[0];
            if (pt_after_prefix(exported->tensors.items[i].name, "rope_"))
                put_bytes(&seed, "m.gguf", range.offset, copy_bytes(file.data + range.offset, range.size));
        }
        save_seed(seed);
        seed.size = 0;
        put_model(&seed, &model);
        save_seed(seed);
    }
}

static struct opened *convert(struct opened *opened, bool to_gguf, const char *path)
{
    if (!export_pack(opened, to_gguf, path))
        return NULL;
    struct opened *exported = open_pack(path);
    insist(exported->ok, "an export is a sound pack", exported);
    return exported;
}

bool run_entry(void)
{
    opening_policy.allowed[PT_UNLOADABLE] = true;
    struct opened *opened = open_pack("pack");
    if (!is_small(opened))
        return false;
    bool to_gguf = !pt_equal(opened->pack.format, "gguf");
    if (!goes_deep(opened))
        return export_pack(opened, to_gguf, NULL);
    if (quantise_pack(open_pack("pack"), "small"))
        insist(open_pack("small")->ok, "a quantised export is a sound pack", opened);
    struct opened *there = convert(opened, to_gguf, "there");
    return there && convert(there, !to_gguf, "back");
}
