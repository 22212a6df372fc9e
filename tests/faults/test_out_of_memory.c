/* The nth allocation fails, for every n, cJSON's included: the run says so and leaves nothing, or its result
 * is still right. */
#include <errno.h>

#include "tests/faults/writers.h"

/* Memory may also run out in the report, when the output is already there. */
static void judge(const struct scene *scene, const struct trial *trial)
{
    if (trial->status != 0)
        expect_status(trial, 4, "");
    if (trial->status == 0 || same_state(state_of("out"), scene->after)) {
        expect_state(scene->after, trial);
        return;
    }
    expect_status(trial, 4, "error[out-of-memory]");
    expect_state(scene->before, trial);
}

static void fail_each_allocation(const struct scene *scene)
{
    /* Only a set of files takes another path when its folder exists. */
    if (scene->start == NOTHING || (scene->start == EARLIER_OUTPUT && scene->writer->kind == FOLDER))
        strike_each_call(scene, (struct fault){ALLOCATION, .error = ENOMEM}, judge);
}

TEST(any_one_allocation_fails)
{
    for_each_scene(EVERY_START, fail_each_allocation);
}

RUN(CASE(any_one_allocation_fails))
