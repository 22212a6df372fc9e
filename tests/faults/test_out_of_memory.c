/* The nth allocation fails, for every n, cJSON's included: the run says so and leaves nothing, or its result
 * is still right. */
#include <errno.h>

#include "tests/faults/samples.h"
#include "tests/faults/writers.h"
#include "tests/support/safetensors.h"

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

/* Metadata is read on the quiet in many places, where a failure must not pass for its absence. */
TEST(no_metadata_is_lost)
{
    static const char *const commands[][10] = {
        {"export", "hf", "-o", "out/m.gguf", "--set=general.tags=a,b", "--tokenizer=m.gguf", "--threads=1"},
        {"export", "hf", "-o", "out/m", "--to=safetensors", "--set=eos_token_id=[1,2]", "--chat-template=t",
         "--tokenizer=hf", "--threads=1"}};
    struct model model = family_sample("llama");
    write_pack("hf", &model, 1);
    write_tokenizer_sample("hf", 2);
    write_text("hf/README.md", "---\nmodel_name: toy\nbase_model: [org/name]\n---\n");
    write_text("t", "{{ a }}");
    expect_exit(packtool("export", "hf", "-o", "m.gguf"), 0);
    for (size_t i = 0; i < COUNT(commands); i++) {
        remove_tree("out");
        write_text("out/mine", "no part of any output");
        struct scene scene = {&(struct writer){.name = commands[i][3]}, .arguments = commands[i],
                              .before = state_of("out")};
        expect_exit(finish_packtool(start_packtool(commands[i], NULL)), 0);
        scene.after = state_of("out");
        fail_each_allocation(&scene);
    }
}

RUN(CASE(no_metadata_is_lost), CASE(any_one_allocation_fails))
