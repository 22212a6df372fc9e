/* A model's settings as one flat table, whether they came from config.json or from GGUF metadata. */
#ifndef PT_GEOMETRY_SETTINGS_H
#define PT_GEOMETRY_SETTINGS_H

#include <stdint.h>

#include "base/json.h"
#include "base/memory.h"

enum { PT_MAX_SETTING_TEXT = 1024, PT_MAX_SETTING_ITEMS = 8192 };

enum pt_setting_kind {
    PT_SETTING_NULL,
    PT_SETTING_BOOL,   /* in `count` */
    PT_SETTING_COUNT,  /* a whole number that is not negative; also in `real` */
    PT_SETTING_REAL,   /* any other number */
    PT_SETTING_TEXT,   /* `text` is empty if it is too long to be a setting */
    PT_SETTING_LIST,   /* `count` is its length, and `text` its first item if that is a JSON string */
    PT_SETTING_OBJECT, /* its members follow as KEY.MEMBER */
};

struct pt_setting {
    const char *key;
    enum pt_setting_kind kind;
    uint64_t count;
    uint64_t pair[2]; /* the items of a JSON list of two counts */
    /* The items of a list that is not too long to be a setting, if all are counts or all are JSON strings. */
    const uint64_t *counts;
    const char *const *texts;
    double real;
    const char *text;
    size_t position; /* in the file */
};

struct pt_settings {
    const char *file;
    PT_LIST(struct pt_setting) list;
};

/* The setting's strings must outlive the table. Sort it after the last one. */
bool pt_settings_add(struct pt_settings *settings, struct pt_setting setting, struct pt_findings *findings);
void pt_settings_sort(struct pt_settings *settings);
/* Reads a JSON config into a sorted table. */
bool pt_settings_read_json(struct pt_settings *settings, const struct pt_file *file, struct pt_arena *arena);
void pt_settings_free(struct pt_settings *settings);

/* The last setting with that key, as in Python, or NULL. */
const struct pt_setting *pt_settings_find(const struct pt_settings *settings, const char *key);
/* The same for the key PREFIX.KEY. */
const struct pt_setting *pt_settings_find_under(const struct pt_settings *settings, const char *prefix,
                                                const char *key);
/* The language model's: the one under text_config, or else the one at the top. */
const struct pt_setting *pt_settings_find_for_text(const struct pt_settings *settings, const char *key);
/* Whether a setting, which may be NULL, is a list of counts that has this one. */
bool pt_setting_lists(const struct pt_setting *setting, uint64_t count);
/* NULL unless the setting is text. */
const char *pt_settings_text(const struct pt_settings *settings, const char *key);

#endif
