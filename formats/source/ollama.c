#include "formats/source/ollama.h"

#include "base/json.h"
#include "base/text.h"
#include "formats/source/paths.h"
#include "formats/source/sha.h"

enum level { HOSTS, OWNERS, MODELS, TAGS };

static const char *layer_digest(const cJSON *manifest, const char *kind)
{
    const cJSON *layers = pt_json_member(manifest, "layers");
    for (const cJSON *layer = layers ? layers->child : NULL; layer; layer = layer->next) {
        const char *type = pt_json_string(layer, "mediaType");
        const char *digest = pt_json_string(layer, "digest");
        digest = digest ? pt_after_prefix(digest, "sha256:") : NULL;
        type = type ? pt_after_prefix(type, "application/vnd.ollama.image.") : NULL;
        if (type && pt_equal(type, kind) && digest && pt_is_hex(digest, PT_SHA256_DIGITS))
            return digest;
    }
    return NULL;
}

/* A file that is no manifest is passed over, as Ollama does. */
static bool add_model(const struct pt_folder *tags, const char *tag, const char *model,
                      pt_ollama_models *models, struct pt_arena *arena)
{
    char *text = pt_read_small_file(tags, tag, arena);
    struct pt_findings ignored;
    pt_findings_init(&ignored, NULL);
    struct pt_json_origin origin = {&ignored, PT_BAD_INDEX, tag, "it"};
    cJSON *manifest = text ? pt_json_parse(text, strlen(text), PT_JSON_CONFIG, origin) : NULL;
    if (ignored.status == PT_STATUS_ERROR)
        pt_report_no_memory(arena->findings);
    pt_findings_free(&ignored);
    const char *digest = layer_digest(manifest, "model");
    struct pt_ollama_model *added = digest ? PT_APPEND(models, arena->findings) : NULL;
    if (added)
        *added = (struct pt_ollama_model){
            pt_arena_format(arena, "%s:%s", model, tag), pt_arena_format(arena, "sha256-%s", digest),
            layer_digest(manifest, "adapter") != NULL, layer_digest(manifest, "projector") != NULL};
    cJSON_Delete(manifest);
    return !digest || (added && added->name && added->blob);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the levels */
static bool add_level(const struct pt_folder *folder, const char *name, enum level level, const char *shown,
                      pt_ollama_models *models, struct pt_arena *arena)
{
    struct pt_folder inner;
    bool ok = pt_folder_open_inner(&inner, folder, name, arena);
    for (size_t i = 0; ok && i < inner.entries.count; i++) {
        const struct pt_entry *entry = &inner.entries.items[i];
        if (level == TAGS) {
            ok = add_model(&inner, entry->name, shown, models, arena);
        } else if (entry->kind == PT_ENTRY_FOLDER) {
            bool hidden = level == HOSTS || (level == OWNERS && pt_equal(entry->name, "library"));
            const char *longer =
                hidden ? "" : pt_arena_format(arena, "%s%s%s", shown, *shown ? "/" : "", entry->name);
            ok = longer && add_level(&inner, entry->name, level + 1, longer, models, arena);
        }
    }
    pt_folder_close(&inner);
    return ok;
}

bool pt_list_ollama_models(const struct pt_folder *folder, pt_ollama_models *models, struct pt_arena *arena)
{
    return pt_folder_look(folder, "manifests").kind != PT_ENTRY_FOLDER ||
           pt_folder_look(folder, "blobs").kind != PT_ENTRY_FOLDER ||
           add_level(folder, "manifests", HOSTS, "", models, arena);
}
