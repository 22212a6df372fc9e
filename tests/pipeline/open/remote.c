#include "tests/pipeline/open/remote.h"

const char *publish_llama(struct design design)
{
    start_hub();
    struct model model = build_model(&design);
    set_config(&model, "eos_token_id", "3");
    write_model(&model);
    write_tokenizer("pack", 0, "{'eos_token':'<end>'}");
    return hub_publish(REPOSITORY, "pack", "");
}

const char *publish_large_file(void)
{
    start_hub();
    struct model model = {0};
    add_tensor(&model, "a", "F32", SHAPE(1900, 1000));
    add_tensor(&model, "b", "F32", SHAPE(70, 900));
    add_tensor(&model, "c", "F32", SHAPE(1700, 1100));
    write_pack("pack", &model, 1);
    return hub_publish(REPOSITORY, "pack", "");
}

struct command *check_discretion(struct place place, struct command *command)
{
    static const char *const secrets[] = {"hf_mock", HUB_SIGNATURE, "Expires="};
    for (size_t i = 0; i < COUNT(secrets); i++) {
        check_contains(place, command->out, secrets[i], false);
        check_contains(place, command->err, secrets[i], false);
    }
    for (const cJSON *request = hub_requests("")->child; request; request = request->next) {
        const char *host = json_text(request, "host"), *stage = json_text(request, "stage");
        bool is_sound = pt_equal(host, "hub") || (pt_equal(host, "cdn") && !*json_text(request, "token"));
        if (pt_equal(stage, "tree") || pt_equal(stage, "resolve") || pt_equal(stage, "content"))
            is_sound &= strlen(json_text(request, "revision")) == 40;
        if (!is_sound)
            fail_at(place, "this was not to be asked: %s", cJSON_PrintUnformatted(request));
    }
    return command;
}

void import_locally(void)
{
    expect_exit(packtool("import", "pack", "-o", "local.pack", "--force"), 0);
}

struct command *check_imported(struct place place, struct command *command)
{
    check_outcome(place, command, 0, NULL, NULL);
    check_text(place, json_text(command->json, "origin.status"), "matched");
    struct bytes found = read_file(FOLDER), expected = read_file("local.pack");
    if (found.size != expected.size || memcmp(found.data, expected.data, found.size) != 0)
        check_bytes(place, found, expected);
    return command;
}
