#include "tests/support/packs.h"

#include "formats/rows/values.h"

static void close_outcome(void *memory)
{
    struct outcome *outcome = memory;
    pt_proof_free(&outcome->proof);
    pt_pack_free(&outcome->pack);
    pt_findings_free(&outcome->findings);
}

struct outcome *run_job(struct job job)
{
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    job.run.decoders = job.run.decoders ? job.run.decoders : &decoders;
    job.run.threads = job.run.threads ? job.run.threads : 1;

    struct outcome *outcome = scratch_object(sizeof *outcome, close_outcome);
    struct pt_pack *pack = &outcome->pack;
    static const enum pt_purpose purposes[] = {PT_PURPOSE_MEASURE, PT_PURPOSE_PROVE, PT_PURPOSE_PROVE,
                                               PT_PURPOSE_RESTORE};
    struct pt_policy policy = {purposes[job.operation], job.strict, {0}};
    for (enum pt_code code = 0; job.allow && code < PT_CODE_COUNT; code++)
        policy.allowed[code] = strstr(job.allow, pt_code_info(code)->name) != NULL;
    pt_findings_init(&outcome->findings, &policy);
    bool ok =
        pt_open_pack(pack, job.path, (struct pt_open_options){.select = job.select}, &outcome->findings);
    if (ok && job.operation == VERIFY)
        ok = pt_verify_pack(pack, &job.run, NULL, &outcome->proof);
    else if (ok && job.operation == IMPORT)
        ok = pt_import_pack(pack, &job.run, job.output, job.force, &outcome->proof, &outcome->output_size);
    else if (ok && job.operation == RESTORE)
        ok = pt_restore_pack(pack, &job.run, job.output, job.force);
    if (ok != pt_findings_ok(&outcome->findings))
        fail_at(HERE, "the operation gave %d, but the findings are \"%s\"", ok, codes_of(outcome));
    return outcome;
}

static const char *joined(const char *list, const char *separator, const char *item)
{
    return text("%s%s%s", list, *list ? separator : "", item);
}

static const char *sorted_codes(const struct outcome *outcome, bool notes)
{
    const char *names[PT_CODE_COUNT];
    bool seen[PT_CODE_COUNT] = {0};
    size_t count = 0;
    for (const struct pt_finding *finding = outcome->findings.first; finding; finding = finding->next) {
        if ((finding->severity == PT_SEVERITY_NOTE) == notes && !seen[finding->code])
            names[count++] = pt_code_info(finding->code)->name;
        seen[finding->code] = true;
    }
    pt_sort(names, count, sizeof *names, pt_compare_names);
    const char *list = "";
    for (size_t i = 0; i < count; i++)
        list = joined(list, " ", names[i]);
    return list;
}

const char *codes_of(const struct outcome *outcome)
{
    return sorted_codes(outcome, false);
}

const char *notes_of(const struct outcome *outcome)
{
    return sorted_codes(outcome, true);
}

size_t count_findings(const struct outcome *outcome, const char *code)
{
    size_t count = 0;
    for (const struct pt_finding *finding = outcome->findings.first; finding; finding = finding->next)
        count += pt_equal(pt_code_info(finding->code)->name, code);
    return count;
}

const char *witnesses_of(const struct outcome *outcome, const char *name)
{
    const struct pt_fact *fact = outcome->pack.ledger.first;
    while (fact && !pt_equal(fact->name, name))
        fact = fact->next;
    const char *list = fact ? "" : NULL;
    for (unsigned i = 0; fact && i < fact->witness_count; i++) {
        struct pt_value value = fact->witnesses[i].value;
        const char *said = value.kind == PT_VALUE_COUNT  ? text("%" PRIu64, value.count)
                           : value.kind == PT_VALUE_TEXT ? value.text
                                                         : "?";
        list = joined(list, ", ", text("%s=%s", fact->witnesses[i].name, said));
    }
    return list;
}

const char *files_of(const struct outcome *outcome)
{
    const char *list = "";
    for (size_t i = 0; i < outcome->pack.map.files.count; i++)
        list = joined(list, " ", outcome->pack.map.files.items[i].name);
    return list;
}

const char *left_out_of(const struct outcome *outcome)
{
    const char *list = "";
    for (size_t i = 0; i < outcome->pack.left_out.count; i++)
        list = joined(list, " ", outcome->pack.left_out.items[i].name);
    return list;
}

static bool collect(void *context, const float *values, size_t count)
{
    add_bytes(context, values, count * sizeof *values);
    return true;
}

struct bytes values_of(const struct outcome *outcome, const char *name)
{
    const struct pt_tensor *tensor = pt_pack_find(&outcome->pack, name);
    if (!tensor || !pt_tensor_is_decodable(tensor))
        fail_at(HERE, "the pack has no values for %s", name);
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    struct bytes values = copy_bytes("", 0);
    expect(pt_stream_values(&outcome->pack, tensor, &(struct pt_run){.threads = 1, .decoders = &decoders},
                            collect, &values));
    return values;
}

static const char *first_findings(const struct outcome *outcome)
{
    const char *list = "";
    const struct pt_finding *finding = outcome->findings.first;
    for (int i = 0; finding && i < 12; i++, finding = finding->next)
        list = text("%s\n    %s: %.400s", list, pt_code_info(finding->code)->name, finding->message);
    return list;
}

struct outcome *check_codes(struct place place, struct outcome *outcome, const char *codes)
{
    if (!pt_equal(codes_of(outcome), codes))
        fail_at(place, "found \"%s\", not \"%s\"%s", codes_of(outcome), codes, first_findings(outcome));
    return outcome;
}

void check_finding(struct place place, const struct outcome *outcome, const char *code,
                   const char *const *parts)
{
    for (const struct pt_finding *finding = outcome->findings.first; finding; finding = finding->next) {
        const char *const *part = parts;
        while (*part && strstr(finding->message, *part))
            part++;
        if (!*part && pt_equal(pt_code_info(finding->code)->name, code))
            return;
    }
    const char *wanted = "";
    for (; *parts; parts++)
        wanted = joined(wanted, "\" and \"", *parts);
    fail_at(place, "no %s says \"%s\"%s", code, wanted, first_findings(outcome));
}

const char *check_content_id(struct place place, struct outcome *outcome)
{
    if (!pt_findings_ok(&outcome->findings) || !outcome->proof.identified)
        fail_at(place, "the pack has no content id%s", first_findings(outcome));
    return pt_digest_text(outcome->proof.content_id, scratch_alloc(PT_DIGEST_TEXT_SIZE));
}

struct outcome *check_round_trip(struct place place, const char *pack, const char *allow)
{
    remove_tree("round.pack");
    remove_tree("round");
    struct outcome *imported = run_job(
        (struct job){IMPORT, .path = pack, .output = "round.pack", .run.compare_all = true, .allow = allow});
    const char *id = check_content_id(place, imported);
    if (!imported->proof.undecoded_tensors)
        check_count(place, "the values compared", imported->proof.values_compared,
                    imported->proof.values_total);
    check_text(place, check_content_id(place, verify("round.pack")), id);
    check_codes(place, restore("round.pack", "round"), codes_of(imported));
    const char *slash = strrchr(pack, '/');
    bool is_folder = exists(text("%s/.", pack));
    check_same_files(place, is_folder ? "round" : text("round/%s", slash ? slash + 1 : pack), pack);
    return imported;
}
