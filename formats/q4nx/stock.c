/* --like: the published model whose kernels are to run the export. FastFlowLM compiles them for one geometry,
 * rope and epsilon, and checks none of those when it loads a file. */
#include <errno.h>
#include <inttypes.h>

#include "base/hub/name.h"
#include "formats/model/config.h"
#include "formats/model/edits.h"
#include "formats/model/llama3_rope.h"
#include "formats/q4nx/writing.h"
#include "geometry/rope.h"

#define NAME_THE_STOCK \
    "Give --like the folder that `flm pull` made for the model that this one was tuned from, as a rule in " \
    "~/.config/flm/models."
#define PULL_AGAIN "Update the stock model with `flm pull`, and export again."

enum { MOST_KERNEL_BYTES = 64 << 20 };

struct stock {
    struct pt_plan *plan;
    struct pt_findings *findings;
    const char *path;
    struct pt_folder folder;
    cJSON *config;
};

static bool open_folder(struct stock *stock)
{
    struct stat status = {0};
    bool is_remote = pt_is_hub_name(stock->path);
    if (!is_remote && stat(stock->path, &status) != 0 && errno != ENOENT && errno != ENOTDIR)
        return pt_fail_errno(stock->findings, stock->path, "open it");
    if (is_remote || S_ISDIR(status.st_mode) ||
        (S_ISREG(status.st_mode) && pt_stands_for_its_folder(stock->path)))
        return pt_folder_open(&stock->folder, stock->path, &stock->plan->arena);
    return pt_fail_advised(stock->findings, PT_USAGE, NAME_THE_STOCK, stock->path, NULL, "is no folder");
}

/* Reports the first error of `quiet` as the stock model's, so that nobody is told to mend the source. */
static bool check_intact(const struct stock *stock, const struct pt_findings *quiet)
{
    const struct pt_finding *fault = pt_first_finding(quiet, PT_SEVERITY_ERROR);
    return pt_pass_on_machine_faults(quiet, stock->findings) &&
           (!fault || pt_fail_advised(stock->findings, PT_NOT_EXPORTABLE, PULL_AGAIN, stock->path, NULL,
                                      "is damaged: %s", fault->message));
}

static bool read_config(struct stock *stock)
{
    if (pt_folder_look(&stock->folder, "config.json").kind != PT_ENTRY_FILE)
        return pt_fail_advised(stock->findings, PT_USAGE, NAME_THE_STOCK, stock->path, NULL,
                               "has no config.json, so it is no stock model's folder");
    struct pt_findings quiet;
    struct pt_file file = {.fd = -1};
    pt_findings_init(&quiet, NULL);
    if (pt_folder_open_file(&stock->folder, "config.json", &file, &quiet) &&
        pt_check_not_stand_in(&file, PT_BAD_CONFIG, &quiet))
        stock->config = pt_json_parse_file_within(&file, PT_MAX_CONFIG_VALUES, PT_BAD_CONFIG, &quiet);
    pt_file_close(&file);
    check_intact(stock, &quiet);
    pt_findings_free(&quiet);
    const char *type = pt_json_string(stock->config, "model_type");
    const char *own = stock->plan->weights.family->model_type;
    if (stock->config && (!type || !pt_equal(type, own)))
        return pt_fail_advised(stock->findings, PT_NOT_EXPORTABLE, NAME_THE_STOCK, stock->path, NULL,
                               "has the model_type %.60s, and this model has %s", type ? type : "of nothing",
                               own);
    return stock->config != NULL;
}

static bool check_version(const struct stock *stock)
{
    const char *stated = pt_json_string(stock->config, "flm_version");
    const struct pt_q4nx_family *family = pt_q4nx_family(stock->plan->weights.family->model_type);
    if (!pt_q4nx_version(stated) || pt_equal(stated, PT_VERSION_OF_NO_FASTFLOWLM))
        return pt_fail_advised(stock->findings, PT_NOT_EXPORTABLE, NAME_THE_STOCK, stock->path, NULL,
                               "%s, so it is no stock model's folder",
                               pt_q4nx_version(stated) ? "was written by packtool without --like"
                                                       : "has no flm_version in its config.json");
    return !pt_q4nx_is_outdated(family, stated) ||
           pt_fail_advised(
               stock->findings, PT_NOT_EXPORTABLE, PULL_AGAIN, stock->path, NULL,
               "has the flm_version %.20s, and FastFlowLM would delete an export with any before %s", stated,
               family->oldest_version);
}

static void compare_sizes(const struct stock *stock, const struct pt_model *own,
                          const struct pt_model *theirs)
{
    for (const char *const *key = pt_q4nx_sizes; *key; key++) {
        uint64_t sizes[] = {pt_model_value(own, *key), pt_model_value(theirs, *key)};
        /* Whether the kernels take another vocabulary is not known. */
        bool is_vocabulary = pt_equal(*key, "vocab_size");
        if (sizes[0] != sizes[1])
            pt_report_advised(
                stock->findings, is_vocabulary ? PT_UNLIKE_STOCK : PT_NOT_EXPORTABLE,
                is_vocabulary ? "FastFlowLM may not take a vocabulary of another size." : NAME_THE_STOCK,
                stock->path, NULL, "has kernels for the %s %" PRIu64 ", and this model has %" PRIu64, *key,
                sizes[1], sizes[0]);
    }
}

static void compare_number(const struct stock *stock, const char *key, double own, double theirs)
{
    if ((float)own != (float)theirs)
        pt_report(stock->findings, PT_UNLIKE_STOCK, stock->path, NULL,
                  "has kernels with the %s %g built in, and this model has %g", key, theirs, own);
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

/* The export takes the stock config's other keys, so none may describe another model or other chunks. */
static void check_plain(const struct stock *stock, const struct pt_model *theirs)
{
    static const char *const additions[] = {"attention_bias", "mlp_bias", "vision_model_weight",
                                            "audio_model_weight"};
    const char *layout = pt_json_string(stock->config, "q4nx_weight_layout");
    const char *key = !pt_uses_silu(theirs)                              ? "hidden_act"
                      : layout && !pt_is_one_of(layout, PT_Q4NX_LAYOUTS) ? "q4nx_weight_layout"
                                                                         : NULL;
    for (size_t i = 0; i < PT_COUNT(additions); i++) {
        const cJSON *stated = pt_model_stated(theirs, additions[i]);
        bool is_familys = i == 0 && pt_equal(theirs->family->model_type, "qwen2");
        if (!is_familys && (cJSON_IsTrue(stated) || (cJSON_IsString(stated) && *stated->valuestring)))
            key = additions[i];
    }
    if (key)
        pt_report(stock->findings, PT_UNLIKE_STOCK, stock->path, NULL,
                  "sets %s in its config.json to what the export does not have", key);
}

static bool compare_settings(const struct stock *stock, const cJSON *config)
{
    struct pt_q4nx_settings own;
    struct pt_q4nx_settings theirs;
    bool ok = pt_open_q4nx_settings(&own, stock->plan, config, "config.json");
    ok &= pt_open_q4nx_settings(&theirs, stock->plan, stock->config, stock->path);
    if (ok)
        compare_sizes(stock, &own.model, &theirs.model);
    if (ok && pt_findings_ok(stock->findings)) {
        compare_arithmetic(stock, &own, &theirs);
        check_plain(stock, &theirs.model);
    }
    pt_close_q4nx_settings(&own);
    pt_close_q4nx_settings(&theirs);
    return ok && pt_findings_ok(stock->findings);
}

/* FastFlowLM has changed a family's codec between releases, with no mark in the file. */
static void compare_chunks(const struct stock *stock, const struct pt_pack *pack)
{
    const struct pt_finding *fault = pt_find_finding(pack->findings, PT_FOREIGN_CODEC);
    fault = fault ? fault : pt_find_finding(pack->findings, PT_UNKNOWN_CONVENTION);
    bool is_float32 = pack->variant && pt_equal(pack->variant, pt_q4nx_codec_name(PT_Q4NX_FLOAT32));
    if (fault || is_float32)
        pt_report_advised(stock->findings, PT_UNLIKE_STOCK,
                          "If the folder is as `flm pull` made it, this release of FastFlowLM reads chunks "
                          "that packtool does not write.",
                          stock->path, NULL, "does not have the chunks that the export would: %s",
                          fault ? fault->message : "its own are float32");
}

static void take_rope_table(const struct stock *stock, const struct pt_pack *pack)
{
    struct pt_q4nx_settings theirs;
    if (pt_open_q4nx_settings(&theirs, stock->plan, stock->config, stock->path) &&
        !pt_apply_rope_table(pack, &theirs.model, stock->config))
        pt_report(stock->findings, PT_UNLIKE_STOCK, stock->path, NULL,
                  "has another rope in " PT_Q4NX_ROPE_TABLE
                  " than in its config.json, so nothing shows which its kernels compute");
    pt_close_q4nx_settings(&theirs);
}

static bool check_weights(const struct stock *stock)
{
    if (pt_folder_look(&stock->folder, PT_Q4NX_FILE).kind != PT_ENTRY_FILE) {
        pt_report(stock->findings, PT_RUNTIME, stock->path, NULL,
                  "has no " PT_Q4NX_FILE ", so nothing shows that its kernels read the export's chunks");
        return true;
    }
    struct pt_findings quiet;
    struct pt_pack pack;
    pt_findings_init(&quiet, &(struct pt_policy){.purpose = PT_PURPOSE_MEASURE});
    pt_pack_init(&pack, &quiet);
    pack.reader = pack.source_reader = &pt_q4nx_format;
    pt_q4nx_format.read(&pack, &(struct pt_source){&stock->folder, .file = PT_Q4NX_FILE});
    if (pt_findings_ok(&quiet))
        take_rope_table(stock, &pack);
    if (check_intact(stock, &quiet))
        compare_chunks(stock, &pack);
    pt_pack_free(&pack);
    pt_findings_free(&quiet);
    return pt_findings_ok(stock->findings);
}

static bool add_kernels(struct stock *stock)
{
    bool ok = true;
    for (size_t i = 0; ok && i < stock->folder.entries.count; i++) {
        const struct pt_entry *entry = &stock->folder.entries.items[i];
        if (!pt_is_q4nx_kernel(entry))
            continue;
        if (entry->size == 0)
            return pt_fail_advised(stock->findings, PT_NOT_EXPORTABLE, PULL_AGAIN, stock->path, NULL,
                                   "is damaged: %s is empty", entry->name);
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
    struct stock stock = {plan, plan->pack->findings, plan->options.stock, .config = NULL};
    bool ok = open_folder(&stock) && read_config(&stock) && check_version(&stock) && check_weights(&stock) &&
              compare_settings(&stock, config) && add_kernels(&stock);
    pt_folder_close(&stock.folder);
    if (ok)
        overlay_own_keys(&stock, config);
    if (ok && pt_findings_ok(stock.findings))
        return stock.config;
    cJSON_Delete(stock.config);
    return NULL;
}
