/* What FastFlowLM's kernels are compiled for. */
#include "formats/layouts/chunks.h"
#include "formats/q4nx/q4nx.h"

enum { MLP_PADDING = 512 };

const char *pt_q4nx_codec_name(enum pt_q4nx_codec codec)
{
    static const char *const names[] = {"unknown", "affine",       "signed", "zero-point",
                                        "float32", "short signed", "K",      "8-bit"};
    return names[codec];
}

const struct pt_q4nx_family *pt_q4nx_family(const char *model_type)
{
    static const struct pt_q4nx_family families[] = {
        {"llama", PT_Q4NX_AFFINE, true, .oldest_version = "0.9.21"},
        {"qwen2", PT_Q4NX_SIGNED, true, .pads_mlp = true, "0.9.32"},
        {"qwen3", PT_Q4NX_AFFINE, true, .oldest_version = "0.9.22"},
        {"phi3", .codec = PT_Q4NX_AFFINE},
        {"nanbeige", PT_Q4NX_AFFINE, .pads_mlp = true},
        {"gemma3", .codec = PT_Q4NX_AFFINE},
        {"gemma3_text", .codec = PT_Q4NX_AFFINE},
        {"gemma4*", .codec = PT_Q4NX_UNKNOWN},
        {"lfm2", .codec = PT_Q4NX_SIGNED},
        {"hunyuan*dense", .codec = PT_Q4NX_SHORT_SIGNED},
        {"qwen2_5_vl*", PT_Q4NX_UNKNOWN, .pads_mlp = true},
        {"qwen3_vl*", .codec = PT_Q4NX_UNKNOWN},
        {"qwen3_[56]*", .codec = PT_Q4NX_UNKNOWN},
    };
    for (size_t i = 0; model_type && i < PT_COUNT(families); i++) {
        if (pt_matches_any(model_type, PT_PATTERNS(families[i].model_type)))
            return &families[i];
    }
    return NULL;
}

uint64_t pt_q4nx_version(const char *text)
{
    uint64_t version = 0;
    for (int part = 0; text && part < 3; part++) {
        uint64_t number = 0;
        text = pt_parse_digits(part ? pt_after_prefix(text, ".") : text, &number);
        version = version << 20 | PT_MIN(number, (uint64_t)0xFFFFF);
    }
    return text ? version : 0;
}

bool pt_q4nx_is_outdated(const struct pt_q4nx_family *family, const char *version)
{
    return pt_q4nx_version(version) < PT_MAX(pt_q4nx_version(family->oldest_version), (uint64_t)1);
}

bool pt_is_q4nx_kernel(const struct pt_entry *entry)
{
    return entry->kind == PT_ENTRY_FILE && entry->name[0] != '.' && pt_ends_with(entry->name, ".xclbin");
}

struct pt_q4nx_grid pt_q4nx_grid(const char *name, uint64_t rows, uint64_t columns, bool pads_mlp)
{
    if (pads_mlp && pt_ends_with(name, ".mlp.down_proj.weight"))
        columns = pt_round_up(columns, MLP_PADDING);
    else if (pads_mlp && strstr(name, ".mlp."))
        rows = pt_round_up(rows, MLP_PADDING);
    return (struct pt_q4nx_grid){pt_divide_up(rows, PT_CHUNK_ROWS), pt_divide_up(columns, PT_CHUNK_COLUMNS)};
}
