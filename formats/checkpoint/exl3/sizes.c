/* EXL3 pads both sides of a matrix to multiples of 128, and only config.json has the true sizes. */
#include "formats/checkpoint/exl3/exl3.h"

enum size { UNKNOWN, HIDDEN, QUERIES, KEYS, MLP, VOCABULARY, OUTPUT_GROUPS };
enum { HIDDEN_EXPERT_SHIFT = 7 };

static const struct {
    const char *name;
    enum size rows, columns;
    bool cut_columns;
} roles[] = {
    {"q_proj", QUERIES, HIDDEN, false},
    {"k_proj", KEYS, HIDDEN, false},
    {"v_proj", KEYS, HIDDEN, false},
    {"o_proj", HIDDEN, QUERIES, true},
    {"gate_proj", MLP, HIDDEN, false},
    {"up_proj", MLP, HIDDEN, false},
    {"down_proj", HIDDEN, MLP, true},
    {"w1", MLP, HIDDEN, false},
    {"w3", MLP, HIDDEN, false},
    {"w2", HIDDEN, MLP, true},
    {"lm_head", VOCABULARY, HIDDEN, false},
    {"wo_a", OUTPUT_GROUPS, UNKNOWN, false},
};

static uint64_t count_of(const struct pt_config *config, const char *key)
{
    uint64_t count = pt_setting_count(pt_config_find_for_text(config, key), 0);
    return count <= UINT32_MAX ? count : 0;
}

static uint64_t either(uint64_t first, uint64_t second)
{
    return first ? first : second;
}

static uint64_t mlp_width(const struct pt_config *config, const char *matrix)
{
    uint64_t expert =
        either(count_of(config, "moe_intermediate_size"), count_of(config, "intermediate_size"));
    if (strstr(matrix, "shared_expert"))
        return either(count_of(config, "shared_expert_intermediate_size"),
                      expert * either(count_of(config, "n_shared_experts"), 1));
    return strstr(matrix, ".experts.") ? expert : count_of(config, "intermediate_size");
}

static uint64_t size_of(const struct pt_config *config, const char *matrix, enum size size)
{
    if (size == HIDDEN || size == VOCABULARY)
        return count_of(config, size == HIDDEN ? "hidden_size" : "vocab_size");
    if (size == MLP)
        return mlp_width(config, matrix);
    if (size == OUTPUT_GROUPS)
        return count_of(config, "o_groups") * count_of(config, "o_lora_rank");
    uint64_t heads = count_of(config, "num_attention_heads");
    uint64_t head_dim =
        either(count_of(config, "head_dim"), heads ? count_of(config, "hidden_size") / heads : 0);
    return size == UNKNOWN
               ? 0
               : head_dim * (size == KEYS ? either(count_of(config, "num_key_value_heads"), heads) : heads);
}

/* For these, the routed experts' up_proj is stored divided by 128. Only upstream's model code says so. */
static bool hides_expert_scale(const struct pt_config *config)
{
    static const char *const keys[] = {"model_type", "text_config.model_type", "architectures"};
    for (size_t i = 0; i < PT_COUNT(keys); i++) {
        const char *name = pt_setting_text(pt_setting_first(pt_config_find(config, keys[i])));
        if (name && (strcasestr(name, "laguna") || strcasestr(name, "mistral4")))
            return true;
    }
    return false;
}

struct pt_exl3_role pt_exl3_role(const struct pt_config *config, const char *matrix)
{
    const char *last = pt_last_part(matrix);
    struct pt_exl3_role role = {0};
    /* A vision or audio tower has the same names and other sizes. */
    bool is_text = !strstr(matrix, "vision") && !strstr(matrix, "visual") && !strstr(matrix, "audio");
    for (size_t i = 0; i < PT_COUNT(roles); i++) {
        if (!pt_equal(last, roles[i].name))
            continue;
        role.cut = roles[i].cut_columns ? PT_EXL3_CUT_COLUMNS : PT_EXL3_CUT_ROWS;
        role.rows = is_text ? size_of(config, matrix, roles[i].rows) : 0;
        role.columns = is_text ? size_of(config, matrix, roles[i].columns) : 0;
    }
    /* Each output group is a slice, whose own padding would lie inside the matrix. */
    if (pt_equal(last, "wo_a") && count_of(config, "o_lora_rank") % PT_TRELLIS_SIDE != 0)
        role.cut = PT_EXL3_CUT_UNKNOWN;
    if (pt_equal(last, "up_proj") && strstr(matrix, ".experts.") && hides_expert_scale(config))
        role.shift = HIDDEN_EXPERT_SHIFT;
    return role;
}

bool pt_exl3_may_be_padded(const struct pt_config *config, uint64_t stored)
{
    static const char *const endings[] = {"hidden_size", "intermediate_size", "vocab_size", "_rank"};
    for (size_t i = 0; i < config->index.count; i++) {
        const struct pt_config_entry *entry = &config->index.items[i];
        uint64_t size = pt_setting_count(entry->value, stored);
        if (size >= stored || stored - size >= PT_TRELLIS_SIDE)
            continue;
        for (size_t ending = 0; ending < PT_COUNT(endings); ending++) {
            if (pt_ends_with(entry->path, endings[ending]))
                return true;
        }
    }
    return false;
}
