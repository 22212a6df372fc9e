#include "tests/pipeline/export/exports.h"

#include <math.h>

#include "formats/files/sides.h"
#include "formats/gguf/gguf.h"

struct design runnable_design(const char *family)
{
    struct design design = tiny_design(family);
    design.width = 96;
    design.mlp_width = 160;
    design.head_size = pt_equal(family, "qwen2") ? 16 : 32;
    return design;
}

struct model runnable_model(const char *family)
{
    struct design design = runnable_design(family);
    return build_model(&design);
}

void make_loadable(struct gguf *gguf)
{
    set_gguf_key(gguf, (struct gguf_key){text("%s.attention.layer_norm_rms_epsilon", gguf->keys[0].string),
                                         GGUF_F32, .bits = 0x3727C5AC}); /* 1e-5 */
    set_gguf_string(gguf, "tokenizer.ggml.model", "llama");
}

void remove_outputs(void)
{
    remove_tree(GGUF);
    remove_tree(FOLDER);
}

void write_model(const struct model *model)
{
    remove_tree("pack");
    write_pack("pack", model, 2);
}

const char *planned(const struct command *command, const char *tensor)
{
    const cJSON *tensors = json_at(command->json, "export.tensors");
    for (const cJSON *each = tensors ? tensors->child : NULL; each; each = each->next) {
        if (pt_equal(json_text(each, "name"), tensor))
            return text("%s %s", json_text(each, "type"), json_text(each, "values"));
    }
    return NULL;
}

const char *key_of(const char *path, const char *name)
{
    struct pt_gguf_keys keys;
    struct pt_gguf_string string;
    double number = 0;
    expect(pt_load_gguf_keys(&measure(path)->pack, &keys));
    const char *found = pt_gguf_get_string(&keys, name, &string) ? text("%.*s", (int)string.size, string.data)
                        : pt_gguf_get_number(&keys, name, &number) ? text("%.7g", number)
                                                                   : NULL;
    pt_gguf_keys_free(&keys);
    return found;
}

const char *config_of(const char *path)
{
    return json_text(read_json(FOLDER "/config.json"), path);
}

struct command *check_outcome(struct place place, struct command *command, int status, const char *code,
                              const char *part)
{
    check_exit(place, command, status);
    const char *messages = "";
    for (const cJSON *finding = json_at(command->json, "findings")->child; finding; finding = finding->next) {
        if (pt_equal(json_text(finding, "severity"), "note") ||
            (code && pt_equal(code, "undecodable") &&
             pt_equal(json_text(finding, "code"), "unknown-convention")))
            continue;
        if (!code || !pt_equal(json_text(finding, "code"), code))
            fail_at(place, "%s: %s", json_text(finding, "code"), json_text(finding, "message"));
        messages = text("%s%s\n", messages, json_text(finding, "message"));
    }
    if (code)
        check_contains(place, messages, part, true);
    check_count(place, "an output exists", exists(GGUF) || exists(FOLDER), status == 0);
    return command;
}

static void compare(struct place place, struct bytes found, struct bytes expected, const char *name)
{
    check_count(place, name, found.size, expected.size);
    for (size_t at = 0; at < found.size; at += sizeof(float)) {
        float values[2];
        memcpy(&values[0], found.data + at, sizeof(float));
        memcpy(&values[1], expected.data + at, sizeof(float));
        if (values[0] != values[1] && !(isnan(values[0]) && isnan(values[1])))
            fail_at(place, "%s[%zu] is %a, not %a", name, at / sizeof(float), (double)values[0],
                    (double)values[1]);
    }
}

void check_equal_values(struct place place, const char *found, const char *expected, const char *tensor)
{
    const struct outcome *packs[] = {measure(found), measure(expected)};
    check_count(place, "errors", packs[0]->findings.errors + packs[1]->findings.errors, 0);
    for (size_t i = 0; i < (tensor ? 1 : packs[1]->pack.tensors.count); i++) {
        const char *name = tensor ? tensor : packs[1]->pack.tensors.items[i].name;
        compare(place, values_of(packs[0], name), values_of(packs[1], name), name);
    }
}
