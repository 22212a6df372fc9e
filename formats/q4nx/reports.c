/* What packtool does not decode of a q4nx pack, and what FastFlowLM would make of it. */
#include "formats/files/sides.h"
#include "formats/model/config_tree.h"
#include "formats/q4nx/reading.h"

/* "is", or "and 3 more are" */
static const char *verb_for(size_t count, struct pt_arena *arena)
{
    const char *several = count > 1 ? pt_arena_format(arena, "and %zu more are", count - 1) : NULL;
    return several ? several : "is";
}

static void report_kept(const struct pt_q4nx *q4nx)
{
    struct pt_pack *pack = q4nx->pack;
    const struct pt_q4nx_matrix *first = NULL;
    size_t count = 0;
    PT_EACH_MATRIX(matrix, q4nx)
    {
        if (matrix->why_kept && count++ == 0)
            first = matrix;
    }
    if (first)
        pt_report(pack->findings, PT_UNKNOWN_CONVENTION, pack->map.files.items[first->range.file].name,
                  first->stored.name, "%s kept as bytes and not decoded: %s", verb_for(count, &pack->arena),
                  first->why_kept);
}

/* What FastFlowLM would misread of a tensor, or NULL. */
static const char *find_departure(const struct pt_q4nx *q4nx, const struct pt_tensor *tensor,
                                  const struct pt_q4nx_matrix *matrix)
{
    const struct pt_q4nx_family *family = q4nx->family;
    if (!matrix)
        return family->is_canonical && tensor->shape.rank == 2 &&
                       pt_matches_any(tensor->name, PT_PATTERNS("*_proj.weight", PT_Q4NX_HEAD))
                   ? pt_arena_format(&q4nx->pack->arena, "stored as %s", pt_tensor_type_name(tensor))
                   : NULL;
    if (matrix->why_kept || matrix->is_blank || matrix->codec == PT_Q4NX_FLOAT32)
        return NULL;
    if (matrix->codec != family->codec)
        return pt_arena_format(&q4nx->pack->arena, "in the %s codec", pt_q4nx_codec_name(matrix->codec));
    if (q4nx->has_column_order)
        return "in column order";
    struct pt_q4nx_grid grid = pt_q4nx_grid(tensor->name, matrix->dims[0], matrix->dims[1], family->pads_mlp);
    return grid.down > matrix->grid.down || grid.across > matrix->grid.across ? "without the MLP's padding"
                                                                              : NULL;
}

static void report_foreign(const struct pt_q4nx *q4nx)
{
    struct pt_pack *pack = q4nx->pack;
    const struct pt_tensor *first = NULL;
    const char *departure = NULL;
    size_t count = 0;
    for (size_t i = 0, next = 0; i < pack->tensors.count; i++) {
        bool is_chunked = next < q4nx->matrices.count && q4nx->matrices.items[next].index == i;
        const char *own =
            find_departure(q4nx, &pack->tensors.items[i], is_chunked ? &q4nx->matrices.items[next++] : NULL);
        if (own && count++ == 0) {
            first = &pack->tensors.items[i];
            departure = own;
        }
    }
    if (first)
        pt_report(pack->findings, PT_FOREIGN_CODEC, pt_pack_file_of(pack, first), first->name,
                  "%s %s, which FastFlowLM would misread: its %s kernels take %s chunks%s",
                  verb_for(count, &pack->arena), departure, pack->family,
                  pt_q4nx_codec_name(q4nx->family->codec), q4nx->has_column_order ? " in half order" : "");
}

/* Why FastFlowLM would not run a folder whose weights are right for it, or NULL. */
static const char *find_obstacle(const struct pt_q4nx *q4nx)
{
    const struct pt_pack *pack = q4nx->pack;
    const char *version = pt_config_text(&q4nx->config, "flm_version");
    if (!pt_has_side(pack, "tokenizer.json"))
        return "no q4nx runtime loads the folder, since it has no tokenizer.json";
    if (pack->variant && pt_equal(pack->variant, pt_q4nx_codec_name(PT_Q4NX_FLOAT32)))
        return PT_ONLY_1BIT_READS_FLOAT32;
    if (version && pt_equal(version, PT_VERSION_OF_NO_FASTFLOWLM))
        return "only the 1bit engine loads the folder, since it was written without --like";
    if (pt_q4nx_is_outdated(q4nx->family, version))
        return "config.json has no flm_version or an old one, so FastFlowLM would delete the files that "
               "differ from the published ones";
    cJSON *tokenizer = pt_peek_at_side(pack, "tokenizer_config.json");
    bool stops = pt_config_value(tokenizer, "eos_token_id") != NULL;
    cJSON_Delete(tokenizer);
    return stops ? NULL : "FastFlowLM needs an eos_token_id in tokenizer_config.json, and finds none";
}

void pt_q4nx_report(const struct pt_q4nx *q4nx)
{
    struct pt_findings *findings = q4nx->pack->findings;
    report_kept(q4nx);
    /* An export is made from the values, whatever a runtime would make of their file. */
    if (!q4nx->family || findings->policy.purpose == PT_PURPOSE_EXPORT)
        return;
    if (q4nx->family->codec != PT_Q4NX_UNKNOWN)
        report_foreign(q4nx);
    const char *obstacle = find_obstacle(q4nx);
    if (obstacle)
        pt_report(findings, PT_RUNTIME, NULL, NULL, "%s", obstacle);
}
