/* --like: the published model whose kernels are to run the export. FastFlowLM compiles them for one geometry,
 * rope and epsilon, and checks none of those when it loads a file. */
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "formats/model/config.h"
#include "formats/model/edits.h"
#include "formats/model/llama3_rope.h"
#include "formats/q4nx/writing.h"
#include "geometry/rope.h"

#define NAME_THE_STOCK \
    "Give --like the folder that `flm pull` made for the model that this one was tuned from."
#define PULL_AGAIN "Update the stock model with `flm pull`, and export again."

enum { MOST_KERNEL_BYTES = 64 << 20 };

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool pt_check_outside_stock(const char *output, const char *stock, struct pt_findings *findings)
{
    char given[PATH_MAX];
    char real[PATH_MAX];
    struct stat of_stock;
    struct stat status;
    snprintf(given, sizeof given, "%s", stock);
    if (stat(stock, &of_stock) != 0 || (!S_ISDIR(of_stock.st_mode) && stat(dirname(given), &of_stock) != 0))
        return true;
    snprintf(given, sizeof given, "%s", output);
    char *existing = given;
    while (!realpath(existing, real) && strlen(existing) > 1)
        existing = dirname(existing);
    for (char *folder = realpath(existing, real); folder;
         folder = strlen(folder) > 1 ? dirname(folder) : NULL) {
        if (stat(folder, &status) == 0 && is_same_file(&status, &of_stock))
            return pt_fail_advised(findings, PT_BAD_OUTPUT, "Give -o a new folder beside it.", output, NULL,
                                   "would be written into the stock model's folder, where FastFlowLM deletes "
                                   "files that differ from the published ones");
    }
    return true;
}

struct stock {
    struct pt_plan *plan;
    struct pt_findings *findings;
    const char *path;
    struct pt_folder folder;
    cJSON *config;
};

static bool read_config(struct stock *stock)
{
    if (pt_folder_look(&stock->folder, "config.json").kind != PT_ENTRY_FILE)
        return pt_fail_advised(stock->findings, PT_USAGE, NAME_THE_STOCK, stock->path, NULL,
                               "has no config.json, so it is no stock model's folder");
    struct pt_file file = {.fd = -1};
    if (pt_folder_open_file(&stock->folder, "config.json", &file, stock->findings)) {
        file.name = pt_arena_format(&stock->plan->arena, "%s's config.json", stock->path);
        if (file.name && pt_check_not_stand_in(&file, PT_BAD_CONFIG, stock->findings))
            stock->config = pt_json_parse_file(&file, PT_BAD_CONFIG, stock->findings);
    }
    pt_file_close(&file);
    const char *type = pt_json_string(stock->config, "model_type");
    const char *own = stock->plan->weights.family->model_type;
    if (stock->config && (!type || !pt_equal(type, own)))
        return pt_fail_advised(stock->findings, PT_NOT_EXPORTABLE, NAME_THE_STOCK, stock->path, NULL,
                               "has the model_type %.60s, and this model has %s", type ? type : "of nothing",
                               own);
    return stock->config != NULL;
}

/* Three numbers as one that sorts alike; 0 for any other text. */
static uint64_t parse_version(const char *text)
{
    uint64_t version = 0;
    for (int part = 0; text && part < 3; part++) {
        uint64_t number = 0;
        text = pt_parse_digits(part ? pt_after_prefix(text, ".") : text, &number);
        version = version << 20 | PT_MIN(number, (uint64_t)0xFFFFF);
    }
    return text ? version : 0;
}

/* FastFlowLM deletes the changed files of a folder whose version it has outdated. */
static bool check_version(const struct stock *stock)
{
    const char *stated = pt_json_string(stock->config, "flm_version");
    const char *oldest = pt_q4nx_family(stock->plan->weights.family->model_type)->oldest_version;
    if (!parse_version(stated) || pt_equal(stated, PT_VERSION_OF_NO_FASTFLOWLM))
        return pt_fail_advised(stock->findings, PT_NOT_EXPORTABLE, NAME_THE_STOCK, stock->path, NULL,
                               "has no flm_version of a FastFlowLM release in its config.json, so it is no "
                               "stock model's folder");
    return parse_version(stated) >= parse_version(oldest) ||
           pt_fail_advised(
               stock->findings, PT_NOT_EXPORTABLE, PULL_AGAIN, stock->path, NULL,
               "has the flm_version %.20s, and FastFlowLM would delete an export with any before %s", stated,
               oldest);
}

static void compare_sizes(const struct stock *stock, const struct pt_model *own,
                          const struct pt_model *theirs)
{
    for (const char *const *key = pt_q4nx_sizes; *key; key++) {
        uint64_t sizes[] = {pt_model_value(own, *key), pt_model_value(theirs, *key)};
        /* Whether the kernels take another vocabulary is not known. */
        bool is_vocabulary = pt_equal(*key, "vocab_size");
        if (sizes[0] != sizes[1])
            pt_report_advised(stock->findings, is_vocabulary ? PT_UNLIKE_STOCK : PT_NOT_EXPORTABLE,
                              is_vocabulary ? "FastFlowLM may not take a vocabulary of another size. To try "
                                              "it, give --allow unlike-stock."
                                            : NAME_THE_STOCK,
                              stock->path, NULL,
                              "has kernels for a %s of %" PRIu64 ", and this model has %" PRIu64, *key,
                              sizes[1], sizes[0]);
    }
}

static void compare_number(const struct stock *stock, const char *key, double own, double theirs)
{
    if ((float)own != (float)theirs)
        pt_report(stock->findings, PT_UNLIKE_STOCK, stock->path, NULL,
                  "has kernels with a %s of %g built in, and this model has %g", key, theirs, own);
}

static void compare_arithmetic(const struct stock *stock, const struct pt_q4nx_settings *own,
                               const struct pt_q4nx_settings *theirs)
{
    const struct pt_model *model = &theirs->model;
    if (!pt_rope_setting(model, &model->family->rope.main, "rope_theta") ||
        !pt_model_stated(model, "rms_norm_eps")) {
        pt_report(stock->findings, PT_UNLIKE_STOCK, stock->path, NULL,
                  "does not state its rope_theta and rms_norm_eps, so nothing shows that its kernels compute "
                  "this model");
        return;
    }
    compare_number(stock, "rms_norm_eps", pt_model_evaluate(&own->model, "rms_norm_eps").number,
                   pt_model_evaluate(model, "rms_norm_eps").number);
    compare_number(stock, "rope_theta", own->rope.base, theirs->rope.base);
    const char *scalings[] = {own->rope.scaling ? own->rope.scaling : "none",
                              theirs->rope.scaling ? theirs->rope.scaling : "none"};
    if (!pt_equal(scalings[0], scalings[1])) {
        pt_report(stock->findings, PT_UNLIKE_STOCK, stock->path, NULL,
                  "has kernels with the rope scaling %.20s built in, and this model has %s", scalings[1],
                  scalings[0]);
    } else if (own->rope.scaling) {
        struct pt_llama3_rope ropes[] = {pt_stated_llama3_rope(&own->model), pt_stated_llama3_rope(model)};
        compare_number(stock, "rope scaling factor", ropes[0].factor, ropes[1].factor);
        compare_number(stock, "longest unscaled wavelength", ropes[0].original / ropes[0].high,
                       ropes[1].original / ropes[1].high);
        compare_number(stock, "shortest fully scaled wavelength", ropes[0].original / ropes[0].low,
                       ropes[1].original / ropes[1].low);
    }
}

static bool compare_settings(const struct stock *stock, const cJSON *config)
{
    struct pt_q4nx_settings own;
    struct pt_q4nx_settings theirs;
    bool ok = pt_open_q4nx_settings(&own, stock->plan, config, "config.json");
    ok &= pt_open_q4nx_settings(&theirs, stock->plan, stock->config, stock->path);
    if (ok)
        compare_sizes(stock, &own.model, &theirs.model);
    if (ok && pt_findings_ok(stock->findings))
        compare_arithmetic(stock, &own, &theirs);
    pt_close_q4nx_settings(&own);
    pt_close_q4nx_settings(&theirs);
    return ok && pt_findings_ok(stock->findings);
}

/* FastFlowLM has changed a family's codec between releases, with no mark in the file. */
static bool check_chunks(const struct stock *stock)
{
    if (pt_folder_look(&stock->folder, PT_Q4NX_FILE).kind != PT_ENTRY_FILE)
        return true;
    struct pt_findings quiet;
    struct pt_pack pack;
    pt_findings_init(&quiet, &(struct pt_policy){.purpose = PT_PURPOSE_MEASURE});
    pt_pack_init(&pack, &quiet);
    pack.reader = pack.source_reader = &pt_q4nx_format;
    pt_q4nx_format.read(&pack, &(struct pt_source){&stock->folder, .file = PT_Q4NX_FILE});
    const struct pt_finding *fault = quiet.first;
    while (fault && fault->severity != PT_SEVERITY_ERROR && fault->code != PT_FOREIGN_CODEC &&
           fault->code != PT_UNKNOWN_CONVENTION)
        fault = fault->next;
    if (pt_pass_on_machine_faults(&quiet, stock->findings) && fault)
        pt_report_advised(stock->findings, PT_UNLIKE_STOCK,
                          "If the folder is as `flm pull` made it, this release of FastFlowLM reads chunks "
                          "that packtool does not write.",
                          stock->path, NULL, "does not have the chunks that the export would: %s",
                          fault->message);
    pt_pack_free(&pack);
    pt_findings_free(&quiet);
    return pt_findings_ok(stock->findings);
}

/* Older packs carry their kernels. */
static bool add_kernels(struct stock *stock)
{
    bool ok = true;
    for (size_t i = 0; ok && i < stock->folder.entries.count; i++) {
        const struct pt_entry *entry = &stock->folder.entries.items[i];
        if (entry->kind != PT_ENTRY_FILE || entry->name[0] == '.' || !pt_ends_with(entry->name, ".xclbin"))
            continue;
        if (entry->size > MOST_KERNEL_BYTES)
            return pt_fail(stock->findings, PT_LIMIT_EXCEEDED, entry->name, NULL,
                           "has %" PRIu64 " bytes, and the limit for a kernel is %d", entry->size,
                           MOST_KERNEL_BYTES);
        struct pt_file file = {.fd = -1};
        struct pt_text text = {.findings = stock->findings};
        if (pt_folder_open_file(&stock->folder, entry->name, &file, stock->findings))
            text = (struct pt_text){stock->findings, pt_file_load(&file, 0, file.size, stock->findings),
                                    file.size, file.size + 1, false};
        pt_file_close(&file);
        ok = text.data &&
             pt_plan_add_file(stock->plan, pt_arena_string(&stock->plan->arena, entry->name), &text);
    }
    return ok;
}

/* Only keys that the stock config is known to allow are taken from the model's. */
static void overlay_own_keys(struct stock *stock, const cJSON *config)
{
    static const char *const own[] = {"bos_token_id",        "eos_token_id",
                                      "pad_token_id",        "add_bos_token",
                                      "tie_word_embeddings", "max_position_embeddings",
                                      "rms_norm_eps",        "rope_theta",
                                      "rope_scaling",        NULL};
    pt_config_remove(stock->config, "rope_parameters");
    pt_config_remove(stock->config, "rope_scaling");
    for (const cJSON *member = config->child; member; member = member->next) {
        if (!cJSON_IsNull(member) &&
            (pt_is_one_of(member->string, own) || pt_is_one_of(member->string, pt_q4nx_sizes) ||
             pt_is_edited(stock->plan, member->string)))
            pt_config_set(stock->findings, stock->config, member->string, cJSON_Duplicate(member, true));
    }
}

cJSON *pt_take_stock(struct pt_plan *plan, const cJSON *config)
{
    const struct pt_export_options *options = &plan->options;
    struct stock stock = {plan, plan->pack->findings, options->stock, .config = NULL};
    bool ok = pt_folder_open(&stock.folder, stock.path, &plan->arena) &&
              (!options->path || pt_check_outside_stock(options->path, stock.path, stock.findings)) &&
              read_config(&stock) && check_version(&stock) && compare_settings(&stock, config) &&
              check_chunks(&stock) && add_kernels(&stock);
    pt_folder_close(&stock.folder);
    if (ok)
        overlay_own_keys(&stock, config);
    if (ok && pt_findings_ok(stock.findings))
        return stock.config;
    cJSON_Delete(stock.config);
    return NULL;
}
