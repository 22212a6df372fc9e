#include "geometry/config.h"

#include <stdio.h>

/* Each member of an object repeats the object's path, so one with a longer path is indexed as a whole. */
enum { MAX_PATH = 256 };
/* A flag in the `type` of an object whose key comes again. As in Python, none of its members count. */
enum { IS_OVERRULED = PT_SETTING_IS_WIDE << 1 };

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static bool add_entries(struct pt_config *config, const cJSON *object, const char *prefix, const char *whole)
{
    for (const cJSON *member = object->child; member; member = member->next) {
        const char *path =
            prefix ? pt_arena_format(&config->arena, "%s.%s", prefix, member->string) : member->string;
        bool descends = path && cJSON_IsObject(member) && !(member->type & IS_OVERRULED) &&
                        strlen(path) < MAX_PATH && !(whole && pt_equal(member->string, whole));
        struct pt_config_entry entry = {path, member, config->index.count + 1, descends};
        if (!path || !PT_PUSH(&config->index, config->arena.findings, entry) ||
            (descends && !add_entries(config, member, path, whole)))
            return false;
    }
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct pt_config_entry *a = left;
    const struct pt_config_entry *b = right;
    int order = strcmp(a->path, b->path);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

void pt_config_sort(struct pt_config *config)
{
    pt_sort(config->index.items, config->index.count, sizeof *config->index.items, compare_entries);
}

/* NOLINTNEXTLINE(misc-no-recursion): the second time, no overruled object has entries */
bool pt_config_index(struct pt_config *config, const cJSON *object, const char *whole,
                     struct pt_findings *findings)
{
    config->arena.findings = findings;
    bool ok = add_entries(config, object, NULL, whole);
    pt_config_sort(config);
    bool has_overruled = false;
    for (const struct pt_config_entry *entry = config->index.items;
         ok && entry && entry + 1 < config->index.items + config->index.count; entry++) {
        if (entry->has_entries && pt_equal(entry->path, entry[1].path)) {
            ((cJSON *)entry->value)->type |= IS_OVERRULED;
            has_overruled = true;
        }
    }
    config->index.count = has_overruled ? 0 : config->index.count;
    return has_overruled ? pt_config_index(config, object, whole, findings) : ok;
}

bool pt_config_parse(struct pt_config *config, const struct pt_file *file, struct pt_findings *findings)
{
    config->file = file->name;
    config->root = pt_json_parse_file_within(file, PT_MAX_CONFIG_VALUES, PT_BAD_CONFIG, findings);
    return config->root && pt_config_index(config, config->root, NULL, findings);
}

void pt_config_free(struct pt_config *config)
{
    cJSON_Delete(config->root);
    free(config->index.items);
    pt_arena_free(&config->arena);
    *config = (struct pt_config){0};
}

const cJSON *pt_config_find(const struct pt_config *config, const char *path)
{
    const struct pt_config_entry *found =
        pt_search(&path, config->index.items, config->index.count, sizeof *found, pt_compare_names);
    while (found && found + 1 < config->index.items + config->index.count && pt_equal(found[1].path, path))
        found++;
    return found ? found->value : NULL;
}

const cJSON *pt_config_find_under(const struct pt_config *config, const char *prefix, const char *key)
{
    char path[MAX_PATH];
    return snprintf(path, sizeof path, "%s.%s", prefix, key) < MAX_PATH ? pt_config_find(config, path) : NULL;
}

const cJSON *pt_config_find_for_text(const struct pt_config *config, const char *key)
{
    const cJSON *setting = pt_unless_null(pt_config_find_under(config, "text_config", key));
    return setting ? setting : pt_config_find(config, key);
}

const char *pt_config_text(const struct pt_config *config, const char *path)
{
    return pt_setting_text(pt_config_find(config, path));
}

const char *pt_config_path(const struct pt_config *config, const cJSON *setting)
{
    const struct pt_config_entry *entry = config->index.items;
    while (entry < config->index.items + config->index.count && entry->value != setting)
        entry++;
    return entry < config->index.items + config->index.count ? entry->path : setting->string;
}

const cJSON *pt_config_value(const cJSON *object, const char *key)
{
    return pt_unless_null(pt_json_member(object, key));
}

const cJSON *pt_text_config(const cJSON *root)
{
    const cJSON *inner = pt_json_member(root, "text_config");
    return cJSON_IsObject(inner) ? inner : root;
}

static bool read_count(const cJSON *setting, uint64_t *count)
{
    if (!setting || !(setting->type & PT_SETTING_IS_WIDE))
        return setting && !(setting->type & PT_SETTING_IS_FLOAT) && pt_json_count(setting, count);
    *count = strtoull(setting->valuestring, NULL, 10);
    return true;
}

bool pt_setting_is_count(const cJSON *setting)
{
    return read_count(setting, &(uint64_t){0});
}

uint64_t pt_setting_count(const cJSON *setting, uint64_t otherwise)
{
    uint64_t count = 0;
    return read_count(setting, &count) ? count : otherwise;
}

double pt_setting_real(const cJSON *setting, double otherwise)
{
    return setting && cJSON_IsNumber(setting) ? setting->valuedouble : otherwise;
}

const char *pt_setting_text(const cJSON *setting)
{
    const char *text = cJSON_GetStringValue(setting);
    return text && strnlen(text, PT_MAX_SETTING_TEXT + 1) > PT_MAX_SETTING_TEXT ? "" : text;
}

bool pt_setting_is_on(const cJSON *setting)
{
    return setting &&
           (cJSON_IsTrue(setting) || setting->valuedouble != 0 || (cJSON_IsArray(setting) && setting->child));
}

uint64_t pt_setting_length(const cJSON *list)
{
    return list && cJSON_IsArray(list) ? (uint64_t)cJSON_GetArraySize(list) + (uint64_t)list->valuedouble : 0;
}

const cJSON *pt_setting_item(const cJSON *list, uint64_t index)
{
    return cJSON_IsArray(list) && index < PT_MAX_SETTING_ITEMS ? cJSON_GetArrayItem(list, (int)index) : NULL;
}

const cJSON *pt_setting_first(const cJSON *setting)
{
    return setting && cJSON_IsArray(setting) ? setting->child : setting;
}

static uint64_t count_items(const cJSON *list, bool of_texts)
{
    uint64_t count = 0;
    for (const cJSON *item = pt_setting_item(list, 0); item; item = item->next) {
        if (++count > PT_MAX_SETTING_ITEMS || !(of_texts ? cJSON_IsString(item) : pt_setting_is_count(item)))
            return 0;
    }
    return count;
}

uint64_t pt_setting_counts(const cJSON *list)
{
    return count_items(list, false);
}

uint64_t pt_setting_texts(const cJSON *list)
{
    return count_items(list, true);
}

bool pt_setting_lists(const cJSON *list, uint64_t count)
{
    const cJSON *item = pt_setting_counts(list) ? list->child : NULL;
    while (item && pt_setting_count(item, 0) != count)
        item = item->next;
    return item != NULL;
}
