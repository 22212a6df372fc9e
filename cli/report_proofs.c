/* The proofs: exactly what was checked, and what was not. */
#include <inttypes.h>

#include "cli/report.h"
#include "cli/terminal.h"

enum { LISTED_FILES = 8 };

static void describe_geometry(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_pack *pack = &outcome->pack;
    uint64_t tally[PT_FACT_CONFLICT + 1] = {0};
    for (const struct pt_fact *fact = pack->ledger.first; fact; fact = fact->next)
        tally[pt_fact_status(fact)]++;
    pt_text_format(text, "%s%s fact%s agreed", pack->container ? "at import, " : "",
                   pt_grouped(tally[PT_FACT_AGREED]).text, pt_plural(tally[PT_FACT_AGREED]));
    if (tally[PT_FACT_SINGLE])
        pt_text_format(text, ", %s with one witness", pt_grouped(tally[PT_FACT_SINGLE]).text);
    if (pack->family_rules && pack->family)
        pt_text_format(text, "; shapes follow the %s rules", pack->family);
    else
        pt_text_add(text, "; no family's rules applied");
}

static void describe_bytes(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_proof *proof = &outcome->proof;
    if (proof->digest_faults || proof->round_trip_faults)
        pt_text_add(text,
                    proof->digest_faults ? "FAILED: not all match their digests" : "FAILED: the round trip");
    else if (outcome->pack.container)
        pt_text_add(text, "every byte matches its recorded digest");
    else if (proof->round_trip_bytes)
        pt_text_format(text, "round-trip on %s that were re-laid; %s verbatim",
                       pt_short_bytes(proof->round_trip_bytes).text,
                       pt_short_bytes(proof->verbatim_bytes).text);
    else
        pt_text_format(text, "%s verbatim; nothing was re-laid", pt_short_bytes(proof->verbatim_bytes).text);
}

/* "3/3 A and 5/5 B survive decode and encode byte for byte, as do 2/2 C" */
static void describe_units(const struct pt_outcome *outcome, struct pt_text *text)
{
    static const char *const joints[PT_MAX_UNITS] = {"", " and ", ", as do "};
    const struct pt_proof *proof = &outcome->proof;
    for (size_t i = 0; i < PT_MAX_UNITS && proof->units[i].total; i++)
        pt_text_format(text, "%s%" PRIu64 "/%" PRIu64 " %s%s", joints[i], proof->units[i].survived,
                       proof->units[i].total, outcome->pack.units[i],
                       i == 1 ? " survive decode and encode byte for byte" : "");
    if (proof->padding_bytes)
        pt_text_format(text, "%s%s byte%s of padding that is not zero kept apart",
                       text->size ? ", with " : "", pt_grouped(proof->padding_bytes).text,
                       pt_plural(proof->padding_bytes));
}

static void describe_values(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_proof *proof = &outcome->proof;
    if (proof->value_faults) {
        pt_text_format(text, "FAILED in %s tensor%s", pt_grouped(proof->value_faults).text,
                       pt_plural(proof->value_faults));
        return;
    }
    if (proof->values_compared == proof->values_total)
        pt_text_format(text, "all %s", pt_grouped(proof->values_total).text);
    else
        pt_text_format(text, "all %s sampled (of %s)", pt_grouped(proof->values_compared).text,
                       pt_grouped(proof->values_total).text);
    pt_text_format(text, " equal the %s reference", proof->on_gpu ? "CUDA" : "CPU");
    if (proof->undecoded_tensors)
        pt_text_format(text, "; %s tensor%s not decoded", pt_grouped(proof->undecoded_tensors).text,
                       pt_plural(proof->undecoded_tensors));
    else if (proof->digest_faults)
        pt_text_add(text, "; damaged tensors are not counted");
}

static void describe_reference(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_proof *proof = &outcome->proof;
    if (proof->on_gpu)
        pt_text_format(text, "on GPU %d: %s, compute capability %d.%d", proof->gpu.index, proof->gpu.name,
                       proof->gpu.major, proof->gpu.minor);
    else if (proof->why_no_gpu.obstacle)
        pt_text_format(text, "on the CPU: %s", proof->why_no_gpu.text);
}

static void describe_sanity(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_proof *proof = &outcome->proof;
    if (proof->nonfinite_values)
        pt_text_format(text, "%s NaN or infinite in %s tensor%s", pt_grouped(proof->nonfinite_values).text,
                       pt_grouped(proof->nonfinite_tensors).text, pt_plural(proof->nonfinite_tensors));
    else
        pt_text_add(text, "no NaN or infinity");
    pt_text_format(text, ", %s all-zero %s",
                   proof->zero_matrices ? pt_grouped(proof->zero_matrices).text : "no",
                   proof->zero_matrices > 1 ? "matrices" : "matrix");
    if (proof->zero_runs)
        pt_text_format(text, ", %s with a long run of zeros", pt_grouped(proof->zero_runs).text);
    if (proof->digest_faults || proof->undecoded_tensors)
        pt_text_add(text, " in the tensors that could be checked");
    if (proof->tied_head_compared)
        pt_text_format(text, "; the tied head correlates %.4f with the embedding",
                       proof->tied_head_correlation);
}

/* Adds the heading and the files of that status. False if there are none. */
static bool list_files(const struct pt_outcome *outcome, enum pt_origin_status status, const char *heading,
                       struct pt_text *text)
{
    const struct pt_pack *pack = &outcome->pack;
    const struct pt_file_origin *files = outcome->proof.origin.files;
    size_t count = 0;
    for (size_t i = 0; files && i < pack->map.files.count; i++) {
        if (files[i].status == status && ++count <= LISTED_FILES)
            pt_text_format(text, "%s%s", count > 1 ? ", " : heading, pack->map.files.items[i].name);
    }
    if (count > LISTED_FILES)
        pt_text_format(text, ", and %zu more that --json lists", count - LISTED_FILES);
    return count > 0;
}

static void describe_checksums(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_pack *pack = &outcome->pack;
    size_t matched = 0;
    for (size_t i = 0; i < pack->checksums.count; i++)
        matched += pack->checksums.items[i].found == pack->checksums.items[i].stated;
    if (pack->checksums.count > 0)
        pt_text_format(text, "%zu of the %zu that the files state were matched", matched,
                       pack->checksums.count);
}

static void print_origin(const struct pt_outcome *outcome, struct pt_text *text)
{
    list_files(outcome, PT_FILE_MISMATCH, "NOT as recorded: ", text);
    pt_print_labelled("origin", text);
    list_files(outcome, PT_FILE_CHANGED, "changed: ", text);
    pt_print_labelled("origin", text);
    if (list_files(outcome, PT_FILE_MATCHED, "matched: ", text))
        pt_text_format(text, " (as %s recorded)", pt_name_keeper(outcome));
    pt_print_labelled("origin", text);

    /* A container has its own digests, so it needs no record. */
    if (!outcome->proof.origin.files || outcome->pack.container)
        return;
    list_files(outcome, PT_FILE_SKIPPED, "skipped (--no-origin): ", text);
    list_files(outcome, PT_FILE_NO_RECORD, "no record: ", text);
    pt_print_labelled("origin", text);
}

void pt_print_proofs(const struct pt_outcome *outcome)
{
    static const struct {
        const char *label;
        void (*describe)(const struct pt_outcome *outcome, struct pt_text *text);
    } rows[] = {{"geometry", describe_geometry},   {"bytes", describe_bytes},
                {"tiles", describe_units},         {"values", describe_values},
                {"reference", describe_reference}, {"sanity", describe_sanity},
                {"CRCs", describe_checksums}};
    if (!outcome->proof.complete && !outcome->has_origin_alone)
        return;
    pt_print_heading("Proofs");
    struct pt_text text = {.findings = outcome->findings};
    for (size_t i = 0; outcome->proof.complete && i < PT_COUNT(rows); i++) {
        rows[i].describe(outcome, &text);
        pt_print_labelled(rows[i].label, &text);
    }
    print_origin(outcome, &text);
    char id[PT_DIGEST_TEXT_SIZE];
    if (outcome->proof.complete && outcome->proof.identified)
        pt_text_add(&text, pt_digest_text(outcome->proof.content_id, id));
    pt_print_labelled("content id", &text);
    pt_text_free(&text);
}
