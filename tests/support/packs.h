/* packtool's operations in this process, through pipeline/prove/pack_proof.h, and assertions on what they
 * found.
 */
#ifndef PT_TESTS_SUPPORT_PACKS_H
#define PT_TESTS_SUPPORT_PACKS_H

#include "pipeline/prove/pack_proof.h"
#include "tests/support/test.h"

enum operation { MEASURE, VERIFY, IMPORT, RESTORE };

/* What is left zero takes its default: one thread, the best decoders, a sample. */
struct job {
    enum operation operation;
    const char *path, *output, *select;
    bool strict, force;
    struct pt_run run;
    const char *allow; /* codes, joined by spaces */
};

/* It lives in scratch memory, with its pack still open. */
struct outcome {
    struct pt_findings findings;
    struct pt_pack pack;
    struct pt_proof proof;
    uint64_t output_size;
};

struct outcome *run_job(struct job job);
#define measure(pack) run_job((struct job){MEASURE, .path = (pack)})
#define verify(pack) run_job((struct job){VERIFY, .path = (pack)})
#define import(pack, container) run_job((struct job){IMPORT, .path = (pack), .output = (container)})
#define restore(container, folder) run_job((struct job){RESTORE, .path = (container), .output = (folder)})

/* The distinct codes of the errors and warnings, or of the notes, sorted and joined by spaces. */
const char *codes_of(const struct outcome *outcome);
const char *notes_of(const struct outcome *outcome);
size_t count_findings(const struct outcome *outcome, const char *code);
/* "config=3, tensor names=3", with "?" for one that abstained; NULL if there is no such fact. */
const char *witnesses_of(const struct outcome *outcome, const char *name);
/* The pack's files, and those that it left out, joined by spaces. */
const char *files_of(const struct outcome *outcome);
const char *left_out_of(const struct outcome *outcome);
/* A tensor's float32 values in canonical order. */
struct bytes values_of(const struct outcome *outcome, const char *name);

struct outcome *check_codes(struct place place, struct outcome *outcome, const char *codes);
void check_finding(struct place place, const struct outcome *outcome, const char *code,
                   const char *const *parts);
const char *check_content_id(struct place place, struct outcome *outcome);
struct outcome *check_round_trip(struct place place, const char *pack, const char *allow);

/* Exactly these errors and warnings, sorted and joined by spaces. Gives the outcome back. */
#define expect_codes(outcome, codes) check_codes(HERE, outcome, codes)
#define expect_clean(outcome) check_codes(HERE, outcome, "")
/* One finding of that code has all these parts in its message. NULL ends them early. */
#define expect_finding(outcome, code, ...) \
    check_finding(HERE, outcome, code, (const char *[]){__VA_ARGS__, NULL})
/* The id of a pack that was proved without errors. */
#define content_id(outcome) check_content_id(HERE, outcome)
/* Imports a file or a folder as "round.pack", comparing every value, then verifies that and restores it to
 * the same bytes. Gives the import's outcome, which may have warnings. */
#define expect_round_trip(pack) check_round_trip(HERE, pack, NULL)
#define expect_round_trip_allowing(pack, codes) check_round_trip(HERE, pack, codes)

#endif
