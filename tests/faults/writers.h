/* Every command that writes, and the states that its output may be found in. */
#ifndef PT_TESTS_FAULTS_WRITERS_H
#define PT_TESTS_FAULTS_WRITERS_H

#include "tests/faults/inject.h"

/* Sources lie in "in", and outputs in "out". */
struct writer {
    const char *name;
    const char *source, *weights; /* the pack, and a file of it whose last byte the output depends on */
    const char *output;
    enum { ONE_FILE, FOLDER, FILES_BESIDE } kind;
    const char *arguments[8];
};

/* What "out" holds when the run starts. */
enum start { NOTHING, EARLIER_OUTPUT, EMPTY_FOLDER };

/* A folder's whole content, to compare. */
struct state {
    const char *files; /* as list_files() has them */
    struct bytes *contents;
    size_t count;
};

struct scene {
    const struct writer *writer;
    enum start start;
    bool old_system;
    const char *const *arguments; /* with --force if there is an earlier output */
    const char *const *rival;     /* the same command, on the other model that the earlier output is of */
    struct state before, after, rivals;
};

/* Which scenes a test visits, besides each writer with NOTHING on today's systems. Writers of one kind share
 * their code for an empty folder and for an old system, so only the first of them meets those. */
enum { EVERY_START = 1, OLD_SYSTEMS = 2, LARGE = 4 /* many slabs, on three threads */ };
/* Calls `visit` with "out" in the state `before`. */
void for_each_scene(unsigned more, void (*visit)(const struct scene *scene));
/* Makes the fault strike at each call in turn, and has `judge` look at what is left. */
void strike_each_call(const struct scene *scene, struct fault fault,
                      void (*judge)(const struct scene *scene, const struct trial *trial));

/* Skips the test if the system lacks them. */
void need_nameless_files(void);

struct state state_of(const char *folder);
/* Less what has a hidden name. */
struct state visible(struct state state);
struct state one_file(struct state state, size_t index);
bool same_state(struct state a, struct state b);
/* Whether each file of `part` is in `whole`, with the same bytes. */
bool is_part_of(struct state part, struct state whole);
void put_state(const char *folder, struct state state);

void check_state(struct place place, struct state expected, const struct trial *trial);
#define expect_state(expected, trial) check_state(HERE, expected, trial)

#endif
