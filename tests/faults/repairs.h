/* What the tests of `repair` and `verify --against` share: a model on the mock Hub, and its downloads. */
#ifndef PT_TESTS_FAULTS_REPAIRS_H
#define PT_TESTS_FAULTS_REPAIRS_H

#include "tests/pipeline/open/downloads.h"
#include "tests/support/hub.h"

#define HUB "hf://org/name"
#define FIRST "model-00001-of-00002.safetensors"
#define SECOND "model-00002-of-00002.safetensors"
#define CACHED "hf-home/hub/models--org--name"
#define RECORDS "own/.cache/huggingface/download/"

enum { HOLE_AT = 100001, HOLE_BYTES = 70001, LOST_TAIL = 30011 };

/* A range is fetched in whole blocks. */
enum { ROUNDING = 2 * 4096 };

#define expect_fetched(file, lost, ranges) \
    expect(hub_fetched(file) >= (lost) && hub_fetched(file) <= (lost) + (uint64_t)ROUNDING * (ranges))

/* The functions below start the mock, publish the folder "all" as HUB, and set this. */
extern const char *published_commit;

/* "pack" is what a user would download, and the repository has other weights too. */
void publish(void);
/* The same, with a script, Python code and a binary file. */
void publish_more(void);
void publish_quantisations(void);

/* Names a row, and removes "own", the cache and the mock's log. */
void begin(const char *row);
/* The same, then puts "pack" in "own", in the cache, or in "own" with the records of --local-dir. */
void begin_copy(const char *row);
void begin_cache(const char *row);
void begin_local_dir(const char *row);
/* Makes "own" a clone of that URL. */
void make_clone(const char *url);

/* A file of "pack": the Hub's digest of it, and its two paths in the cache. */
const char *hub_digest(const char *name);
const char *blob(const char *name);
const char *snapshot(const char *name);

void copy_folder(const char *from, const char *to);
void write_pointer(const char *path, const char *real);
void cut(const char *path, uint64_t lost);
/* Changes nearly every value a little. */
void train(const char *path);
void postdate(const char *path);

/* In "own": the last LOST_TAIL bytes of FIRST, and all of SECOND. */
void lose_tail(void);
void lose_shard(void);

/* `faults` lists the errors and warnings, as in "error missing-file a; warning changed-side-file b". */
struct command *check_report(struct place place, struct command *command, int status, const char *faults);

#define expect_report(status, faults, ...) check_report(HERE, packtool(__VA_ARGS__, "--json"), status, faults)
#define expect_mended(...) expect_report(0, "", "repair", __VA_ARGS__)
#define verify_own(status, faults) expect_report(status, faults, "verify", "own", "--against", HUB)

#endif
