/* People convert a model to be rid of its pickles, so an export looks into each one that it would copy. */
#include "base/archive/zip_record.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/files/sides.h"

static bool is_pickle(const struct pt_format *reader, const char *name, const struct pt_file_ends *ends)
{
    bool has_magic = memcmp(ends->head, PT_ZIP_RECORD_MAGIC, 4) == 0 || ends->head[0] == 0x80;
    return reader->recognises(ends) || pt_matches_any(name, PT_PATTERNS("*.pkl", "*.pickle", "*.joblib")) ||
           (has_magic && (reader->has_name(name) || pt_ends_with(name, ".ckpt")));
}

/* Whether it has most of the model's tensors, under whatever prefix. */
static bool is_second_model(const struct pt_pack *model, const struct pt_pack *other)
{
    size_t count = 0;
    for (size_t i = 0; i < other->tensors.count; i++) {
        const struct pt_tensor *twin = NULL;
        for (const char *name = other->tensors.items[i].name; name && !twin;
             name = pt_after_prefix(strchr(name, '.'), "."))
            twin = pt_pack_find(model, name);
        count += twin != NULL;
    }
    return 2 * count > pt_pack_tensor_count(model);
}

/* After these two, the whole pickle has been read and all its globals are known. */
static const struct pt_finding *find_doubt(const struct pt_findings *findings)
{
    const struct pt_finding *finding = findings->first;
    while (finding && (finding->severity != PT_SEVERITY_ERROR || finding->code == PT_NOT_A_PACK ||
                       finding->code == PT_DROPPED_TENSOR))
        finding = finding->next;
    return finding;
}

/* A module has its config beside it. */
static bool is_of_module(struct pt_plan *plan, const char *name)
{
    int folder = (int)(pt_last_name(name) - name);
    const char *config = pt_arena_format(&plan->arena, "%.*sconfig.json", folder, name);
    return pt_companion_kind(name) == PT_COMPANION_ADAPTER ||
           (folder > 0 && config && pt_has_side(plan->pack, config));
}

/* A model's own code may load any file. */
static bool may_be_loaded(const struct pt_pack *pack, const char *name)
{
    cJSON *config = pt_peek_at_side(pack, "config.json");
    bool has_own_code = pt_json_member(config, "auto_map") != NULL;
    cJSON_Delete(config);
    return has_own_code || pt_matches_any(name, PT_PATTERNS("*/*pytorch_model*", "*head*", "*linear*",
                                                            "*proj*", "*tokenizer*", "*vocab*"));
}

static bool judge(struct pt_plan *plan, const struct pt_format *reader, const struct pt_file *file,
                  bool *is_copied)
{
    static const struct pt_reason second = {"a pickle with other weights for the model", "a second model"};
    static const struct pt_reason unsafe = {"a pickle that may run code, and that no known loader needs",
                                            "a pickle"};
    struct pt_findings own = PT_FINDINGS_INIT;
    struct pt_pack other;
    pt_pack_init(&other, &own);
    other.reader = other.source_reader = reader;
    reader->read_lone_file(&other, file);
    bool ok = pt_pass_on_machine_faults(&own, plan->pack->findings);
    bool is_module = is_of_module(plan, file->name);
    const struct pt_finding *doubt = find_doubt(&own);
    if (ok && !is_module && is_second_model(plan->pack, &other)) {
        *is_copied = false;
        ok = pt_plan_omit(plan, PT_OMITTED_FILE, file->name, &second);
    } else if (ok && doubt) {
        *is_copied = is_module || may_be_loaded(plan->pack, file->name);
        pt_report_advised(
            plan->pack->findings, PT_PASSED_OVER,
            *is_copied ? "Python may run code when it loads that file. Delete it unless you trust it."
                       : "If the model needs that file and you trust it, copy it yourself.",
            file->name, NULL, "is %s: it %s",
            *is_copied ? "copied unchecked, as a loader may need it" : "left out", pt_finding_text(doubt));
        ok = *is_copied || pt_plan_omit(plan, PT_OMITTED_FILE, file->name, &unsafe);
    }
    pt_pack_free(&other);
    pt_findings_free(&own);
    return ok;
}

bool pt_judge_pickled_side(struct pt_plan *plan, const char *name, bool *is_copied)
{
    *is_copied = true;
    if (!pt_matches_any(name,
                        PT_PATTERNS("*.bin", "*.pt", "*.pth", "*.ckpt", "*.pkl", "*.pickle", "*.joblib")))
        return true;
    const struct pt_format *reader = plan->pack->reader_by_name(PT_PICKLED_ADAPTER_WEIGHTS);
    struct pt_file file;
    struct pt_file_ends ends;
    bool ok = pt_open_side(plan->pack, name, &file) &&
              pt_read_file_ends(&file, &ends, plan->pack->findings) &&
              (!is_pickle(reader, name, &ends) || judge(plan, reader, &file, is_copied));
    pt_file_close(&file);
    return ok;
}
