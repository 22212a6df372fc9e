#include "pipeline/open/ollama.h"

#include "base/sha.h"
#include "base/text.h"
#include "formats/files/paths.h"
#include "formats/formats.h"

enum level { HOSTS, OWNERS, MODELS, TAGS };

/* NULL unless the layer is of that kind. */
static const char *digest_of(const cJSON *layer, const char *kind)
{
    const char *type = pt_after_prefix(pt_json_string(layer, "mediaType"), "application/vnd.ollama.image.");
    const char *digest = pt_after_prefix(pt_json_string(layer, "digest"), "sha256:");
    return type && pt_equal(type, kind) && digest && pt_is_hex(digest, PT_SHA256_DIGITS) ? digest : NULL;
}

static const char *layer_digest(const cJSON *layers, const char *kind)
{
    const char *digest = NULL;
    for (const cJSON *layer = layers ? layers->child : NULL; layer && !digest; layer = layer->next)
        digest = digest_of(layer, kind);
    return digest;
}

static const struct pt_format *format_of_layer(const char *kind)
{
    const struct pt_format *const *format = pt_formats;
    while (!(*format)->ollama_layer || !pt_equal((*format)->ollama_layer, kind))
        format++;
    return *format;
}

static bool name_layers(const cJSON *layers, struct pt_ollama_model *model, struct pt_arena *arena)
{
    size_t tensors = 0;
    for (const cJSON *layer = layers->child; layer; layer = layer->next)
        tensors += digest_of(layer, "tensor") != NULL;
    struct pt_alias *aliases = pt_arena_alloc(arena, (size_t)cJSON_GetArraySize(layers), sizeof *aliases);
    size_t shards = 0;
    for (const cJSON *layer = layers->child; aliases && layer; layer = layer->next) {
        const char *tensor = digest_of(layer, "tensor");
        const char *digest = tensor ? tensor : digest_of(layer, "json");
        const char *name = pt_json_string(layer, "name");
        if (!digest || (!tensor && (!name || !pt_is_safe_name(name) || strstr(name, ".index."))))
            continue;
        struct pt_alias *alias = &aliases[model->alias_count++];
        alias->name = tensor ? pt_arena_format(arena, "model-%05zu-of-%05zu%s", ++shards, tensors,
                                               model->format->extension)
                             : pt_arena_string(arena, name);
        alias->target = pt_arena_format(arena, "sha256-%s", digest);
        if (!alias->name || !alias->target)
            return false;
        model->blob = tensor && shards == 1 ? alias->name : model->blob;
    }
    pt_sort(aliases, model->alias_count, sizeof *aliases, pt_compare_names);
    model->aliases = aliases;
    return aliases != NULL;
}

static bool add_layers(const cJSON *layers, const char *kind, const char *model, pt_ollama_models *models,
                       struct pt_arena *arena)
{
    size_t count = 0;
    for (const cJSON *layer = layers->child; layer; layer = layer->next) {
        const char *digest = digest_of(layer, kind);
        if (!digest)
            continue;
        struct pt_ollama_model added = {count++ ? pt_arena_format(arena, "%s+%s%zu", model, kind, count)
                                                : pt_arena_format(arena, "%s+%s", model, kind),
                                        format_of_layer("model"), pt_arena_format(arena, "sha256-%s", digest),
                                        .is_layer = true};
        if (!added.name || !added.blob || !PT_PUSH(models, arena->findings, added))
            return false;
    }
    return true;
}

/* A manifest with no layers in its list is of a model that runs elsewhere. */
static bool add_model(const struct pt_folder *tags, const struct pt_entry *tag, const char *model,
                      pt_ollama_models *models, struct pt_arena *arena)
{
    cJSON *manifest = pt_peek_at_json(tags, tag->name);
    const cJSON *layers = pt_json_member(manifest, "layers");
    const char *digest = layer_digest(layers, "model");
    bool is_model = digest || layer_digest(layers, "tensor");
    if (!layers || (!is_model && layers->child)) {
        cJSON_Delete(manifest);
        const char *name = pt_arena_format(arena, "%s:%s", model, tag->name);
        return name && (*tag->name == '.' ||
                        PT_PUSH(models, arena->findings, (struct pt_ollama_model){.name = name}));
    }
    struct pt_ollama_model *added = is_model ? PT_APPEND(models, arena->findings) : NULL;
    if (added)
        *added = (struct pt_ollama_model){pt_arena_format(arena, "%s:%s", model, tag->name),
                                          format_of_layer(digest ? "model" : "tensor"),
                                          digest ? pt_arena_format(arena, "sha256-%s", digest) : NULL,
                                          .has_adapter = layer_digest(layers, "adapter") != NULL,
                                          .has_projector = layer_digest(layers, "projector") != NULL};
    bool ok =
        !is_model || (added && added->name && (digest || name_layers(layers, added, arena)) && added->blob);
    const char *name = added ? added->name : NULL;
    ok = ok && (!name || (add_layers(layers, "projector", name, models, arena) &&
                          add_layers(layers, "adapter", name, models, arena)));
    cJSON_Delete(manifest);
    return ok;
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
            ok = add_model(&inner, entry, shown, models, arena);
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
