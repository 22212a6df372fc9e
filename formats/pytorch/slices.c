/* A model that was trained on several GPUs may be saved as one file for each. Such a file can have every name
 * and a part of each matrix, and is then well-formed and wrong. */
#include <inttypes.h>

#include "formats/pytorch/pytorch.h"

/* NULL for a name that does not show a slice. Meta also calls a whole model consolidated.00.pth. */
static const char *set_of(const struct pt_folder *folder, const char *name)
{
    if (pt_matches_any(name, PT_PATTERNS("consolidated.[0-9][0-9].pth"))) {
        bool has_others = !pt_equal(name, "consolidated.00.pth");
        for (size_t i = 0; i < folder->entries.count; i++)
            has_others |=
                pt_matches_any(folder->entries.items[i].name, PT_PATTERNS("consolidated.0[1-9].pth*"));
        return has_others ? "Meta's model-parallel set" : NULL;
    }
    if (pt_ends_with(name, ".distcp"))
        return "a distributed checkpoint of torch's";
    if (pt_matches_any(name, PT_PATTERNS("*zero_pp_rank_*", "layer_[0-9]*-model_*states.pt")))
        return "a checkpoint of DeepSpeed's";
    if (pt_matches_any(name, PT_PATTERNS("mp_rank_*", "model_optim_rng.pt", "model_rng.pt")))
        return "a model-parallel checkpoint of Megatron's or DeepSpeed's";
    return pt_matches_any(name, PT_PATTERNS("*world_size_[2-9]*_rank_*", "*world_size_1[0-9]*_rank_*"))
               ? "a sharded checkpoint of FSDP's"
               : NULL;
}

bool pt_is_named_as_slice(const struct pt_folder *folder, const char *name)
{
    return set_of(folder, name) != NULL;
}

bool pt_is_later_slice(const struct pt_folder *folder, const char *name)
{
    const struct pt_entry *entry = folder->entries.items;
    for (size_t i = 0; set_of(folder, name) && i < folder->entries.count && strcmp(entry[i].name, name) < 0;
         i++) {
        if (entry[i].kind == PT_ENTRY_FILE && pt_is_torch_name(entry[i].name) &&
            set_of(folder, entry[i].name))
            return true;
    }
    return false;
}

void pt_check_slice_name(const struct pt_folder *folder, const char *name, struct pt_findings *findings)
{
    const char *set = set_of(folder, name);
    if (set)
        pt_report(findings, PT_MODEL_SLICE, name, NULL,
                  "is one slice of %s, and holds only a part of the model", set);
}

/* In Meta's names, each slice has all of a norm and a share of the query's rows. */
void pt_check_slice_shapes(const struct pt_pack *pack)
{
    const struct pt_tensor *norm = pt_pack_find(pack, "layers.0.attention_norm.weight");
    const struct pt_tensor *query = pt_pack_find(pack, "layers.0.attention.wq.weight");
    uint64_t rows = query && query->shape.rank == 2 ? query->shape.dims[0] : 0;
    if (norm && rows > 0 && rows < norm->elements && norm->elements % rows == 0 &&
        !pt_find_finding(pack->findings, PT_MODEL_SLICE))
        pt_report(pack->findings, PT_MODEL_SLICE, pt_pack_file_of(pack, query), query->name,
                  "has %" PRIu64 " rows in a model of width %" PRIu64
                  ", so the file is one slice of a model-parallel set of %" PRIu64,
                  rows, norm->elements, norm->elements / rows);
}
