/* A config is a tree of JSON values, whether it came from config.json or from a GGUF header. A setting is one
 * of its nodes. Every function here takes NULL for a setting that is absent. */
#ifndef PT_GEOMETRY_CONFIG_H
#define PT_GEOMETRY_CONFIG_H

#include "base/json.h"
#include "base/memory.h"

enum { PT_MAX_SETTING_TEXT = 1024, PT_MAX_SETTING_ITEMS = 8192, PT_MAX_CONFIG_VALUES = 1000000 };

/* Flags in the `type` of a number from GGUF, which has more kinds of number than JSON. */
enum {
    PT_SETTING_IS_FLOAT = cJSON_StringIsConst << 1, /* so it is no count, even if it is whole */
    PT_SETTING_IS_WIDE = cJSON_StringIsConst << 2,  /* a count of 2^53 or more; only its spelling is exact */
};

struct pt_config_entry {
    const char *path; /* the keys that lead to it, joined by dots */
    const cJSON *value;
    size_t position;  /* in the file */
    bool has_entries; /* it is an object, and its members are in the index too */
};

/* cJSON finds a member in linear time, so a config that has been read has an index. Start it zeroed. */
struct pt_config {
    const char *file; /* NULL if there is none */
    bool is_gguf;
    cJSON *root; /* NULL if the config does not own its tree */
    PT_LIST(struct pt_config_entry) index;
    struct pt_arena arena;
};

bool pt_config_parse(struct pt_config *config, const struct pt_file *file, struct pt_findings *findings);
/* Indexes the members of `object`, but not those inside an object whose key is `whole`, which may be NULL. */
bool pt_config_index(struct pt_config *config, const cJSON *object, const char *whole,
                     struct pt_findings *findings);
/* By path, then by position. */
void pt_config_sort(struct pt_config *config);
void pt_config_free(struct pt_config *config);

/* The last setting with that path, as in Python. It may be a null. */
const cJSON *pt_config_find(const struct pt_config *config, const char *path);
/* The same for the path PREFIX.KEY. */
const cJSON *pt_config_find_under(const struct pt_config *config, const char *prefix, const char *key);
/* The language model's: the one under text_config, or else the one at the top. */
const cJSON *pt_config_find_for_text(const struct pt_config *config, const char *key);
/* The text at that path, or NULL. It is freed with the config. */
const char *pt_config_text(const struct pt_config *config, const char *path);
/* For messages; it searches the whole index. */
const char *pt_config_path(const struct pt_config *config, const cJSON *setting);

/* These two need no index, so they also serve a tree that is being changed. */

/* NULL if the member is absent or null. */
const cJSON *pt_config_value(const cJSON *object, const char *key);
/* The language model's part: `text_config`, or else the whole. */
const cJSON *pt_text_config(const cJSON *root);

static inline const cJSON *pt_unless_null(const cJSON *setting)
{
    return cJSON_IsNull(setting) ? NULL : setting;
}

/* A count is a whole number that is not negative. */
bool pt_setting_is_count(const cJSON *setting);
uint64_t pt_setting_count(const cJSON *setting, uint64_t otherwise);
double pt_setting_real(const cJSON *setting, double otherwise);
/* NULL unless it is a string, and empty if that is too long to be a setting. */
const char *pt_setting_text(const cJSON *setting);
/* True, a number other than 0, or a list with items. */
bool pt_setting_is_on(const cJSON *setting);

/* 0 unless it is a list. A GGUF array whose items were not kept has its length in `valuedouble`. */
uint64_t pt_setting_length(const cJSON *list);
const cJSON *pt_setting_item(const cJSON *list, uint64_t index);
/* The first item of a list, or else the setting itself. */
const cJSON *pt_setting_first(const cJSON *setting);
/* The length of a list of at most PT_MAX_SETTING_ITEMS counts, or strings; 0 for anything else. */
uint64_t pt_setting_counts(const cJSON *list);
uint64_t pt_setting_texts(const cJSON *list);
/* Whether it is a list of counts that has this one. */
bool pt_setting_lists(const cJSON *list, uint64_t count);

static inline uint64_t pt_setting_count_at(const cJSON *list, uint64_t index)
{
    return pt_setting_count(pt_setting_item(list, index), 0);
}

#endif
