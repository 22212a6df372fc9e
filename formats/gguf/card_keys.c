/* From a model card's front matter to GGUF's general.* keys. */
#include "formats/adapter/adapter.h"
#include "formats/files/card.h"
#include "formats/gguf/edits.h"

struct writer {
    struct pt_plan *plan;
    const cJSON *card;
    struct pt_gguf_keys *keys;
    PT_LIST(const char *) texts;
};

/* A tag such as KIND:VALUE may have a path as its value. */
static bool is_tag(const char *text)
{
    return pt_is_no_path(text) && !(strchr(text, ':') && strchr(text, '/'));
}

/* Adds the member's texts that are fit to publish. */
static void gather(struct writer *writer, const char *member, bool (*is_fit)(const char *text))
{
    const cJSON *value = pt_config_value(writer->card, member);
    bool is_whole = true;
    if (cJSON_IsFalse(value))
        pt_report(writer->plan->pack->findings, PT_LEFT_OUT, PT_CARD_FILE, NULL,
                  "%s is left out, as packtool reads only YAML's one-line texts and lists of them", member);
    for (const cJSON *item = pt_setting_first(value); item && cJSON_IsString(item);
         item = item == value ? NULL : item->next) {
        if (*item->valuestring && is_fit(item->valuestring))
            writer->keys->bytes.failed |=
                !PT_PUSH(&writer->texts, writer->plan->pack->findings, item->valuestring);
        else
            is_whole &= !*item->valuestring || pt_after_prefix(item->valuestring, "base_model:"); /* PEFT's */
    }
    if (!is_whole)
        pt_report(writer->plan->pack->findings, PT_LEFT_OUT, PT_CARD_FILE, NULL,
                  "a value of %s is left out, as it may be a local path or a private link", member);
}

static void put_text(struct writer *writer, const char *key)
{
    struct pt_text joined = {.findings = writer->plan->pack->findings};
    for (size_t i = 0; i < writer->texts.count; i++)
        pt_text_format(&joined, "%s%s", i ? "," : "", writer->texts.items[i]);
    if (joined.size)
        pt_gguf_put_string(writer->keys, key, joined.data);
    writer->keys->bytes.failed |= joined.failed;
    pt_text_free(&joined);
    writer->texts.count = 0;
}

static void put_list(struct writer *writer, const char *key)
{
    if (writer->texts.count)
        pt_gguf_put_array(writer->keys, key, PT_GGUF_STRING, writer->texts.count);
    for (size_t i = 0; i < writer->texts.count; i++)
        pt_gguf_append_text(&writer->keys->bytes, writer->texts.items[i]);
    writer->texts.count = 0;
}

static void put_detail(struct writer *writer, const char *kind, size_t index, const char *detail,
                       const char *text)
{
    const char *key = pt_arena_format(&writer->plan->arena, "general.%s.%zu.%s", kind, index, detail);
    if (key && text)
        pt_gguf_put_string(writer->keys, key, text);
    writer->keys->bytes.failed |= !key || !text;
}

/* A name without an organisation may be a folder's, so it gets no link. */
static void put_repositories(struct writer *writer, const char *kind, const char *count_key, const char *site)
{
    struct pt_arena *arena = &writer->plan->arena;
    if (writer->texts.count)
        pt_gguf_put_number(writer->keys, count_key, PT_GGUF_U32, (double)writer->texts.count);
    for (size_t i = 0; i < writer->texts.count; i++) {
        const char *id = writer->texts.items[i];
        const char *name = pt_last_name(id);
        put_detail(writer, kind, i, "name", name);
        if (name == id)
            continue;
        put_detail(writer, kind, i, "organization", pt_arena_format(arena, "%.*s", (int)(name - id - 1), id));
        put_detail(writer, kind, i, "repo_url", pt_arena_format(arena, "%s%s", site, id));
    }
    writer->texts.count = 0;
}

static void put_keys(struct writer *writer)
{
    gather(writer, "license", pt_is_no_path);
    put_text(writer, "general.license");
    gather(writer, "license_name", pt_is_no_path);
    put_text(writer, "general.license.name");
    gather(writer, "license_link", pt_is_public_link);
    put_text(writer, "general.license.link");
    /* An adapter's card repeats what its config says. */
    const struct pt_adapter *adapter = writer->plan->options.adapter;
    const char *base = adapter ? pt_base_repository(adapter) : NULL;
    if (!adapter)
        gather(writer, "base_model", pt_is_repository_id);
    else if (base)
        writer->keys->bytes.failed |= !PT_PUSH(&writer->texts, writer->plan->pack->findings, base);
    put_repositories(writer, "base_model", "general.base_model.count", PT_HUB_SITE);
    gather(writer, "datasets", pt_is_repository_id);
    put_repositories(writer, "dataset", "general.dataset.count", PT_HUB_SITE "datasets/");
    gather(writer, "tags", is_tag);
    const char *task = pt_json_string(writer->card, "pipeline_tag");
    bool is_tagged = false;
    for (size_t i = 0; task && i < writer->texts.count; i++)
        is_tagged |= pt_equal(task, writer->texts.items[i]);
    if (!is_tagged)
        gather(writer, "pipeline_tag", is_tag);
    put_list(writer, "general.tags");
    gather(writer, "language", pt_is_no_path);
    put_list(writer, "general.languages");
}

void pt_put_card_keys(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    const char *fault = NULL;
    const char *text = pt_front_matter(plan->pack, &fault, &plan->arena);
    if (fault)
        pt_report(plan->pack->findings, PT_LEFT_OUT, PT_CARD_FILE, NULL,
                  "its front matter %s, so the licence and the rest of it are left out", fault);
    cJSON *card = text ? pt_parse_front_matter(text, plan->pack->findings) : NULL;
    struct writer writer = {plan, card, .keys = keys};
    put_keys(&writer);
    free(writer.texts.items);
    cJSON_Delete(card);
}
