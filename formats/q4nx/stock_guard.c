/* Keeps an export out of the folders that FastFlowLM manages. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "formats/files/paths.h"
#include "formats/q4nx/writing.h"

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool pt_stands_for_its_folder(const char *path)
{
    return pt_is_one_of(pt_last_name(path), PT_PATTERNS("config.json", PT_Q4NX_FILE));
}

static bool lies_in(const char *output, const char *stock)
{
    char given[PATH_MAX];
    char real[PATH_MAX];
    struct stat of_stock;
    struct stat status;
    snprintf(given, sizeof given, "%s", stock);
    if (stat(pt_stands_for_its_folder(stock) ? dirname(given) : stock, &of_stock) != 0)
        return false;
    snprintf(given, sizeof given, "%s", output);
    char *existing = given;
    while (!realpath(existing, real) && !pt_is_one_of(existing, PT_PATTERNS(".", "/")))
        existing = dirname(existing);
    for (char *folder = realpath(existing, real); folder;
         folder = strlen(folder) > 1 ? dirname(folder) : NULL) {
        if (stat(folder, &status) == 0 && is_same_file(&status, &of_stock))
            return true;
    }
    return false;
}

static bool is_stock(const char *path, struct pt_findings *findings)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return false;
    struct pt_arena arena = {.findings = findings};
    struct pt_folder folder;
    cJSON *config = pt_folder_open(&folder, path, &arena) ? pt_peek_at_json(&folder, "config.json") : NULL;
    bool is = pt_json_member(config, "flm_version") &&
              !pt_json_says(pt_json_member(config, "q4nx_source"), "converter", PT_Q4NX_CONVERTER);
    cJSON_Delete(config);
    pt_folder_close(&folder);
    pt_arena_free(&arena);
    return is;
}

bool pt_check_outside_stock(const char *output, const char *stock, struct pt_findings *findings)
{
    if ((stock && lies_in(output, stock)) || is_stock(output, findings))
        pt_report_advised(findings, PT_BAD_OUTPUT, "Give -o a new folder beside it.", output, NULL,
                          "would be written into a stock model's folder, where FastFlowLM deletes files that "
                          "differ from the published ones");
    return pt_findings_ok(findings);
}
