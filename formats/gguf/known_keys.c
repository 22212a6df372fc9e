#include "formats/gguf/known_keys.h"

#include <fnmatch.h>

/* clang-format off */
#define KEY(name, kind) {name, PT_GGUF_##kind, false, false}
#define LIST(name, kind) {name, PT_GGUF_##kind, true, false}
#define OWN(name, kind) {name, PT_GGUF_##kind, false, true}

/* As gguf-py writes them. */
const struct pt_known_key pt_known_keys[] = {
    KEY("general.name", STRING), KEY("general.author", STRING), KEY("general.version", STRING),
    KEY("general.organization", STRING), KEY("general.finetune", STRING), KEY("general.basename", STRING),
    KEY("general.description", STRING), KEY("general.quantized_by", STRING), KEY("general.size_label", STRING),
    KEY("general.license", STRING), KEY("general.license.name", STRING), KEY("general.license.link", STRING),
    KEY("general.url", STRING), KEY("general.doi", STRING), KEY("general.uuid", STRING),
    KEY("general.repo_url", STRING), KEY("general.source.url", STRING), KEY("general.source.doi", STRING),
    KEY("general.source.uuid", STRING), KEY("general.source.repo_url", STRING),
    LIST("general.tags", STRING), LIST("general.languages", STRING),
    KEY("general.base_model.count", U32), KEY("general.dataset.count", U32),
    KEY("general.sampling.sequence", STRING),
    KEY("general.sampling.top_k", I32), KEY("general.sampling.penalty_last_n", I32),
    KEY("general.sampling.mirostat", I32),
    KEY("general.sampling.temp", F32), KEY("general.sampling.top_p", F32), KEY("general.sampling.min_p", F32),
    KEY("general.sampling.xtc_probability", F32), KEY("general.sampling.xtc_threshold", F32),
    KEY("general.sampling.penalty_repeat", F32), KEY("general.sampling.mirostat_tau", F32),
    KEY("general.sampling.mirostat_eta", F32),
    KEY("tokenizer.chat_template", STRING), KEY("tokenizer.chat_template.?*", STRING),
    KEY("tokenizer.ggml.pre", STRING),
    KEY("tokenizer.ggml.bos_token_id", U32), KEY("tokenizer.ggml.eos_token_id", U32),
    KEY("tokenizer.ggml.eot_token_id", U32), KEY("tokenizer.ggml.eom_token_id", U32),
    KEY("tokenizer.ggml.unknown_token_id", U32), KEY("tokenizer.ggml.seperator_token_id", U32),
    KEY("tokenizer.ggml.padding_token_id", U32), KEY("tokenizer.ggml.mask_token_id", U32),
    KEY("tokenizer.ggml.fim_pre_token_id", U32), KEY("tokenizer.ggml.fim_suf_token_id", U32),
    KEY("tokenizer.ggml.fim_mid_token_id", U32), KEY("tokenizer.ggml.fim_pad_token_id", U32),
    KEY("tokenizer.ggml.fim_rep_token_id", U32), KEY("tokenizer.ggml.fim_sep_token_id", U32),
    KEY("tokenizer.ggml.add_bos_token", BOOL), KEY("tokenizer.ggml.add_eos_token", BOOL),
    KEY("tokenizer.ggml.add_sep_token", BOOL), KEY("tokenizer.ggml.add_space_prefix", BOOL),
    KEY("tokenizer.ggml.remove_extra_whitespaces", BOOL), KEY("tokenizer.ggml.normalizer.lowercase", BOOL),
    KEY("tokenizer.ggml.normalizer.strip_accents", BOOL),
    LIST("tokenizer.ggml.suppress_tokens", I32),
    OWN("context_length", U32), OWN("pooling_type", U32), OWN("rope.scaling.original_context_length", U32),
    OWN("rope.freq_base", F32), OWN("rope.scaling.factor", F32), OWN("rope.scaling.attn_factor", F32),
    OWN("rope.scaling.type", STRING),
    OWN("attention.causal", BOOL), OWN("rope.scaling.finetuned", BOOL),
    {0}};
/* clang-format on */

/* Such as general.base_model.0.name. */
static bool is_of_an_origin(const char *key)
{
    static const char *const details[] = {".name", ".author", ".version", ".organization", ".description",
                                          ".url",  ".doi",    ".uuid",    ".repo_url",     NULL};
    const char *number = pt_after_prefix(key, "general.base_model.");
    const char *detail =
        pt_parse_digits(number ? number : pt_after_prefix(key, "general.dataset."), &(uint64_t){0});
    return detail && pt_is_one_of(detail, details);
}

const struct pt_known_key *pt_find_known_key(const char *key, const char *own)
{
    static const struct pt_known_key text = KEY("", STRING);
    for (const struct pt_known_key *known = pt_known_keys; known->name; known++) {
        if (known->is_under_architecture == (own != NULL) && fnmatch(known->name, own ? own : key, 0) == 0)
            return known;
    }
    return is_of_an_origin(key) ? &text : NULL;
}
