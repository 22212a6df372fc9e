#include "geometry/settings.h"

#include <stdio.h>

#include "base/text.h"

/* No setting that we read lies deeper or has a longer key, and the table of a hostile file stays small. */
enum { MAX_DEPTH = 6, MAX_KEY = 256 };

bool pt_settings_add(struct pt_settings *settings, struct pt_setting setting, struct pt_findings *findings)
{
    setting.position = settings->list.count;
    struct pt_setting *added = PT_APPEND(&settings->list, findings);
    if (added)
        *added = setting;
    return added != NULL;
}

static int compare_settings(const void *left, const void *right)
{
    const struct pt_setting *a = left;
    const struct pt_setting *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

void pt_settings_sort(struct pt_settings *settings)
{
    pt_sort(settings->list.items, settings->list.count, sizeof(struct pt_setting), compare_settings);
}

static bool keep_items(struct pt_setting *setting, const cJSON *first, struct pt_arena *arena)
{
    uint64_t number = 0;
    uint64_t numbers = 0;
    uint64_t strings = 0;
    for (const cJSON *item = first; item; item = item->next) {
        numbers += pt_json_count(item, &number);
        strings += cJSON_IsString(item) != 0;
    }
    if (!first || setting->count > PT_MAX_SETTING_ITEMS || PT_MAX(numbers, strings) < setting->count)
        return true;
    uint64_t *counts = numbers ? pt_arena_alloc(arena, numbers, sizeof *counts) : NULL;
    const char **texts = strings ? pt_arena_alloc(arena, strings, sizeof *texts) : NULL;
    setting->counts = counts;
    setting->texts = texts;
    bool ok = counts || texts;
    size_t at = 0;
    for (const cJSON *item = first; ok && item; item = item->next, at++) {
        if (counts) {
            pt_json_count(item, &counts[at]);
        } else {
            texts[at] = pt_arena_string(arena, item->valuestring);
            ok = texts[at] != NULL;
        }
    }
    return ok;
}

static bool add_json_value(struct pt_settings *settings, const char *key, const cJSON *value,
                           struct pt_arena *arena)
{
    struct pt_setting setting = {.key = key, .real = value->valuedouble};
    const cJSON *text = value;
    if (cJSON_IsBool(value)) {
        setting.kind = PT_SETTING_BOOL;
        setting.count = cJSON_IsTrue(value) ? 1 : 0;
    } else if (cJSON_IsNumber(value)) {
        setting.kind = pt_json_count(value, &setting.count) ? PT_SETTING_COUNT : PT_SETTING_REAL;
    } else if (cJSON_IsString(value)) {
        setting.kind = PT_SETTING_TEXT;
    } else if (cJSON_IsArray(value)) {
        setting.kind = PT_SETTING_LIST;
        setting.count = (uint64_t)cJSON_GetArraySize(value);
        text = value->child;
        if (setting.count == 2 && pt_json_count(text, &setting.pair[0]))
            pt_json_count(text->next, &setting.pair[1]);
        if (!keep_items(&setting, text, arena))
            return false;
    } else if (cJSON_IsObject(value)) {
        setting.kind = PT_SETTING_OBJECT;
    }
    if (cJSON_IsString(text)) {
        setting.text =
            strlen(text->valuestring) > PT_MAX_SETTING_TEXT ? "" : pt_arena_string(arena, text->valuestring);
        if (!setting.text)
            return false;
    }
    return pt_settings_add(settings, setting, arena->findings);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool add_json_members(struct pt_settings *settings, const char *prefix, const cJSON *object, int depth,
                             struct pt_arena *arena)
{
    for (const cJSON *member = object->child; member; member = member->next) {
        if (strlen(prefix) + strlen(member->string) + 1 >= MAX_KEY)
            continue;
        const char *key = pt_arena_format(arena, "%s%s%s", prefix, depth > 1 ? "." : "", member->string);
        if (!key || !add_json_value(settings, key, member, arena))
            return false;
        if (cJSON_IsObject(member) && depth < MAX_DEPTH &&
            !add_json_members(settings, key, member, depth + 1, arena))
            return false;
    }
    return true;
}

bool pt_settings_read_json(struct pt_settings *settings, const struct pt_file *file, struct pt_arena *arena)
{
    settings->file = file->name;
    cJSON *root = pt_json_parse_file(file, PT_BAD_CONFIG, arena->findings);
    bool ok = root && add_json_members(settings, "", root, 1, arena);
    cJSON_Delete(root);
    pt_settings_sort(settings);
    return ok;
}

void pt_settings_free(struct pt_settings *settings)
{
    free(settings->list.items);
    *settings = (struct pt_settings){0};
}

const struct pt_setting *pt_settings_find(const struct pt_settings *settings, const char *key)
{
    const struct pt_setting *found =
        pt_search(&key, settings->list.items, settings->list.count, sizeof *found, pt_compare_names);
    while (found && found + 1 < settings->list.items + settings->list.count && pt_equal(found[1].key, key))
        found++;
    return found;
}

const struct pt_setting *pt_settings_find_under(const struct pt_settings *settings, const char *prefix,
                                                const char *key)
{
    char whole[MAX_KEY];
    int length = snprintf(whole, sizeof whole, "%s.%s", prefix, key);
    return length < (int)sizeof whole ? pt_settings_find(settings, whole) : NULL;
}

const struct pt_setting *pt_settings_find_for_text(const struct pt_settings *settings, const char *key)
{
    const struct pt_setting *setting = pt_settings_find_under(settings, "text_config", key);
    return setting && setting->kind != PT_SETTING_NULL ? setting : pt_settings_find(settings, key);
}

bool pt_setting_lists(const struct pt_setting *setting, uint64_t count)
{
    for (uint64_t i = 0; setting && setting->counts && i < setting->count; i++) {
        if (setting->counts[i] == count)
            return true;
    }
    return false;
}

const char *pt_settings_text(const struct pt_settings *settings, const char *key)
{
    const struct pt_setting *setting = pt_settings_find(settings, key);
    return setting && setting->kind == PT_SETTING_TEXT ? setting->text : NULL;
}
